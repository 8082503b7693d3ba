//! `make live-demo`: a pod is stuck under the real Karpenter, the operator names the cause, and the fix brings a node.

use std::env;
use std::process::ExitCode;

use anyhow::Result;
use e2e::live::{CLAIMS, Live, Stage, Verdict, run_isolated, world_of};
use e2e::narration::{diagnose, kubectl, narrate};
use e2e::world::{NODE_ROLE, role_arn};

const INSIDE: &str = "--inside";

fn main() -> Result<ExitCode> {
    if env::args().any(|argument| argument == INSIDE) {
        return play().map(|()| ExitCode::SUCCESS);
    }
    Ok(if run_isolated(&env::current_exe()?, INSIDE)? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn play() -> Result<()> {
    narrate("Starting Kubernetes, the real Karpenter 1.15.0 and the operator. AWS and the nodes are simulated.");
    let healthy = world_of("1.15.0");
    let mut broken = healthy.clone();
    broken.account.eks.access_entries.remove(&role_arn(NODE_ROLE));
    let mut stage = Stage::start()?;
    let mut live = Live::start(&mut stage, &broken)?;

    narrate("A pod needs a node. Karpenter launches an instance without complaint, and six minutes pass.");
    live.want_pods(1)?;
    live.wait_for_condition(CLAIMS, "Registered", "NodeNotFound")?;
    live.let_pass(6)?;
    kubectl(live.rig, &["get", "pods", "-n", "apps"])?;
    kubectl(live.rig, &["get", "nodeclaims"])?;

    narrate("The instance never became a node. The operator says why:");
    live.expect_now(Verdict::broken_by("NodeRoleNotAuthorized"))?;
    kubectl(live.rig, &["get", "karpenterhealth"])?;
    diagnose(live.rig)?;

    narrate("Applying the fix: an access entry for the nodes' role. The operator reads AWS again within 30 seconds.");
    live.apply(&healthy)?;
    live.wait_for_nodes()?;
    live.expect_now(Verdict::healthy())?;
    kubectl(live.rig, &["get", "nodeclaims"])?;
    kubectl(live.rig, &["get", "pods", "-n", "apps"])?;
    kubectl(live.rig, &["get", "karpenterhealth"])
}
