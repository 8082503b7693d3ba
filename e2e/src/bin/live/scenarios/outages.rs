//! Outages that no rule names yet. Each is an expected failure, which fails once it passes.

use anyhow::Result;
use e2e::World;
use e2e::live::{CLAIMS, CLASSES, Live, POOLS, Verdict, condition, text};
use serde_json::{Value, json};

use super::{fail_fleets, use_capacity};
use crate::fault::{Shows, UNREGISTERED, fault, recover, start_healthy};
use crate::scenario::Scenario;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/karpenter-leader-election";

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let scripted = |name, script: fn(&mut Live) -> Result<()>, gap| Scenario {
        known_gap: Some(gap),
        ..Scenario::new(name, healthy.clone(), script)
    };
    vec![
        scripted("outage-the-only-class-is-pruned", pruned_class, "no rule sees a class that is being deleted"),
        scripted("outage-the-controller-is-frozen", frozen_controller, "no rule reads the Lease's age"),
        scripted(
            "outage-claim-after-claim-never-joins",
            claim_after_claim,
            "a pool's record of failures is not enough",
        ),
        fault("outage-the-only-pool-is-invalid", healthy, |world| use_capacity(world, "ondemand"))
            .shows(Shows::Logs("nodepools found"))
            .error("NodePoolInvalid", &["ondemand"])
            .known_gap("no rule reads a pool's conditions")
            .into(),
        fault("outage-an-admission-policy-refuses-claims", healthy, |world| world.extra.extend(require_a_team()))
            .while_running()
            .shows(Shows::Logs("require-team"))
            .error("NodeClaimRefused", &["require-team"])
            .known_gap("no rule knows an admission refusal")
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
        .known_gap("no rule quotes EC2's other refusals")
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
