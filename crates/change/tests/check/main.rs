//! Changes to the healthy fixture, judged without a cluster.

mod controller;
mod input;
mod moving;
mod objects;
mod plans;
mod secrets;
mod unjudged;

use karpenter_health_change::{Draft, Outcome, Proposal};
use karpenter_health_cluster::*;
use karpenter_health_fixture::*;
use karpenter_health_releases::crds::{NODE_CLASSES, NODE_POOLS};
use serde_json::{Value, json};

fn pool(patch: Value) -> Value {
    let requirements = json!([{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}]);
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    object(
        "karpenter.sh/v1",
        "NodePool",
        json!({"template": {"spec": {"nodeClassRef": class, "requirements": requirements}}}),
        patch,
    )
}

fn class(patch: Value) -> Value {
    let terms = json!([{"tags": {"karpenter.sh/discovery": "demo"}}]);
    let images = json!([{"alias": "al2023@latest"}]);
    let spec = json!({"role": NODE_ROLE, "amiSelectorTerms": images, "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms});
    object("karpenter.k8s.aws/v1", "EC2NodeClass", spec, patch)
}

fn object(api_version: &str, kind: &str, mut spec: Value, patch: Value) -> Value {
    json_patch::merge(&mut spec, &patch);
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "default"}, "spec": spec})
}

fn proposal(text: &str) -> Proposal {
    let mut proposal = Proposal::default();
    proposal.add(text.as_bytes()).unwrap();
    proposal
}

/// The fixture, with twelve nodes in its pool, and a pool's schema that has a default, a bound and a rule.
fn cluster() -> Snapshot {
    let (mut world, open) = (healthy(), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    let rule = json!([{"rule": "self != 13", "message": "must not be thirteen"}]);
    let weight = json!({"type": "integer", "maximum": 100, "x-kubernetes-validations": rule});
    let disruption = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "default": {"budgets": [{"nodes": "10%"}]}});
    let schema = json!({"type": "object", "required": ["template"], "properties": {"template": open, "disruption": disruption, "weight": weight}});
    world.baseline.schemas.set(NODE_POOLS, Fact::Present(schema));
    world.baseline.schemas.set(NODE_CLASSES, Fact::Present(open));
    let zone = ("topology.kubernetes.io/zone", "us-west-2a");
    let claim = NodeClaim {
        pool: "default".into(),
        labels: labels([zone, ("karpenter.sh/capacity-type", "on-demand")]),
        launched: Some(ago(60)),
        ..NodeClaim::default()
    };
    (world.baseline.daemon_sets, world.kubernetes.tenants) =
        (Fact::Present(Pods::default()), Fact::Present(Pods::default()));
    let mut with_a_pod = healthy();
    with_a_pod.leave_any_pod_pending();
    world.baseline.catalogue = with_a_pod.aws.catalogue;

    // Only objects that were read have the digests by which drift is told.
    let (objects, spec) = (proposal(&json!([pool(json!({})), class(json!({}))]).to_string()), Default::default());
    let mut world = Draft::new(world, &objects, &spec, Facts::default()).after;
    world.kubernetes.fleet =
        Fact::Present(Fleet { claims: vec![claim; 12], has_every_claim: true, ..Fleet::default() });
    world.kubernetes.placed_pods = Fact::Present(Pods::default());
    world
}

fn check_text(before: Snapshot, text: &str) -> Outcome {
    let (proposal, spec) = (proposal(text), Default::default());
    let mut draft = Draft::new(before, &proposal, &spec, Facts::default());
    draft.do_without_reads();
    draft.finish(Facts::default())
}

fn check(input: Value) -> Outcome {
    check_text(cluster(), &input.to_string())
}

/// It adds exactly these reasons, and judges everything.
#[track_caller]
fn adds(outcome: &Outcome, reasons: &[&str]) {
    assert_eq!(Vec::from_iter(outcome.added.iter().map(|finding| finding.reason.as_str())), reasons, "{outcome:#?}");
    assert!(outcome.unjudged.is_empty(), "{outcome:#?}");
}

/// It concludes nothing, and says why in these words.
#[track_caller]
fn leaves_unjudged(outcome: &Outcome, words: &str) {
    assert!(outcome.added.is_empty() && outcome.cleared.is_empty(), "{outcome:#?}");
    assert!(outcome.unjudged.iter().any(|it| it.message.contains(words)), "{outcome:#?}");
}
