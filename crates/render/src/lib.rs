//! Turns files and folders, as they lie in Git, into the objects that would be applied and deleted.
//!
//! It calls the user's own `kustomize` and `helm`. A pull request is not trusted, so each of them sees only copies of
//! files from inside the input, and may run no plugin.

mod cluster;
mod deletions;
pub mod file;
mod folder;
mod input;
mod kustomization;
mod kustomize;
mod last_words;
mod objects;
mod release;
mod renderer;
mod scratch;
mod tool;
mod tree;
mod variables;

pub use cluster::{Cluster, NoCluster};
pub use input::{Input, Options};
pub use renderer::render;

/// A failure is words that complete "it could not be judged:".
type Attempt<T> = Result<T, String>;
