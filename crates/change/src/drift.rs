//! Which nodes a change would replace, by Karpenter's rules of drift.

use std::collections::BTreeSet;

use karpenter_health_cluster::{
    Fact, Labels, NodeClaim, NodeClass, NodePool, PodNeeds, Snapshot, Subnet,
    text::{self, list},
};
use karpenter_health_diagnosis::pace::{Tenancy, pace};
use karpenter_health_objects::fingerprint::EMPTY_KUBELET;
use karpenter_health_releases::behaviour;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Draft;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replaced {
    pub pool: String,
    /// Those that are drifted already count only if the pool is deleted.
    pub nodes: u32,
    /// Each of Karpenter's reasons, with what changed.
    pub why: String,
    /// How fast its budgets and its pods let them go.
    pub pace: String,
    /// The pool itself is deleted, so no budget applies.
    pub pool_deleted: bool,
    /// Those whose pods would move.
    pub workloads: Vec<String>,
    /// Those that slow or stop it, as `namespace/name`.
    pub pod_disruption_budgets: Vec<String>,
}

/// Why some nodes would drift, or else what keeps that from being told.
type Drift = Result<Option<String>, String>;

/// One pool and its class, on one side of the change.
struct Side<'s> {
    snapshot: &'s Snapshot,
    pool: &'s NodePool,
    class: Option<&'s NodeClass>,
}

impl<'s> Side<'s> {
    fn of(snapshot: &'s Snapshot, pool: &str) -> Option<Self> {
        let pool = snapshot.kubernetes.pools.peek()?.iter().find(|other| other.name == pool)?;
        let class = snapshot.kubernetes.classes.items().find(|class| class.name == pool.class);
        Some(Self { snapshot, pool, class })
    }
}

impl Draft<'_> {
    /// Whether the change may replace a node, so that the nodes' pods are worth reading.
    pub fn may_replace_nodes(&self) -> bool {
        let (old, new) = (&self.before.kubernetes, &self.after.kubernetes);
        let is_kept =
            |pool: &NodePool| new.pools.items().any(|it| it.name == pool.name && it.fingerprints == pool.fingerprints);
        !old.pools.items().all(is_kept)
            || old.classes != new.classes
            || !self.pools_made_again.is_empty()
            || by_certificate(&self.before, &self.after) != Ok(None)
            || self.plans_touch_security_groups()
    }

    pub(crate) fn predict_drift(&mut self) {
        let (mut doubts, mut replaced) = (Vec::new(), Vec::new());
        let tenancy = std::cell::LazyCell::new(|| Tenancy::of(&self.running, &self.before.kubernetes.pdbs));
        for pool in self.before.kubernetes.pools.items().filter(|pool| !pool.foreign) {
            let (Some(old), new) = (Side::of(&self.before, &pool.name), Side::of(&self.after, &pool.name)) else {
                continue;
            };
            let is_made_again = self.pools_made_again.contains(&pool.name);
            let new = new.filter(|_| !is_made_again);
            let end = if is_made_again { "The pool is destroyed and made again" } else { "The pool is deleted" };
            let Some(all) = &self.claims else {
                let is_changed = new.is_none_or(|new| new.pool != old.pool || new.class != old.class);
                if is_changed && !self.before.kubernetes.claims.is_absent() {
                    doubts.push((pool.subject(), "its nodes were not read, or are not in this snapshot".into()));
                }
                continue;
            };
            let (mut reasons, mut going) = (BTreeSet::new(), Vec::new());
            let can_go = |claim: &&NodeClaim| {
                claim.launched.is_some() && claim.deleted.is_none() && (claim.drift.is_none() || new.is_none())
            };
            for claim in all.iter().filter(|claim| claim.pool == pool.name).filter(can_go) {
                match new.as_ref().map_or(Ok(Some(end.into())), |new| drift(&old, new, claim)) {
                    Ok(Some(why)) => {
                        reasons.insert(why);
                        going.push(claim);
                    }
                    Ok(None) => {}
                    Err(doubt) => doubts.push((pool.subject(), doubt)),
                }
            }
            if going.is_empty() {
                continue;
            }
            let (nodes, moving) = (going.len() as u32, tenancy.as_ref().map(|it| it.moving_from(&going)));
            let pace = pace(&self.after, new.as_ref().map(|new| new.pool), nodes, moving.as_ref());
            let moving = moving.unwrap_or_default();
            replaced.push(Replaced {
                pool: text::plain(&pool.name, 253),
                nodes,
                why: text::quote(&Vec::from_iter(reasons).join("; "), 700),
                pace: text::plain(&pace, 1200),
                pool_deleted: new.is_none(),
                workloads: moving.workloads.iter().map(|name| text::plain(name, 400)).collect(),
                pod_disruption_budgets: moving.pdbs.keys().map(|name| text::plain(name, 400)).collect(),
            });
        }
        replaced.sort_by_key(|it| !it.pool_deleted);
        self.outcome.replaced = replaced;
        for (pool, why) in doubts {
            self.leave_unjudged(&pool, &format!("It is not known which nodes of {pool} would be replaced: {why}"));
        }
    }
}

/// The first reason that holds, in Karpenter's order.
fn drift(old: &Side, new: &Side, claim: &NodeClaim) -> Drift {
    let of_pool = [
        by_fields("NodePoolDrifted", &old.pool.fingerprints, &new.pool.fingerprints),
        by_requirements(old, new, claim),
    ];
    let version = new.snapshot.kubernetes.controller.peek().and_then(|controller| controller.version);
    let hashed = |class: &NodeClass| {
        let mut fields = class.fingerprints.clone()?;
        fields.retain(|name, _| name != EMPTY_KUBELET || version.is_some_and(behaviour::hashes_an_empty_kubelet));
        Some(fields)
    };
    let of_class = old.class.zip(new.class).into_iter().flat_map(|(was, is)| {
        [
            by_fields("NodeClassDrift", &hashed(was), &hashed(is)),
            by_certificate(old.snapshot, new.snapshot),
            by_image(was, is, claim),
            by_groups((old.snapshot, was), (new.snapshot, is)),
            by_subnets((old.snapshot, was), (new.snapshot, is), claim),
        ]
    });
    let answers = Vec::from_iter(of_pool.into_iter().chain(of_class));
    let certain = answers.iter().find(|answer| matches!(answer, Ok(Some(_))));
    certain.or(answers.iter().find(|answer| answer.is_err())).cloned().unwrap_or(Ok(None))
}

fn by_fields(reason: &str, old: &Option<Labels>, new: &Option<Labels>) -> Drift {
    let (Some(old), Some(new)) = (old, new) else {
        return if old == new { Ok(None) } else { Err("its present spec is not in this snapshot".into()) };
    };
    let changed = BTreeSet::from_iter(old.keys().chain(new.keys()).filter(|field| old.get(*field) != new.get(*field)));
    Ok((!changed.is_empty()).then(|| format!("{reason}: {} changed", list(changed, 6))))
}

fn by_requirements(old: &Side, new: &Side, claim: &NodeClaim) -> Drift {
    let is_met = |pool: &NodePool, key: &str| {
        let selector = pool.requirements.iter().filter(|requirement| requirement.key == key).cloned().collect();
        PodNeeds { selector, ..PodNeeds::default() }.selects(&claim.labels)
    };
    let mut keys = new.pool.requirements.iter().map(|requirement| &requirement.key);
    let unmet = keys.find(|key| !is_met(new.pool, key) && is_met(old.pool, key));
    Ok(unmet.map(|key| format!("RequirementsDrifted: the requirement on {key} excludes them")))
}

fn by_image(old: &NodeClass, new: &NodeClass, claim: &NodeClaim) -> Drift {
    let (was, is) = (&old.resolved.images, &new.resolved.images);
    if was == is {
        return Ok(None);
    }
    if is.is_empty() {
        return Err("the images that its class would select are not known".into());
    }
    // An alias of the same release has the same images for accelerators too, which were not looked up.
    let is_same_release = old.alias().is_some() && new.alias().is_some() && is.iter().all(|image| was.contains(image));
    let is_kept =
        claim.image.as_ref().map_or_else(|| was.iter().all(|image| is.contains(image)), |image| is.contains(image));
    Ok((!is_same_release && !is_kept).then(|| format!("AMIDrift: the class would select {}", list(is, 2))))
}

/// The zone of each subnet that the class selects, by id.
pub(crate) fn selected_subnets(subnets: &[Subnet], class: &NodeClass) -> Labels {
    let is_selected =
        |subnet: &&Subnet| class.subnet_terms.iter().any(|term| term.matches(&subnet.id, "", &subnet.tags));
    subnets.iter().filter(is_selected).map(|subnet| (subnet.id.clone(), subnet.zone.clone())).collect()
}

/// Both lists, or None if they are not known and nothing about them changed.
fn both<'s, T: PartialEq>(
    old: &'s Fact<T>,
    new: &'s Fact<T>,
    has_same_terms: bool,
    what: &str,
) -> Result<Option<(&'s T, &'s T)>, String> {
    match old.peek().zip(new.peek()) {
        None if old != new || !has_same_terms => Err(format!("the {what} that its class would select are not known")),
        lists => Ok(lists),
    }
}

/// A node must have exactly the groups that its class selects, so one more drifts it too.
fn by_groups((before, old): (&Snapshot, &NodeClass), (after, new): (&Snapshot, &NodeClass)) -> Drift {
    let has_same_terms = old.security_group_terms == new.security_group_terms;
    let Some((were, are)) =
        both(&before.aws.security_groups, &after.aws.security_groups, has_same_terms, "security groups")?
    else {
        return Ok(None);
    };
    let [was, is] = [(were, old), (are, new)].map(|(groups, class)| {
        let selected = groups.iter().filter(|group| {
            class.security_group_terms.iter().any(|term| term.matches(&group.id, &group.name, &group.tags))
        });
        BTreeSet::from_iter(selected.map(|group| &group.id))
    });
    Ok((was != is && !is.is_empty()).then(|| format!("SecurityGroupDrift: the class would select {}", list(is, 4))))
}

/// A claim names its zone, and not its subnet.
fn by_subnets(
    (before, old): (&Snapshot, &NodeClass),
    (after, new): (&Snapshot, &NodeClass),
    claim: &NodeClaim,
) -> Drift {
    let Some((were, are)) =
        both(&before.aws.subnets, &after.aws.subnets, old.subnet_terms == new.subnet_terms, "subnets")?
    else {
        return Ok(None);
    };
    let (was, is, zone) =
        (selected_subnets(were, old), selected_subnets(are, new), claim.labels.get("topology.kubernetes.io/zone"));
    let possible = was.iter().filter(|(_, there)| zone.is_none_or(|zone| zone == *there));
    let (kept, dropped): (Vec<_>, Vec<_>) = possible.map(|(id, _)| id).partition(|id| is.contains_key(*id));
    match () {
        () if dropped.is_empty() || is.is_empty() => Ok(None),
        () if kept.is_empty() => {
            Ok(Some(format!("SubnetDrift: the class would no longer select {}", list(dropped, 4))))
        }
        () => Err(format!(
            "those in {} would be, and those in {} of the same zone would not",
            list(dropped, 4),
            list(kept, 4)
        )),
    }
}

/// From 1.12 the cluster's CA is part of each class's hash. Where no bundle is set, Karpenter takes the cluster's own.
fn by_certificate(before: &Snapshot, after: &Snapshot) -> Drift {
    let [Some(old), Some(new)] = [before, after].map(|side| side.kubernetes.controller.peek()) else { return Ok(None) };
    let is_hashed = [old, new].iter().all(|it| it.version.is_none_or(behaviour::hashes_the_cluster_certificate));
    if !is_hashed || old.settings.certificate == new.settings.certificate {
        return Ok(None);
    }
    let own = before.aws.cluster.peek().and_then(|cluster| cluster.certificate.as_ref());
    match [old, new].map(|controller| controller.settings.certificate.as_ref().or(own)) {
        [Some(was), Some(is)] => Ok((was != is).then(|| "NodeClassDrift: settings.clusterCABundle changed".into())),
        _ => Err("the cluster's own CA bundle was not read, or is not in this snapshot".into()),
    }
}
