//! Proposed Kubernetes objects.

use karpenter_health_cluster::Subject;

use crate::*;

fn in_template(spec: Value) -> Value {
    pool(json!({"template": {"spec": spec}}))
}

fn workload(kind: &str, cpu: f64) -> Value {
    let pod = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "new"}, "spec": {"template": {"spec": pod}}})
}

fn with_running_pods() -> Snapshot {
    let (mut world, workload) = (cluster(), Subject::Deployment("apps/web".into()));
    let needs = PodNeeds { requests: Resources::default().with("cpu", 1), ..PodNeeds::default() };
    let pods = vec![Pod { name: "apps/web-0".into(), place: Place::On("worker-0".into()), ..Pod::default() }; 3];
    world.kubernetes.placed_pods.edit().0.push(PodGroup {
        workload,
        pods,
        needs: needs.into(),
        is_on_karpenters_nodes: true,
        ..PodGroup::default()
    });
    world
}

#[test]
fn stating_a_default_is_no_change() {
    let outcome = check(json!([in_template(json!({"expireAfter": "720h"})), class(json!({"amiFamily": "AL2023"}))]));
    adds(&outcome, &[]);
    assert_eq!((outcome.replaced.len(), outcome.judged.len()), (0, 2));
}

#[test]
fn a_label_replaces_every_node_at_the_pace_of_the_budget() {
    let label = json!({"metadata": {"labels": {"team": "a"}}});
    let pace = |disruption| check(pool(json!({"template": label, "disruption": disruption}))).replaced.remove(0).pace;
    assert!(pace(Value::Null).contains("lets 2 go at a time, which makes about 6 waves"));
    assert!(pace(json!({"budgets": [{"nodes": "0"}]})).starts_with("None goes"));
}

#[test]
fn a_requirement_replaces_only_the_nodes_that_it_excludes() {
    let replaced = |values: Value| {
        let requirement = json!({"key": "topology.kubernetes.io/zone", "operator": "NotIn", "values": values});
        check(in_template(json!({"requirements": [requirement]}))).replaced.iter().map(|pool| pool.nodes).sum::<u32>()
    };
    assert_eq!([replaced(json!(["us-west-2a"])), replaced(json!(["us-west-2b"]))], [12, 0]);
}

#[test]
fn without_the_nodes_their_drift_is_unjudged() {
    let mut world = cluster();
    world.kubernetes.fleet.edit().has_every_claim = false;
    leaves_unjudged(&check_text(world, &in_template(json!({"expireAfter": "1h"})).to_string()), "which nodes");
}

#[test]
fn what_the_crd_would_refuse_or_prune_is_a_finding() {
    let mut old = pool(json!({}));
    old["apiVersion"] = "karpenter.sh/v1beta1".into();
    for (object, words) in [
        (pool(json!({"wieght": 1})), "the nearest field is weight"),
        (pool(json!({"weight": "1"})), "must be an integer"),
        (pool(json!({"weight": 101})), "at most 100"),
        (pool(json!({"weight": 13})), "must not be thirteen"),
        (pool(json!({"template": null})), "spec.template is required"),
        (old, "serves only v1"),
    ] {
        let outcome = check(object);
        adds(&outcome, &["NodePoolInvalid"]);
        assert!(outcome.added[0].message.contains(words), "{outcome:#?}");
    }
    adds(&check(pool(json!({"weight": 12}))), &[]);
}

#[test]
fn a_selector_is_judged_by_the_tags_that_were_kept_and_no_others() {
    let selecting = |tags| check(class(json!({"subnetSelectorTerms": [{"tags": tags}]})));
    adds(&selecting(json!({"karpenter.sh/discovery": "dmeo"})), &["SubnetSelectorMatchesNothing"]);
    leaves_unjudged(&selecting(json!({"tier": "private"})), "not in this snapshot");
}

#[test]
fn a_fault_that_is_there_already_fails_nothing_and_its_fix_clears_it() {
    let mut world = cluster();
    world.pool().class = "retired".into();
    adds(&check_text(world.clone(), &class(json!({})).to_string()), &[]);
    let fixed = check_text(world, &pool(json!({})).to_string());
    adds(&fixed, &[]);
    assert_eq!(fixed.cleared[0].reason, "NodeClassNotFound");
}

#[test]
fn running_pods_that_would_fit_no_pool_count() {
    let taint = in_template(json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}));
    adds(&check_text(with_running_pods(), &taint.to_string()), &["PodMatchesNoNodePool"]);
    adds(&check_text(with_running_pods(), &workload("DaemonSet", 1.5).to_string()), &["PodFitsNoInstanceType"]);
    adds(&check_text(with_running_pods(), &workload("DaemonSet", 0.1).to_string()), &[]);
}

#[test]
fn a_proposed_workload_must_fit_some_instance_type() {
    adds(&check(workload("Deployment", 64.0)), &["PodFitsNoInstanceType"]);
    adds(&check(workload("Deployment", 0.5)), &[]);
}

#[test]
fn a_move_to_another_accounts_role_is_refused_and_one_within_that_account_is_not() {
    let mut world = cluster();
    world.use_irsa();
    let annotations = json!({"eks.amazonaws.com/role-arn": "arn:aws:iam::777788889999:role/new"});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "karpenter", "annotations": annotations}});
    assert_eq!(check_text(world.clone(), &account.to_string()).added[0].reason, "IrsaRoleInOtherAccount");
    world.annotate("arn:aws:iam::777788889999:role/old");
    leaves_unjudged(&check_text(world, &account.to_string()), "role/new");
}

#[test]
fn an_empty_kubelet_block_replaces_nodes_only_before_1_15() {
    let replaced = |version| {
        let mut world = cluster();
        world.run_version(version);
        check_text(world, &class(json!({"kubelet": {}})).to_string()).replaced.len()
    };
    assert_eq!([replaced("1.8.2"), replaced("1.15.0")], [1, 0]);
}

#[test]
fn a_service_account_is_judged_by_the_identity_that_new_pods_would_get() {
    let mut world = cluster();
    world.use_irsa();
    let bare = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "karpenter"}});
    adds(&check_text(world, &bare.to_string()), &["ControllerIdentityMissing"]);
    adds(&check(bare), &[]);
}
