//! Whether the pods that run, and those that are proposed, would each find a pool.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::PodSpec;
use karpenter_health_cluster::{
    Fact, NodeClass, NodePool, PendingPod, RunningWorkload, Snapshot, Subject, time::minutes,
};
use karpenter_scheduling::{PodNeeds, Requirement, Resources};

use crate::{Draft, objects::Object};

pub(crate) const KINDS: [&str; 6] = ["Deployment", "StatefulSet", "ReplicaSet", "Job", "CronJob", "Pod"];

impl Draft<'_> {
    /// Returns whether it has a pod template.
    pub(crate) fn apply_workload(&mut self, object: Object) -> bool {
        let (key, spec) = (object.key("default"), &object.0["spec"]);
        let (workload, template) = match object.kind() {
            "Deployment" => (Subject::Deployment(key.clone()), &spec["template"]["spec"]),
            "StatefulSet" => (Subject::StatefulSet(key.clone()), &spec["template"]["spec"]),
            "ReplicaSet" => (Subject::ReplicaSet(key.clone()), &spec["template"]["spec"]),
            "Job" => (Subject::Job(key.clone()), &spec["template"]["spec"]),
            "CronJob" => (Subject::CronJob(key.clone()), &spec["jobTemplate"]["spec"]["template"]["spec"]),
            "Pod" => (Subject::Pod(key.clone()), spec),
            _ => return false,
        };
        self.count_as_judged(&workload);
        let Some(template) = self.typed::<PodSpec>(object, template) else { return true };
        // A deleted workload is kept with no pods, so that those that run are not judged.
        let count = if object.is_deleted() || template.node_name.is_some() {
            0
        } else {
            spec["replicas"].as_u64().unwrap_or(1).max(1)
        };
        let needs = PodNeeds { volumes: Vec::new(), ..PodNeeds::of(&object.name(), &template) };
        self.workloads.push(RunningWorkload { workload, pod: key, count, needs, is_on_karpenters_nodes: true });
        true
    }

    /// Whether the change can alter which pods fit. Only then are the running pods and the instance types worth reading.
    pub fn needs_workloads(&self) -> bool {
        let offers = |snapshot: &Snapshot| {
            let of_pool = |pool: &NodePool| {
                let names = (pool.name.clone(), pool.class.clone());
                (names, pool.requirements.clone(), pool.labels.clone(), pool.taints.clone(), pool.replicas)
            };
            let of_class =
                |class: &NodeClass| (class.node.clone(), class.subnet_terms.clone(), class.ami_terms.clone());
            let cluster = &snapshot.kubernetes;
            let settings = cluster
                .controller
                .peek()
                .map(|it| (it.version, it.settings.memory_overhead.clone(), it.settings.reserved_interfaces));
            (
                Vec::from_iter(cluster.pools.peek().into_iter().flatten().map(of_pool)),
                Vec::from_iter(cluster.classes_in_use().into_iter().map(of_class)),
                settings,
            )
        };
        !self.workloads.is_empty()
            || !self.daemon_sets.is_empty()
            || self.plans_touch_subnets()
            || offers(&self.before) != offers(&self.after)
    }

    /// Both sides, with each running or proposed pod among those that wait. None if the change cannot alter which fit.
    pub(crate) fn with_every_pod_waiting(&mut self) -> Option<[Snapshot; 2]> {
        if !self.needs_workloads() {
            return None;
        }
        let baseline = self.before.baseline.clone();
        if baseline.workloads.peek().is_none() {
            let why = baseline.workloads.gap().map_or("they are not in this snapshot", |gap| &gap.message);
            self.leave_unjudged(
                "kubernetes",
                &format!("Whether the running pods would still fit a pool is not known: {why}"),
            );
        }
        self.supply_sizes(&baseline.daemon_sets);
        // A volume keeps its pod in one zone, which matters only if the pools' zones change.
        let with_volumes = zones(&self.before) != zones(&self.after);
        let running = baseline.workloads.peek().map_or(&[][..], Vec::as_slice);
        let on_karpenters =
            running.iter().filter(|it| it.is_on_karpenters_nodes).map(|it| self.waiting(it, with_volumes));
        let present = Vec::from_iter(
            self.before.kubernetes.pending_pods.peek().into_iter().flatten().cloned().chain(on_karpenters),
        );

        let replaced: HashSet<&Subject> = self.workloads.iter().map(|it| &it.workload).collect();
        let kept = present
            .iter()
            .filter(|pod| !replaced.contains(&pod.workload) && !replaced.contains(&Subject::Pod(pod.name.clone())));
        let proposed =
            self.workloads.iter().filter(|it| it.count > 0 && !self.is_for_other_nodes(it, running, &present));
        let future = kept.cloned().chain(proposed.map(|it| self.waiting(it, false))).collect();
        Some([(&self.before, present), (&self.after, future)].map(|(snapshot, pods)| {
            let mut snapshot = snapshot.clone();
            snapshot.kubernetes.pending_pods = Fact::Present(pods);
            snapshot
        }))
    }

    /// Gives both sides the instance types, and each its DaemonSets.
    fn supply_sizes(&mut self, daemon_sets: &Fact<BTreeMap<String, PodNeeds>>) {
        let catalogue = match (&self.before.aws.catalogue, &self.before.baseline.catalogue) {
            (known @ Fact::Present(_), _) => known.clone(),
            (_, Fact::NotRead) => {
                crate::offline::lacking(karpenter_health_api::Source::Ec2, "The list of instance types")
            }
            (_, read) => read.clone(),
        };
        (self.before.aws.catalogue, self.after.aws.catalogue) = (catalogue.clone(), catalogue);
        self.before.kubernetes.daemon_sets = daemon_sets.clone().map(|known| known.into_values().collect());
        self.after.kubernetes.daemon_sets = daemon_sets.clone().map(|known| {
            let kept = known.into_iter().filter(|(key, _)| !self.daemon_sets.contains_key(key)).map(|(_, needs)| needs);
            kept.chain(self.daemon_sets.values().flatten().cloned()).collect()
        });
    }

    /// Where other pods are, and so its spread and its affinity to them, is a matter of the moment and is left out.
    fn waiting(&self, running: &RunningWorkload, with_volumes: bool) -> PendingPod {
        let mut needs = PodNeeds {
            spreads: Vec::new(),
            neighbours: Vec::new(),
            depends_on_other_pods: false,
            ..running.needs.clone()
        };
        needs.volumes.retain(|_| with_volumes);
        PendingPod {
            name: running.pod.clone(),
            since: self.before.taken_at.saturating_sub(minutes(60)).unwrap_or_default(),
            pool: needs.named_pool(),
            others: running.count.saturating_sub(1),
            workload: running.workload.clone(),
            needs: Some(needs),
            is_supposed: true,
        }
    }

    /// Whether a proposed workload can do without Karpenter: it asks for other nodes, runs on them, or would fit one.
    fn is_for_other_nodes(
        &self,
        proposed: &RunningWorkload,
        running: &[RunningWorkload],
        karpenters: &[PendingPod],
    ) -> bool {
        let needs = &proposed.needs;
        let is_the_same = |it: &RunningWorkload| {
            it.workload == proposed.workload
                && (&it.needs.selector, &it.needs.terms, &it.needs.requests)
                    == (&needs.selector, &needs.terms, &needs.requests)
        };
        let mut others = self.before.kubernetes.nodes.peek().into_iter().flatten().filter(|node| node.pool.is_none());
        self.after.kubernetes.leaves_to_other_nodes(needs)
            || (karpenters.iter().all(|pod| pod.workload != proposed.workload)
                && (running.iter().any(is_the_same)
                    || others
                        .any(|node| needs.fits_on(&node.labels, &node.taints, &Resources::parse(&node.allocatable)))))
    }
}

fn zones(snapshot: &Snapshot) -> (Vec<&Vec<String>>, Vec<(&str, &Requirement)>) {
    let cluster = &snapshot.kubernetes;
    let stated = cluster
        .pools
        .peek()
        .into_iter()
        .flatten()
        .flat_map(|pool| pool.requirements.iter().map(|requirement| (pool.name.as_str(), requirement)));
    (
        cluster.classes_in_use().into_iter().map(|class| &class.resolved.zones).collect(),
        stated.filter(|(_, it)| it.key.contains("/zone")).collect(),
    )
}
