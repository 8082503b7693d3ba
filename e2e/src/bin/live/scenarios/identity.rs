//! The controller gets no credentials, or the wrong ones.

use anyhow::Result;
use e2e::World;
use e2e::live::{Live, Verdict};
use e2e::world::{CONTROLLER_ROLE, policies};

use crate::fault::{Nudge, Shows, fault, recover};
use crate::scenario::Scenario;

const AS_THE_NODE: Shows = Shows::Logs("assumed-role/system-nodes");

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let irsa = healthy.clone().with(World::use_irsa);
    let unbind = |world: &mut World| world.account.eks.associations.retain(|each| each.namespace == "shop");
    vec![
        fault("fault-the-controller-has-no-identity", healthy, unbind)
            .shows(AS_THE_NODE)
            .error("ControllerIdentityMissing", &["kube-system/karpenter", "system-nodes"])
            .then(Nudge::Restart)
            .into(),
        Scenario::new("fault-the-association-came-after-the-pod", healthy.clone().with(unbind), late_association),
        fault("fault-the-pod-identity-agent-is-not-installed", healthy, |world| world.pod_identity_agent = false)
            .shows(Shows::Logs("connection refused"))
            .error("PodIdentityAgentUnavailable", &["eks-pod-identity-agent"])
            .then(Nudge::Restart)
            .into(),
        fault("fault-the-role-does-not-trust-pod-identity", healthy, |world| {
            world.role(CONTROLLER_ROLE).trust = policies::service_trust("pods.eks.amazonaws.com");
        })
        .shows(Shows::Logs("EKS does not have permissions"))
        .error("PodIdentityTrustInvalid", &["sts:TagSession"])
        .into(),
        fault("fault-there-is-no-oidc-provider", &irsa, |world| world.account.iam.oidc_provider = false)
            .shows(Shows::Logs("No OpenIDConnect provider"))
            .error("IrsaOidcProviderMissing", &["create-open-id-connect-provider"])
            .into(),
        fault("fault-the-role-trusts-another-namespace", &irsa, |world| {
            world.role(CONTROLLER_ROLE).trust = policies::irsa_trust("karpenter", "karpenter");
        })
        .shows(Shows::Logs("Not authorized to perform sts:AssumeRoleWithWebIdentity"))
        .error("IrsaTrustMismatch", &["karpenter:karpenter"])
        .into(),
    ]
}

fn late_association(live: &mut Live) -> Result<()> {
    live.want_pods(1)?;
    AS_THE_NODE.wait(live)?;
    live.expect_now(Verdict::broken_by("ControllerIdentityMissing"))?;
    live.change(World::associate_controller)?;
    live.expect_now(Verdict::broken_by("PodPredatesIdentity"))?;
    live.restart_controller()?;
    recover(live)
}
