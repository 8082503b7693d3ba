//! From causes to a `KarpenterHealth` status.

mod changed;
mod conditions;
pub mod difference;
mod findings;
mod history;
mod limits;
mod owners;
mod ownership;
#[cfg(test)]
mod pasted_tests;
mod pools;
#[cfg(test)]
mod refutation_tests;
mod shown;
mod starting;
#[cfg(test)]
mod team_tests;
#[cfg(test)]
mod tests;

pub use history::History;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use karpenter_health_api::{
    Finding, InvalidSpec, KarpenterHealthSpec, KarpenterHealthStatus, KarpenterInfo, OperatorInfo, Source, Unchecked,
};
use karpenter_health_cluster::{Credentials, Gap, Snapshot, Unknown, text};
use karpenter_health_releases::behaviour::NEWEST;
pub use owners::Waiting;
pub use shown::make_fit_to_show;

use crate::{
    correlate::{self, Correlation},
    model::Context,
    rules::RULES,
    upgrade::Foresight,
};

/// A status, and what its limits of size must not change.
pub struct Verdict {
    pub status: KarpenterHealthStatus,
    /// Every finding, whole, whether or not the status has room for it.
    pub findings: Vec<Finding>,
    /// Earlier findings that this check saw to be gone.
    pub cleared: Vec<Finding>,
    /// Earlier findings that the status does not list, although they were not seen to clear.
    pub unlisted: Vec<Finding>,
    /// Each workload that waits, with the first finding that holds it.
    pub waiting: Vec<Waiting>,
}

pub fn diagnose(snapshot: &Snapshot, spec: &KarpenterHealthSpec, history: &History) -> KarpenterHealthStatus {
    judge(snapshot, spec, history).status
}

pub fn judge(snapshot: &Snapshot, spec: &KarpenterHealthSpec, history: &History) -> Verdict {
    let cx = Context::new(snapshot, spec.expected_version()).judging(&spec.node_pools);
    let mut today = correlate::correlate(&cx, RULES);
    let mut foresight = spec.upgrade().filter(|_| !cx.is_pasted()).map(|asked| Foresight::of(&cx, asked));

    let mut found = findings::Findings::default();
    found.add_all(&cx, &mut today);
    foresight.iter_mut().flat_map(|it| &mut it.runs).for_each(|(target, causes)| found.add_all(target, causes));
    let upgraded = foresight.as_ref().map(|foresight| &foresight.unknowns);
    history.carry_over(&mut found, &cx, spec, &today, upgraded);
    found.arrange(spec, cx.now);

    let conditions = conditions::derive(&cx, spec, &found, &today, foresight.as_ref(), history);
    let mut status = KarpenterHealthStatus {
        last_check_time: Some(Time(cx.now)),
        karpenter: karpenter(&cx),
        operator: operator(&cx),
        conditions: history.dated(conditions, cx.now),
        unchecked: unchecked(snapshot, [Some(&today), upgraded]),
        upgrade_steps: foresight.as_ref().map(|it| it.steps.clone()).unwrap_or_default(),
        ..KarpenterHealthStatus::default()
    };
    limits::apply(&mut status, &found.list);
    status.repeat_the_first_fix();
    pools::add(&mut status, &cx, &found);
    let left_the_status = history.earlier().filter(|old| !status.findings.iter().any(|new| new.key() == old.key()));
    let asked = left_the_status.filter_map(|old| Some((old, history::run_behind(old, spec, &today, upgraded)?)));
    let (mut cleared, mut unlisted) = (Vec::new(), Vec::new());
    for (old, run) in asked {
        let is_gone = !found.has(old) && history::could_be_seen(old, &cx, run);
        if is_gone { &mut cleared } else { &mut unlisted }.push(old.clone());
    }
    status.resolved = history.resolved(&cleared, cx.now);
    let counted = found.list.iter().filter(|finding| !finding.ignored);
    let waiting = counted
        .filter_map(|finding| found.waiting.remove(&finding.key()))
        .flatten()
        .unique_by(|it| it.pod.clone())
        .collect();
    Verdict { status, findings: found.list, cleared, unlisted, waiting }
}

/// Keeps what was last found, so that resuming repeats no Event.
pub fn suspended(spec: &KarpenterHealthSpec, history: &History, now: Timestamp) -> Verdict {
    let conditions = conditions::all_unknown(spec, "Suspended", "spec.suspend is set, so nothing is checked.");
    history.paused(conditions, now)
}

pub fn invalid_spec(spec: &KarpenterHealthSpec, why: &InvalidSpec, history: &History, now: Timestamp) -> Verdict {
    history.paused(conditions::stalled(spec, &text::quote(&why.0, 700)), now)
}

fn karpenter(cx: &Context) -> Option<KarpenterInfo> {
    let controller = cx.controller().ok()?;
    let acting = || cx.acting_role().ok().map(str::to_owned);
    let (identity, role_arn) = cx
        .principal_pod()
        .ok()
        .map(|pod| match &pod.credentials {
            Credentials::StaticKeys => ("StaticKeys", None),
            Credentials::Other => ("Other", None),
            Credentials::Irsa { role_arn, .. } => ("IRSA", Some(role_arn.clone())),
            Credentials::PodIdentity => ("PodIdentity", acting()),
            Credentials::NodeRole => ("NodeRole", cx.fallback_role().ok().map(|role| role.arn.clone())),
        })
        .unzip();
    Some(KarpenterInfo {
        version: controller.version.map(String::from),
        known_up_to: controller.version.filter(|version| *version > NEWEST).map(|_| NEWEST.to_string()),
        namespace: text::quote(&controller.namespace, 253),
        name: text::quote(&controller.name, 253),
        service_account: text::quote(&controller.service_account, 253),
        identity: identity.map(str::to_owned),
        role_arn: role_arn.flatten().map(|arn| text::quote(&arn, 700)),
        cluster_name: cx.true_cluster_name().or(cx.aws.cluster_name.as_deref()).map(|name| text::plain(name, 100)),
        region: cx.aws.region.as_ref().map(|region| text::plain(region, 32)),
        account: cx
            .aws
            .cluster
            .peek()
            .and_then(|cluster| iam_policy::Arn::parse(&cluster.arn))
            .map(|arn| text::plain(&arn.account, 32)),
    })
}

fn operator(cx: &Context) -> Option<OperatorInfo> {
    let caller = cx.aws.caller.peek()?;
    let as_node =
        iam_policy::Arn::parse(caller).is_some_and(|arn| arn.session_name().is_some_and(|name| name.starts_with("i-")));
    let warning = "These reads were made as a node's role. Give karpenter-health a role of its own; \
        `karpenter-health iam-policy` prints its policy.";
    Some(OperatorInfo { caller_arn: text::quote(caller, 700), warning: as_node.then(|| warning.into()) })
}

fn unchecked(snapshot: &Snapshot, runs: [Option<&Correlation>; 2]) -> Vec<Unchecked> {
    let unknowns = runs.into_iter().flatten().flat_map(|run| &run.unknowns);
    let of_rules =
        unknowns.filter_map(|(_, unknown)| if let Unknown::Gap(gap) = unknown { Some(gap.clone()) } else { None });
    let is_cut = snapshot.logs.present().flatten().any(|entry| entry.is_cut);
    let cut =
        is_cut.then(|| Gap::out_of_sight(Source::Logs, "An error's line was cut at 64 KiB, so its end was not read"));
    let gaps =
        snapshot.gaps().into_iter().chain(snapshot.kubernetes.volumes.gaps().cloned()).chain(of_rules).chain(cut);
    let mut unchecked: Vec<_> =
        gaps.map(|gap| Unchecked { source: gap.source.to_string(), message: text::quote(&gap.message, 400) }).collect();
    unchecked.sort();
    unchecked.dedup();
    unchecked
}
