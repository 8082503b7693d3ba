//! Why Karpenter does not look at a pod at all.

use std::fmt;

use karpenter_health_cluster::{Constraints, Facts, Member, Volume, VolumePlacement, labels};

use crate::Behaviour;

#[derive(Clone, Debug, PartialEq)]
pub enum Ignored {
    /// It asks for a node without a NodePool.
    OptsOut,
    /// It only prefers one, which Karpenter takes for the same.
    PrefersOtherNodes,
    MatchesFields,
    RestrictedLabel(String),
    NoValidCapacityType,
    UnusableVolume {
        claim: String,
        why: String,
    },
}

impl Ignored {
    pub fn of(member: Member, volumes: &Facts<Volume>, behaviour: &Behaviour) -> Option<Self> {
        let needs = member.needs();
        // Karpenter tests these before it relaxes anything, so only the first term counts.
        let first = &needs.choices()[0];
        let lists_none = |key, is_valid: &dyn Fn(&str) -> bool| {
            let listed = first.get(key).and_then(|allowed| allowed.listed());
            listed.is_some_and(|values| !values.iter().any(|value| is_valid(value)))
        };
        let with_heaviest = first.clone().and(&Constraints::of(needs.preferences.iter().take(1).flatten()));
        let validated = needs.preferences.iter().filter(|_| behaviour.validates_preferences);
        let terms = needs.terms.iter().chain(validated).flatten();
        let mut keys = needs.selector.iter().chain(terms).map(|each| labels::stable(&each.key));
        let unusable = member.claims().find_map(|(claim, key)| {
            let volume = volumes.peek(&key)?;
            let why = match &volume.placement {
                VolumePlacement::Unusable(why) => why,
                _ if volume.is_being_deleted && behaviour.ignores_deleted_volumes => {
                    "has a volume that is being deleted"
                }
                _ if volume.is_half_bound && behaviour.ignores_half_bound_claims => {
                    "names a volume, but is not bound to it"
                }
                _ => return None,
            };
            Some(Self::UnusableVolume { claim: claim.into(), why: why.into() })
        });
        if lists_none(labels::POOL, &|_| true) {
            Some(Self::OptsOut)
        } else if with_heaviest.get(labels::POOL).is_some_and(|allowed| allowed.is_empty()) {
            Some(Self::PrefersOtherNodes)
        } else if needs.matches_fields || (needs.prefers_fields && behaviour.validates_preferences) {
            Some(Self::MatchesFields)
        } else if let Some(key) = keys.find(|key| is_restricted(key, behaviour)) {
            Some(Self::RestrictedLabel(key.into()))
        } else if lists_none(labels::CAPACITY_TYPE, &|value| ["on-demand", "spot", "reserved"].contains(&value)) {
            Some(Self::NoValidCapacityType)
        } else {
            unusable
        }
    }
}

fn is_restricted(key: &str, behaviour: &Behaviour) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under = |domains: &[&str]| domains.iter().any(|parent| domain.ends_with(parent));
    let is_of_kubernetes = is_under(&["kubernetes.io", "k8s.io"])
        && !is_under(&["node.kubernetes.io", "node-restriction.kubernetes.io", "kops.k8s.io"]);
    (!labels::is_well_known(key) || behaviour.later_labels.contains(&key))
        && (key == labels::HOSTNAME
            || is_under(&["karpenter.sh", "karpenter.k8s.aws"])
            || (behaviour.restricts_kubernetes_labels && is_of_kubernetes))
}

impl Ignored {
    /// The smallest change that would end it, as a sentence.
    pub fn remedy(&self) -> String {
        match self {
            Self::OptsOut => "Add a node outside Karpenter, or drop that requirement from the pod.".into(),
            Self::PrefersOtherNodes => format!(
                "Prefer those nodes by a label of their own in place of {}, or give another preference more weight.",
                labels::POOL
            ),
            Self::MatchesFields => "Select the node by a label, with matchExpressions.".into(),
            Self::RestrictedLabel(key) => {
                format!("Select by another label than {key}: one of your own, or a well-known one.")
            }
            Self::NoValidCapacityType => "Ask for on-demand, spot or reserved.".into(),
            Self::UnusableVolume { claim, .. } => {
                format!(
                    "Create or repair the claim {claim}. A new claim needs a StorageClass with WaitForFirstConsumer."
                )
            }
        }
    }
}

impl fmt::Display for Ignored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OptsOut => write!(f, "it asks for a node without the label {}", labels::POOL),
            Self::PrefersOtherNodes => write!(
                f,
                "its heaviest preference leaves no value for {}, which Karpenter takes for a demand to keep away",
                labels::POOL
            ),
            Self::MatchesFields => f.write_str("its node affinity has matchFields"),
            Self::RestrictedLabel(key) => write!(f, "it selects the restricted label {key}"),
            Self::NoValidCapacityType => write!(f, "it asks for no valid value of {}", labels::CAPACITY_TYPE),
            Self::UnusableVolume { claim, why } => write!(f, "its volume claim {claim} {why}"),
        }
    }
}
