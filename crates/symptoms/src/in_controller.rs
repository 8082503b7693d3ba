//! Symptoms in the state of the controller, and of the DNS and nodes that it runs on.

use jiff::Timestamp;
use karpenter_health_cluster::{
    Controller, Kubernetes, Subject, SystemPod,
    time::{minutes, within},
};

use crate::{Detail, Sign, Symptom, classify::failed_pull};

pub fn observe(cluster: &Kubernetes, now: Timestamp) -> Vec<Symptom> {
    let mut symptoms: Vec<Symptom> = other_nodes(cluster, now).collect();
    let (Some(controller), Some(pods)) = (cluster.controller.peek(), cluster.pods.peek()) else { return symptoms };
    if pods.is_empty() && controller.replicas > 0 {
        symptoms.push(no_pods(controller, now));
    }
    for pod in pods {
        let Some((symptom, state)) = trouble(cluster, pod, now) else { continue };
        // A restart begins a new start-up.
        let restarted = pod.running_since.max(pod.last_exit.as_ref().map(|exit| exit.finished));
        let since = restarted.filter(|_| symptom.is(Sign::ControllerUnready)).unwrap_or(pod.able_to_start_since());
        let quote = format!("Pod {}/{} {state}", controller.namespace, pod.name);
        let symptom = symptom.held(Subject::Unnamed, since, now, quote);
        symptoms.push(Symptom { lasting: symptom.lasting && !awaits_a_new_try(cluster, pod, now), ..symptom });
    }
    symptoms.extend(no_leader(cluster, controller, pods, now));
    symptoms.extend(dns_down(cluster, controller, pods, now));
    symptoms
}

/// A node keeps its taint for a moment after it turns ready, and the scheduler's last word stands until its next try.
fn awaits_a_new_try(cluster: &Kubernetes, pod: &SystemPod, now: Timestamp) -> bool {
    let mut others = cluster.nodes.items().filter(|node| node.pool.is_none());
    pod.unschedulable.as_ref().is_some_and(|why| why.contains("untolerated taint"))
        && others.any(|node| {
            node.ready
                .as_ref()
                .is_some_and(|ready| ready.is_true() && within(ready.last_transition_time, now, minutes(1)))
        })
}

fn no_pods(controller: &Controller, now: Timestamp) -> Symptom {
    let why = controller.replica_failure.as_deref().unwrap_or("it gives no reason");
    // Between two ReplicaSets there is briefly no pod, however old the Deployment is.
    let since = if controller.rolling_out && controller.replica_failure.is_none() { now } else { controller.created };
    let since =
        since.max(controller.terminating_until.filter(|_| controller.replica_failure.is_none()).unwrap_or(since));
    let quote = format!("{} has no pods: {why}", controller.subject());
    Symptom::bare(Sign::ControllerUnready).held(Subject::Unnamed, since, now, quote)
}

fn trouble(cluster: &Kubernetes, pod: &SystemPod, now: Timestamp) -> Option<(Symptom, String)> {
    let waiting = pod.waiting.as_ref().map(|waiting| format!("{}: {}", waiting.reason, waiting.message));
    Some(if let Some(why) = &pod.unschedulable {
        let (detail, why) = unschedulable(cluster, why);
        (Symptom::new(Sign::ControllerPending, detail), format!("is unschedulable: {why}"))
    } else if pod.is_waiting_for(&["ImagePullBackOff", "ErrImagePull", "InvalidImageName"]) {
        (failed_pull(pod.image.clone(), waiting.as_ref()?), format!("is in {}", waiting?))
    } else if cluster.keeps_crashing(pod, now) {
        let exit = pod.last_exit.as_ref().map(|exit| format!(", last with code {} ({})", exit.code, exit.reason));
        (Symptom::bare(Sign::CrashLoop), format!("keeps exiting{}", exit.unwrap_or_default()))
    } else if !pod.ready {
        let detail = if pod.is_waiting_for(&["ContainerCreating"]) { Detail::AwaitsNetwork } else { Detail::None };
        (
            Symptom::new(Sign::ControllerUnready, detail),
            waiting.map_or("is not ready".into(), |why| format!("is in {why}")),
        )
    } else {
        return None;
    })
}

/// Reads the scheduler's message. Recent schedulers do not say which taint was not tolerated, so the nodes are asked.
fn unschedulable(cluster: &Kubernetes, why: &str) -> (Detail, String) {
    let mut nodes = cluster.nodes.items();
    match nodes.find(|node| node.pool.is_none() && !node.is_ready()) {
        _ if why.contains("node.kubernetes.io/not-ready") => (Detail::AwaitsNetwork, why.into()),
        Some(node) if why.contains("untolerated taint(s)") => {
            (Detail::AwaitsNetwork, format!("{why} Node {} is not ready.", node.name))
        }
        _ => (Detail::None, why.into()),
    }
}

/// A standby takes an expired Lease within seconds, so two minutes without a leader are no handover.
fn no_leader(cluster: &Kubernetes, controller: &Controller, pods: &[SystemPod], now: Timestamp) -> Option<Symptom> {
    let settings = &controller.settings;
    let running = pods.iter().filter(|pod| pod.ready && !cluster.keeps_crashing(pod, now));
    let since = running.filter_map(|pod| pod.running_since).min().filter(|_| !settings.leader_election_disabled)?;
    let (since, quote) = match cluster.lease.known().ok()? {
        Some(lease) => {
            let holder = lease.holder.as_deref().unwrap_or("nobody");
            (
                since.max(lease.expires()),
                format!("The Lease is held by {holder}, and was last renewed at {:.0}", lease.renewed),
            )
        }
        // An option that is out of sight may turn election off, or name another Lease.
        None if settings.incomplete => return None,
        None => (since, "The controller's pods run, and there is no Lease".into()),
    };
    let symptom = Symptom::bare(Sign::NoLeader).held(Subject::Unnamed, since, now, quote);
    (since < now).then(|| Symptom { lasting: !within(since, now, minutes(2)), ..symptom })
}

fn dns_down(cluster: &Kubernetes, controller: &Controller, pods: &[SystemPod], now: Timestamp) -> Option<Symptom> {
    // Auto Mode nodes run their own DNS.
    let is_needed = controller.uses_cluster_dns
        && pods.iter().any(|pod| pod.node.is_some())
        && !cluster.controller_nodes().any(|node| node.is("auto"));
    let dns = cluster.dns.peek().filter(|dns| is_needed && dns.ready_endpoints == 0)?;
    // Without pods, something else serves the address, as a node-local cache does.
    let since = dns.pods.iter().map(SystemPod::able_to_start_since).min()?;
    let (detail, why) =
        dns.pods.iter().find_map(|pod| Some(unschedulable(cluster, pod.unschedulable.as_ref()?))).unzip();
    let why = why.map(|why| format!(", and CoreDNS is unschedulable: {why}")).unwrap_or_default();
    let quote = format!("Service kube-system/kube-dns has no ready endpoint{why}");
    Some(Symptom::new(Sign::DnsDown, detail.unwrap_or(Detail::None)).held(Subject::Unnamed, since, now, quote))
}

/// Nodes outside Karpenter are not its concern, so they only ever illustrate a cause.
fn other_nodes(cluster: &Kubernetes, now: Timestamp) -> impl Iterator<Item = Symptom> {
    cluster.nodes.items().filter(|node| node.pool.is_none()).filter_map(move |node| {
        let ready = node.ready.as_ref().filter(|ready| ready.message.contains("cni plugin not initialized"))?;
        let quote = format!("Node {} has {ready}", node.name);
        let symptom = Symptom::bare(Sign::CniDown).held(Subject::Node(node.name.clone()), node.created, now, quote);
        Some(Symptom { lasting: false, ..symptom })
    })
}
