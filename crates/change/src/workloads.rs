//! Whether the pods that run, and those that are proposed, would each find a pool.

use std::{collections::HashSet, sync::Arc};

use k8s_openapi::api::core::v1::PodSpec;
use karpenter_health_cluster::{
    Fact, Labels, Member, NodeClass, NodePool, Place, Pod, PodGroup, PodNeeds, Pods, Requirement, Resources, Snapshot,
    Subject,
};
use karpenter_health_objects::pod;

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
        let template = if object.is_deleted() { Some(PodSpec::default()) } else { self.typed(object, template) };
        let Some(template) = template else { return true };
        let mut group = pod::of_template(workload, &key, &template, Labels::new());
        let annotations = ["/spec/jobTemplate/spec/template", "/spec/template", ""]
            .into_iter()
            .find_map(|path| object.0.pointer(path))
            .map(|it| &it["metadata"]["annotations"]);
        group.guards.do_not_disrupt =
            annotations.and_then(|all| all["karpenter.sh/do-not-disrupt"].as_str()).map(Into::into);
        group.pods[0].others =
            spec["replicas"].as_u64().and_then(|count| count.saturating_sub(1).try_into().ok()).unwrap_or(0);
        // A deleted workload is kept with no pods, so that those that run are not judged.
        group.pods.retain(|_| !object.is_deleted() && template.node_name.is_none());
        self.workloads.push(group);
        true
    }

    /// Whether the change can alter which pods fit. Only then are the running pods and the instance types worth reading.
    pub fn needs_workloads(&self) -> bool {
        let offers = |snapshot: &Snapshot| {
            let of_pool = |pool: &NodePool| {
                let names = (pool.name.clone(), pool.class.clone());
                (
                    names,
                    pool.requirements.clone(),
                    pool.labels.clone(),
                    pool.taints.clone(),
                    pool.replicas,
                    pool.limits.clone(),
                )
            };
            let of_class =
                |class: &NodeClass| (class.node.clone(), class.subnet_terms.clone(), class.ami_terms.clone());
            let cluster = &snapshot.kubernetes;
            let settings = cluster
                .controller
                .peek()
                .map(|it| (it.version, it.settings.memory_overhead.clone(), it.settings.reserved_interfaces));
            (
                Vec::from_iter(cluster.pools.items().map(of_pool)),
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
        if self.running.peek().is_none() {
            let why = self.running.gap().map_or("they are not in this snapshot", |gap| &gap.message);
            self.leave_unjudged(
                "kubernetes",
                &format!("Whether the running pods would still fit a pool is not known: {why}"),
            );
        }
        self.supply_sizes();
        // A volume keeps its pod in one zone, which matters only if the pools' zones change.
        let with_volumes = zones(&self.before) != zones(&self.after);
        let is_movable = |group: &&PodGroup| {
            !group.guards.is_tied_to_its_node
                && !matches!(group.pods.first().map(|it| &it.place), None | Some(Place::Finished(_)))
        };
        let (on_karpenters, elsewhere): (Vec<_>, Vec<_>) =
            self.running.items().filter(is_movable).partition(|it| it.is_on_karpenters_nodes);
        let waiting = self.before.kubernetes.waiting_pods().map(|first| first.group.clone());
        let present =
            Vec::from_iter(waiting.chain(on_karpenters.into_iter().flat_map(|group| supposed(group, with_volumes))));

        let subjects = |group: &PodGroup| group.members().next().map(Member::subject);
        let replaced: HashSet<&Subject> = self.workloads.iter().map(|it| &it.workload).collect();
        let karpenters: HashSet<&Subject> = present.iter().map(|it| &it.workload).collect();
        let outside: HashSet<_> = elsewhere.into_iter().map(placement).collect();
        let can_do_without = |it: &PodGroup| {
            self.after.kubernetes.leaves_to_other_nodes(&it.needs)
                || (!karpenters.contains(&it.workload)
                    && (outside.contains(&placement(it)) || self.fits_a_node_group(&it.needs)))
        };
        let kept = present.iter().filter(|group| subjects(group).is_some_and(|subject| !replaced.contains(&subject)));
        let proposed = self.workloads.iter().filter(|it| !can_do_without(it)).flat_map(|it| supposed(it, false));
        let future = kept.cloned().chain(proposed).collect();
        Some([(&self.before, present), (&self.after, future)].map(|(snapshot, pods)| {
            let mut snapshot = snapshot.clone();
            snapshot.kubernetes.pending_pods = Fact::Present(Pods(pods));
            // The pods that run are what fills their pools, so each is asked only whether the limits leave room for one node.
            if let Fact::Present(pools) = &mut snapshot.kubernetes.pools {
                pools.iter_mut().for_each(|pool| pool.usage.clear());
            }
            snapshot
        }))
    }

    /// Gives both sides the instance types, and each its DaemonSets.
    fn supply_sizes(&mut self) {
        let catalogue = match self.before.catalogue() {
            Fact::NotRead => crate::offline::lacking(karpenter_health_api::Source::Ec2, "The list of instance types"),
            read => read.clone(),
        };
        (self.before.aws.catalogue, self.after.aws.catalogue) = (catalogue.clone(), catalogue);
        // Format 1 named the DaemonSets only in its baseline.
        let named = Some(&self.before.baseline.daemon_sets)
            .filter(|it| !it.is_unread())
            .unwrap_or(self.before.daemon_sets())
            .clone();
        self.after.kubernetes.daemon_sets = named.clone().map(|Pods(known)| {
            let kept = known.into_iter().filter(|it| !self.daemon_sets.contains_key(&it.workload));
            Pods(kept.chain(self.daemon_sets.values().flatten().cloned()).collect())
        });
        self.before.kubernetes.daemon_sets = named;
    }

    fn fits_a_node_group(&self, needs: &PodNeeds) -> bool {
        let mut others = self.before.kubernetes.nodes.items().filter(|node| node.pool.is_none());
        others.any(|node| needs.fits_on(&node.labels, &node.taints, &Resources::parse(&node.allocatable)))
    }
}

/// A workload that keeps all of this goes on running where it does.
fn placement(
    PodGroup { workload, needs, .. }: &PodGroup,
) -> (&Subject, &[Requirement], &[Vec<Requirement>], &Resources) {
    (workload, &needs.selector, &needs.terms, &needs.requests)
}

/// Where other pods are, and so a pod's spread and its affinity to them, is a matter of the moment and is left out.
fn supposed(group: &PodGroup, with_volumes: bool) -> Vec<PodGroup> {
    let needs = match group.needs.topology.is_empty() && group.needs.lacks.is_none() {
        true => group.needs.clone(),
        false => Arc::new(PodNeeds { topology: Vec::new(), lacks: None, ..PodNeeds::clone(&group.needs) }),
    };
    let claims = |pod: &Pod| if with_volumes { pod.claims.clone() } else { Vec::new() };
    let of_alike = |pods: &[Pod]| {
        let others = pods.iter().fold(0_u32, |sum, pod| sum.saturating_add(pod.others).saturating_add(1)) - 1;
        let first = Pod {
            name: pods[0].name.clone(),
            place: Place::Supposed,
            claims: claims(&pods[0]),
            others,
            ..Pod::default()
        };
        PodGroup {
            namespace: group.namespace.clone(),
            workload: group.workload.clone(),
            needs: needs.clone(),
            pods: vec![first],
            ..PodGroup::default()
        }
    };
    group.pods.chunk_by(|a, b| claims(a) == claims(b)).map(of_alike).collect()
}

fn zones(snapshot: &Snapshot) -> (Vec<&Vec<String>>, Vec<(&str, &Requirement)>) {
    let cluster = &snapshot.kubernetes;
    let stated = cluster
        .pools
        .items()
        .flat_map(|pool| pool.requirements.iter().map(|requirement| (pool.name.as_str(), requirement)));
    (
        cluster.classes_in_use().into_iter().map(|class| &class.resolved.zones).collect(),
        stated.filter(|(_, it)| it.key.contains("/zone")).collect(),
    )
}
