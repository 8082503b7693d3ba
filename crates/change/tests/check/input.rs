//! Files as tools print them, and what only looks like one.

use karpenter_health_change::Proposal;

use crate::*;

const POOL: &str = "apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    metadata: {labels: &shared {team: a}, annotations: *shared}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
";

#[test]
fn every_way_of_writing_an_object_gives_the_same_outcome() {
    let as_json = serde_saphyr::from_str::<Value>(POOL).unwrap();
    let outcome = |text: &str| json!(check_text(cluster(), text));
    assert_eq!(outcome(POOL)["replaced"][0]["nodes"], 12);
    for text in [
        format!("---\n# Source: chart/templates/pool.yaml\n---\n\n--- # the pool\n{POOL}---\n"),
        POOL.replace('\n', "\r\n"),
        format!("{as_json:#}"),
        json!({"apiVersion": "v1", "kind": "List", "items": [as_json]}).to_string(),
    ] {
        assert_eq!(outcome(&text), outcome(POOL), "{text}");
    }
}

#[test]
fn what_is_no_proposal_is_refused_with_its_line_and_the_right_command() {
    let bomb = (1..12).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "))
    });
    for (text, words) in [
        (
            format!("{POOL}---\nkind: Pod\nmetadata:\n  name: {{{{ .Values.a }}}}\n  {{{{- end }}}}\n"),
            ["line 12", "helm template"],
        ),
        (POOL.replace("name: default}\n", "name: '{{ .Values.a }}'}\n"), ["placeholder", "flux build"]),
        (format!("{POOL}---\nkind: Secret\ndata: [PLANTED\n"), ["line 1", "not valid YAML"]),
        ("PK\x03\x04".into(), ["binary plan", "show -json"]),
        (r#"{"format_version": "1.0", "terraform_version": "1.9.0", "values": {}}"#.into(), ["state", "show -json"]),
        (r#"{"version": 4, "terraform_version": "1.9.0", "resources": []}"#.into(), ["state", "show -json"]),
        (r#"{"format_version": "1.2", "resource_changes": [{"#.into(), ["line 1", "cut short"]),
        ("replicas: 2\n".into(), ["not a Kubernetes object", "helm template"]),
        (String::new(), ["empty", "may have failed"]),
        ("---\n# Source: nothing\n".into(), ["empty", "may have failed"]),
        (bomb, ["aliases", "line"]),
        ("[".repeat(100_000), ["nested", "line"]),
    ] {
        let refusal = Proposal::default().add(text.as_bytes()).unwrap_err().to_string();
        assert!(words.iter().all(|word| refusal.contains(word)) && !refusal.contains("PLANTED"), "{refusal}");
    }
}

#[test]
fn other_kinds_are_passed_over() {
    let outcome = check(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop"}, "data": {}}));
    assert_eq!((outcome.judged.len(), outcome.passed_over), (0, 1));
}

#[test]
fn helms_notice_of_a_pull_is_no_object() {
    assert_eq!(
        proposal(&format!("Pulled: 127.0.0.1/karpenter:1.14.1\nDigest: sha256:ab\n---\n{POOL}")).manifests.len(),
        1
    );
}

#[test]
fn yaml_is_read_as_the_api_server_reads_it() {
    let text = "apiVersion: v1\nkind: A\nbase: &base {a: 1}\nspec: {<<: *base, mode: 0755, hex: 0x10, b: yes, c: Off, d: '0755', e: 1_000}\n";
    let wanted = json!({"a": 1, "mode": 493, "hex": 16, "b": true, "c": false, "d": "0755", "e": 1000});
    assert_eq!(proposal(text).manifests[0].body["spec"], wanted);
}

#[test]
fn a_variable_or_a_namesake_costs_only_its_object() {
    let mistyped = class(json!({"subnetSelectorTerms": [{"id": "subnet-0"}]}));
    for (pools, words) in [
        (
            vec![pool(json!({"template": {"spec": {"nodeClassRef": {"name": "${CLASS}"}}}}))],
            "the variable CLASS has no value",
        ),
        (vec![pool(json!({})), pool(json!({"weight": 1}))], "2 objects of this name"),
    ] {
        leaves_unjudged(&check(json!(pools)), words);
        assert_eq!(check(json!([pools, mistyped])).added.len(), 1);
    }
    adds(&check(json!([pool(json!({})), pool(json!({}))])), &[]);
}

#[test]
fn a_name_or_a_quantity_that_the_api_server_refuses_does_not_pass() {
    let mut named = pool(json!({}));
    named["metadata"]["name"] = "GPU_Pool".into();
    adds(&check(named), &["NodePoolInvalid"]);
    let asking = |memory: &str| {
        let container = json!({"name": "a", "image": "${IMAGE}", "resources": {"requests": {"memory": memory}}});
        check(object("v1", "Pod", json!({"containers": [container]}), json!({})))
    };
    leaves_unjudged(&asking("4GB"), "would refuse it");
    adds(&asking("1Gi"), &[]);
}
