//! Symptoms in the state of pods, nodes and Karpenter's resources.

use jiff::Timestamp;
use karpenter_health_api::Source;

use super::{Clue, Reading, Sign, Symptom, classify};
use crate::{
    snapshot::{Claims, Condition, Kubernetes, NodeClaim, NodeClass, Pod, Snapshot, condition},
    time::{GRACE, minutes, within},
};

pub fn observe(snapshot: &Snapshot) -> Vec<Symptom> {
    let mut seen = Observer { cluster: &snapshot.kubernetes, now: snapshot.taken_at, symptoms: Vec::new() };
    seen.controller();
    seen.dns();
    seen.cluster.classes_in_use().into_iter().for_each(|class| seen.class(class));
    if let Some(claims) = seen.cluster.claims.peek() {
        claims.unfinished.iter().for_each(|claim| seen.claim(claim, claims));
    }
    seen.other_nodes();
    seen.pending_pods();
    seen.symptoms
}

struct Observer<'a> {
    cluster: &'a Kubernetes,
    now: Timestamp,
    symptoms: Vec<Symptom>,
}

impl Observer<'_> {
    fn add(&mut self, clue: Clue, since: Timestamp, class: Option<&str>, quote: String) -> &mut Symptom {
        let of = class.map(|class| format!(" (EC2NodeClass {class})")).unwrap_or_default();
        self.symptoms.push_mut(Symptom {
            summary: format!("{}{of}", clue.summary()),
            clue,
            source: Source::Kubernetes,
            quote,
            class: class.map(str::to_owned),
            lasting: !within(since, self.now, GRACE),
            last_seen: None,
            first_seen: since,
            fatal: false,
            about: Vec::new(),
        })
    }

    fn controller(&mut self) {
        let (Some(controller), Some(pods)) = (self.cluster.controller.peek(), self.cluster.pods.peek()) else { return };
        if pods.is_empty() && controller.replicas > 0 {
            let why = controller.replica_failure.as_deref().unwrap_or("it gives no reason");
            let quote = format!("{} has no pods: {why}", controller.subject());
            // Between two ReplicaSets there is briefly no pod, however old the Deployment is.
            let since = if controller.rolling_out && controller.replica_failure.is_none() {
                self.now
            } else {
                controller.created
            };
            self.add(Clue::new(Sign::ControllerUnready, None), since, None, quote);
        }
        for pod in pods {
            if let Some((clue, state)) = self.trouble(pod) {
                // A restart begins a new start-up.
                let restarted = pod.running_since.max(pod.last_exit.as_ref().map(|exit| exit.finished));
                let since =
                    restarted.filter(|_| clue.sign == Sign::ControllerUnready).unwrap_or(pod.able_to_start_since());
                self.add(clue, since, None, format!("Pod {}/{} {state}", controller.namespace, pod.name));
            }
        }
    }

    fn trouble(&self, pod: &Pod) -> Option<(Clue, String)> {
        let waiting = pod.waiting.as_ref().map(|waiting| format!("{}: {}", waiting.reason, waiting.message));
        Some(if let Some(why) = &pod.unschedulable {
            (Clue::new(Sign::ControllerPending, None), format!("is unschedulable: {}", self.with_taint(why)))
        } else if pod.is_waiting_for(&["ImagePullBackOff", "ErrImagePull", "InvalidImageName"]) {
            (Clue::new(Sign::ImagePull, Some(&pod.image)), format!("is in {}", waiting?))
        } else if self.cluster.keeps_crashing(pod, self.now) {
            let exit = pod.last_exit.as_ref().map(|exit| format!(", last with code {} ({})", exit.code, exit.reason));
            (Clue::new(Sign::CrashLoop, None), format!("keeps exiting{}", exit.unwrap_or_default()))
        } else if !pod.ready {
            (
                Clue::new(Sign::ControllerUnready, None),
                waiting.map_or("is not ready".into(), |why| format!("is in {why}")),
            )
        } else {
            return None;
        })
    }

    /// Recent schedulers no longer say which taint was not tolerated, so a node that is not Ready is named.
    fn with_taint(&self, why: &str) -> String {
        let mut nodes = self.cluster.nodes.peek().into_iter().flatten();
        match nodes
            .find(|node| node.pool.is_none() && !node.is_ready())
            .filter(|_| why.contains("untolerated taint(s)"))
        {
            Some(node) => format!("{why} Node {} is not-ready.", node.name),
            None => why.into(),
        }
    }

    fn dns(&mut self) {
        let needed = self.cluster.controller.peek().is_some_and(|controller| controller.uses_cluster_dns)
            && self.cluster.pods.peek().into_iter().flatten().any(|pod| pod.node.is_some())
            // Auto Mode nodes run their own DNS.
            && !self.cluster.controller_nodes().any(|node| node.is("auto"));
        let Some(dns) = self.cluster.dns.peek().filter(|dns| needed && dns.ready_endpoints == 0) else { return };
        // Without pods, something else serves the address, as a node-local cache does.
        if let Some(since) = dns.pods.iter().map(Pod::able_to_start_since).min() {
            let why = dns.pods.iter().find_map(|pod| pod.unschedulable.as_ref());
            let why =
                why.map(|why| format!(", and CoreDNS is unschedulable: {}", self.with_taint(why))).unwrap_or_default();
            let quote = format!("Service kube-system/kube-dns has no ready endpoint{why}");
            self.add(Clue::new(Sign::DnsDown, None), since, None, quote);
        }
    }

    fn class(&mut self, class: &NodeClass) {
        let failing: Vec<&Condition> = class.conditions.iter().filter(|condition| !condition.is_true()).collect();
        let sums_up = |condition: &Condition| {
            condition.reason.ends_with("Dependents") || condition.reason == "DependenciesNotReady"
        };
        for condition in
            failing.iter().filter(|condition| !sums_up(condition) || failing.iter().all(|other| sums_up(other)))
        {
            let quote = format!("{} has {}", class.subject(), describe(condition));
            for clue in clues_in(condition, Sign::ClassNotReady) {
                self.add(clue, condition.last_transition_time, Some(&class.name), quote.clone());
            }
        }
    }

    fn claim(&mut self, claim: &NodeClaim, claims: &Claims) {
        let stuck = ["Launched", "Registered", "Initialized"].into_iter().find(|stage| !claim.is(stage));
        let Some(state) = stuck.and_then(|stage| condition(&claim.conditions, stage)) else { return };
        let class = Some(claim.class.as_str());
        let instance = claim.instance_id.as_ref().map(|id| format!(" (instance {id})")).unwrap_or_default();
        let tense = if claim.vanished.is_some() { "was deleted with" } else { "has" };
        let quote = format!("NodeClaim {}{instance} {tense} {}", claim.name, describe(state));
        match state.r#type.as_str() {
            "Launched" => {
                let failed = state.reason != "AwaitingReconciliation";
                let outdone = claims.last_launch.is_some_and(|launch| launch > claim.created);
                for clue in clues_in(state, Sign::LaunchFailing) {
                    let decisive = failed && clue.sign.counts_at_once();
                    let symptom = self.add(clue, claim.created, class, quote.clone());
                    symptom.lasting = decisive || (symptom.lasting && !outdone);
                }
            }
            "Registered" => {
                let others_joined =
                    claims.last_registration.get(&claim.pool).is_some_and(|joined| *joined > claim.created);
                // Karpenter replaces each claim after 15 minutes, so a young one says little unless the pool has a record.
                let pool = self.cluster.pools.peek().into_iter().flatten().find(|pool| pool.name == claim.pool);
                let record = pool.and_then(|pool| condition(&pool.conditions, "NodeRegistrationHealthy"));
                let keeps_failing = record.is_some_and(|record| record.status == "False")
                    && !within(claim.created, self.now, minutes(3));
                let waited = !within(claim.created, claim.vanished.unwrap_or(self.now), GRACE);
                let clue = Clue::new(Sign::Unregistered, None);
                self.add(clue, claim.created, class, quote).lasting = (waited || keeps_failing) && !others_joined;
            }
            _ => {
                let joined = condition(&claim.conditions, "Registered")
                    .map_or(claim.created, |joined| joined.last_transition_time);
                if matches!(state.reason.as_str(), "NodeNotReady" | "NodeNotFound" | "AwaitingReconciliation") {
                    self.add(Clue::new(Sign::NodeNotReady, None), joined, class, quote);
                } else {
                    // Drivers for accelerators routinely take longer than the usual grace.
                    let lasting = !within(joined, self.now, minutes(10));
                    self.add(Clue::new(Sign::Uninitialized, Some(&state.reason)), joined, class, quote).lasting =
                        lasting;
                }
            }
        }
    }

    /// Nodes outside Karpenter are not its concern, so they only ever illustrate a cause.
    fn other_nodes(&mut self) {
        for node in self.cluster.nodes.peek().into_iter().flatten().filter(|node| node.pool.is_none()) {
            if let Some(ready) =
                node.ready.as_ref().filter(|ready| ready.message.contains("cni plugin not initialized"))
            {
                let quote = format!("Node {} has {}", node.name, describe(ready));
                self.add(Clue::new(Sign::CniDown, None), node.created, None, quote).lasting = false;
            }
        }
    }

    fn pending_pods(&mut self) {
        let pods = self.cluster.pending_pods.peek().into_iter().flatten();
        let pools = self.cluster.pools.peek().into_iter().flatten().filter(|pool| !pool.foreign);
        let pools: Vec<&str> = pools.map(|pool| pool.name.as_str()).collect();
        for pod in pods.filter(|pod| pod.pool.as_deref().is_none_or(|pool| pools.contains(&pool))) {
            if !within(pod.since, self.now, GRACE) {
                let quote = format!("Pod {} stays unschedulable", pod.name);
                // Only a pod that names a pool is certainly meant for Karpenter.
                self.add(Clue::new(Sign::PodsPending, pod.pool.as_deref()), pod.since, None, quote).lasting =
                    pod.pool.is_some();
            }
        }
    }
}

fn describe(condition: &Condition) -> String {
    let message = if condition.message.is_empty() { String::new() } else { format!(": {}", condition.message) };
    format!("{}={} ({}{message})", condition.r#type, condition.status, condition.reason)
}

fn clues_in(condition: &Condition, otherwise: Sign) -> Vec<Clue> {
    match classify(&format!("{}: {}", condition.reason, condition.message)) {
        Reading::Signs(clues) => clues,
        _ => vec![Clue::new(otherwise, None)],
    }
}
