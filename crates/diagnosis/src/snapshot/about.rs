//! The pool or class that a log line or an Event is about.

use serde::{Deserialize, Serialize};

use super::{Kubernetes, NodePool};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum About {
    Pool(String),
    Class(String),
    /// It names neither, or several.
    #[default]
    Unnamed,
}

impl About {
    /// Karpenter names a claim after its pool, with a generated suffix.
    pub fn claim(name: &str) -> Self {
        name.rsplit_once('-').map_or(Self::Unnamed, |(pool, _)| Self::Pool(pool.into()))
    }

    /// From an Event's `Kind/name`.
    pub fn object(object: &str) -> Self {
        match object.split_once('/') {
            Some(("NodeClaim", name)) => Self::claim(name),
            Some(("NodePool", name)) => Self::Pool(name.into()),
            Some(("EC2NodeClass", name)) => Self::Class(name.into()),
            _ => Self::Unnamed,
        }
    }
}

impl Kubernetes {
    /// The pools that it may concern.
    pub(crate) fn pools_behind(&self, about: &About) -> Vec<&NodePool> {
        let concerns = |pool: &&NodePool| match about {
            About::Pool(name) => pool.name == *name,
            About::Class(name) => pool.class == *name,
            About::Unnamed => true,
        };
        self.pools.peek().into_iter().flatten().filter(|pool| !pool.foreign).filter(concerns).collect()
    }
}
