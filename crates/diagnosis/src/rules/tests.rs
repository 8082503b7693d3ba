//! What holds for every rule. Each brings one fault, and these tests are derived from it and from its needs.

use std::fmt::Write;

use karpenter_health_api::Finding;
use karpenter_health_cluster::Gap;
use karpenter_health_symptoms::Area;

use super::{FAULTS, RULES};
use crate::{
    Rule,
    correlate::{Outcome, correlate},
    model::Context,
    testing::*,
};

fn each_rule() -> impl Iterator<Item = (&'static Rule, Snapshot)> {
    RULES.iter().zip(FAULTS).map(|(rule, fault)| {
        let mut world = healthy();
        fault(&mut world);
        (*rule, world)
    })
}

fn without(world: &Snapshot, need: Need) -> Snapshot {
    let mut world = world.clone();
    world.fact_mut(need).make_unreadable(&Gap::failed(need.source(), "it timed out"));
    world
}

fn outcome(rule: &'static Rule, world: &Snapshot) -> Outcome {
    correlate(&Context::new(world, None), &[rule]).outcome(rule)
}

#[test]
fn a_rule_declares_every_fact_whose_loss_changes_its_outcome() {
    let mut wrong = Vec::new();
    for (rule, broken) in each_rule() {
        // A rule that only infers is told of its needs by the engine, so it is judged without them.
        let unaided: &'static Rule =
            Box::leak(Box::new(Rule { needs: &[], page: crate::Page { ..rule.page }, ..*rule }));
        let worlds = [broken, healthy()].map(|world| (outcome(unaided, &world), world));
        let matters =
            |need: &&Need| worlds.iter().any(|(whole, world)| outcome(unaided, &without(world, **need)) != *whole);
        let needed: Vec<Need> = Need::ALL[1..].iter().filter(matters).copied().collect();
        if needed.iter().any(|need| !rule.needs.contains(need)) && rule.reason != super::undetermined::RULE.reason {
            wrong.push(format!("{} needs {needed:?}", rule.reason));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The condition that must not stay True if the fault is lost with this fact.
fn gate(rule: &Rule, need: Need) -> &'static str {
    match rule.area {
        Area::Scheduling => "SchedulingReady",
        _ if rule.area == Area::Disruption || need == Need::Fleet => "DisruptionReady",
        _ => "Ready",
    }
}

#[test]
fn a_fault_is_never_ruled_out_or_ready_for_lack_of_a_fact() {
    let mut wrong = Vec::new();
    for (rule, broken) in each_rule() {
        for need in rule.needs.iter().filter(|need| broken.fact(**need).was_asked()) {
            let world = without(&broken, *need);
            let is_ruled_out = outcome(rule, &world) == Outcome::RuledOut;
            let checked = check(|healthy| *healthy = world);
            let is_listed = checked.0.findings.iter().any(|finding| finding.reason == rule.reason);
            if is_ruled_out || (!is_listed && checked.condition(gate(rule, *need)).0 == "True") {
                wrong.push(format!("{} without {need:?}", rule.reason));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_fault_accounts_for_everything_that_it_hides() {
    let mut wrong = Vec::new();
    for (rule, broken) in each_rule() {
        for (unsure, unknown) in correlate(&Context::new(&broken, None), RULES).unknowns {
            if matches!(&unknown, karpenter_health_cluster::Unknown::Gap(gap) if !gap.is_skipped()) {
                wrong.push(format!("{} leaves {} with {unknown:?}", rule.reason, unsure.reason));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_order_of_the_rules_decides_nothing() {
    let reversed = Vec::from_iter(RULES.iter().rev().copied());
    for (rule, broken) in each_rule() {
        for world in Source::ALL.map(|source| without_source(&broken, source)).iter().chain([&broken]) {
            let causes = |rules| {
                let found = correlate(&Context::new(world, None), rules).causes.into_iter();
                std::collections::BTreeSet::from_iter(found.map(|cause| (cause.reason, cause.subject, cause.severity)))
            };
            assert_eq!(causes(RULES), causes(&reversed), "with the fault of {}", rule.reason);
        }
    }
}

fn without_source(world: &Snapshot, source: Source) -> Snapshot {
    let mut world = world.clone();
    world.make_unreadable(&Gap::failed(source, "it timed out"));
    world
}

/// `explain` and `docs/reasons.md` show these, so `make generate` rewrites them.
#[test]
fn generated_examples_are_pinned() {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path("../../pinned");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for (rule, broken) in each_rule() {
        let findings = check(|world| *world = broken).0.findings;
        let finding = findings.iter().find(|finding| finding.reason == rule.reason);
        let finding = finding.unwrap_or_else(|| panic!("the fault of {} gives {findings:#?}", rule.reason));
        settings.bind(|| insta::assert_snapshot!(rule.reason, as_text(finding)));
    }
}

fn as_text(finding: &Finding) -> String {
    let mut text =
        format!("{:?}, {:?}: {}\n{}\n", finding.severity, finding.confidence, finding.subject, finding.message);
    finding.evidence.iter().for_each(|seen| writeln!(text, "Proof ({}): {}", seen.source, seen.detail).unwrap());
    finding.explains.iter().for_each(|symptom| writeln!(text, "Explains: {symptom}").unwrap());
    format!("{text}Fix: {}", finding.fix)
}
