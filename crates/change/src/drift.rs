//! Which nodes a change would replace, by Karpenter's rules of drift, and how fast the budgets let them go.

use std::collections::{BTreeMap, BTreeSet};

use karpenter_disruption::{Budgets, Reason};
use karpenter_health_cluster::{
    Fact, Labels, NodeClaim, NodeClass, NodePool, PodNeeds, Snapshot, Subnet,
    text::{self, list},
};
use karpenter_health_objects::fingerprint::EMPTY_KUBELET;
use karpenter_health_releases::behaviour;
use serde::Serialize;

use crate::Draft;

#[derive(Debug, Serialize)]
pub struct Replaced {
    pub pool: String,
    /// Those that are drifted already are not counted.
    pub nodes: u32,
    /// Each of Karpenter's reasons, with what changed.
    pub why: String,
    /// How fast its budgets let them go.
    pub pace: String,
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
    pub(crate) fn predict_drift(&mut self) {
        let (mut doubts, mut replaced) = (Vec::new(), Vec::new());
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
            let mut by_reason = BTreeMap::<String, u32>::new();
            let can_drift =
                |claim: &&NodeClaim| claim.launched.is_some() && claim.drift.is_none() && claim.deleted.is_none();
            for claim in all.iter().filter(|claim| claim.pool == pool.name).filter(can_drift) {
                match new.as_ref().map_or(Ok(Some(end.into())), |new| drift(&old, new, claim)) {
                    Ok(why) => why.into_iter().for_each(|why| *by_reason.entry(why).or_default() += 1),
                    Err(doubt) => doubts.push((pool.subject(), doubt)),
                }
            }
            let nodes = by_reason.values().sum();
            if nodes > 0 {
                let why = text::quote(&Vec::from_iter(by_reason.into_keys()).join("; "), 700);
                let pace = new.map_or("They all go at once, whatever the budgets say.".into(), |new| pace(&new, nodes));
                replaced.push(Replaced {
                    pool: text::plain(&pool.name, 253),
                    nodes,
                    why,
                    pace: text::quote(&pace, 400),
                });
            }
        }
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

fn pace(new: &Side, drifting: u32) -> String {
    let headcount = new.snapshot.kubernetes.fleet.peek().and_then(|fleet| fleet.headcounts.get(&new.pool.name));
    let (policy, now) = (&new.pool.disruption, new.snapshot.taken_at);
    if policy.invalid_budget(now).is_some() {
        return "None goes, as one of its budgets is invalid.".into();
    }
    match policy.tightest(Reason::Drifted, headcount.map_or(0, |count| count.nodes).max(drifting), now) {
        Some((budget, 0)) => format!("None goes for as long as the budget ({budget}) applies."),
        Some((budget, allowed)) if allowed < drifting => {
            format!(
                "The budget ({budget}) lets {allowed} go at a time, which makes about {} waves.",
                drifting.div_ceil(allowed)
            )
        }
        Some((budget, _)) => format!("The budget ({budget}) lets them all go at once."),
        None => "No budget applies now, so they may all go at once.".into(),
    }
}
