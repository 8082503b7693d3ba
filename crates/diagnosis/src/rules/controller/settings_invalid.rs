use karpenter_health_cluster::{Gap, go_bool};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ControllerSettingsInvalid",
    area: Area::Controller,
    page: Page {
        meaning: "The controller refuses its options at start, or its cluster name is not this cluster's.",
        proof: "`CLUSTER_NAME` is unset, names no cluster in EKS, or differs from the name in its own node's tags; \
            `CLUSTER_ENDPOINT` is no URL; `FEATURE_GATES` does not parse; or its last words say so.",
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
            .edit(format!("Correct the Helm value settings.{value}."))
            .causing([Effect::Shows(Sign::BadSettings), Effect::CannotStart])
    };
    let cluster = cx.eks_cluster().ok();
    // A pod that runs has got past these, whatever they look like from here.
    if !cx.has_ready_pod() {
        if settings.cluster_name.is_none() && !settings.incomplete {
            let set = cluster.map(|cluster| set_cluster_name(cx, &cluster.name));
            proof.add(refused("CLUSTER_NAME is not set".into(), "clusterName").run_if(set));
        }
        if let Some(endpoint) = settings.cluster_endpoint.as_ref().filter(|endpoint| !endpoint.contains("://")) {
            let set = cluster.map(|cluster| set_cluster_endpoint(cx, &cluster.endpoint));
            proof.add(refused(format!("CLUSTER_ENDPOINT {endpoint} is not a URL"), "clusterEndpoint").run_if(set));
        }
        let mut gates =
            settings.feature_gates.iter().flat_map(|gates| gates.split(',')).filter(|gate| !gate.trim().is_empty());
        if let Some(gate) = gates.find(|gate| gate.split_once('=').and_then(|(_, value)| go_bool(value)).is_none()) {
            proof.add(refused(format!("the feature gate {gate} is not Name=true or Name=false"), "featureGates"));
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
