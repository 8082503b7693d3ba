//! How each rule ended.

use karpenter_health_api::Source;
use karpenter_health_cluster::{Fact, Gap, Known, Need, Unknown};

use super::Correlation;
use crate::{Rule, cause::Cause, model::Context};

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Found,
    /// State shows that its cause is not there. For a rule that only infers, no symptom shows it.
    RuledOut,
    /// A fact that it needs could not be read, or the answer lies out of sight.
    Undecidable,
    /// The finding with this reason hides a fact that it needs.
    BlockedBy(&'static str),
}

/// For a rule that only infers: its silence counts only if the facts that would hold its symptom were read.
pub(super) fn was_read(cx: &Context, need: Need) -> Known<()> {
    if need == Need::Lease && cx.k8s.lease == Fact::NotRead && cx.pods().is_ok() {
        return Err(Unknown::out_of_sight(need.source(), "whether a replica leads, which is not in this snapshot"));
    }
    let fact = cx.snapshot.fact(need);
    match fact.gaps().first() {
        Some(gap) => Err(Unknown::Gap((*gap).clone())),
        // A console is read only for an instance that is late.
        None if need == Need::Consoles => Ok(()),
        // A pod that has never run has no log.
        None if fact.was_asked() || need == Need::Logs && !cx.has_ready_pod() => Ok(()),
        None => Err(Unknown::Blocked),
    }
}

/// Which questions a rule asks follows from the cluster's objects, so without those it has not asked them all.
pub(super) fn cluster_was_read(cx: &Context, rule: &Rule) -> Known<()> {
    // Only the advisory conditions may be Unknown for want of the fleet.
    let counts = |need: &&Need| **need != Need::Fleet || rule.area.is_advisory();
    let mut gaps = rule.needs.iter().filter(counts).flat_map(|need| cx.snapshot.fact(*need).gaps());
    let failed = gaps.find(|gap| gap.source == Source::Kubernetes && !gap.is_skipped());
    failed.map_or(Ok(()), |gap| Err(Unknown::Gap(gap.clone())))
}

impl Correlation {
    pub fn outcome(&self, rule: &Rule) -> Outcome {
        let unknowns = || self.unknowns.iter().filter(|(unsure, _)| unsure.reason == rule.reason);
        let is_blocked = unknowns().any(|(_, unknown)| *unknown == Unknown::Blocked);
        if self.causes.iter().any(|cause| cause.reason == rule.reason) {
            Outcome::Found
        } else if let Some(cause) = self.blocker_of(rule).filter(|_| is_blocked) {
            Outcome::BlockedBy(cause.reason)
        } else if unknowns().next().is_some() {
            Outcome::Undecidable
        } else {
            Outcome::RuledOut
        }
    }

    /// Whether state has had its whole say.
    pub(super) fn is_decided(&self, rule: &Rule) -> bool {
        rule.prove.is_some() && !self.unknowns.iter().any(|(unsure, _)| unsure.reason == rule.reason)
    }

    pub(super) fn ruled_out(&self, rules: &[&'static Rule]) -> Vec<&'static Rule> {
        let mut ruled_out: Vec<&Rule> = rules.to_vec();
        ruled_out.retain(|rule| rule.prove.is_some() && self.outcome(rule) == Outcome::RuledOut);
        ruled_out.sort_by_key(|rule| (rule.area, rule.reason));
        ruled_out
    }

    fn blocker_of(&self, rule: &Rule) -> Option<&Cause> {
        let hides_a_need = |cause: &&Cause| {
            cause.reason == rule.reason
                || cause.hides.iter().any(|need| *need == Need::Controller || rule.needs.contains(need))
        };
        self.causes.iter().filter(hides_a_need).min_by_key(|cause| (cause.severity, cause.area, cause.reason))
    }

    /// A fact that nobody read, and that no finding accounts for, is a gap.
    pub(super) fn account_for_blocked_rules(&mut self, cx: &Context) {
        if cx.is_pasted() || (cx.k8s.controller.is_absent() && cx.is_auto_mode() == Ok(true)) {
            return;
        }
        let gaps: Vec<Option<Gap>> = (self.unknowns.iter())
            .map(|(rule, unknown)| {
                (*unknown == Unknown::Blocked && self.blocker_of(rule).is_none()).then(|| gap_behind(cx, rule))
            })
            .collect();
        for ((_, unknown), gap) in self.unknowns.iter_mut().zip(gaps) {
            if let Some(gap) = gap {
                *unknown = Unknown::Gap(gap);
            }
        }
    }
}

fn gap_behind(cx: &Context, rule: &Rule) -> Gap {
    let mut needs = [Need::Controller].iter().chain(rule.needs);
    let has_no_placed_pod = cx.pods().is_ok_and(|pods| pods.iter().all(|pod| pod.node.is_none()));
    if let Some(gap) = needs.clone().find_map(|need| cx.snapshot.fact(*need).gaps().first().copied()) {
        gap.clone()
    } else if has_no_placed_pod {
        Gap::failed(Need::Pods.source(), "No pod of the controller is on a node yet")
    } else if let Some(need) = needs.find(|need| !cx.snapshot.fact(**need).was_asked()) {
        Gap::failed(need.source(), format!("Nothing is known of {}", need.words()))
    } else {
        let source = rule.needs.last().unwrap_or(&Need::Controller).source();
        Gap::failed(source, format!("Something that the check for {} needs is missing", rule.reason))
    }
}
