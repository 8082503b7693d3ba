//! A secret is planted in each string of each input in turn, and reaches no output.

use karpenter_health_fixture::*;

use crate::{
    plans::{change, plan},
    *,
};

/// Every part of a planted secret holds this, so that a fragment or another case is found too.
const MARK: &str = "zq7x";

fn secret(random: &mut fastrand::Rng) -> String {
    let joints = ["", "!", "$", "#", "%", " ", "/", ":", "-", ".", "\"", "é", "=", "@"];
    let part = |_| format!("{}{}", ["Zq7X", "zq7x", "ZQ7X"][random.usize(..3)], joints[random.usize(..joints.len())]);
    let parts = Vec::from_iter((0..200).map(part));
    parts[..[1, 3, 200][random.usize(..3)]].concat()
}

/// The JSON pointer of each string.
fn strings(value: &Value, path: &str) -> Vec<String> {
    let within = |step: String, part| strings(part, &format!("{path}/{}", step.replace('/', "~1")));
    match value {
        Value::String(_) => vec![path.into()],
        Value::Array(items) => items.iter().enumerate().flat_map(|(at, item)| within(at.to_string(), item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(name, field)| within(name.clone(), field)).collect(),
        _ => Vec::new(),
    }
}

fn with(value: &Value, path: &str, planted: impl Into<Value>) -> Value {
    let mut value = value.clone();
    *value.pointer_mut(path).unwrap() = planted.into();
    value
}

#[track_caller]
fn holds_no_secret(output: &str, path: &str) {
    assert!(!output.to_lowercase().contains(MARK), "the secret in {path} is in {output}");
}

fn full_class() -> Value {
    let volume = json!({"deviceName": "/dev/xvda", "ebs": {"kmsKeyID": "key", "volumeSize": "20Gi"}});
    class(json!({"tags": {"team": "a"}, "userData": "#!/bin/bash\ntrue", "blockDeviceMappings": [volume]}))
}

fn controller() -> Value {
    let names =
        ["CLUSTER_NAME", "CLUSTER_ENDPOINT", "INTERRUPTION_QUEUE", "FEATURE_GATES", "HTTPS_PROXY", "AWS_REGION"];
    let variables = names.map(|name| json!({"name": name, "value": "demo"}));
    let container =
        json!({"name": "controller", "image": "karpenter/controller:1.14.1", "env": variables, "args": ["--a"]});
    let template = json!({"spec": {"serviceAccountName": "karpenter", "containers": [container]}});
    let metadata = json!({"name": "karpenter", "namespace": "kube-system", "annotations": {"note": "a"}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"selector": {}, "template": template}})
}

#[test]
fn what_a_plan_marks_as_sensitive_is_never_shown() {
    let policy = json!({"Statement": [{"Effect": "Deny", "Action": "ec2:CreateFleet", "Resource": "*"}]}).to_string();
    let association = json!({"cluster_name": "demo", "namespace": "kube-system", "service_account": "karpenter", "role_arn": CONTROLLER_ROLE});
    let budget = json!({"disruption": {"budgets": [{"nodes": "1", "schedule": "@daily", "duration": "1h"}]}, "template": {"metadata": {"labels": {"a": "b"}}}});
    let mut random = fastrand::Rng::with_seed(19);
    for (kind, values) in [
        ("kubernetes_manifest", json!({"manifest": full_class()})),
        ("kubernetes_manifest", json!({"manifest": pool(budget)})),
        ("kubernetes_manifest", json!({"manifest": controller()})),
        ("kubectl_manifest", json!({"yaml_body": full_class().to_string()})),
        ("helm_release", json!({"name": "karpenter", "values": ["a: b"]})),
        ("aws_iam_role_policy", json!({"role": "karpenter-controller", "name": "extra", "policy": policy})),
        ("aws_iam_role_policy_attachment", json!({"role": "karpenter-controller", "policy_arn": "arn"})),
        ("aws_eks_pod_identity_association", association),
        ("aws_eks_access_entry", json!({"cluster_name": "demo", "principal_arn": role_arn(NODE_ROLE), "type": "A"})),
        ("aws_ec2_tag", json!({"resource_id": "subnet-1", "key": "karpenter.sh/discovery", "value": "demo"})),
        ("aws_sqs_queue", json!({"name": "demo", "kms_master_key_id": "key", "policy": policy})),
    ] {
        for path in strings(&values, "") {
            let mut change = change(kind, Value::Null, with(&values, &path, secret(&mut random)));
            change["change"]["after_sensitive"] = with(&values, &path, true);
            holds_no_secret(&json!(plan(change)).to_string(), &path);
        }
    }
}

#[test]
fn a_finding_keeps_the_words_that_owe_nothing_to_the_secret() {
    let path = "/manifest/spec/subnetSelectorTerms/0/tags/karpenter.sh~1discovery";
    let values = json!({"manifest": class(json!({}))});
    let mut change = change("kubernetes_manifest", Value::Null, with(&values, path, "Zq7X!pl$an"));
    change["change"]["after_sensitive"] = with(&values, path, true);
    let outcome = plan(change);
    adds(&outcome, &["SubnetSelectorMatchesNothing"]);
    let finding = &outcome.added[0];
    assert!(finding.subject == "EC2NodeClass/default" && finding.message.contains("subnet"), "{finding:#?}");
}

#[test]
fn credentials_in_an_object_reach_no_snapshot_and_no_report() {
    let shapes = ["https://bob:Zq7X@proxy.test", "password=Zq7X", "--token Zq7X", "ghp_Zq7XZq7XZq7X"];
    let (mut random, spec) = (fastrand::Rng::with_seed(19), Default::default());
    for object in [full_class(), controller()] {
        // The API server refuses such a text as a name.
        let is_free_text = |path: &&String| !path.to_lowercase().ends_with("name") && !path.ends_with("/namespace");
        for path in strings(&object, "").iter().filter(is_free_text).filter(|path| path.matches('/').count() > 1) {
            let proposal = proposal(&with(&object, path, shapes[random.usize(..shapes.len())]).to_string());
            let draft = Draft::new(cluster(), &proposal, &spec, Facts::default());
            holds_no_secret(&draft.after.to_json(), path);
            holds_no_secret(&json!(draft.finish(Facts::default())).to_string(), path);
        }
    }
}

#[test]
fn a_tag_that_is_named_as_a_secret_is_not_kept() {
    let tags = json!({"api_key": "Zq7X", "DB_PASSWORD": "Zq7X and zq7x", "team": "shop"});
    let (proposal, spec) = (proposal(&class(json!({"tags": tags})).to_string()), Default::default());
    let saved = Draft::new(cluster(), &proposal, &spec, Facts::default()).after.to_json();
    holds_no_secret(&saved, "spec.tags");
    assert!(saved.contains("shop"));
}

#[test]
fn user_data_that_lost_its_indent_is_not_quoted() {
    let outcome = check(pool(json!({"curl -H \"X-Vault Zq7X\" -H \"Accept": "x"})));
    holds_no_secret(&json!(outcome).to_string(), "a key");
    assert!(json!(outcome).to_string().contains("lost its indent"), "{outcome:#?}");
}
