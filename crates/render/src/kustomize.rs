//! Builds a kustomization from copies of its files.
//!
//! Each folder becomes one of the stage, each file moves into the folder that refers to it, and every reference is
//! rewritten. Kustomize's own rule that a kustomization reads nothing outside its folder then holds as well.

use std::{
    collections::{BTreeSet, HashMap},
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use karpenter_health_change::{is_object, may_have_aliases, names_karpenter};
use serde_json::{Map, Value, json};

use crate::{
    Attempt,
    folder::{Folder, kustomization_in},
    last_words::Secrets,
    renderer::Renderer,
    scratch::Scratch,
};

const MAX_NESTING: usize = 32;

/// These list files or other kustomizations. The last three configure plugins, and may hold one in place of its path.
const LISTS: [&str; 8] =
    ["resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators"];
const WITH_PATHS: [&str; 6] =
    ["patches", "patchesJson6902", "replacements", "openapi", "configMapGenerator", "secretGenerator"];
const WITHOUT_PATHS: [&str; 16] = [
    "apiVersion",
    "kind",
    "metadata",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "commonLabels",
    "labels",
    "commonAnnotations",
    "images",
    "imageTags",
    "replicas",
    "vars",
    "sortOptions",
    "generatorOptions",
    "buildMetadata",
];

/// What a build has read, which is known even if it fails.
#[derive(Default)]
pub struct Sources {
    pub files: BTreeSet<PathBuf>,
    pub mention_karpenter: bool,
    pub have_workloads: bool,
    /// The remote resources that were left out.
    pub remote: Vec<String>,
}

pub struct Stage<'a> {
    renderer: &'a Renderer<'a>,
    scratch: Scratch<'a>,
    /// The name that each folder has on the stage.
    staged: HashMap<PathBuf, String>,
    /// Each name on the stage, with the repository's.
    names: Vec<(String, String)>,
    /// Those that are being staged, outermost first.
    open: Vec<PathBuf>,
    secrets: Secrets,
    pub sources: Sources,
}

/// One kustomization, on its way to the stage.
struct Place<'p> {
    repository: &'p Folder,
    from: &'p Path,
    name: &'p str,
}

fn is_remote(reference: &str) -> bool {
    let first = reference.split('/').next().unwrap_or_default();
    reference.contains("://") || first.contains('@') || reference.contains("?ref=") || first == "github.com"
}

/// A generator takes the file's own name for its key, so that is kept. Each prefix keeps the path from looking like a
/// Git host. A folder is slow to make and to remove, so a file gets one only if its name could be taken.
fn staged_path(reference: &Path) -> String {
    let name = reference.file_name().unwrap_or_default().to_string_lossy();
    let steps = Vec::from_iter(reference.iter().filter(|step| *step != ".").map(|step| step.to_string_lossy()));
    let folders = String::from_iter(steps.iter().rev().skip(1).rev().map(|step| step.replace("..", "up") + "/"));
    let is_taken = ["0", "kustomization", "plugin-"].iter().any(|start| name.to_lowercase().starts_with(start));
    if folders.is_empty() && !is_taken { format!("./{name}") } else { format!("0/{folders}{name}") }
}

impl<'a> Stage<'a> {
    pub fn new(renderer: &'a Renderer<'a>) -> Attempt<Self> {
        let scratch = renderer.sweeper.scratch()?;
        let (staged, names, open, secrets, sources) = Default::default();
        Ok(Self { renderer, scratch, staged, names, open, secrets, sources })
    }

    /// Objects that are not in any file, with these patches and images.
    pub fn transform(mut self, objects: &[Value], patches: &[Value], images: &[Value]) -> Attempt<Vec<Value>> {
        objects.iter().for_each(|object| {
            self.secrets.add_values(&json!([object["data"], object["stringData"], object["spec"]["userData"]]))
        });
        patches.iter().for_each(|patch| self.secrets.add_file(patch["patch"].as_str().unwrap_or_default()));
        let text = Vec::from_iter(objects.iter().map(|object| format!("---\n{object}\n"))).concat();
        self.write("stage-0/objects.yaml", text.as_bytes())?;
        let kustomization = json!({"resources": ["objects.yaml"], "patches": inline(patches), "images": images});
        self.write("stage-0/kustomization.yaml", kustomization.to_string().as_bytes())?;
        self.build()
    }

    /// The folder's own kustomization, as it is written.
    pub fn read(&mut self, repository: &Folder, folder: &Path) -> Attempt<Map<String, Value>> {
        let name = repository.name_of(folder);
        let file = kustomization_in(folder).ok_or_else(|| format!("{name} has no kustomization.yaml"))?;
        let file = repository.resolve(folder, &file.file_name().unwrap_or_default().to_string_lossy())?;
        let text = String::from_utf8_lossy(&self.load(repository, &file)?).into_owned();
        match self
            .renderer
            .parse(&text)
            .map_err(|why| format!("the kustomization of {name}: {why}"))?
            .into_iter()
            .next()
        {
            Some(Value::Object(fields)) => Ok(fields),
            None => Ok(Map::new()),
            Some(_) => Err(format!("the kustomization of {name} is not a map")),
        }
    }

    /// Stages this kustomization as that of the folder, and gives its name. It goes on past a reference that fails, so
    /// that the sources are known as far as they can be.
    pub fn add(
        &mut self,
        repository: &Folder,
        folder: &Path,
        mut kustomization: Map<String, Value>,
    ) -> Attempt<String> {
        let own = repository.name_of(folder);
        if self.open.len() > MAX_NESTING || self.open.iter().any(|open| open == folder) {
            return Err(format!("{own} refers to itself, or kustomizations are nested over {MAX_NESTING} deep"));
        }
        let name = format!("stage-{}", self.names.len());
        self.names.push((name.clone(), own.clone()));
        self.open.push(folder.into());
        let (place, mut outcome) = (Place { repository, from: folder, name: &name }, Ok(()));
        for (field, value) in kustomization.iter_mut().filter(|(_, value)| !value.is_null()) {
            outcome = outcome.and(match field.as_str() {
                known if WITHOUT_PATHS.contains(&known) => Ok(()),
                known if WITH_PATHS.contains(&known) => self.add_paths(&place, value, known == "secretGenerator"),
                known if LISTS.contains(&known) || known == "patchesStrategicMerge" => {
                    self.add_list(&place, known, value)
                }
                helm if helm.starts_with("helm") => Err(format!("{own} has Kustomize run Helm, and no plugin is run")),
                _ => Err(format!("the kustomization of {own} has the field {field}, which Kustomize does not know")),
            });
        }
        self.open.pop();
        kustomization.entry("resources").or_insert(json!([]));
        self.write(&format!("{name}/kustomization.yaml"), Value::Object(kustomization).to_string().as_bytes())?;
        outcome.map(|()| name)
    }

    fn add_list(&mut self, place: &Place, field: &str, list: &mut Value) -> Attempt<()> {
        let Value::Array(items) = list else { return Err(format!("the {field} of a kustomization is not a list")) };
        let is_plugins = LISTS[5..].contains(&field);
        let (mut kept, mut outcome) = (Vec::new(), Ok(()));
        for reference in items.iter().filter_map(Value::as_str) {
            let staged = match reference {
                text if is_plugins && text.contains('\n') => self.add_plugins(place, text),
                text if field == "patchesStrategicMerge" && (text.contains('\n') || text.starts_with('{')) => {
                    Ok(text.into())
                }
                remote if is_remote(remote) && ["resources", "bases"].contains(&field) => {
                    self.sources.remote.push(remote.into());
                    continue;
                }
                path if is_plugins => place.repository.resolve(place.from, path).and_then(|file| {
                    let text = String::from_utf8_lossy(&self.load(place.repository, &file)?).into_owned();
                    self.add_plugins(place, &text)
                }),
                path => self.add_reference(place, path, false),
            };
            outcome = outcome.and(staged.map(|staged| kept.push(staged)));
        }
        *list = kept.into();
        outcome
    }

    /// Only those that are built into Kustomize, other than the one that runs Helm.
    fn add_plugins(&mut self, place: &Place, text: &str) -> Attempt<String> {
        let mut staged = String::new();
        for mut plugin in self.renderer.parse(text)? {
            if plugin["apiVersion"] != "builtin" || plugin["kind"].as_str().is_none_or(|kind| kind.contains("Helm")) {
                return Err(format!(
                    "{} needs a plugin of Kustomize, and none is run",
                    place.repository.name_of(place.from)
                ));
            }
            let is_secret = plugin["kind"] == "SecretGenerator";
            self.add_paths(place, &mut plugin, is_secret)?;
            staged += &format!("---\n{plugin}\n");
        }
        let name = format!("plugin-{}.yaml", self.sources.files.len() + self.names.len());
        self.names.push((name.clone(), "a plugin's settings".into()));
        self.write(&format!("{}/{name}", place.name), staged.as_bytes()).map(|()| name)
    }

    fn add_paths(&mut self, place: &Place, value: &mut Value, is_secret: bool) -> Attempt<()> {
        let fields = match value {
            Value::Array(items) => return items.iter_mut().try_for_each(|item| self.add_paths(place, item, is_secret)),
            Value::Object(fields) => fields,
            _ => return Ok(()),
        };
        for (name, field) in fields {
            // Go reads a field's name in any case.
            let name = name.to_uppercase();
            if name == "REPLACEMENTS" {
                self.add_paths(place, field, is_secret)?;
            }
            if !["PATH", "PATHS", "FILES", "ENV", "ENVS", "TARGETFILEPATH"].contains(&name.as_str()) {
                continue;
            }
            let references = if let Value::Array(all) = field { &mut all[..] } else { std::slice::from_mut(field) };
            for reference in references {
                let Some(text) = reference.as_str().filter(|text| !text.is_empty()) else { continue };
                *reference = match text.split_once('=').filter(|_| name == "FILES") {
                    Some((key, path)) => format!("{key}={}", self.add_reference(place, path, is_secret)?),
                    None => self.add_reference(place, text, is_secret)?,
                }
                .into();
            }
        }
        Ok(())
    }

    /// Gives the reference as the stage has it.
    fn add_reference(&mut self, place: &Place, reference: &str, is_secret: bool) -> Attempt<String> {
        if is_remote(reference) {
            return Err(format!("{reference} is remote, and is not fetched"));
        }
        let real = place.repository.resolve(place.from, reference)?;
        if real.is_dir() {
            if !self.staged.contains_key(&real) {
                let kustomization = self.read(place.repository, &real)?;
                let name = self.add(place.repository, &real, kustomization)?;
                self.staged.insert(real.clone(), name);
            }
            return Ok(format!("../{}", self.staged[&real]));
        }
        let bytes = self.load(place.repository, &real)?;
        if is_secret {
            self.secrets.add_text(&String::from_utf8_lossy(&bytes));
        }
        let staged = staged_path(Path::new(reference));
        self.write(&format!("{}/{staged}", place.name), &bytes).map(|()| staged)
    }

    fn load(&mut self, repository: &Folder, file: &Path) -> Attempt<Vec<u8>> {
        let name = repository.name_of(file);
        let bytes = self.renderer.read(file).map_err(|why| format!("{name}: {why}"))?;
        let text = String::from_utf8_lossy(&bytes);
        self.sources.files.insert(file.into());
        self.sources.mention_karpenter |= names_karpenter(&name) || self.renderer.is_mentioned_in(&text);
        self.sources.have_workloads |= text.contains("containers:");
        self.secrets.add_file(&text);
        // Kustomize would expand them without any bound.
        if may_have_aliases(&text) && text.contains("kind:") && text.contains("apiVersion:") {
            self.renderer.parse(&text).map_err(|why| format!("{name}: {why}"))?;
        }
        Ok(bytes)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Attempt<()> {
        let path = self.scratch.path().join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| fs::write(&path, bytes));
        written.map_err(|error| format!("a temporary file could not be written: {error}"))
    }

    /// Builds the kustomization that was added first.
    pub fn build(&self) -> Attempt<Vec<Value>> {
        let tools = &self.renderer.tools;
        let found =
            [("kustomize", "build"), ("kubectl", "kustomize")].map(|(name, verb)| Some((tools.find(name)?, verb)));
        let (program, verb) = found.into_iter().flatten().next().ok_or(NO_KUSTOMIZE)?;
        let mut command = Command::new(program);
        // An older Kustomize fills a generator's bare keys from the environment.
        command.env_clear().envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"));
        let printed =
            tools.run(command.args([verb, "./stage-0"]), self.scratch.path(), &self.secrets).map_err(|said| {
                let in_our_names = |said: String, (staged, own): &(String, String)| {
                    said.replace(&format!("../{staged}"), own).replace(staged, own)
                };
                let said = self.names.iter().rev().fold(said, in_our_names);
                said.replace("/0/", "/").replace("'0/", "'").replace("'./", "'")
            })?;
        let objects = self.renderer.parse_output(&printed)?;
        objects
            .iter()
            .all(is_object)
            .then_some(objects)
            .ok_or_else(|| "Kustomize printed something that is no object".into())
    }
}

pub const NO_KUSTOMIZE: &str = "neither kustomize nor kubectl is on PATH";

/// Flux's patches name no file.
pub fn inline(patches: &[Value]) -> Vec<Value> {
    patches.iter().map(|patch| json!({"patch": patch["patch"], "target": patch["target"]})).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_keeps_its_name_and_takes_none_of_the_stages() {
        for (reference, staged) in [
            ("pool.yaml", "./pool.yaml"),
            ("./pool.yaml", "./pool.yaml"),
            ("../shared/pool.yaml", "0/up/shared/pool.yaml"),
            ("Kustomization", "0/Kustomization"),
            ("plugin-1.yaml", "0/plugin-1.yaml"),
            ("0", "0/0"),
        ] {
            assert_eq!(staged_path(Path::new(reference)), staged);
        }
    }
}
