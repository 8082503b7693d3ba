use karpenter_health_cluster::{Controller, Gap, go_bool};
use karpenter_health_releases::behaviour;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ControllerSettingsInvalid",
    area: Area::Controller,
    page: Page {
        meaning: "The controller refuses its options at start, or its cluster name is not this cluster's.",
        proof: "`CLUSTER_NAME` is unset, names no cluster in EKS, or differs from the name in its own node's tags; \
            `CLUSTER_ENDPOINT` is no URL; `FEATURE_GATES` does not parse; the log level, a policy or an overhead \
                has a value that its release refuses; or its last words say so.",
        fix: "Correct `settings` in the Helm values.",
        example: pinned!("ControllerSettingsInvalid"),
    },
    needs: needs![Cluster],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let settings = &cx.controller()?.settings;
    let refused = |problem: String, value: &str| {
        Cause::confirmed(cx.deployment_subject(), format!("The controller refuses its settings: {problem}."))
            .seen(Kubernetes, format!("In the Deployment, {problem}"))
            .edit(format!("Correct the Helm value {value}."))
            .causing([Effect::Shows(Sign::BadSettings), Effect::CannotStart])
    };
    let cluster = cx.eks_cluster().ok();
    // A pod that runs has got past these, whatever they look like from here.
    if !cx.has_ready_pod() || cx.controller()?.has_untried_settings {
        if settings.cluster_name.is_none() && !settings.incomplete {
            let set = cluster.map(|cluster| set_cluster_name(cx, &cluster.name));
            proof.add(refused("CLUSTER_NAME is not set".into(), "settings.clusterName").run_if(set));
        }
        if let Some(endpoint) = settings.cluster_endpoint.as_ref().filter(|endpoint| !has_a_host(endpoint)) {
            let set = cluster.map(|cluster| set_cluster_endpoint(cx, &cluster.endpoint));
            proof.add(
                refused(format!("CLUSTER_ENDPOINT {endpoint} is not a URL"), "settings.clusterEndpoint").run_if(set),
            );
        }
        let mut gates =
            settings.feature_gates.iter().flat_map(|gates| gates.split(',')).filter(|gate| !gate.trim().is_empty());
        if let Some(gate) = gates.find(|gate| gate.split_once('=').and_then(|(_, value)| go_bool(value)).is_none()) {
            proof.add(refused(
                format!("the feature gate {gate} is not Name=true or Name=false"),
                "settings.featureGates",
            ));
        }
        for (problem, value) in refused_options(cx.controller()?) {
            proof.add(refused(problem, value));
        }
    }
    if let Some(cause) = wrong_name(cx)? {
        proof.add(cause);
    }
    if settings.incomplete {
        return Err(Unknown::out_of_sight(
            Kubernetes,
            "the options that the controller takes from a Secret or ConfigMap",
        ));
    }
    Ok(())
}

fn has_a_host(url: &str) -> bool {
    url.split_once("://").is_some_and(|(_, rest)| !rest.is_empty() && !rest.starts_with(['/', ':']))
}

/// Each problem, with the Helm value that sets the option.
fn refused_options(Controller { settings, version, .. }: &Controller) -> Vec<(String, &'static str)> {
    let choices: [(_, _, _, &[&str], _); 3] = [
        ("LOG_LEVEL", "logLevel", &settings.log_level, &["debug", "info", "error"], version.is_some()),
        (
            "PREFERENCE_POLICY",
            "settings.preferencePolicy",
            &settings.preference_policy,
            &["Respect", "Ignore"],
            version.is_some_and(behaviour::has_preference_policy),
        ),
        (
            "MIN_VALUES_POLICY",
            "settings.minValuesPolicy",
            &settings.min_values_policy,
            &["Strict", "BestEffort"],
            version.is_some_and(behaviour::has_min_values_policy),
        ),
    ];
    let unknown = choices.into_iter().filter_map(|(variable, value, set, allowed, is_parsed)| {
        let set = set.as_deref().filter(|set| is_parsed && !allowed.contains(set))?;
        Some((format!("{variable} is {set}, and must be one of {}", allowed.join(", ")), value))
    });
    let overhead = settings.memory_overhead.as_ref().and_then(|share| share.parse::<f64>().ok());
    let amounts = [
        ("RESERVED_ENIS", "settings.reservedENIs", settings.reserves_negative_interfaces),
        ("VM_MEMORY_OVERHEAD_PERCENT", "settings.vmMemoryOverheadPercent", overhead.is_some_and(|share| share < 0.0)),
    ];
    let negative = amounts.into_iter().filter(|(.., is_negative)| *is_negative);
    unknown.chain(negative.map(|(variable, value, _)| (format!("{variable} is negative"), value))).collect()
}

fn wrong_name(cx: &Context) -> Known<Option<Cause>> {
    let Some(told) = &cx.controller()?.settings.cluster_name else { return Ok(None) };
    let cause = if let Some(real) = cx.true_cluster_name() {
        Cause::confirmed(
            cx.deployment_subject(),
            format!("Karpenter is told that the cluster is {told}, but it is {real}."),
        )
        .edit(format!("Set the Helm value settings.clusterName to {real}:"))
        .run(set_cluster_name(cx, real))
    } else if cx.aws.cluster.known()?.is_none() {
        // Seeing the controller's own instance proves that this is the right account and region to ask.
        let is_right_place = cx.k8s.controller_nodes().any(|node| cx.instance_of(node).is_ok());
        let absent = format!("EKS has no cluster {} in {}", cx.cluster_name(), cx.region());
        if cx.cluster_name() != told || !(is_right_place || cx.lasting_symptom(Sign::ClusterNotFound).is_some()) {
            return Err(Unknown::Gap(Gap::failed(
                Eks,
                format!("{absent}; check the name, the region and these credentials' account"),
            )));
        }
        let others = cx.aws.cluster_names.peek().filter(|names| !names.is_empty());
        Cause::confirmed(
            cx.deployment_subject(),
            format!("Karpenter is told that the cluster is {told}, which does not exist."),
        )
        .seen(Eks, absent)
        .seen_all(Eks, others.map(|names| format!("It has {}", list(names, 8))))
        .edit("Set the Helm value settings.clusterName to this cluster's name.")
    } else {
        return Ok(None);
    };
    let follows = [Sign::ClusterNotFound, Sign::Denied, Sign::AuthCheckFailed, Sign::ClusterCidr].map(Effect::Shows);
    Ok(Some(
        cause
            .seen(Kubernetes, format!("CLUSTER_NAME is {told}"))
            .fix("Do not change IAM policies to fit the wrong name: it is in every ownership tag.")
            .causing(follows)
            .causing([Effect::CannotStart, Effect::NodesCannotJoin(Subject::Unnamed)])
            .hiding(needs![Cluster]),
    ))
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let (message, fix) = match symptom.sign {
        Sign::BadSettings if symptom.name() == Some("CPU_REQUESTS") => (
            "The controller refuses CPU_REQUESTS, which the chart takes from its container's CPU request.",
            "Set the Helm value controller.resources.requests.cpu.",
        ),
        Sign::BadSettings => (
            "The controller refuses its settings.",
            "Correct the option that the error names, under settings in the Helm values.",
        ),
        Sign::ClusterNotFound => (
            "Karpenter's cluster name is not known to EKS.",
            "Compare the Helm value settings.clusterName with `aws eks list-clusters` in the controller's region.",
        ),
        Sign::NoZonalShift => (
            "Zonal shift is on in Karpenter, and the cluster is not registered for it.",
            "Enable zonal shift on the EKS cluster, or set the Helm value settings.enableZonalShift to false. The \
             cluster's name is not at fault.",
        ),
        _ => return None,
    };
    // Only some of the options are read, so the controller's own refusal outranks them.
    let cause = Cause::likely(cx.deployment_subject(), message).beyond_state_if(!symptom.is(Sign::ClusterNotFound));
    Some(cause.fix(fix).causing([Effect::Shows(symptom.sign), Effect::CannotStart]))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        (world.controller().settings.cluster_name, world.aws.cluster_name) = (Some("prod".into()), Some("prod".into()));
        (world.aws.cluster, world.aws.cluster_names) = (Fact::Absent, Fact::Present(vec!["demo".into()]));
        world.crash(Some("failed detecting cluster endpoint: No cluster found for name: prod."));
    }

    #[test]
    fn a_name_of_no_cluster() {
        check(fault).proves(&RULE).mentions(&["prod", "It has demo"]);
    }

    #[test]
    fn the_name_of_another_cluster() {
        check(|world| world.aws.instances.edit("i-0a1").cluster = Some("real".into()))
            .proves(&RULE)
            .mentions(&["clusterName to real"]);
    }

    #[test]
    fn a_gate_without_a_value() {
        check(|world| {
            world.controller().settings.feature_gates = Some("SpotToSpotConsolidation=".into());
            world.crash(None);
        })
        .proves(&RULE);
    }

    #[test]
    fn a_name_from_a_config_map_is_not_unset() {
        check(|world| world.controller().settings = Settings { incomplete: true, ..Settings::default() }).is_quiet();
    }

    #[test]
    fn without_eks_the_log_still_tells() {
        check_without(Source::Eks, fault).suspects(&RULE);
    }
}
