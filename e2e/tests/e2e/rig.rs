//! The rig itself: the other tests prove nothing unless it behaves as the real things do.

use anyhow::Result;
use e2e::process::{self, Process};
use e2e::world::Crds;
use e2e::{Fault, Rig, World, scenarios, tools, wait};
use serde_json::json;

const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";

#[test]
fn worlds_pass_the_validation_that_they_bypass() -> Result<()> {
    for world in [World::default(), scenarios::cni_without_permissions(), scenarios::missing_endpoints()] {
        let rig = Rig::shared(&world)?;
        let objects = rig.scene().objects();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        let replaced = rig.kubectl_with_input(&["replace", "--dry-run=server", "--filename=-"], &list)?;
        assert_eq!(replaced.lines().count(), objects.len(), "{replaced}");
    }
    Ok(())
}

#[test]
fn applying_a_world_touches_only_what_changed_and_a_reset_removes_the_rest() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    rig.kubectl(&["create", "configmap", "left-over"])?;
    let (nodes, pools) = (rig.cluster.list("/api/v1/nodes")?, rig.cluster.list(POOLS)?);

    rig.change(World::go_private)?;
    rig.cluster.restart_api_server()?;
    assert_eq!(rig.cluster.list("/api/v1/nodes")?, nodes);
    assert_eq!(wait::until("the pools", || rig.cluster.list(POOLS))?, pools);
    assert_eq!(rig.cluster.list("/api/v1/namespaces/default/configmaps")?.len(), 1);

    rig.reset(&scenarios::renamed_release_of_0_37())?;
    assert_eq!(rig.cluster.list("/api/v1/namespaces/default/configmaps")?.len(), 0);
    assert_eq!(rig.cluster.list("/apis/karpenter.sh/v1beta1/nodepools?limit=9")?.len(), 1);
    Ok(())
}

#[test]
fn the_kubelet_honours_log_parameters() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let (kubelet, leader) = (&rig.cluster.kubelet, rig.leader());
    let pod = rig.world().controller.pod_name(rig.world().controller.leader);
    let logs = |flag| rig.kubectl(&["logs", "--namespace=kube-system", &pod, flag]);

    kubelet.append(&leader, "one\ntwo");
    assert_eq!(logs("--tail=1")?, "two\n");
    assert_eq!(logs("--since=10m")?, "one\ntwo\n");
    assert!(logs("--timestamps")?.ends_with("Z two\n"));
    assert!(format!("{:#}", logs("--previous").unwrap_err()).contains("previous terminated container"));
    kubelet.restart_container(&leader);
    assert!(logs("--previous")?.ends_with("two\n"));
    kubelet.flood(&leader, "again", 1000);
    assert_eq!(logs("--limit-bytes=8")?, "again\nag");

    let followed = rig.folder().join("followed.log");
    let mut follow = rig.command(tools::tool("kubectl")?);
    let mut follower = Process::start(follow.args(["logs", "--namespace=kube-system", &pod, "--follow"]), &followed)?;
    for word in ["before", "after"] {
        kubelet.append(&leader, word);
        wait::until_true(word, || Ok(follower.log().contains(word)))?;
        kubelet.rotate(&leader);
    }
    kubelet.disconnect(&leader);
    wait::until_true("the stream to end", || Ok(follower.exit_status()?.is_some_and(|end| end.success())))
}

#[test]
fn an_aws_client_meets_each_fault_as_it_would_at_aws() -> Result<()> {
    const CLIENT: &str = "
import boto3, botocore.config
for service, call, key in [('ec2', 'describe_subnets', 'Subnets'), ('iam', 'list_roles', 'Roles'), ('eks', 'list_clusters', 'clusters')]:
    client = boto3.client(service, config=botocore.config.Config(retries={'total_max_attempts': 1}))
    try:
        print(any(page.get(key) for page in list(client.get_paginator(call).paginate())), end=' ')
    except Exception as error:
        print((getattr(error, 'response', None) or {}).get('Error', {}).get('Code', 'Broken'), end=' ')
";
    let rig = Rig::shared(&World::default())?;
    for (faults, expected) in [
        (&[][..], "True True True"),
        (
            &[("ec2:Describe*", Fault::Deny), ("*", Fault::Throttle)],
            "UnauthorizedOperation Throttling ThrottlingException",
        ),
        (&[("*", Fault::CutPage)], "InternalError InternalFailure InternalFailure"),
        (&[("iam:*", Fault::ExpiredCredentials), ("eks:*", Fault::CutBody)], "True ExpiredToken Broken"),
    ] {
        rig.aws.set_faults(faults)?;
        let answers = process::run(rig.command(tools::python()?).args(["-c", CLIENT]))?.success()?;
        assert_eq!(answers.trim(), expected, "{faults:?}");
    }
    let calls = Vec::from_iter(rig.aws.calls()?.into_iter().map(|call| call.name));
    assert_eq!(calls[..3], ["ec2:DescribeSubnets", "iam:ListRoles", "eks:ListClusters"]);
    Ok(())
}

#[test]
fn a_misdirected_webhook_really_breaks_conversion() -> Result<()> {
    let mut rig = Rig::shared(&scenarios::misdirected_webhook())?;
    wait::until_true("the conversion to fail", || {
        let reply = rig.cluster.get("/apis/karpenter.sh/v1beta1/nodepools/default");
        Ok(reply.is_err_and(|error| error.to_string().contains("conversion webhook for")))
    })?;

    rig.change(|world| world.crds = Crds::Absent)?;
    wait::until_true("the kind to vanish", || Ok(rig.cluster.list(POOLS).is_err()))?;
    rig.apply(&World::default())?;
    assert_eq!(rig.cluster.list(POOLS)?.len(), 1);
    Ok(())
}
