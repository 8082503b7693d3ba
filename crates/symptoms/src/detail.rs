//! What a symptom says besides its sign. It is parsed once, where the symptom is made.

use std::hash::{Hash, Hasher};

use crate::{Denial, Sign};

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Detail {
    None,
    /// A name or a code, as each sign documents.
    Name(String),
    Denial(Denial),
    Host {
        name: String,
        has_no_record: bool,
    },
    /// `is_refused` means that the registry answered.
    Image {
        name: String,
        is_refused: bool,
    },
    /// The words of whoever refused: EC2, an admission policy or Karpenter's own validation.
    Refusal(String),
    /// A request that Kubernetes forbids. The resource has its API group, as in `nodeclaims.karpenter.sh`.
    Request {
        verb: String,
        resource: String,
    },
    /// A pod waits because its node, or every node, has no network.
    AwaitsNetwork,
    /// A claim has waited so long, or its pool has failed so often, that it will not come right by itself.
    Overdue,
}

impl Detail {
    /// The one word of the text that it holds, if it holds one.
    pub fn named(&self) -> Option<&str> {
        match self {
            Self::Name(name) | Self::Host { name, .. } | Self::Image { name, .. } => Some(name),
            Self::Denial(denial) => denial.role.as_deref(),
            _ => None,
        }
    }

    pub(super) fn summary(&self, sign: Sign) -> String {
        match (self, self.named()) {
            (Self::Denial(denial), role) => {
                let to = role.map(|role| format!(" to {role}")).unwrap_or_default();
                format!("{} denied{to}", denial.action.as_deref().unwrap_or("a call"))
            }
            (Self::Request { verb, resource }, _) => format!("{}: {verb} {resource}", sign.words()),
            (_, Some(name)) => format!("{}: {name}", sign.words()),
            (_, None) => sign.words().into(),
        }
    }

    /// Leaves out what differs between repeats, such as a session's name or the ids in a refusal.
    pub(super) fn hash_identity(&self, hasher: &mut impl Hasher) {
        match self {
            Self::Denial(denial) => (&denial.action, &denial.role, denial.is_node_role(), denial.blocker).hash(hasher),
            Self::Refusal(words) => words.split(':').next().hash(hasher),
            other => other.hash(hasher),
        }
    }
}
