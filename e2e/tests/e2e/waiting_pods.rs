//! Pods that wait are held against Karpenter only if a pool could serve them, and only as far as that can be read.

use anyhow::Result;
use e2e::aws::Fault;
use e2e::objects::merged;
use e2e::{Rig, World};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::expect;

const ZONE: &str = "topology.kubernetes.io/zone";
const STALLED: &str = "ProvisioningStalled";

/// A pod that the scheduler gave up on twenty minutes ago.
pub fn waiting_pod(rig: &Rig, spec: Value) -> Value {
    let since = rig.scene().ago(SignedDuration::from_mins(20));
    let waits =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since});
    let spec = merged(json!({"containers": [{"name": "web", "image": "example.com/web:1"}]}), spec);
    rig.scene().object(
        "v1",
        "Pod",
        "default/web",
        json!({"spec": spec, "status": {"phase": "Pending", "conditions": [waits]}}),
    )
}

/// What a pod needs in order to use a volume in this zone, and the volume's objects.
pub fn volume_in(rig: &Rig, zone: &str) -> (Value, [Value; 2]) {
    let term =
        json!({"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}]});
    let volume = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
    let bound = json!({"annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    let claim = json!({"metadata": bound, "spec": {"volumeName": "disk"}});
    let objects = [
        rig.scene().object("v1", "PersistentVolumeClaim", "default/data", claim),
        rig.scene().object("v1", "PersistentVolume", "disk", volume),
    ];
    (json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}), objects)
}

#[test]
fn the_instance_types_decide_whether_a_pod_should_have_had_a_node() -> Result<()> {
    let diagnosis = |cpus: &str| {
        let rig = Rig::shared(&World::default())?;
        let container = json!({"name": "web", "image": "example.com/web:1", "resources": {"requests": {"cpu": cpus}}});
        rig.cluster.plant([waiting_pod(&rig, json!({"containers": [container]}))])?;
        rig.diagnose(&[])
    };
    expect::only_cause(&diagnosis("15")?, "ProvisioningReady", STALLED, &["default/web"]);
    // The largest type has sixteen, of which the kubelet reserves some.
    let too_large = diagnosis("16")?;
    assert_eq!((too_large.errors(), too_large.warnings()), (vec![], vec!["PodFitsNoInstanceType"]));
    Ok(())
}

#[test]
fn so_does_the_zone_of_its_volume() -> Result<()> {
    for (zone, errors) in [("us-west-2a", &[STALLED][..]), ("us-west-2d", &[])] {
        let rig = Rig::shared(&World::default())?;
        let (spec, objects) = volume_in(&rig, zone);
        rig.cluster.plant(objects.into_iter().chain([waiting_pod(&rig, spec)]))?;
        let status = rig.diagnose(&[])?;
        assert_eq!((status.errors(), status.unchecked()), (errors.to_vec(), vec![]), "{status:?}");
    }
    Ok(())
}

#[test]
fn a_spread_is_judged_by_where_its_pods_run() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let [own, other] = [0, 1].map(|number| rig.ids.instances[number].zone.clone());
    let rig_nodes = rig.cluster.list("/api/v1/nodes")?;
    let node =
        rig_nodes.iter().find(|node| node["metadata"]["labels"][ZONE] == own).map(|node| &node["metadata"]["name"]);
    let labels = json!({"app": "web"});
    let spread = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": labels}});
    let narrow =
        json!({"spec": {"template": {"spec": {"requirements": [{"key": ZONE, "operator": "In", "values": [own]}]}}}});
    let waiting = waiting_pod(&rig, json!({"topologySpreadConstraints": [spread]}));
    rig.cluster.plant([merged(waiting, json!({"metadata": {"labels": labels}}))])?;
    rig.cluster.patch("/apis/karpenter.sh/v1/nodepools/default", &narrow)?;
    assert_eq!(rig.diagnose(&[])?.warnings(), [""; 0]);

    let running = json!({"metadata": {"labels": labels}, "spec": {"nodeName": node, "containers": [{"name": "web"}]}, "status": {"phase": "Running"}});
    rig.cluster.plant([rig.scene().object("v1", "Pod", "default/first", running)])?;
    expect::mentions(rig.diagnose(&[])?.finding("TopologyUnsatisfiable")?, &[&other]);
    Ok(())
}

#[test]
fn anti_affinity_is_judged_by_where_the_other_pods_run() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let zone = rig.ids.instances[0].zone.clone();
    let nodes = rig.cluster.list("/api/v1/nodes")?;
    let node = nodes.iter().find(|node| node["metadata"]["labels"][ZONE] == zone).map(|node| &node["metadata"]["name"]);
    let labels = json!({"app": "db"});
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": labels}, "namespaces": ["data"]});
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let running = json!({
        "metadata": {"labels": labels},
        "spec": {"nodeName": node, "containers": [{"name": "db"}]},
        "status": {"phase": "Running"},
    });
    rig.cluster.plant([
        waiting_pod(&rig, json!({"affinity": apart, "nodeSelector": {ZONE: zone}})),
        rig.scene().object("v1", "Pod", "default/db", running.clone()),
    ])?;
    assert_eq!(rig.diagnose(&[])?.warnings(), [""; 0]);

    rig.cluster.plant([rig.scene().object("v1", "Pod", "data/db", running)])?;
    expect::mentions(rig.diagnose(&[])?.finding("TopologyUnsatisfiable")?, &["app=db", &zone]);
    Ok(())
}

#[test]
fn a_pod_that_has_a_node_and_no_address_is_explained_by_its_events() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let pod = json!({"spec": {"nodeName": "any", "containers": [{"name": "web"}]}, "status": {"phase": "Pending"}});
    let event = json!({
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": "web"},
        "reason": "FailedCreatePodSandBox",
        "message": "plugin type=\"aws-cni\" failed (add): add cmd: failed to assign an IP address to container",
        "lastTimestamp": rig.scene().ago(SignedDuration::from_mins(1)),
    });
    rig.cluster.plant([
        rig.scene().object("v1", "Pod", "default/web", pod),
        rig.scene().object("v1", "Event", "default/web.1", event),
    ])?;
    assert_eq!(rig.diagnose(&[])?.warnings(), ["PodIpsExhausted"]);
    Ok(())
}

#[test]
fn without_a_waiting_pod_the_instance_types_are_not_read() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    expect::healthy(&rig.diagnose(&[])?);
    assert!(rig.aws.calls()?.iter().all(|call| !call.name.contains("InstanceType")));
    Ok(())
}

#[test]
fn an_iam_policy_that_lacks_the_instance_types_leaves_ready_unknown() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    rig.cluster.plant([waiting_pod(&rig, json!({}))])?;
    rig.aws.set_faults(&[("ec2:DescribeInstanceType*", Fault::Deny)])?;
    let status = rig.diagnose(&[])?;
    expect::condition(&status, "Ready", "Unknown", "SourceUnavailable");
    assert!(status.json["unchecked"].to_string().contains("ec2:DescribeInstanceTypes"), "{status:?}");
    Ok(())
}

#[test]
fn a_command_reads_the_instance_types_once() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    rig.cluster.plant([waiting_pod(&rig, json!({}))])?;
    assert_eq!(rig.diagnose(&[])?.errors(), [STALLED]);
    rig.aws.forget_calls()?;
    assert_eq!(rig.diagnose(&[])?.errors(), [STALLED]);
    assert!(rig.aws.calls()?.iter().all(|call| !call.name.contains("InstanceType")));
    Ok(())
}

#[test]
fn karpenters_last_word_counts_from_an_event_or_the_log() -> Result<()> {
    const REPELLED: &str = "unsatisfiable topology constraint for pod anti-affinity, key=zone";
    let rig = Rig::shared(&World::default())?;
    let event = |reason: &str, minutes| {
        let event = json!({
            "involvedObject": {"kind": "Pod", "namespace": "default", "name": "web"},
            "source": {"component": "karpenter"},
            "reason": reason,
            "message": format!("Failed to schedule pod, {REPELLED}"),
            "lastTimestamp": rig.scene().ago(SignedDuration::from_mins(minutes)),
        });
        rig.scene().object("v1", "Event", &format!("default/web.{minutes}"), event)
    };
    rig.cluster.plant([waiting_pod(&rig, json!({})), event("FailedScheduling", 4)])?;
    assert_eq!(rig.diagnose(&[])?.warnings(), ["TopologyUnsatisfiable"]);
    rig.cluster.plant([event("Nominated", 2)])?;
    assert_eq!(rig.diagnose(&[])?.errors(), [STALLED]);
    let pod = json!({"namespace": "default", "name": "web"});
    rig.log(&json!({"level": "ERROR", "message": "could not schedule pod", "Pod": pod, "error": REPELLED}).to_string());
    let status = rig.diagnose(&[])?;
    assert_eq!((status.errors(), status.warnings()), (vec![], vec!["TopologyUnsatisfiable"]));
    Ok(())
}
