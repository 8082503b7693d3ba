//! The objects of one file or folder, before any variable is filled in.

use std::{path::Path, rc::Rc};

use karpenter_health_change::{is_object, names_karpenter};
use serde_json::{Map, Value};

use crate::{
    Attempt,
    folder::{Entry, Folder, has_ending, kustomization_in},
    kustomization::Additions,
    kustomize::{NO_KUSTOMIZE, Sources, Stage},
    renderer::Renderer,
};

#[derive(Default)]
pub struct Built {
    pub objects: Vec<Value>,
    /// The files that hold something else than objects, by name.
    pub other_files: Vec<(String, Value)>,
    /// Why some or all of its objects are missing.
    pub problem: Option<String>,
    pub sources: Sources,
}

impl Built {
    /// Whether what is missing may bear on Karpenter.
    pub fn may_bear(&self) -> bool {
        self.sources.mention_karpenter || (self.sources.have_workloads && self.problem.as_deref() == Some(NO_KUSTOMIZE))
    }

    fn add_file(&mut self, renderer: &Renderer, repository: &Folder, file: &Path) {
        let name = repository.name_of(file);
        self.sources.files.insert(file.into());
        self.sources.mention_karpenter |= names_karpenter(&name);
        let documents = renderer.read(file).and_then(|bytes| {
            let text = String::from_utf8_lossy(&bytes);
            // Outside of Git it may be what a failed command has left.
            if text.trim().is_empty() && !repository.is_in_git && file.parent() == Some(&repository.path) {
                self.sources.mention_karpenter = true;
                return Err("it is empty; the command that wrote it may have failed".into());
            }
            renderer.parse(&text).inspect_err(|_| self.sources.mention_karpenter |= renderer.is_mentioned_in(&text))
        });
        match documents {
            Ok(documents) => {
                let is_kustomizes =
                    |it: &Value| it["apiVersion"].as_str().is_some_and(|api| api.starts_with("kustomize.config."));
                let (objects, others): (Vec<_>, Vec<_>) =
                    documents.into_iter().partition(|it| is_object(it) && !is_kustomizes(it));
                self.objects.extend(objects);
                self.other_files.extend((!others.is_empty()).then(|| (name, others.into())));
            }
            Err(why) => self.problem = self.problem.take().or(Some(format!("{name}: {why}"))),
        }
    }
}

impl Renderer<'_> {
    pub fn build_file(&self, repository: &Folder, file: &Path) -> Rc<Built> {
        self.once(format!("{file:?}"), |built| built.add_file(self, repository, file))
    }

    /// As Flux builds it, which for a folder without a kustomization is whatever YAML it finds there.
    pub fn build_folder(&self, repository: &Folder, folder: &Path, additions: &Additions) -> Rc<Built> {
        self.once(format!("{folder:?} {additions:?}"), |built| {
            let mut entries = repository.survey(folder);
            entries.retain(|entry| !matches!(entry, Entry::File(file) if has_ending(file, &["json"])));
            if *additions == Additions::default() && entries.iter().all(|entry| matches!(entry, Entry::File(_))) {
                return entries.iter().for_each(|entry| built.add_file(self, repository, entry.path()));
            }
            let objects = Stage::new(self).and_then(|mut stage| {
                let objects =
                    stage_folder(&mut stage, repository, folder, &entries, additions).and_then(|()| stage.build());
                built.sources = stage.sources;
                objects
            });
            built.sources.mention_karpenter |= names_karpenter(&repository.name_of(folder));
            match objects {
                Ok(objects) => built.objects = objects,
                Err(why) => built.problem = Some(why),
            }
            if let Some(remote) = built.sources.remote.first() {
                built.problem.get_or_insert(format!("{remote} is remote, and is not fetched"));
            }
        })
    }

    /// What a kustomization would read, without building it.
    pub fn sources_of(&self, repository: &Folder, folder: &Path) -> Rc<Built> {
        self.once(format!("sources of {folder:?}"), |built| {
            if let Ok(mut stage) = Stage::new(self) {
                built.problem = stage_folder(&mut stage, repository, folder, &[], &Additions::default()).err();
                built.sources = stage.sources;
            }
        })
    }

    fn once(&self, key: String, build: impl FnOnce(&mut Built)) -> Rc<Built> {
        if let Some(built) = self.builds.borrow().get(&key) {
            return built.clone();
        }
        let mut built = Built::default();
        build(&mut built);
        self.builds.borrow_mut().entry(key).or_insert(built.into()).clone()
    }
}

fn stage_folder(
    stage: &mut Stage,
    repository: &Folder,
    folder: &Path,
    entries: &[Entry],
    additions: &Additions,
) -> Attempt<()> {
    let mut kustomization = if kustomization_in(folder).is_some() {
        stage.read(repository, folder)?
    } else {
        let inner = Folder { root: folder.into(), ..repository.clone() };
        let resources = entries
            .iter()
            .filter(|entry| !matches!(entry, Entry::Chart(_)))
            .map(|entry| format!("./{}", inner.name_of(entry.path())));
        Map::from_iter([("resources".into(), resources.collect())])
    };
    let mut additions = additions.clone();
    if additions.ignore_missing_components {
        additions.components.retain(|component| repository.resolve(folder, component).is_ok());
    }
    additions.merge_into(&mut kustomization);
    stage.add(repository, folder, kustomization).map(drop)
}
