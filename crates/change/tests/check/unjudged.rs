//! Nothing that names Karpenter, or what it rests on, passes without having been judged.

use karpenter_health_fixture::*;

use crate::{
    plans::{change, delete, plan, update},
    *,
};

fn named(api_version: &str, kind: &str, name: &str, body: Value) -> Value {
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "flux-system"}});
    json_patch::merge(&mut object, &body);
    object
}

fn release(name: &str, spec: Value) -> Value {
    named("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, json!({"spec": spec}))
}

#[test]
fn objects_that_name_karpenter_are_unjudged() {
    let chart = json!({"spec": {"source": {"chart": "karpenter"}}});
    let patch = json!({"patches": [{"target": {"kind": "NodePool"}, "path": "limits.yaml"}]});
    for object in [
        release("karpenter", json!({"values": {"replicas": 0}})),
        release("autoscaler", json!({"chart": {"spec": {"chart": "karpenter"}}})),
        release("platform", json!({"values": {"resources": ["apiVersion: karpenter.sh/v1"]}})),
        named(
            "source.toolkit.fluxcd.io/v1",
            "OCIRepository",
            "a",
            json!({"spec": {"url": "oci://127.0.0.1/karpenter"}}),
        ),
        named("argoproj.io/v1alpha1", "Application", "nodes", chart),
        named("kustomize.config.k8s.io/v1beta1", "Kustomization", "", patch),
        named("v1", "ConfigMap", "karpenter-values", json!({"data": {"values.yaml": "replicas: 0"}})),
        named("iam.services.k8s.aws/v1alpha1", "Role", "nodes", json!({"spec": {"name": "system-nodes"}})),
        named("networking.k8s.io/v1", "NetworkPolicy", "deny", json!({"metadata": {"namespace": "kube-system"}})),
    ] {
        leaves_unjudged(&check(object), "not judged");
    }
}

#[test]
fn objects_that_only_use_or_watch_karpenter_pass() {
    let annotations = json!({"podAnnotations": {"karpenter.sh/do-not-disrupt": "true"}});
    for object in [
        release("shop", json!({"dependsOn": [{"name": "karpenter"}], "values": annotations})),
        release("karpenter-health", json!({})),
        named("monitoring.coreos.com/v1", "ServiceMonitor", "karpenter", json!({})),
        named("kustomize.config.k8s.io/v1beta1", "Kustomization", "", json!({"resources": ["karpenter.yaml"]})),
        named("networking.k8s.io/v1", "NetworkPolicy", "deny", json!({})),
    ] {
        adds(&check(object), &[]);
    }
}

#[test]
fn a_folders_values_for_karpenter_are_unjudged() {
    let unjudged = |name: &str| {
        let (mut proposal, spec) = (Proposal::default(), Default::default());
        proposal.other_files.push((name.into(), json!({"replicas": 0})));
        Draft::new(cluster(), &proposal, &spec, Facts::default()).finish(Facts::default()).unjudged.len()
    };
    assert_eq!(["karpenter/values.yaml", "shop/values.yaml"].map(unjudged), [1, 0]);
}

#[test]
fn roles_pass_only_if_they_grant_what_karpenter_needs() {
    let granting = |verbs: &[&str], account: &str| {
        let rbac = |kind, body| named("rbac.authorization.k8s.io/v1", kind, "karpenter", body);
        let subject = json!({"kind": "ServiceAccount", "namespace": "kube-system", "name": account});
        check(json!([
            rbac("ClusterRole", json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]})),
            rbac(
                "ClusterRoleBinding",
                json!({"roleRef": {"kind": "ClusterRole", "name": "karpenter"}, "subjects": [subject]})
            ),
        ]))
    };
    adds(&granting(&["*"], "karpenter"), &[]);
    leaves_unjudged(&granting(&["get", "list", "watch"], "karpenter"), "create nodeclaims");
    leaves_unjudged(&granting(&["*"], "another"), "list nodepools");
}

#[test]
fn resources_that_name_what_karpenter_rests_on_are_unjudged() {
    let queue = json!({"queue_url": "https://sqs.us-west-2.amazonaws.com/111122223333/demo"});
    for (change, words) in [
        (delete("aws_eks_node_group", json!({"cluster_name": "demo"})), "may run on"),
        (delete("aws_eks_fargate_profile", json!({"cluster_name": "demo"})), "may run on"),
        (change("aws_vpc_dhcp_options_association", Value::Null, json!({"vpc_id": "vpc-1"})), "network"),
        (delete("aws_kms_grant", json!({"grantee_principal": role_arn("system-nodes")})), "a role"),
        (change("aws_sqs_queue_redrive_policy", Value::Null, queue), "queue"),
        (delete("kubernetes_cluster_role_binding", json!({"metadata": [{"name": "karpenter"}]})), "not judged"),
    ] {
        leaves_unjudged(&plan(change), words);
    }
    for change in [
        delete("aws_eks_node_group", json!({"cluster_name": "staging"})),
        update("aws_eks_node_group", json!({"cluster_name": "demo"}), json!({"tags": {"team": "a"}})),
        change("aws_db_subnet_group", Value::Null, json!({"subnet_ids": ["subnet-1"]})),
        delete("aws_s3_bucket", json!({"bucket": "demo"})),
    ] {
        adds(&plan(change), &[]);
    }
}

#[test]
fn subjects_with_one_message_are_each_listed() {
    let mut world = cluster();
    world.baseline.schemas.set(NODE_POOLS, Fact::NotRead);
    let pools =
        ["a", "b"].map(|name| named("karpenter.sh/v1", "NodePool", name, json!({"spec": pool(json!({}))["spec"]})));
    let outcome = check_text(world, &json!(pools).to_string());
    let subjects = Vec::from_iter(outcome.unjudged.iter().map(|it| it.subject.as_str()));
    assert!(subjects.contains(&"NodePool/a") && subjects.contains(&"NodePool/b"), "{subjects:?}");
}

#[test]
fn a_renamed_pool_has_its_pods_tested() {
    let mut renamed = pool(json!({}));
    renamed["metadata"]["name"] = "general".into();
    let change = change("kubernetes_manifest", json!({"manifest": pool(json!({}))}), json!({"manifest": renamed}));
    let (proposal, spec) = (proposal(&json!({"resource_changes": [change]}).to_string()), Default::default());
    assert!(Draft::new(cluster(), &proposal, &spec, Facts::default()).needs_workloads());
}
