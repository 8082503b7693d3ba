//! What a scenario asks of the running Karpenter, and how it sees that Karpenter got there.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::watch::lock;
use super::{CLAIMS, CLASSES, Live, PODS, RigFault, condition, is_ready};
use crate::objects::merged;
use crate::process;

const PATIENCE: Duration = Duration::from_secs(150);
/// The AWS SDK tries a silent address three times for thirty seconds, and thrice that if it is STS's.
const TIME_FOR_A_TIMEOUT: Duration = Duration::from_secs(420);
const WORKLOAD: &str = "/apis/apps/v1/namespaces/apps/deployments/web";

impl Live<'_> {
    /// Waits for a state of the cluster. If it does not come, that is the rig's fault and not the product's.
    pub fn reach(&mut self, what: &str, holds: impl Fn(&Self) -> Result<bool>) -> Result<()> {
        self.reach_within(PATIENCE, what, holds)
    }

    pub fn reach_within(&mut self, limit: Duration, what: &str, holds: impl Fn(&Self) -> Result<bool>) -> Result<()> {
        if self.comes_within(limit, holds)? {
            return Ok(());
        }
        let (log, error) = (process::tail(&self.log()), lock(&self.kubelets.last_error).clone());
        let account = self.rig.aws.server.log_tail();
        let details =
            format!("Karpenter's log:\n{log}\nThe stand-in kubelets' last error: {error}\nAWS's log:\n{account}");
        Err(anyhow!("waited {limit:?} for {what}.\n{details}")).context(RigFault)
    }

    /// As [`Self::reach`], for a state that need not come.
    pub fn comes_within(&mut self, limit: Duration, holds: impl Fn(&Self) -> Result<bool>) -> Result<bool> {
        let started = Instant::now();
        while !holds(self).context(RigFault)? {
            self.ensure_programs_run().context(RigFault)?;
            if started.elapsed() > limit {
                return Ok(false);
            }
            sleep(Duration::from_secs(1));
        }
        Ok(true)
    }

    /// All that Karpenter has printed, in any container.
    pub fn log(&self) -> String {
        lock(&self.transcript).clone()
    }

    /// The sum of Karpenter's samples whose lines hold all of these.
    pub fn metric(&self, parts: &[&str]) -> Result<f64> {
        let port = std::fs::read_to_string(self.rig.folder().join(super::container::METRICS_PORT_FILE))?.parse()?;
        let text = crate::http::Http::with_timeout(port, PATIENCE).text("GET", "/metrics", None)?;
        let samples =
            text.lines().filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        Ok(samples.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }

    pub fn wait_for_log(&mut self, words: &str) -> Result<()> {
        self.reach(&format!("the log to say `{words}`"), |live| Ok(live.log().contains(words)))
    }

    pub fn wait_for_timeout(&mut self) -> Result<()> {
        self.reach_within(TIME_FOR_A_TIMEOUT, "a call to time out", |live| Ok(live.log().contains("i/o timeout")))
    }

    /// Waits until some object of `collection` has the condition `kind` with this reason.
    pub fn wait_for_condition(&mut self, collection: &str, kind: &str, reason: &str) -> Result<()> {
        self.reach(&format!("{kind} with the reason {reason} in {collection}"), |live| {
            Ok(live.list(collection)?.iter().any(|object| condition(object, kind)["reason"] == reason))
        })
    }

    pub fn controller_pods(&self) -> Result<Vec<Value>> {
        self.list(&format!("{PODS}?labelSelector=app.kubernetes.io/name%3Dkarpenter"))
    }

    pub fn workload_pods(&self) -> Result<Vec<Value>> {
        self.list("/api/v1/namespaces/apps/pods?labelSelector=app%3Dweb")
    }

    /// Scales a workload whose pods are too large for the node group, and each need a node of their own.
    pub fn want_pods(&self, count: usize) -> Result<()> {
        self.want_pods_with(count, &json!({}))
    }

    /// As [`Self::want_pods`], with these further fields in each pod's spec.
    pub fn want_pods_with(&self, count: usize, spec: &Value) -> Result<()> {
        let container = json!({
            "name": "web",
            "image": "example.com/web:1",
            "ports": [{"containerPort": 8080, "hostPort": 8080}],
            "resources": {"requests": {"cpu": "3"}},
        });
        let labels = json!({"app": "web"});
        let spec = merged(json!({"containers": [container]}), spec.clone());
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"namespace": "apps", "name": "web"},
            "spec": {"replicas": count, "selector": {"matchLabels": labels}, "template": template},
        });
        self.rig.cluster.apply(&deployment).context(RigFault)
    }

    /// Whether every pod of the workload runs.
    pub fn pods_run(&self) -> Result<bool> {
        let workload = self.rig.cluster.get(WORKLOAD)?;
        let (status, wanted) = (&workload["status"], &workload["spec"]["replicas"]);
        Ok(status["observedGeneration"] == workload["metadata"]["generation"] && status["readyReplicas"] == *wanted)
    }

    /// Waits until Karpenter has given each pod of the workload a node, and has finished with every claim.
    pub fn wait_for_nodes(&mut self) -> Result<()> {
        self.reach("every pod to get a node", |live| Ok(live.pods_run()? && live.list(CLAIMS)?.iter().any(is_ready)))
    }

    /// Replaces the controller's pods, as `kubectl rollout restart` does. That also empties Karpenter's caches.
    pub fn restart_controller(&mut self) -> Result<()> {
        self.change(|world| world.controller.rollout += 1)
    }

    /// Waits until only pods that were not among `old` are left.
    pub fn wait_for_rollout(&mut self, old: &[Value]) -> Result<()> {
        self.reach("the controller's old pods to go", |live| {
            let is_old = |pod: &Value| old.iter().any(|old| old["metadata"]["uid"] == pod["metadata"]["uid"]);
            Ok(!live.controller_pods()?.iter().any(is_old))
        })
    }

    /// Changes an annotation, which makes Karpenter validate the class again.
    pub fn revalidate_class(&self) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {"revalidate": fastrand::u32(..).to_string()}}});
        self.rig.cluster.patch(&format!("{CLASSES}/default"), &patch).map(drop).context(RigFault)
    }

    /// Sends a signal, such as `libc::SIGSTOP`, to every Karpenter process.
    pub fn signal_controller(&self, signal: libc::c_int) -> Result<()> {
        self.kubelets.signal_karpenter(signal).context(RigFault)
    }

    /// Puts a Spot interruption warning for this instance into the queue.
    pub fn interrupt(&self, instance: &str) -> Result<()> {
        self.rig.aws.http.text("POST", "/live/interrupt", Some(&json!(instance))).map(drop).context(RigFault)
    }

    /// Sends the queue a health event for it.
    pub fn retire(&self, instance: &str) -> Result<()> {
        self.rig.aws.http.text("POST", "/live/retire", Some(&json!(instance))).map(drop).context(RigFault)
    }

    /// Terminates it without a word to Karpenter.
    pub fn lose(&self, instance: &str) -> Result<()> {
        self.rig.aws.http.text("POST", "/live/lose", Some(&json!(instance))).map(drop).context(RigFault)
    }
}
