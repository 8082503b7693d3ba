//! The controller that would result: its settings, its node, and the nodes that it would drift.

use karpenter_health_objects::fingerprint;

use crate::{
    plans::{delete, plan_for},
    *,
};

/// Its two nodes are of one node group.
fn with_hosts() -> Snapshot {
    let mut world = cluster();
    let node = |name: &str| Node {
        name: name.into(),
        labels: labels([("eks.amazonaws.com/nodegroup", "system"), ("role", "system")]),
        allocatable: labels([("cpu", "2")]),
        ..Node::default()
    };
    let fleet = world.kubernetes.fleet.edit();
    (fleet.nodes, fleet.has_every_node) = (vec![node("system-0"), node("system-1")], true);
    world
}

fn deployment(version: &str, variables: &[(&str, &str)], patch: Value) -> String {
    let usual = [("CLUSTER_NAME", "demo"), ("INTERRUPTION_QUEUE", "demo")];
    let variables =
        Vec::from_iter(usual.iter().chain(variables).map(|(name, value)| json!({"name": name, "value": value})));
    let container = json!({"name": "controller", "image": format!("karpenter/controller:{version}"), "env": variables});
    let pod = json!({"metadata": {"labels": {"app": "karpenter"}}, "spec": {"serviceAccountName": "karpenter", "containers": [container]}});
    let mut deployment = object("apps/v1", "Deployment", json!({"selector": {}, "template": pod}), patch);
    deployment["metadata"] = json!({"name": "karpenter", "namespace": "kube-system"});
    deployment.to_string()
}

fn setting(version: &str, variable: (&str, &str)) -> Outcome {
    check_text(with_hosts(), &deployment(version, &[variable], json!({})))
}

#[test]
fn the_pods_that_run_do_not_vouch_for_new_settings() {
    for (name, refused, taken) in [
        ("FEATURE_GATES", "NodeRepair=", "NodeRepair=true"),
        ("LOG_LEVEL", "warn", "debug"),
        ("PREFERENCE_POLICY", "ignore", "Ignore"),
        ("MIN_VALUES_POLICY", "Lenient", "BestEffort"),
        ("RESERVED_ENIS", "-1", "one"),
        ("VM_MEMORY_OVERHEAD_PERCENT", "-0.1", "0.05"),
    ] {
        adds(&setting("1.14.1", (name, refused)), &["ControllerSettingsInvalid"]);
        adds(&setting("1.14.1", (name, taken)), &[]);
    }
    let older = setting("1.3.0", ("PREFERENCE_POLICY", "ignore"));
    assert!(older.added.iter().all(|finding| finding.reason != "ControllerSettingsInvalid"), "{older:#?}");
}

#[test]
fn some_node_must_take_it() {
    let asking = |world, pod: Value| check_text(world, &deployment("1.14.1", &[], json!({"template": {"spec": pod}})));
    adds(&asking(with_hosts(), json!({"nodeSelector": {"role": "system"}})), &[]);
    adds(&asking(with_hosts(), json!({"nodeSelector": {"role": "sytsem"}})), &["ControllerUnschedulable"]);
    leaves_unjudged(&asking(cluster(), json!({"nodeSelector": {"role": "sytsem"}})), "not every node was read");
    leaves_unjudged(
        &asking(with_hosts(), json!({"nodeSelector": {"karpenter.sh/capacity-type": "on-demand"}})),
        "itself launches",
    );

    let tainted = |key: &str| {
        let (mut world, taint) =
            (with_hosts(), Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() });
        world.kubernetes.fleet.edit().nodes.iter_mut().for_each(|node| node.taints = vec![taint.clone()]);
        world
    };
    adds(&asking(tainted("system"), json!({})), &["ControllerUnschedulable"]);
    adds(&asking(tainted("system"), json!({"tolerations": [{"key": "system", "operator": "Exists"}]})), &[]);
    adds(&asking(tainted("node.kubernetes.io/unschedulable"), json!({})), &[]);
}

#[test]
fn a_replica_more_than_there_are_nodes_is_a_warning() {
    let apart =
        json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "karpenter"}}}]);
    let pod =
        json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}}});
    let with = |replicas: u32| {
        check_text(with_hosts(), &deployment("1.14.1", &[], json!({"replicas": replicas, "template": pod})))
    };
    adds(&with(2), &[]);
    assert!(with(3).added[0].message.contains("spare replica"));
}

#[test]
fn a_plan_may_delete_its_last_node_group_or_the_one_whose_role_the_nodes_share() {
    let without = |name: &str, role: &str| {
        let group = json!({"cluster_name": "demo", "node_group_name": name, "node_role_arn": role_arn(role)});
        plan_for(with_hosts(), &[delete("aws_eks_node_group", group)])
    };
    assert_eq!(without("system", "system-nodes").added[0].reason, "ControllerUnschedulable");
    leaves_unjudged(&without("other", NODE_ROLE), "turn NotReady");
}

#[test]
fn another_ca_bundle_drifts_every_node() {
    let replaced = |own: Option<&str>| {
        let mut world = with_hosts();
        world.aws.cluster.edit().certificate = own.map(fingerprint::of_text);
        check_text(world, &deployment("1.14.1", &[("CLUSTER_CA_BUNDLE", "bmV3")], json!({})))
    };
    assert_eq!(replaced(Some("b2xk")).replaced[0].nodes, 12);
    assert!(replaced(Some("bmV3")).replaced.is_empty());
    leaves_unjudged(&replaced(None), "own CA bundle");
}
