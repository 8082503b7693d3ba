//! What the user has named. It is read before any cluster is, so that unusable input is refused at once.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use karpenter_health_change::{MAX_INPUT_BYTES, Proposal};

use crate::{
    file,
    folder::{Entry, Folder, KUSTOMIZATION_FILES, has_ending},
    release::StandIn,
};

#[derive(Clone, Default)]
pub struct Options {
    /// The same input as it was before the change.
    pub base: Vec<PathBuf>,
    /// Each stands in for pulling the chart of its name.
    pub charts: Vec<PathBuf>,
    /// They outrank every other value of a variable.
    pub variables: BTreeMap<String, String>,
    /// Where the tools are sought, in place of `PATH`.
    pub tool_path: Option<std::ffi::OsString>,
}

pub struct Input {
    pub(crate) proposed: Side,
    pub(crate) base: Option<Side>,
    pub(crate) charts: Vec<StandIn>,
    pub(crate) options: Options,
    /// How many more bytes may be read.
    pub(crate) room: usize,
}

/// The input on one side of the change.
#[derive(Default)]
pub(crate) struct Side {
    /// What the files hold that were named one by one, and every plan.
    pub given: Proposal,
    pub folders: Vec<(Folder, Vec<Entry>)>,
}

impl Input {
    pub fn read(paths: &[PathBuf], options: Options) -> Result<Self> {
        let charts = options.charts.iter().map(|path| StandIn::open(path)).collect::<Result<_>>()?;
        // A base is often checked out inside the repository.
        let apart = Vec::from_iter(options.base.iter().chain(&options.charts).filter_map(|it| it.canonicalize().ok()));
        let mut room = MAX_INPUT_BYTES;
        let proposed = Side::read(paths, &apart, &mut room)?;
        for (folder, entries) in &proposed.folders {
            let name = folder.path.file_name().unwrap_or_default().display();
            ensure!(
                !entries.is_empty() || !proposed.given.is_empty() || !options.base.is_empty(),
                "{name} holds no file that ends in .yaml, .yml or .json"
            );
        }
        ensure!(!proposed.given.is_empty() || !proposed.folders.is_empty(), "{NOTHING}");
        let bases = Vec::from_iter(options.base.iter().flat_map(|base| proposed.counterparts_in(base)));
        let base = (!options.base.is_empty()).then(|| Side::read(&bases, &[], &mut room)).transpose();
        Ok(Self { proposed, base: base.context("cannot use --base")?, charts, options, room })
    }
}

pub(crate) const NOTHING: &str = "the input holds no object and no plan; the command before this one may have failed";

impl Side {
    fn read(paths: &[PathBuf], apart: &[PathBuf], room: &mut usize) -> Result<Self> {
        let mut side = Self::default();
        for path in paths {
            let is_a_kustomization = path.is_file() && KUSTOMIZATION_FILES.iter().any(|name| path.ends_with(name));
            if path != "-" && (path.is_dir() || is_a_kustomization) {
                let folder =
                    if is_a_kustomization { Path::new(".").join(path).with_file_name(".") } else { path.clone() };
                side.add_folder(&folder, apart, room)?;
            } else {
                let name = if path == "-" { Path::new("standard input") } else { path };
                let bytes = read_within(path, name, room)?;
                side.given.add(&bytes).with_context(|| format!("cannot use {}", name.display()))?;
            }
        }
        Ok(side)
    }

    fn add_folder(&mut self, path: &Path, apart: &[PathBuf], room: &mut usize) -> Result<()> {
        let folder = Folder::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let is_apart =
            |entry: &Entry| apart.iter().any(|it| entry.path().starts_with(it) && !folder.path.starts_with(it));
        let mut entries = Vec::new();
        for entry in folder.survey(&folder.path).into_iter().filter(|entry| !is_apart(entry)) {
            if let Entry::File(file) = &entry
                && has_ending(file, &["json"])
            {
                let (name, mut left) = (path.join(file.strip_prefix(&folder.path)?), *room);
                let text = String::from_utf8(read_within(file, &name, &mut left)?).unwrap_or_default();
                if self.given.add_if_a_plan(&text).with_context(|| format!("cannot use {}", name.display()))? {
                    *room = left;
                    continue;
                }
            }
            entries.push(entry);
        }
        self.folders.push((folder, entries));
        Ok(())
    }

    /// A whole checkout as the base stands for those of its folders that the input names.
    fn counterparts_in(&self, base: &Path) -> Vec<PathBuf> {
        let inner = self.folders.iter().filter_map(|(folder, _)| folder.path.strip_prefix(&folder.root).ok());
        let inner = Vec::from_iter(inner.filter(|inner| !inner.as_os_str().is_empty()));
        let found = Vec::from_iter(inner.iter().map(|inner| base.join(inner)).filter(|path| path.is_dir()));
        let is_a_checkout = !found.is_empty() || (!inner.is_empty() && base.join(".git").exists());
        if is_a_checkout { found } else { vec![base.into()] }
    }
}

fn read_within(path: &Path, name: &Path, room: &mut usize) -> Result<Vec<u8>> {
    let bytes = file::read_up_to(path, *room)?;
    let Some(left) = room.checked_sub(bytes.len()) else {
        bail!("with {}, the input is over its limit of 128 MiB", name.display());
    };
    *room = left;
    Ok(bytes)
}
