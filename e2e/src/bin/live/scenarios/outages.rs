//! Outages in which Karpenter is set up correctly, or says little about what stops it.

use anyhow::Result;
use e2e::World;
use e2e::live::{CLAIMS, CLASSES, Live, POOLS, Verdict, condition, text};
use serde_json::{Value, json};

use super::{fail_fleets, one_of, set, use_capacity};
use crate::fault::{Nudge, Shows, UNREGISTERED, fault, recover, start_healthy};
use crate::scenario::Scenario;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/karpenter-leader-election";

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    vec![
        Scenario::new("outage-the-only-class-is-pruned", healthy.clone(), pruned_class),
        Scenario::new("outage-the-controller-is-frozen", healthy.clone(), frozen_controller),
        Scenario::new("outage-claim-after-claim-never-joins", healthy.clone(), claim_after_claim),
        fault("outage-pods-that-fit-get-no-node", healthy, |world| {
            ["BATCH_IDLE_DURATION", "BATCH_MAX_DURATION"].into_iter().for_each(|name| set(name, "2h")(world));
        })
        .shows(Shows::Class("Ready", "Ready"))
        .after_minutes(12)
        .error("ProvisioningStalled", &["apps/web-"])
        .healthy_at_first()
        .into(),
        fault("outage-the-proxy-is-down", healthy, set("HTTPS_PROXY", "http://127.0.0.1:3128"))
            .shows(Shows::Logs("proxyconnect"))
            .error("ProxyUnreachable", &["3128"])
            .into(),
        fault("outage-the-certificate-is-not-trusted", healthy, set("AWS_CA_BUNDLE", ""))
            .shows(Shows::Logs("x509"))
            .error("CertificateUntrusted", &["x509"])
            .into(),
        fault("outage-the-only-pool-is-static-and-the-gate-is-off", healthy, |world| {
            world.edit_pool(json!({"replicas": 1}));
            // A static pool's nodes are not sized for any pod.
            world.edit_pool_template(
                json!({"requirements": [one_of("node.kubernetes.io/instance-type", &["m5.xlarge"])]}),
            );
        })
        .shows(Shows::Logs("nodepools found"))
        .error("StaticCapacityDisabled", &["StaticCapacity"])
        .repaired_by(set("FEATURE_GATES", "StaticCapacity=true"))
        // Until the pool's node has come, nothing is launched for the pod.
        .in_passing("PodMatchesNoNodePool")
        .into(),
        Scenario::new("outage-one-fault-does-not-swallow-another", healthy.clone().with(break_two_pools), two_faults),
        fault(
            "outage-behind-a-crowd-of-gated-pods",
            &healthy.clone().with(|world| world.extra.push(gated_jobs())),
            |world| {
                fail_fleets(world, "InsufficientInstanceCapacity", "We currently do not have sufficient capacity.");
            },
        )
        .while_running()
        .shows(Shows::Logs("InsufficientInstanceCapacity"))
        .error("InsufficientCapacity", &["no capacity"])
        .then(Nudge::Restart)
        .into(),
        fault("outage-the-only-pool-is-invalid", healthy, |world| use_capacity(world, "ondemand"))
            .shows(Shows::Logs("nodepools found"))
            .error("NodePoolInvalid", &["ondemand"])
            .into(),
        fault("outage-an-admission-policy-refuses-claims", healthy, |world| world.extra.extend(require_a_team()))
            .while_running()
            .shows(Shows::Logs("require-team"))
            .error("NodeClaimRefused", &["require-team"])
            .into(),
        fault("outage-ec2-refuses-outside-the-free-tier", healthy, |world| {
            fail_fleets(
                world,
                "InvalidParameterCombination",
                "The specified instance type is not eligible for Free Tier.",
            );
        })
        .while_running()
        .shows(Shows::Logs("Free Tier"))
        .after_minutes(0)
        .error("LaunchRefused", &["Free Tier"])
        .into(),
    ]
}

fn pruned_class(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    live.want_pods(1)?;
    live.wait_for_nodes()?;
    live.rig.cluster.delete(&format!("{CLASSES}/default"))?;
    live.wait_for_condition(POOLS, "NodeClassReady", "NodeClassTerminating")?;
    live.want_pods(2)?;
    live.wait_for_log("nodepools found")?;
    live.let_pass(12)?;
    live.expect_now(Verdict::broken_by("NodeClassTerminating"))?;

    // The class goes once its claims have, and can then be applied again.
    live.tolerate("NodeClassNotFound");
    live.rig.cluster.delete(CLAIMS)?;
    live.reach("the class to go", |live| Ok(live.list(CLASSES)?.is_empty()))?;
    live.change(|world| world.node_class["tags"] = json!({"restored": "true"}))?;
    recover(live)
}

fn frozen_controller(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    live.signal_controller(libc::SIGSTOP)?;
    live.want_pods(1)?;
    live.reach("the Lease to expire", |live| {
        let renewed: jiff::Timestamp = text(&live.rig.cluster.get(LEASE)?, "/spec/renewTime").parse()?;
        Ok(jiff::Timestamp::now().duration_since(renewed).as_secs() > 15)
    })?;
    live.let_pass(12)?;
    live.expect_now(Verdict::broken_by("LeaderNotElected"))?;

    live.restart_controller()?;
    live.signal_controller(libc::SIGKILL)?;
    recover(live)
}

fn claim_after_claim(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    live.change(|world| world.account.launches.boot_hangs = true)?;
    live.want_pods(1)?;
    for _ in 0..3 {
        UNREGISTERED.wait(live)?;
        let old = live.list(CLAIMS)?;
        live.let_pass(16)?;
        live.reach("Karpenter to replace the claim", |live| {
            let is_new = |claim: &Value| old.iter().all(|old| old["metadata"]["uid"] != claim["metadata"]["uid"]);
            Ok(live.list(CLAIMS)?.iter().any(|claim| is_new(claim) && condition(claim, "Launched")["status"] == "True"))
        })?;
    }
    live.expect_now(Verdict::broken_by("Undetermined"))?;
    // The operator remembers the claims that vanished. A single check has only the pool's record to go by.
    let checked = Verdict::of(&live.rig.diagnose(&[])?);
    anyhow::ensure!(checked == Verdict::broken_by("Undetermined"), "diagnose gives {checked:?}");

    live.change(|world| world.account.launches.boot_hangs = false)?;
    recover(live)
}

fn require_a_team() -> [Value; 2] {
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "require-team"}, "spec": spec});
    let claims = json!({"apiGroups": ["karpenter.sh"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["nodeclaims"]});
    let test = json!({"expression": "'team' in object.metadata.labels", "message": "every node needs a team label"});
    [
        object(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [claims]}, "validations": [test]}),
        ),
        object(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "require-team", "validationActions": ["Deny"]}),
        ),
    ]
}

fn two_faults(live: &mut Live) -> Result<()> {
    // Until the first pool is ready no pool can launch, and the second's fault is an Error.
    live.tolerate("NodeClassNotFound");
    live.wait_for_condition(POOLS, "Ready", "Ready")?;
    live.expect(Verdict::healthy().with_warning("NodeClassNotFound"))?;
    live.want_pods(1)?;
    Shows::Logs("filtered out all").wait(live)?;
    live.let_pass(6)?;
    let mut both = Verdict::broken_by("NodeClassNotFound");
    both.errors.insert("NodePoolUnsatisfiable".into());
    live.expect_now(both)?;

    live.tolerate("NodePoolUnsatisfiable");
    live.change(|world| {
        world.extra.clear();
        use_capacity(world, "on-demand");
    })?;
    recover(live)
}

/// The second pool names a class that is gone, and the first asks for a family that does not exist.
fn break_two_pools(world: &mut World) {
    let mut spec = world.node_pool.clone().unwrap_or_default();
    spec["template"]["spec"]["nodeClassRef"]["name"] = json!("gone");
    world
        .extra
        .push(json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "gpu"}, "spec": spec}));
    world.edit_pool_template(json!({"requirements": [one_of("karpenter.k8s.aws/instance-family", &["m55"])]}));
}

/// Over a mebibyte of pending pods that Karpenter rightly ignores, and that sort before the workload's.
fn gated_jobs() -> Value {
    let labels = json!({"app": "jobs"});
    let container = json!({"name": "job", "image": "example.com/job:1", "args": ["x".repeat(30_000)]});
    let pod = json!({"schedulingGates": [{"name": "example.com/queue"}], "containers": [container]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": "apps", "name": "jobs"},
        "spec": {"replicas": 40, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}
