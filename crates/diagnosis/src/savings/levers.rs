//! How to make each change that the model of consolidation has tried.

use karpenter_consolidation::Lever;
use karpenter_health_api::{Step, Target};
use karpenter_health_cluster::{NodePool, Relation, Subject, labels};
use karpenter_scheduling::Waiver;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{command::sh, model::Context, why::shown};

/// The most particular come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
pub enum Kind {
    Annotation,
    PodDisruptionBudget,
    Preference,
    Spread,
    Affinity,
    Selector,
    Requirement,
    MinValues,
    Limits,
    Policy,
    Budget,
    Gate,
    Timer,
}

const RESTART_FORGETS_SPOT_PRICES: &str = "That restarts Karpenter. For five minutes it may then take Spot to cost as much \
    as on-demand, and make moves that save less. Set the budgets of the pools with Spot nodes to 0 for that time.";

pub struct Advice<'a> {
    pub kind: Kind,
    pub subject: Subject,
    pub key: Option<&'a str>,
    /// It follows "if you".
    pub change: String,
    pub steps: Vec<Step>,
}

pub fn describe<'a>(cx: &Context, lever: &Lever<'a>) -> Advice<'a> {
    let of_pool = |name: &str| Subject::Pool(name.into());
    let (kind, subject, key, change) = match lever {
        Lever::Patience => {
            (Kind::Timer, Subject::Unnamed, None, "wait until the other nodes' consolidateAfter has passed".into())
        }
        Lever::Unbalanced(pool) => (
            Kind::Policy,
            of_pool(pool),
            None,
            format!("set the consolidationPolicy of NodePool {pool} to WhenEmptyOrUnderutilized"),
        ),
        Lever::SpotToSpot => {
            (Kind::Gate, cx.deployment_subject(), None, "turn on the feature gate SpotToSpotConsolidation".into())
        }
        Lever::Waive(Waiver::Preferences(of)) => (
            Kind::Preference,
            of.clone(),
            None,
            format!("drop the preferred affinities and ScheduleAnyway spreads of {of}"),
        ),
        Lever::Waive(Waiver::Limits(pool)) => {
            (Kind::Limits, of_pool(pool), None, format!("raise the limits of NodePool {pool}"))
        }
        Lever::Waive(Waiver::MinValues(pool)) => {
            (Kind::MinValues, of_pool(pool), None, format!("drop the minValues of NodePool {pool}"))
        }
        Lever::Waive(Waiver::Requirement(pool, key @ labels::CAPACITY_TYPE)) => {
            (Kind::Requirement, of_pool(pool), Some(*key), format!("let NodePool {pool} buy Spot"))
        }
        Lever::Waive(Waiver::Requirement(pool, key)) => {
            (Kind::Requirement, of_pool(pool), Some(*key), format!("drop the requirement of NodePool {pool} on {key}"))
        }
        Lever::Waive(Waiver::Selector(of, key)) => {
            (Kind::Selector, of.clone(), Some(*key), format!("stop {of} from selecting nodes by {key}"))
        }
        Lever::Waive(Waiver::Term(of, term)) => {
            let (kind, name) = match term.relation {
                Relation::Spread(_) => (Kind::Spread, "spread"),
                Relation::Apart => (Kind::Affinity, "anti-affinity"),
                Relation::Beside => (Kind::Affinity, "affinity"),
            };
            (kind, of.clone(), Some(term.key.as_str()), format!("drop the required {name} of {of} on {}", term.key))
        }
    };
    let mut steps = vec![Step::say(shown(format!("{}{}.", change[..1].to_uppercase(), &change[1..])))];
    match lever {
        Lever::Unbalanced(pool) => steps.push(patch_disruption(pool, json!({"consolidationPolicy": "WhenEmptyOrUnderutilized"}))),
        Lever::SpotToSpot => steps.extend([Step::say(RESTART_FORGETS_SPOT_PRICES), turn_the_gate_on(cx)]),
        Lever::Waive(Waiver::Preferences(_)) => steps.push(Step::say("From 1.4 on, the Helm value settings.preferencePolicy: Ignore has Karpenter overlook every pod's preferences, which kube-scheduler still minds.")),
        _ => {}
    }
    Advice { kind, subject, key, change, steps }
}

/// For a pool that consolidates only empty nodes, or none.
pub fn policy_steps(pool: &NodePool) -> Vec<Step> {
    let mut patch = json!({"consolidationPolicy": "WhenEmptyOrUnderutilized"});
    if pool.disruption.never_consolidates() {
        patch["consolidateAfter"] = "5m".into();
    }
    vec![Step::say("If its pods may be moved, let the pool consolidate:"), patch_disruption(&pool.name, patch)]
}

fn patch_disruption(pool: &str, disruption: Value) -> Step {
    let patch = json!({"spec": {"disruption": disruption}});
    sh!("kubectl patch nodepool {} --type=merge -p {}", pool, patch)
        .declared_as(Target::Objects { kind: "NodePool".into(), names: vec![pool.into()] }, patch)
}

fn turn_the_gate_on(cx: &Context) -> Step {
    let stated = cx.controller().ok().and_then(|it| it.settings.feature_gates.as_deref()).unwrap_or_default();
    let others = stated
        .split(',')
        .map(str::trim)
        .filter(|gate| !gate.is_empty() && !gate.starts_with("SpotToSpotConsolidation"));
    let gates = Vec::from_iter(others.chain(["SpotToSpotConsolidation=true"])).join(",");
    crate::rules::advice::set_variable(
        cx,
        "FEATURE_GATES",
        &gates,
        json!({"featureGates": {"spotToSpotConsolidation": true}}),
    )
}
