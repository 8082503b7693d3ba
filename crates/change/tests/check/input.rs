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
        (POOL.replace("name: default}\n", "name: '${CLUSTER}'}\n"), ["placeholder", "flux build"]),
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
        let refusal = Proposal::default().add(text.as_bytes(), None).unwrap_err().to_string();
        assert!(words.iter().all(|word| refusal.contains(word)) && !refusal.contains("PLANTED"), "{refusal}");
    }
}

#[test]
fn other_kinds_and_a_folders_other_files_are_passed_over() {
    assert!(Proposal::default().add(b"replicas: 2\n", Some("shop/values.yaml")).is_ok());
    let outcome = check(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop"}, "data": {}}));
    assert_eq!((outcome.judged.len(), outcome.passed_over), (0, 1));
}
