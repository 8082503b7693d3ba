//! Stands in for every node's kubelet. Karpenter's pods really run; all others only get the status.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::container::Container;
use super::nodes::{self, Machine};
use super::watch::{Mirror, condition, is_ready, lock, text};
use super::{CLAIMS, NODES, PODS, namespace};
use crate::cluster::PodLogs;
use crate::http::Http;
use crate::objects::{merged, true_or_false};
use crate::world::{Egress, World};

const TICK: Duration = Duration::from_millis(400);

pub(super) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// What the stand-ins need of the rig.
pub(super) struct Surroundings {
    pub api: Http,
    pub aws: Http,
    pub world: Arc<Mutex<World>>,
    pub logs: PodLogs,
    /// All that any Karpenter container has printed.
    pub transcript: Arc<Mutex<String>>,
    pub folder: PathBuf,
    pub kubeconfig: PathBuf,
    pub kubelet_port: u16,
}

impl Surroundings {
    /// On EKS the agent has a link-local address. Here it shares the account's port, if it runs at all.
    pub(super) fn pod_identity_agent(&self) -> String {
        let server = if lock(&self.world).pod_identity_agent { &self.aws.url } else { "http://127.0.0.1:1" };
        format!("{server}/v1/credentials")
    }
}

/// A handle on the loop. Dropping it ends the loop and every container.
pub(super) struct Kubelets {
    signals: Option<Sender<libc::c_int>>,
    thread: Option<JoinHandle<()>>,
    /// Most are races with Karpenter that the next tick settles, so one matters only if a wait fails.
    pub last_error: Arc<Mutex<String>>,
}

struct State {
    around: Surroundings,
    pods: Mirror,
    nodes: Mirror,
    claims: Mirror,
    /// By the pod's uid, as is the next.
    containers: HashMap<String, Container>,
    reported: HashMap<String, Value>,
    has_dns: Option<bool>,
}

impl Kubelets {
    pub(super) fn start(around: Surroundings) -> Self {
        let [pods, nodes, claims] = [PODS, NODES, CLAIMS].map(|path| Mirror::start(&around.api, path));
        let (containers, reported) = (HashMap::new(), HashMap::new());
        let mut state = State { around, pods, nodes, claims, containers, reported, has_dns: None };
        let ((signals, received), last_error) = (mpsc::channel(), Arc::new(Mutex::new(String::new())));
        let errors = last_error.clone();
        let thread = thread::spawn(move || {
            loop {
                let outcome = match received.recv_timeout(TICK) {
                    Ok(signal) => state.containers.values_mut().try_for_each(|container| container.signal(signal)),
                    Err(RecvTimeoutError::Timeout) => state.tick(),
                    Err(RecvTimeoutError::Disconnected) => return,
                };
                if let Err(error) = outcome {
                    *lock(&errors) = format!("{error:#}");
                }
            }
        });
        Self { signals: Some(signals), thread: Some(thread), last_error }
    }

    pub(super) fn signal_karpenter(&self, signal: libc::c_int) -> Result<()> {
        Ok(self.signals.iter().try_for_each(|signals| signals.send(signal))?)
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        self.signals = None;
        self.thread.take().map(JoinHandle::join);
    }
}

impl State {
    /// Tries everything, so that one object's failure holds up no other, and returns the last failure.
    fn tick(&mut self) -> Result<()> {
        let machines: Vec<Machine> = serde_json::from_value(self.around.aws.json("GET", "/live/machines", None)?)?;
        let (pods, nodes, claims) = (self.pods.all(), self.nodes.all(), self.claims.all());
        let by_name: HashMap<_, _> = nodes.iter().map(|node| (text(node, "/metadata/name"), node)).collect();
        let mut by_node = HashMap::<&str, Vec<&Value>>::new();
        pods.iter().for_each(|pod| by_node.entry(text(pod, "/spec/nodeName")).or_default().push(pod));
        let mut outcomes = vec![self.follow_core_dns(&pods)];
        for machine in &machines {
            let (name, provider_id) = (machine.instance.node_name(), machine.instance.provider_id());
            if let Some(node) = by_name.get(name.as_str()) {
                let (its_pods, has_network) = (by_node.remove(name.as_str()).unwrap_or_default(), is_ready(node));
                outcomes.extend(its_pods.iter().map(|pod| self.run(pod, machine, has_network)));
                outcomes.push(nodes::follow_cni(node, &its_pods, &self.around));
            } else if let Some(claim) = claims.iter().find(|claim| claim["status"]["providerID"] == provider_id)
                && condition(claim, "Registered")["status"] != "True"
                && machine.may_join(&lock(&self.around.world))
            {
                outcomes.push(machine.join(claim, &self.around));
            }
        }
        self.containers.retain(|uid, _| pods.iter().any(|pod| pod["metadata"]["uid"] == *uid));
        outcomes.into_iter().collect()
    }

    fn follow_core_dns(&mut self, pods: &[Arc<Value>]) -> Result<()> {
        let is_up = pods.iter().any(|pod| pod["metadata"]["labels"]["k8s-app"] == "kube-dns" && is_ready(pod));
        if self.has_dns.replace(is_up) != Some(is_up) {
            namespace::serve_names(&self.around.folder, is_up)?;
        }
        Ok(())
    }

    fn run(&mut self, pod: &Value, machine: &Machine, has_network: bool) -> Result<()> {
        let uid = text(pod, "/metadata/uid");
        let path =
            format!("/api/v1/namespaces/{}/pods/{}", text(pod, "/metadata/namespace"), text(pod, "/metadata/name"));
        if pod["metadata"]["deletionTimestamp"].is_string() {
            if let Some(container) = self.containers.get_mut(uid).filter(|container| container.is_running()) {
                // A second SIGTERM would make it exit without giving up its Lease.
                if self.reported.remove(uid).is_some() {
                    container.signal(libc::SIGTERM)?;
                }
                return container.tend(pod, &self.around);
            }
            return self.around.api.text("DELETE", &format!("{path}?gracePeriodSeconds=0"), None).map(drop);
        }
        if !has_network && pod["spec"]["hostNetwork"] != true && !self.containers.contains_key(uid) {
            return Ok(());
        }
        let status = self.container_status(pod, machine)?;
        if self.reported.get(uid) != Some(&status) {
            let patch = json!({"status": pod_status(pod, machine, status.clone())});
            self.around.api.text("PATCH", &format!("{path}/status"), Some(&patch))?;
            self.reported.insert(uid.into(), status);
        }
        Ok(())
    }

    fn container_status(&mut self, pod: &Value, machine: &Machine) -> Result<Value> {
        let waiting =
            |reason: &str, message: &str| json!({"state": {"waiting": {"reason": reason, "message": message}}});
        let image = text(pod, "/spec/containers/0/image");
        let has_no_way_out = lock(&self.around.world).account.network.egress == Egress::None;
        if pod["metadata"]["labels"]["k8s-app"] == "kube-dns" && lock(&self.around.world).dns_crashes {
            return Ok(waiting("CrashLoopBackOff", ""));
        }
        Ok(match text(pod, "/metadata/labels/app.kubernetes.io~1name") {
            "aws-node" if !machine.cni_works => waiting("CrashLoopBackOff", ""),
            "karpenter" if has_no_way_out && image.starts_with("public.ecr.aws/") => {
                waiting("ImagePullBackOff", &format!("Back-off pulling image \"{image}\""))
            }
            "karpenter" => {
                let uid = text(pod, "/metadata/uid").to_owned();
                let container = self.containers.entry(uid).or_insert_with(|| Container::new(pod));
                container.tend(pod, &self.around)?;
                container.status()
            }
            _ => json!({"ready": true, "state": {"running": {}}}),
        })
    }
}

fn pod_status(pod: &Value, machine: &Machine, container: Value) -> Value {
    let (spec, address) = (&pod["spec"]["containers"][0], &machine.instance.address);
    let has_started = container["state"]["waiting"]["reason"] != "ImagePullBackOff";
    let ready = true_or_false(container["ready"] == true);
    // A pod that was made with its node has never met the scheduler.
    let scheduled = condition(pod, "PodScheduled").get("lastTransitionTime").cloned().unwrap_or(now().into());
    let common =
        json!({"name": spec["name"], "image": spec["image"], "imageID": "", "ready": false, "restartCount": 0});
    json!({
        "phase": if has_started { "Running" } else { "Pending" },
        "hostIP": address,
        "podIP": address,
        "conditions": [
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": scheduled},
            {"type": "Ready", "status": ready, "lastTransitionTime": now()},
        ],
        "containerStatuses": [merged(common, container)],
    })
}
