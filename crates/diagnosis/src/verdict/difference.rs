//! The findings of a cluster with a change, against those of the cluster without it.
//!
//! Only what the rules prove from state is compared. Logs and conditions are the present cluster's on both sides, and
//! say nothing of the change.

use std::collections::{BTreeSet, HashSet};

use karpenter_health_api::{Finding, KarpenterHealthSpec, Source};
use karpenter_health_cluster::{Gap, Need, NodePool, Snapshot, Subject, Unknown};
use karpenter_health_symptoms::Area;

use super::findings::{covers, finding};
use crate::{
    RULES, Rule,
    cause::Cause,
    correlate::prove_and_weigh,
    model::Context,
    rules::{crds, provisioning},
};

#[derive(Debug, Default)]
pub struct Difference {
    pub added: Vec<Finding>,
    pub cleared: Vec<Finding>,
    /// What keeps a rule that the change bears on from deciding.
    pub gaps: BTreeSet<Gap>,
}

/// A proposed object that the API server would refuse or prune.
#[derive(Debug)]
pub struct Refusal {
    pub subject: Subject,
    pub objections: Vec<String>,
}

impl Difference {
    /// Compares everything but whether pods fit their pools.
    pub fn add_for_the_set_up(&mut self, before: &Snapshot, after: &Snapshot, spec: &KarpenterHealthSpec) {
        // That no node has come for a pod says nothing about a pool that only the change would let take it.
        let is_compared =
            |rule: &&Rule| rule.area != Area::Scheduling && rule.reason != provisioning::stalled::RULE.reason;
        let touched = Vec::from_iter(Need::ALL.iter().copied().filter(|need| is_touched(before, after, *need)));
        self.add(before, after, spec, is_compared, |rule, gap| {
            let mut needs = touched.iter().filter(|need| **need == Need::Controller || rule.needs.contains(need));
            // What lies out of sight, as behind a transit gateway, is put in doubt only by a change in AWS.
            needs.any(|need| !gap.is_out_of_sight() || need.source().is_aws()) && !rule.area.is_advisory()
        });
    }

    /// The pending pods of both snapshots include those that run, as if each had to find a node anew.
    pub fn add_for_pods(&mut self, before: &Snapshot, after: &Snapshot, spec: &KarpenterHealthSpec) {
        let is_compared =
            |rule: &&Rule| rule.area == Area::Scheduling || rule.reason == provisioning::pool_limit::RULE.reason;
        self.add(before, after, spec, is_compared, |_, gap| !gap.is_out_of_sight());
    }

    fn add(
        &mut self,
        before: &Snapshot,
        after: &Snapshot,
        spec: &KarpenterHealthSpec,
        is_compared: impl FnMut(&&'static Rule) -> bool,
        old_gap_matters: impl Fn(&Rule, &Gap) -> bool,
    ) {
        let rules = Vec::from_iter(RULES.iter().copied().filter(|rule| rule.prove.is_some()).filter(is_compared));
        let [before, after] =
            [before, after].map(|snapshot| Context::new(snapshot, spec.expected_version()).judging(&spec.node_pools));
        let [old, new] = [&before, &after].map(|cx| prove_and_weigh(cx, &rules));
        let known = HashSet::<_>::from_iter(old.unknowns.iter().map(|(rule, unknown)| (rule.reason, unknown)));
        let is_new = |(rule, unknown): &(&Rule, Unknown)| !known.contains(&(rule.reason, unknown));
        let newly_unsure = HashSet::<_>::from_iter(new.unknowns.iter().filter(|it| is_new(it)).map(|it| it.0.reason));
        let is_in_doubt = |cause: &Cause| newly_unsure.contains(cause.reason);
        let added = new.causes.iter().filter(|cause| old.twin_of(cause).is_none_or(|known| is_worse(cause, known)));
        let cleared = old.causes.iter().filter(|cause| new.twin_of(cause).is_none() && !is_in_doubt(cause));
        self.added.extend(added.filter_map(|cause| counted(&after, cause, spec)));
        self.cleared.extend(cleared.filter_map(|cause| counted(&before, cause, spec)));
        for unsure in &new.unknowns {
            if let (rule, Unknown::Gap(gap)) = unsure
                && (is_new(unsure) || old_gap_matters(rule, gap))
            {
                self.gaps.insert(gap.clone());
            }
        }
    }

    pub fn add_refusal(
        &mut self,
        after: &Snapshot,
        Refusal { subject, objections }: &Refusal,
        spec: &KarpenterHealthSpec,
    ) {
        let correct = "Correct that field. If your Karpenter release has it, upgrade the CRDs first: Helm does not.";
        let (rule, fix) = match subject {
            Subject::Class(_) => (&provisioning::class_invalid::RULE, correct),
            Subject::Crd(_) => (&crds::stored_version::RULE, crds::stored_version::FIX),
            _ => (&provisioning::pool_invalid::RULE, correct),
        };
        let message = format!(
            "The API server would not take {subject} as it is written: {}.",
            objections.first().map_or("", String::as_str)
        );
        let cause = Cause::confirmed(subject.clone(), message)
            .seen_all(Source::Kubernetes, objections.iter().take(10))
            .fix(fix);
        self.added.extend(counted(
            &Context::new(after, None),
            &Cause { reason: rule.reason, area: rule.area, ..cause },
            spec,
        ));
    }
}

/// A role that lacks one action more has the same finding, and is worse off.
fn is_worse(new: &Cause, old: &Cause) -> bool {
    new.severity < old.severity
        || (!new.area.is_advisory() && new.effects.iter().any(|effect| !old.effects.contains(effect)))
}

fn counted(cx: &Context, cause: &Cause, spec: &KarpenterHealthSpec) -> Option<Finding> {
    let mut found = Finding { changed: None, ..finding(cx, cause, &[]) };
    found.evidence.truncate(10);
    super::shown::clean(&mut found);
    (!spec.ignore.iter().any(|ignore| covers(ignore, &found, cx.now))).then_some(found)
}

/// Of a pool, the rules that read AWS see only its class and what it asks EC2 for.
fn is_touched(before: &Snapshot, after: &Snapshot, need: Need) -> bool {
    let asks = |pool: &NodePool| (pool.name.clone(), pool.class.clone(), pool.requirements.clone());
    match need {
        Need::Pools => !before.kubernetes.own_pools().map(asks).eq(after.kubernetes.own_pools().map(asks)),
        _ => before.differs_from(after, need),
    }
}
