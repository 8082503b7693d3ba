//! The image and the chart under a real scheduler, kubelet and containerd. `make e2e-node` runs it.

use std::{env, fs};

use anyhow::{Context, Result};
use e2e::process::Process;
use e2e::{Rig, scenarios, tools, wait};
use serde_json::{Value, json};

const NAME: &str = "karpenter-health";
const NODE: &str = "/api/v1/nodes/real";

/// Has the kubelet that `packaging/node/run` started join the cluster.
fn join_node(rig: &Rig) -> Result<()> {
    let kubeconfig = env::var_os("NODE_KUBECONFIG").context("there is no node: run `make e2e-node`")?;
    fs::write(kubeconfig, rig.kubectl(&["config", "view", "--raw", "--flatten"])?)?;
    let addresses = ["InternalIP", "Hostname"].map(|kind| json!({"type": kind, "address": "127.0.0.1"}));
    let status = json!({"status": {"addresses": addresses}});
    wait::until("the node to register", || rig.cluster.patch(&format!("{NODE}/status"), &status))?;
    rig.cluster.patch(NODE, &json!({"spec": {"taints": null}}))?;
    rig.kubectl(&["wait", "--for=condition=Ready", "node/real", "--timeout=60s"]).map(drop)
}

/// Starts the scheduler and the controller manager. They may write only in the operator's namespace,
/// so that they leave the world's staged pods alone.
fn start_controllers(rig: &Rig) -> Result<[Process; 2]> {
    let account = "--serviceaccount=karpenter-health:controllers";
    for command in [
        "create serviceaccount controllers --namespace=karpenter-health",
        "create clusterrole read-all --verb=get,list,watch --resource=*.*",
        &format!("create clusterrolebinding controllers --clusterrole=read-all {account}"),
        &format!("create rolebinding controllers --clusterrole=cluster-admin {account} --namespace=karpenter-health"),
    ] {
        rig.kubectl(&Vec::from_iter(command.split(' ')))?;
    }
    let kubeconfig = rig.cluster.service_account_kubeconfig(NAME, "controllers")?;
    let start = |program: &str, flags: &[&str]| {
        let mut command = rig.command(tools::repository().join(".tools/control-plane/bin").join(program));
        command.arg("--kubeconfig").arg(&kubeconfig).args(["--secure-port=0", "--leader-elect=false"]).args(flags);
        Process::start(&mut command, &rig.folder().join(format!("{program}.log")))
    };
    let controllers = "--controllers=deployment,replicaset,root-ca-cert-publisher";
    let authority =
        rig.kubectl(&["config", "view", "--output=jsonpath={.clusters[0].cluster.certificate-authority}"])?;
    Ok([start("kube-controller-manager", &[controllers, "--root-ca-file", &authority])?, start("kube-scheduler", &[])?])
}

/// The values that stand in for what the rig lacks: a pod network, the `kubernetes` Service and the
/// admission plugin that mounts a ServiceAccount's token.
fn values(rig: &Rig) -> Result<Value> {
    let server = rig.kubectl(&["config", "view", "--output=jsonpath={.clusters[0].cluster.server}"])?;
    let (_, port) = server.rsplit_once(':').context("the server has no port")?;
    let api = [("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", port)];
    // By name, so that the image has to resolve one.
    let aws = rig.aws.environment().map(|(name, value)| (name, value.replace("127.0.0.1", "localhost")));
    let variables = api.map(|(name, value)| (name, value.to_owned())).into_iter().chain(aws);
    Ok(json!({
        "image": {"repository": "localhost/karpenter-health", "tag": "e2e", "pullPolicy": "Never"},
        "karpenterNamespaces": ["karpenter"],
        "hostNetwork": true,
        "extraEnv": Vec::from_iter(variables.map(|(name, value)| json!({"name": name, "value": value}))),
        "extraVolumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        "extraVolumes": [{"name": "token", "projected": {"sources": [
            {"serviceAccountToken": {"path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt"}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
        ]}}],
    }))
}

#[test]
fn the_real_pod_diagnoses_the_renamed_release() -> Result<()> {
    let mut rig = Rig::start(&scenarios::renamed_release())?;
    rig.kubectl(&["create", "namespace", NAME])?;
    let _controllers = start_controllers(&rig)?;
    join_node(&rig)?;

    let file = rig.folder().join("values.json");
    fs::write(&file, values(&rig)?.to_string())?;
    let values = format!("--values={}", file.display());
    rig.helm(&["install", NAME, "charts/karpenter-health", "--namespace", NAME, &values])?;
    let available = ["wait", "--namespace", NAME, "--for=jsonpath={.status.readyReplicas}=1", "--timeout=60s"];
    let described = || rig.kubectl(&["describe", "pods", "--namespace", NAME]).unwrap_or_default();
    rig.kubectl(&[&available[..], &["deployment/karpenter-health"]].concat()).with_context(described)?;

    rig.kubectl(&["apply", "--filename=manifests/samples/default.yaml"])?;
    let status = rig.wait_for_errors(&["PodIdentityAssociationMismatch"])?;
    assert!(status.unchecked().is_empty(), "{status:?}");
    rig.apply(&scenarios::renamed_release_fixed())?;
    rig.wait_for_ready("True")?;

    let pod = rig.cluster.list("/api/v1/namespaces/karpenter-health/pods")?.remove(0);
    assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0, "{pod}");
    let lease = rig.cluster.get("/apis/coordination.k8s.io/v1/namespaces/karpenter-health/leases/karpenter-health")?;
    let (holder, name) = (lease["spec"]["holderIdentity"].to_string(), pod["metadata"]["name"].as_str());
    assert!(name.is_some_and(|name| holder.contains(name)), "{lease}");
    let log = rig.kubectl(&["logs", "--namespace", NAME, "deployment/karpenter-health"])?;
    assert!(!log.is_empty() && log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    Ok(())
}
