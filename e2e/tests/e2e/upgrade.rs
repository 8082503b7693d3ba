//! `upgradeTo` and `--fail-on`: a pipeline can stop an upgrade before it breaks.

use anyhow::Result;
use e2e::world::CONTROLLER_ROLE;
use e2e::world::Crds;
use e2e::{Rig, World};
use serde_json::json;

use crate::expect;

const NEW_ACTIONS: [&str; 2] = ["iam:ListInstanceProfiles", "ec2:DescribeInstanceStatus"];

/// Karpenter 1.6, with a policy that lacks what later releases began to need.
fn before_the_upgrade() -> World {
    World::default().with(|world| {
        world.controller.version = "1.6.8".into();
        NEW_ACTIONS.iter().for_each(|action| world.role(CONTROLLER_ROLE).revoke(action));
    })
}

#[test]
fn what_the_target_lacks_fails_upgrade_ready_but_not_ready() -> Result<()> {
    let rig = Rig::shared(&before_the_upgrade())?;
    let _operator = rig.watch(json!({}))?;
    let today = rig.wait_for_ready("True")?;
    expect::healthy(&today);
    assert_eq!(today.condition("UpgradeReady"), Default::default());

    let generation = rig.patch_spec(json!({"upgradeTo": "1.14"}))?;
    let status = rig.wait_for("the new spec", |status| status.observed_generation == generation)?;
    expect::condition(&status, "UpgradeReady", "False", "ControllerActionMissing");
    assert_eq!(status.condition("Ready").status, "True");
    let finding = status.finding("ControllerActionMissing")?;
    assert_eq!((finding.severity.as_str(), finding.target_version.as_deref()), ("Warning", Some("1.14")));
    expect::mentions(finding, &NEW_ACTIONS);
    Ok(())
}

#[test]
fn fail_on_decides_the_exit_code() -> Result<()> {
    let mut rig = Rig::shared(&before_the_upgrade())?;
    let code = |rig: &Rig, flags: &[&str]| anyhow::Ok(rig.run(&[&["diagnose"], flags].concat())?.code);
    assert_eq!(code(&rig, &["--upgrade-to", "1.14"])?, 0);
    assert_eq!(code(&rig, &["--upgrade-to", "1.14", "--fail-on", "upgrade"])?, 1);
    assert_eq!(code(&rig, &["--upgrade-to", "1.6.9", "--fail-on", "upgrade"])?, 0);
    assert_eq!(code(&rig, &["--fail-on", "warning"])?, 0);

    rig.change(|world| world.account.interruption.rules = false)?;
    assert_eq!(code(&rig, &[])?, 0);
    assert_eq!(code(&rig, &["--fail-on", "warning"])?, 1);
    Ok(())
}

#[test]
fn the_move_to_v1_needs_its_crds() -> Result<()> {
    let rig = Rig::shared(&World::default().with(|world| {
        world.controller.version = "0.37.0".into();
        world.crds = Crds::V1Beta1;
    }))?;
    let status = rig.diagnose(&["--upgrade-to", "1.1"])?;
    assert_eq!([status.condition("Ready").status, status.condition("UpgradeReady").status], ["True", "False"]);
    assert_eq!(status.finding("CrdVersionSkew")?.target_version.as_deref(), Some("1.1"));
    Ok(())
}

#[test]
fn a_kubernetes_upgrade_has_its_steps_in_the_status_and_in_the_report() -> Result<()> {
    let rig = Rig::shared(&before_the_upgrade())?;
    let _operator = rig.watch(json!({"upgradeKubernetesTo": "1.36"}))?;
    let status = rig.wait_for_ready("True")?;
    expect::condition(&status, "UpgradeReady", "False", "KubernetesVersionUnsupported");
    assert_eq!(status.json["upgradeSteps"][0]["title"], "Grant the controller's role what Karpenter 1.13 calls");
    assert_eq!(status.json["advice"], status.findings[0].fix);

    let report = rig.run(&["diagnose", "--upgrade-kubernetes-to", "1.36", "--fail-on", "upgrade"])?;
    assert!(report.code == 1 && report.stdout.contains("Kubernetes 1.36 (replaces 1 node)"), "{report:#?}");
    assert!(!report.stdout.contains("was not read"), "{report:#?}");
    let misplaced = rig.run(&["diagnose", "--upgrade-to", "1.36"])?;
    assert!(misplaced.code == 2 && misplaced.stderr.contains("--upgrade-kubernetes-to"), "{misplaced:#?}");
    Ok(())
}
