//! Stands in for what Kubernetes and Karpenter leave to chance, so that the same question gets the same answer.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Each number gives its own order to things that are otherwise equal. Zero leaves them as they are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Chance(pub usize);

impl Chance {
    /// The lowest goes first.
    pub fn lot(self, name: &str) -> u64 {
        if self.0 == 0 { 0 } else { BuildHasherDefault::<DefaultHasher>::default().hash_one((self.0, name)) }
    }
}
