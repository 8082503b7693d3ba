//! Each broken link between the controller's pod and its role, proven from state with nothing in the log.

use anyhow::Result;
use e2e::World;
use e2e::world::{CONTROLLER_ROLE, ISSUER, Identity, PodState, SYSTEM_ROLE, policies, role_arn};

use crate::expect::{self, diagnosis_of};

/// A crash loop that logs nothing must still be put down to `reason`.
fn proves(reason: &str, words: &[&str], edit: impl FnOnce(&mut World)) -> Result<()> {
    let status = diagnosis_of(|world| {
        edit(world);
        world.controller.pods.fill(PodState::CrashLooping);
    })?;
    let finding = expect::only_cause(&status, "IdentityReady", reason, words);
    assert_eq!(finding.confidence, "Confirmed");
    assert!(!finding.explains.is_empty(), "the crash loop is its symptom: {finding:#?}");
    Ok(())
}

#[test]
fn no_identity_at_all() -> Result<()> {
    proves("ControllerIdentityMissing", &[SYSTEM_ROLE], |world| {
        world.account.eks.associations.retain(|association| association.role_arn != role_arn(CONTROLLER_ROLE));
        world.controller.identity = Identity::NodeRole;
    })
}

#[test]
fn pods_older_than_their_association() -> Result<()> {
    proves("PodPredatesIdentity", &["rollout restart"], |world| world.controller.identity = Identity::NodeRole)
}

#[test]
fn no_pod_identity_agent() -> Result<()> {
    proves("PodIdentityAgentUnavailable", &["eks-pod-identity-agent"], |world| {
        world.pod_identity_agent = false;
        world.account.eks.add_ons.retain(|name| *name != "eks-pod-identity-agent");
    })
}

#[test]
fn a_trust_policy_without_tag_session() -> Result<()> {
    proves("PodIdentityTrustInvalid", &["sts:TagSession", CONTROLLER_ROLE], |world| {
        world.role(CONTROLLER_ROLE).trust = policies::service_trust("pods.eks.amazonaws.com");
    })
}

#[test]
fn no_oidc_provider() -> Result<()> {
    proves("IrsaOidcProviderMissing", &[ISSUER], |world| {
        world.use_irsa();
        world.account.iam.oidc_provider = false;
    })
}

#[test]
fn a_trust_policy_for_another_namespace() -> Result<()> {
    let both = ["system:serviceaccount:karpenter:karpenter", "system:serviceaccount:kube-system:karpenter"];
    proves("IrsaTrustMismatch", &both, |world| {
        world.use_irsa();
        world.role(CONTROLLER_ROLE).trust = policies::irsa_trust("karpenter", "karpenter");
    })
}
