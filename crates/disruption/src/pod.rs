//! What keeps a pod on its node.

use jiff::{SignedDuration, Timestamp};
use karpenter_health_cluster::{Guards, Member, Pdb, Pod, SelectorIndex};

use crate::{Behaviour, Blocker, after, duration};

/// Karpenter gives up on a pod a minute after its grace period.
pub(crate) fn is_awaited_by_a_drain(member: Member, now: Timestamp) -> bool {
    !member.group.guards.stays_through_a_drain
        && member.pod.deleted.is_none_or(|end| now <= after(end, SignedDuration::from_mins(1)))
}

/// Karpenter's measure of how much moving the pod disrupts.
pub fn eviction_cost(guards: &Guards) -> f64 {
    (1.0 + f64::from(guards.deletion_cost) / f64::from(1 << 27) + f64::from(guards.priority) / f64::from(1 << 25))
        .clamp(-10.0, 10.0)
}

/// Whether some release would let such a pod hold a node that is not being deleted.
pub fn may_hold_its_node(guards: &Guards, selecting: &[&&Pdb]) -> bool {
    guards.do_not_disrupt.is_some()
        || guards.do_not_evict
        || selecting.len() > 1
        || selecting.iter().any(|pdb| pdb.disruptions_allowed == 0)
}

pub(crate) fn blockers(
    Member { group, pod }: Member,
    pdbs: &SelectorIndex<&Pdb>,
    behaviour: &Behaviour,
    now: Timestamp,
) -> Vec<Blocker> {
    if pod.deleted.is_some() {
        return Vec::new();
    }
    let name = || pod.name.clone();
    let pin = match group.guards.do_not_disrupt.as_deref() {
        Some("true") => Some(Blocker::PinnedPod { pod: name(), until: None }),
        value => value.and_then(duration).filter(|_| behaviour.pins_for_a_duration).and_then(|lasts| {
            let until = pod.started.map(|start| after(start, lasts));
            (lasts.is_positive() && until.is_none_or(|end| now < end))
                .then(|| Blocker::PinnedPod { pod: name(), until })
        }),
    };
    let budget = match &pdbs.matching(&group.namespace, &group.labels)[..] {
        _ if group.guards.stays_through_a_drain => None,
        [] => None,
        [pdb] if pdb.disruptions_allowed > 0 || (pod.is_unready && pdb.lets_unready_pods_go) => None,
        [pdb] => Some(Blocker::Pdb { pdb: Pdb::clone(pdb), pod: name() }),
        several => {
            Some(Blocker::SeveralPdbs { pod: name(), pdbs: several.iter().map(|pdb| pdb.name.clone()).collect() })
        }
    };
    let older_pin = group.guards.do_not_evict && behaviour.honours_older_annotations;
    pin.into_iter().chain(older_pin.then(|| Blocker::UnevictablePod { pod: name() })).chain(budget).collect()
}

/// In a drain the eviction API decides, which lets a pod go that takes nothing from its budget.
pub(crate) fn is_evicted_despite(pod: &Pod, blocker: &Blocker) -> bool {
    match blocker {
        Blocker::Pdb { pdb, .. } => {
            pod.is_pending || (pod.is_unready && pdb.desired_healthy > 0 && pdb.healthy >= pdb.desired_healthy)
        }
        Blocker::SeveralPdbs { .. } => pod.is_pending,
        _ => false,
    }
}
