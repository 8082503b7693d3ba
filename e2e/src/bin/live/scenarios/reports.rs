//! The five public reports that the product began with.

use anyhow::{Context, Result, anyhow};
use e2e::World;
use e2e::live::{Live, POOLS, RELEASE_1_0, RigFault, Verdict};
use e2e::wait;
use e2e::world::{CONTROLLER_ROLE, Crds, SYSTEM_ROLE, role_arn};

use super::private;
use crate::fault::{Nudge, Shows, UNSCHEDULABLE, fault};
use crate::scenario::Scenario;

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let irsa = healthy.clone().with(World::use_irsa);
    let misdirected = healthy.clone().with(|world| {
        (world.controller.version, world.crds) = (RELEASE_1_0.into(), Crds::Converting);
        world.controller.namespace = "karpenter".into();
        world.associate_controller();
    });
    vec![
        fault("report-3-a-private-cluster-lacks-the-sts-endpoint", &private(healthy), |world| {
            world.account.network.endpoints.remove("sts");
        })
        .shows(Shows::Timeout)
        .error("VpcEndpointMissing", &["com.amazonaws.us-west-2.sts", "sts.us-west-2.amazonaws.com"])
        .into(),
        fault("report-3-a-private-cluster-cannot-pull-the-image", &private(healthy), |world| {
            world.controller.registry = "public.ecr.aws".into();
        })
        .shows(Shows::Pod("/status/containerStatuses/0/state/waiting/reason", "ImagePullBackOff"))
        .error("ControllerImageUnreachable", &["public.ecr.aws"])
        .into(),
        fault("report-1-the-release-is-renamed", healthy, |world| {
            (world.controller.namespace, world.controller.release) = ("karpenter".into(), "karpenter-prod".into());
        })
        .shows(Shows::Logs("assumed-role/system-nodes"))
        .error("PodIdentityAssociationMismatch", &["karpenter/karpenter-prod", "denied to system-nodes"])
        .repaired_by(World::associate_controller)
        .then(Nudge::Restart)
        .into(),
        fault("report-2-the-role-is-another-accounts", &irsa, |world| {
            world.annotate_role(format!("arn:aws:iam::777788889999:role/{CONTROLLER_ROLE}"));
        })
        .shows(Shows::Logs("No OpenIDConnect provider"))
        .error("IrsaRoleInOtherAccount", &["777788889999"])
        .in_passing("PodPredatesIdentity")
        .then(Nudge::Restart)
        .into(),
        fault("report-2-the-role-was-recreated", &irsa, |world| {
            world.annotate_role(role_arn(&format!("{CONTROLLER_ROLE}-20250314")));
        })
        .shows(Shows::Logs("Not authorized to perform sts:AssumeRoleWithWebIdentity"))
        .error("ControllerRoleNotFound", &["20250314"])
        .in_passing("PodPredatesIdentity")
        .then(Nudge::Restart)
        .into(),
        fault("report-4-the-node-group-lacks-the-cni-policy", healthy, |world| {
            world.role(SYSTEM_ROLE).attached.remove("cni");
            world.cni_ready = false;
        })
        .shows(UNSCHEDULABLE)
        .error("CniPermissionsMissing", &[SYSTEM_ROLE])
        .into(),
        fault("report-5-helm-left-the-crds-at-1-0", healthy, |world| world.crds = Crds::Unconverted)
            .shows(Shows::Logs("is restricted"))
            .error("CrdVersionSkew", &["karpenter-crd"])
            .into(),
        Scenario::new("report-5-the-conversion-webhook-is-in-another-namespace", misdirected, misdirected_webhook),
    ]
}

/// Karpenter itself reads at the storage version, so what fails is any client of the older one.
fn misdirected_webhook(live: &mut Live) -> Result<()> {
    let old_api = POOLS.replace("/v1/", "/v1beta1/") + "/default";
    // The rig's Kubernetes is too new for any release that has the webhook.
    let with_warning = |verdict: Verdict| verdict.with_warning("KubernetesVersionUnsupported");
    live.wait_for_condition(POOLS, "Ready", "Ready")?;
    if !live.rig.cluster.get(&old_api).is_err_and(|error| error.to_string().contains("conversion webhook")) {
        return Err(anyhow!("the conversion does not fail")).context(RigFault);
    }
    let status = live.expect_now(with_warning(Verdict::broken_by("ConversionWebhookMisdirected")))?;

    let fix = &status.finding("ConversionWebhookMisdirected")?.fix;
    let command =
        fix.lines().find_map(|line| line.trim().strip_prefix("kubectl ")).context("the fix has no command")?;
    let words = shlex::split(command).context("the command is not quoted well")?;
    live.rig.kubectl(&Vec::from_iter(words.iter().map(String::as_str)))?;
    wait::until("Karpenter's webhook to convert", || live.rig.cluster.get(&old_api))?;
    live.want_pods(1)?;
    live.wait_for_nodes()?;
    live.expect_now(with_warning(Verdict::healthy())).map(drop)
}
