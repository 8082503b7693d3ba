//! A later success refutes an earlier failure of the same step, and nothing else.

use anyhow::Result;
use e2e::World;
use e2e::live::{CLAIMS, Live, Verdict, text};
use e2e::world::{CONTROLLER_ROLE, policies};
use serde_json::json;

use super::spend_the_vcpu_quota;
use crate::fault::{Shows, recover, start_healthy};
use crate::scenario::Scenario;

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let denied_queue = healthy.clone().with(|world| {
        let forbidden = json!({"Effect": "Deny", "Action": "sqs:ReceiveMessage", "Resource": "*"});
        world.account.iam.organization_policy = Some(policies::document([policies::allow("*", "*"), forbidden]));
    });
    vec![
        Scenario::new("refutation-spares-another-pools-failure", healthy.clone(), another_pool),
        Scenario::new("refutation-spares-a-queue-that-is-still-denied", denied_queue, queue_still_denied),
        Scenario::new("refutation-ends-a-crash-loop-in-the-same-pod", healthy.clone().with(distrust), crash_loop),
    ]
}

fn another_pool(live: &mut Live) -> Result<()> {
    let broken = || Verdict::broken_by("Ec2QuotaExceeded");
    start_healthy(live)?;
    live.change(spend_the_vcpu_quota)?;
    live.want_pods(1)?;
    Shows::Logs("VcpuLimitExceeded").wait(live)?;
    live.expect_now(broken())?;

    // Spot has a quota of its own, and Karpenter has not marked its offerings as unavailable.
    let spot = live.rig.world().clone().with(|world| super::use_capacity(world, "spot")).node_pool;
    let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "spot"}, "spec": spot});
    live.reach("Karpenter to give up on the first pool", |live| Ok(live.log().contains("could not schedule pod")))?;
    live.change(|world| {
        world.account.launches.fleet_error = None;
        world.extra.push(pool);
    })?;
    live.wait_for_nodes()?;
    // The failure stands, although nothing needs the first pool any more.
    live.expect_now(Verdict::healthy().with_warning("Ec2QuotaExceeded"))?;

    // Without the second pool the first is needed again, until its own node refutes the failure.
    live.signal_controller(libc::SIGSTOP)?;
    live.change(|world| world.extra.clear())?;
    live.expect_now(broken())?;
    live.signal_controller(libc::SIGKILL)?;
    live.restart_controller()?;
    live.reach("a node of the first pool alone", |live| {
        let claims = live.list(CLAIMS)?;
        Ok(!claims.is_empty() && claims.iter().all(|claim| text(claim, "/metadata/name").starts_with("default-")))
    })?;
    recover(live)
}

fn queue_still_denied(live: &mut Live) -> Result<()> {
    live.wait_for_log("sqs:ReceiveMessage")?;
    live.want_pods(1)?;
    live.wait_for_nodes()?;
    live.let_pass(6)?;
    live.expect_now(Verdict::healthy().with_warning("OrganizationPolicyDenies"))?;

    live.change(|world| world.account.iam.organization_policy = None)?;
    live.restart_controller()?;
    live.want_pods(2)?;
    recover(live)
}

fn distrust(world: &mut World) {
    world.role(CONTROLLER_ROLE).trust = policies::service_trust("ec2.amazonaws.com");
}

/// Nobody restarts anything: the container comes up by itself, with its record of crashes.
fn crash_loop(live: &mut Live) -> Result<()> {
    live.want_pods(1)?;
    live.reach("a third crash", |live| Ok(live.log().matches("connectivity check failed").count() >= 3))?;
    live.let_pass(6)?;
    live.expect_now(Verdict::broken_by("PodIdentityTrustInvalid"))?;
    live.change(|world| world.role(CONTROLLER_ROLE).trust = policies::pod_identity_trust())?;
    recover(live)
}
