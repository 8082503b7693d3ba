//! `why`, against a real API server and from a snapshot.

use anyhow::Result;
use e2e::{Rig, World};
use serde_json::{Value, json};

use crate::expect;
use crate::waiting_pods::waiting_pod;

fn answer(rig: &Rig, arguments: &[&str]) -> Result<(i32, Value)> {
    let output = rig.run(&[&["why", "--output=json"], arguments].concat())?;
    Ok((output.code, serde_json::from_str(&output.stdout)?))
}

/// Plants a pinned pod under a budget that allows nothing, and returns the name of its node.
pub fn hold_the_node(rig: &Rig) -> Result<String> {
    let node = rig.cluster.list("/apis/karpenter.sh/v1/nodeclaims")?[0]["status"]["nodeName"].take();
    let (labels, pin) = (json!({"app": "job"}), json!({"karpenter.sh/do-not-disrupt": "true"}));
    let spec = json!({"nodeName": node, "containers": [{"name": "job", "image": "example.com/job:1"}]});
    let pod = json!({"metadata": {"labels": labels, "annotations": pin}, "spec": spec, "status": {"phase": "Running"}});
    let pdb = json!({"spec": {"selector": {"matchLabels": labels}}, "status": {"disruptionsAllowed": 0}});
    rig.cluster.plant([
        rig.scene().object("v1", "Pod", "default/job", pod),
        rig.scene().object("policy/v1", "PodDisruptionBudget", "default/guard", pdb),
    ])?;
    Ok(serde_json::from_value(node)?)
}

#[test]
fn a_snapshot_gives_the_same_answers_as_the_cluster() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let node = hold_the_node(&rig)?;
    rig.cluster.plant([waiting_pod(&rig, json!({"nodeSelector": {"taem": "web"}}))])?;
    let file = rig.folder().join("why.json").display().to_string();
    rig.run(&["snapshot", "--output", &file])?.success()?;
    for (object, verdict) in
        [(["pod", "web"], "Unschedulable"), (["pod", "default/job"], "Scheduled"), (["node", &node], "Blocked")]
    {
        let (code, live) = answer(&rig, &object)?;
        assert_eq!((code, &live["verdict"]), (0, &json!(verdict)), "{live:#}");
        // A snapshot belongs to no context.
        let from_the_snapshot = answer(&rig, &[&object[..], &["--from", &file]].concat())?.1;
        let [from_the_snapshot, live] = [from_the_snapshot, live].map(|mut answer| {
            // An open window is next open at the moment of asking.
            let windows = answer.get_mut("windows").and_then(Value::as_array_mut).into_iter().flatten();
            windows.for_each(|window| window["next"] = window["next"].is_null().into());
            answer.to_string()
        });
        assert_eq!(from_the_snapshot, live.replace(" --context rig", ""));
    }
    let text = rig.run(&["why", &format!("node/{node}")])?.success()?;
    assert!(
        text.starts_with("Blocked: ")
            && text.contains("PodDisruptionBudget/default/guard")
            && text.contains("Pod/default/job"),
        "{text}"
    );
    Ok(())
}

#[test]
fn it_promises_nothing_that_the_verdict_rules_out() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    rig.cluster.plant([waiting_pod(&rig, json!({}))])?;
    assert_eq!(answer(&rig, &["pod/web"])?.1["verdict"], "Fits");
    rig.change_cluster(|world| world.controller.pods.clear())?;
    let (_, said) = answer(&rig, &["pod/web"])?;
    assert_eq!([&said["verdict"], &said["reason"]], ["Unschedulable", "ControllerScaledToZero"], "{said:#}");
    Ok(())
}

#[test]
fn a_missing_object_names_the_nearest_and_an_unknown_feature_is_named() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let node = hold_the_node(&rig)?;
    rig.cluster.plant([waiting_pod(&rig, json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}))])?;
    expect::refusal(&rig.run(&["why", "pod", "wbe"])?, &["default/wbe", "the nearest is default/web"]);
    expect::refusal(&rig.run(&["why", "node", &node[..node.len() - 3]])?, &[&format!("the nearest is {node}")]);
    let (code, unknown) = answer(&rig, &["pod", "web"])?;
    assert!(code == 3 && unknown["message"].to_string().contains("resource claims"), "{unknown:#}");
    Ok(())
}
