//! A release's chart: in a registry, in the repository, or given with `--chart`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use karpenter_health_change::{MAX_INPUT_BYTES, Outcome, Parser};
use karpenter_health_cluster::text;
use walkdir::WalkDir;

use crate::{Attempt, folder::Folder, renderer::Renderer, tree::Tree};

const KARPENTERS: [&str; 2] = ["karpenter", "karpenter-crd"];
const MAX_FILES: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chart {
    pub name: String,
    /// A version or a range. None is the newest.
    pub version: Option<String>,
    pub place: Place,
    /// Its folder, by its name in the repository.
    pub folder: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Place {
    #[default]
    Nowhere,
    /// The URL of a repository that has an index.
    Index(String),
    /// The `oci://` URL of the chart itself.
    Registry(String),
    Files(Files),
    /// Why it cannot be pulled.
    Unknown(String),
}

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// A chart that the user has pulled.
pub struct StandIn {
    pub path: PathBuf,
    name: String,
    version: Option<String>,
}

impl StandIn {
    pub fn open(given: &Path) -> Result<Self> {
        let unusable = || format!("cannot use --chart {}", given.display());
        let path = given.canonicalize().with_context(unusable)?;
        if path.is_file() {
            // `helm pull` names an archive for its chart and version.
            let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let is_a_version = |(at, _): &(usize, &str)| {
                stem[at + 1..].trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit())
            };
            let at = stem.match_indices('-').find(is_a_version).map_or(stem.len(), |(at, _)| at);
            return Ok(Self { name: stem[..at].into(), version: stem.get(at + 1..).map(Into::into), path });
        }
        let text = crate::file::read_up_to(&path.join("Chart.yaml"), 1 << 20).with_context(unusable)?;
        let about =
            Parser::default().items(&String::from_utf8_lossy(&text)).with_context(unusable)?.pop().unwrap_or_default();
        ensure!(about["name"].is_string(), "{}: its Chart.yaml has no name", unusable());
        let field = |name: &str| about[name].as_str().map(String::from);
        Ok(Self { name: field("name").unwrap_or_default(), version: field("version"), path })
    }
}

impl Chart {
    /// `url` is a repository's, which for a registry may lack its scheme.
    pub fn in_repository(url: &str, name: &str, version: Option<&str>) -> Self {
        let (url, name) = match name.strip_prefix("oci://").and_then(|_| name.rsplit_once('/')) {
            Some(whole) => whole,
            None => (url.trim_end_matches('/'), name),
        };
        let is_a_name = name.starts_with(char::is_alphanumeric) && !name.contains("..");
        let place = match url.split_once("://").map(|(scheme, _)| scheme) {
            _ if !is_a_name || url.is_empty() => Place::Unknown("its chart is not in a repository".into()),
            Some("http" | "https") => Place::Index(url.into()),
            Some("oci") => Place::Registry(format!("{url}/{name}")),
            None => Place::Registry(format!("oci://{url}/{name}")),
            Some(_) => Place::Unknown("its repository needs a plugin of Helm, and none is run".into()),
        };
        Self { place, ..Self::unknown(name, version, "") }
    }

    pub fn unknown(name: &str, version: Option<&str>, why: &str) -> Self {
        Self {
            name: name.trim_end_matches('/').rsplit('/').next().unwrap_or_default().into(),
            version: version.filter(|version| !["", "*"].contains(version)).map(Into::into),
            place: Place::Unknown(why.into()),
            folder: None,
        }
    }

    /// One that lies in the repository.
    pub fn in_folder(renderer: &Renderer, repositories: &[Folder], path: &str) -> Self {
        let unknown = |why: &str| Self::unknown(path, None, why);
        let found = repositories
            .iter()
            .find_map(|it| Some((it, it.locate(path).filter(|at| at.join("Chart.yaml").is_file())?)));
        let Some((repository, folder)) = found else { return unknown("its chart is not in this repository") };
        let place = files_in(renderer, repository, &folder).map_or_else(Place::Unknown, Place::Files);
        Self { place, folder: Some(repository.name_of(&folder)), ..unknown("") }
    }

    /// Karpenter's own, or one in the repository that holds its objects.
    pub fn is_karpenters(&self) -> bool {
        let has_its_objects = |bytes: &Vec<u8>| {
            ["karpenter.sh/v", "karpenter.k8s.aws/v"].iter().any(|api| String::from_utf8_lossy(bytes).contains(api))
        };
        KARPENTERS.contains(&self.name.as_str())
            || matches!(&self.place, Place::Files(files) if files.values().any(has_its_objects))
    }

    pub fn stand_in<'s>(&self, given: &'s [StandIn]) -> Option<&'s StandIn> {
        let named = Vec::from_iter(given.iter().filter(|chart| chart.name == self.name));
        // A chart of another name is taken for the controller's, which is what people rename.
        let renamed = given.iter().find(|chart| self.name == "karpenter" && !KARPENTERS.contains(&chart.name.as_str()));
        named.iter().find(|chart| self.is_of_version(chart)).or(named.first()).copied().or(renamed)
    }

    fn is_of_version(&self, chart: &StandIn) -> bool {
        let exact =
            self.version.as_deref().filter(|version| !version.contains(['x', 'X', '*', '^', '~', '<', '>', ' ']));
        exact
            .zip(chart.version.as_deref())
            .is_none_or(|(wanted, given)| wanted.trim_start_matches('v') == given.trim_start_matches('v'))
    }

    pub fn mismatch(&self, given: &[StandIn]) -> Option<String> {
        let chart = self.stand_in(given).filter(|chart| !self.is_of_version(chart))?;
        Some(format!(
            "asks for version {} of its chart, and was judged with {} from --chart",
            self.version.as_ref()?,
            chart.version.as_ref()?
        ))
    }
}

/// Helm follows any link, so each is checked here.
pub fn files_in(renderer: &Renderer, repository: &Folder, folder: &Path) -> Attempt<Files> {
    let mut files = Files::new();
    let walk = WalkDir::new(folder).follow_links(true).into_iter().filter_entry(|entry| entry.file_name() != ".git");
    for (count, entry) in walk.enumerate() {
        let entry = entry.map_err(|_| "its chart has a file that cannot be read")?;
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        if count > MAX_FILES {
            return Err(format!("its chart has over {MAX_FILES} files"));
        }
        if entry.path_is_symlink() && !entry.path().canonicalize().is_ok_and(|real| repository.holds(&real)) {
            return Err(format!("{} in its chart is a link that leads out of the repository", name.display()));
        }
        if entry.file_type().is_file() {
            renderer.spend(entry.metadata().map_or(0, |it| it.len().min(MAX_INPUT_BYTES as u64 + 1) as usize))?;
            files.insert(name.into(), fs::read(entry.path()).map_err(|_| "its chart has a file that cannot be read")?);
        }
    }
    Ok(files)
}

/// A chart in the input that no release installs has no known values.
pub fn account_for_the_others(
    renderer: &Renderer,
    tree: &Tree,
    base: Option<&Tree>,
    used: &BTreeSet<String>,
    outcome: &mut Outcome,
) {
    for (repository, folder) in &tree.charts {
        let name = repository.name_of(folder);
        let files = files_in(renderer, repository, folder).unwrap_or_default();
        let mut of_base =
            base.iter().flat_map(|base| &base.charts).filter(|(repository, at)| repository.name_of(at) == name);
        let is_unchanged =
            of_base.any(|(repository, at)| files_in(renderer, repository, at).is_ok_and(|old| old == files));
        let is_named = |text: &str| renderer.concerns.named_in_text(text).is_some();
        let bears = is_named(&name) || files.values().any(|bytes| is_named(&String::from_utf8_lossy(bytes)));
        if bears && !is_unchanged && !used.contains(&name) {
            let why = format!(
                "The chart in {} names Karpenter, and no release in the input installs it; give the output of `helm template`",
                text::plain(&name, 200)
            );
            outcome.leave_unjudged(&name, &why);
        } else {
            outcome.passed_over += 1;
        }
    }
}
