//! `KarpenterHealth` objects that cannot be parsed, or whose status cannot be written.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use e2e::product::HEALTHS;
use e2e::{Operator, Rig, Status, World, wait};
use serde_json::json;

use crate::expect;

#[test]
fn an_object_that_cannot_be_parsed_is_stalled_and_stops_no_other() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    rig.install_crd()?;
    let spec = json!({"spec": {"ignore": [{"reason": "NodeChurn", "until": "next week"}]}});
    rig.cluster.plant([rig.scene().object("karpenterhealth.io/v1alpha1", "KarpenterHealth", "an-odd-one", spec)])?;
    rig.create_health("default", json!({}))?;
    let _operator = rig.operator()?;
    rig.wait_for_ready("True")?;
    let status = || Status::from_json(rig.cluster.get(&format!("{HEALTHS}/an-odd-one"))?["status"].take());
    expect::condition(&wait::until("its status", status)?, "Stalled", "True", "InvalidSpec");
    Ok(())
}

#[test]
fn a_refused_write_is_tried_ever_more_seldom() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    rig.install_crd()?;
    rig.create_health("default", json!({"interval": "1s"}))?;
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]},
    ]);
    let role = json!({"metadata": {"name": "reader"}, "rules": rules});
    rig.cluster.post("/apis/rbac.authorization.k8s.io/v1/clusterroles", &role)?;
    rig.kubectl(&["create", "serviceaccount", "reader"])?;
    rig.kubectl(&[
        "create",
        "clusterrolebinding",
        "reader",
        "--clusterrole=reader",
        "--serviceaccount=default:reader",
    ])?;
    let mut binary = rig.product()?;
    binary.env("KUBECONFIG", rig.cluster.service_account_kubeconfig("default", "reader")?);
    let _operator = Operator::start(binary, rig.folder())?;

    let writes =
        || Ok(rig.cluster.requests()?.iter().filter(|each| each.resource == "karpenterhealths/status").count());
    wait::until_true("the third write", || writes().map(|count| count >= 3))?;
    sleep(Duration::from_secs(5));
    assert_eq!(writes()?, 3);
    Ok(())
}
