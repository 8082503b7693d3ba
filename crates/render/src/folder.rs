//! A folder of the input, the repository around it, and the boundary that no reference may cross.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use walkdir::WalkDir;

use crate::Attempt;

const MAX_DEPTH: usize = 32;
pub const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Both paths are free of symbolic links.
#[derive(Clone, Debug)]
pub struct Folder {
    pub path: PathBuf,
    /// The top of its Git checkout, or else the folder itself.
    pub root: PathBuf,
    pub is_in_git: bool,
}

/// What a folder holds, down to the first kustomization or chart on each way.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    File(PathBuf),
    Kustomization(PathBuf),
    Chart(PathBuf),
    /// A link that leads out of the repository, or a folder that cannot be read, with why.
    Closed(PathBuf, &'static str),
}

pub fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATION_FILES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

pub fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

impl Entry {
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::Kustomization(path) | Self::Chart(path) | Self::Closed(path, _)) = self;
        path
    }
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let checkout = path.ancestors().find(|above| above.join(".git").exists());
        Ok(Self { root: checkout.unwrap_or(&path).into(), is_in_git: checkout.is_some(), path })
    }

    /// `.git` may hold the job's token.
    pub fn holds(&self, real: &Path) -> bool {
        real.strip_prefix(&self.root).is_ok_and(|inner| inner.iter().all(|step| step != ".git"))
    }

    /// A path as the repository has it, which says nothing of the machine.
    pub fn name_of(&self, path: &Path) -> String {
        let shared = self.root.components().zip(path.components()).take_while(|(own, other)| own == other).count();
        let up = self.root.components().skip(shared).map(|_| Component::ParentDir);
        let name: PathBuf = up.chain(path.components().skip(shared)).collect();
        if name.as_os_str().is_empty() { ".".into() } else { name.to_string_lossy().into() }
    }

    /// What a kustomization in `from` refers to. Outside of Git there is only Kustomize's own boundary: a base may
    /// lie anywhere, and its files lie inside it.
    pub fn resolve(&self, from: &Path, reference: &str) -> Attempt<PathBuf> {
        let own = self.name_of(from);
        let real = from.join(reference).canonicalize();
        let real = real.ok().filter(|_| Path::new(reference).is_relative());
        let is_of_a_base = |real: &Path| {
            let is_its_own = real.strip_prefix(from).is_ok_and(|inner| inner.iter().all(|step| step != ".git"));
            !self.is_in_git && (is_its_own || kustomization_in(real).is_some())
        };
        // Whether something outside exists is not told either.
        let inside = real.filter(|real| self.holds(real) || is_of_a_base(real));
        inside.ok_or_else(|| format!("{own} refers to {reference}, which is missing or lies outside the repository"))
    }

    /// The folder that a Flux Kustomization's `path` names.
    pub fn locate(&self, path: &str) -> Option<PathBuf> {
        let steps = Path::new(path).components().filter(|step| !matches!(step, Component::CurDir | Component::RootDir));
        let path = PathBuf::from_iter(steps);
        let inside = self.root.join(&path).canonicalize().ok().filter(|real| real.is_dir() && self.holds(real));
        let is_this_one = !self.is_in_git && !path.as_os_str().is_empty() && self.path.ends_with(&path);
        inside.or_else(|| is_this_one.then(|| self.path.clone()))
    }

    /// In the order of their names, without what is hidden.
    pub fn survey(&self, start: &Path) -> Vec<Entry> {
        let mut entries = Vec::new();
        let mut walk = WalkDir::new(start).follow_links(true).sort_by_file_name().into_iter();
        while let Some(found) = walk.next() {
            let found = match found {
                Ok(found) => found,
                Err(error) => {
                    let is_denied = error.io_error().is_some_and(|why| why.kind() == io::ErrorKind::PermissionDenied);
                    let path = error.path().filter(|_| is_denied);
                    entries.extend(path.map(|path| Entry::Closed(path.into(), "it cannot be read")));
                    continue;
                }
            };
            let (path, is_folder) = (found.path().to_owned(), found.file_type().is_dir());
            let is_hidden = found.depth() > 0 && found.file_name().as_encoded_bytes().starts_with(b".");
            let is_manifest = found.file_type().is_file() && has_ending(&path, &["yaml", "yml", "json"]);
            let real = if found.path_is_symlink() || is_folder {
                path.canonicalize().unwrap_or_default()
            } else {
                path.clone()
            };
            let entry = match () {
                () if is_hidden || !(is_folder || is_manifest) => None,
                () if !self.holds(&real) => Some(Entry::Closed(path, "it is a link that leads out of the repository")),
                () if !is_folder => Some(Entry::File(path)),
                () if kustomization_in(&real).is_some() => Some(Entry::Kustomization(real)),
                () if real.join("Chart.yaml").is_file() => Some(Entry::Chart(real)),
                // Links to folders that hold links could multiply the walk without end. What they lead to is seen once.
                () if found.path_is_symlink() && real.starts_with(start) => None,
                () if found.depth() > MAX_DEPTH => Some(Entry::Closed(path, "its folders are nested over 32 deep")),
                () => continue,
            };
            entries.extend(entry);
            if is_folder {
                walk.skip_current_dir();
            }
        }
        entries
    }
}
