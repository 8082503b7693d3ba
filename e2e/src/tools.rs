//! Where the programs that the rig runs are.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate lies inside the workspace")
}

/// A program from `KUBEBUILDER_ASSETS`, or else from `.tools/bin`.
pub fn tool(name: &str) -> Result<PathBuf> {
    let supplied = env::var_os("KUBEBUILDER_ASSETS").map(|folder| repository().join(folder).join(name));
    installed(supplied.filter(|path| path.exists()).unwrap_or_else(|| repository().join(".tools/bin").join(name)))
}

/// What `e2e/programs/build` made: a Go program, or the CRDs of a Karpenter release.
pub fn built(name: &str) -> Result<PathBuf> {
    let path = repository().join(".tools/programs").join(name);
    ensure!(path.exists(), "{} is missing: run `make .tools/programs/{name}`", path.display());
    Ok(path)
}

/// The Python that has moto.
pub fn python() -> Result<PathBuf> {
    installed(repository().join(".tools/venv/bin/python"))
}

/// Where Cargo builds.
pub fn target() -> PathBuf {
    repository().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// The binary under test: `KARPENTER_HEALTH`, or else the debug build.
pub fn binary() -> Result<PathBuf> {
    let chosen = env::var_os("KARPENTER_HEALTH").map_or_else(|| target().join("debug/karpenter-health"), PathBuf::from);
    let path = repository().join(chosen);
    ensure!(path.exists(), "{} is missing: run `make build`, or set KARPENTER_HEALTH", path.display());
    Ok(path)
}

fn installed(path: PathBuf) -> Result<PathBuf> {
    ensure!(path.exists(), "{} is missing: run `make tools`", path.display());
    Ok(path)
}
