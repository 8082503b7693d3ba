//! Which pools each waiting pod waits for, by the scheduling model.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use karpenter_health_cluster::{
    Fact, Gap, InstanceType, Member, NodePool, PodNeeds, Pods, Subject,
    time::{GRACE, minutes, within},
};
use karpenter_health_releases::behaviour::{self, NEWEST};
use karpenter_scheduling::{Behaviour, Fit, Ignored, Objection, Pool, Surroundings};

use super::{Context, Overruling};
use crate::model::demand::Demand;

const STALL_TIME: SignedDuration = minutes(10);

pub struct WaitingPod<'a> {
    /// The pod of its group that has waited longest.
    pub first: Member<'a>,
    /// The answers of the pools that it waits for, and of the nearest others.
    pub fits: Vec<(&'a NodePool, Fit)>,
    /// Those that could take it if they worked and had room. Karpenter passes over an unready pool for a ready one.
    pub pools: Vec<&'a NodePool>,
    pub overruling: Option<Overruling<'a>>,
}

impl WaitingPod<'_> {
    pub fn waits_for(&self, pool: &NodePool) -> bool {
        self.pools.iter().any(|own| std::ptr::eq(*own, pool))
    }

    pub fn fit(&self, pool: &NodePool) -> Option<&Fit> {
        self.fits.iter().find(|(judged, _)| std::ptr::eq(*judged, pool)).map(|(_, fit)| fit)
    }

    pub fn is_lasting(&self, now: Timestamp) -> bool {
        self.first.pod.is_lasting(now)
    }
}

impl<'a> Context<'a> {
    pub fn waiting_pods(&self) -> &[WaitingPod<'a>] {
        &self.demand().pods
    }

    pub fn waiting_pod(&self, name: &str) -> Option<&WaitingPod<'a>> {
        self.waiting_pods().get(*self.demand().places.get(name)?)
    }

    /// The pool that a waiting pod names, or else the one that comes nearest to taking it.
    pub fn pool_meant_for(&self, pod: &Subject) -> Option<String> {
        let Subject::Pod(name) = pod else { return None };
        let waiting = self.waiting_pod(name)?;
        let nearest = || waiting.fits.iter().min_by_key(|(_, fit)| fit.distance()).map(|(pool, _)| pool.name.clone());
        waiting.first.needs().named_pool().or_else(nearest)
    }

    pub fn is_awaited(&self, pool: &NodePool) -> bool {
        self.demand().awaited.contains(pool.name.as_str())
    }

    /// None without the catalogue.
    pub fn admits_any_type(&self, pool: &NodePool) -> Option<bool> {
        self.aws
            .catalogue
            .peek()
            .map(|_| self.demand().architectures.get(pool.name.as_str()).is_none_or(|found| !found.is_empty()))
    }

    pub fn objection_to_every_pod(&self, pool: &NodePool) -> Option<&Objection> {
        self.demand().blanket_objections.get(pool.name.as_str())
    }

    /// Those that its requirements allow and, if the catalogue was read, that its instance types have.
    pub fn architectures_of(&self, pool: &NodePool) -> Vec<&'a str> {
        let stated = ["amd64", "arm64"].into_iter().filter(|name| pool.admits("kubernetes.io/arch", name));
        let of_types = self.demand().architectures.get(pool.name.as_str());
        stated.filter(|name| of_types.is_none_or(|found| found.contains(*name))).collect()
    }

    /// Whether a pod has waited past the grace period for a pool of this subject.
    pub fn has_pods_waiting_for(&self, subject: &Subject) -> bool {
        let pools = self.pools_behind(subject);
        let is_for_it =
            |pod: &WaitingPod| self.k8s.pools.peek().is_none() || pools.iter().any(|pool| pod.waits_for(pool));
        self.waiting_pods().iter().any(|pod| pod.is_lasting(self.now) && is_for_it(pod))
    }

    /// The ready pools that have had time to serve this pod, with their answers. None if a node is on its way or came,
    /// or if Karpenter has refused the pod.
    pub fn idle_pools_of(&self, waiting: &WaitingPod<'a>) -> Vec<(&'a NodePool, Fit)> {
        let Some(since) = waiting.first.pod.waiting_since() else { return Vec::new() };
        let is_recent = |time: Timestamp| within(time, self.now, STALL_TIME);
        let has_acted = |pool: &&NodePool| {
            let launches = self.k8s.claims.peek().and_then(|claims| claims.launches.get(&pool.name));
            let mut claims = self.k8s.unfinished_claims().filter(|claim| claim.pool == pool.name);
            launches.and_then(|launches| launches.last).is_some_and(is_recent)
                || claims.any(|claim| claim.is("Launched") || within(claim.created, self.now, GRACE))
        };
        let has_had_time = |pool: &NodePool| self.can_launch(pool) && !is_recent(self.last_change_of(pool));
        let leads_since = self.k8s.lease.peek().map(|lease| lease.acquired);
        let is_new_leader = [leads_since, self.principal_pod().ok().and_then(|pod| pod.running_since)]
            .into_iter()
            .flatten()
            .any(|since| within(since, self.now, GRACE));
        let is_refused = waiting.overruling.is_some()
            || self.place_refused_by_the_scheduler(&waiting.first.pod.name, since).is_some();
        if is_refused || is_recent(since) || is_new_leader || waiting.pools.iter().any(has_acted) {
            return Vec::new();
        }
        waiting
            .fits
            .iter()
            .filter(|(pool, fit)| has_had_time(pool) && !matches!(fit, Fit::Refused(_)))
            .cloned()
            .collect()
    }

    fn demand(&self) -> &Demand<'a> {
        self.demand.get_or_init(|| self.judge_waiting_pods())
    }

    fn behaviour(&self) -> Behaviour {
        let settings = self.controller().map(|controller| controller.settings.clone()).unwrap_or_default();
        behaviour::scheduling_behaviour(self.version().unwrap_or(NEWEST), &settings)
    }

    /// A failed read that would have helped to judge this pod.
    pub fn gap_in_judging(&self, member: Member) -> Option<&'a Gap> {
        let cluster = self.k8s;
        let of_volumes = member.claims().find_map(|(_, key)| cluster.volumes.gap(&key));
        let of_topology =
            [cluster.or_all_placed(&cluster.neighbours).gap(), cluster.fleet.gap(), cluster.namespaces.gap()];
        let of_topology = of_topology.into_iter().flatten().find(|_| !member.needs().topology.is_empty());
        self.aws
            .catalogue
            .gap()
            .or(cluster.daemon_sets.gap())
            .or(cluster.refusals.gap(&member.pod.name))
            .or(of_volumes)
            .or(of_topology)
    }

    pub fn why_ignored(&self, member: Member) -> Option<Ignored> {
        Ignored::of(member, &self.k8s.volumes, &self.behaviour())
    }

    /// With the sizes that were read for waiting pods.
    pub fn surroundings(&self) -> Rc<Surroundings<'a>> {
        self.surroundings_with(&self.aws.catalogue, &self.k8s.daemon_sets)
    }

    pub fn surroundings_with(
        &self,
        catalogue: &'a Fact<Arc<Vec<InstanceType>>>,
        daemons: &'a Fact<Pods>,
    ) -> Rc<Surroundings<'a>> {
        let has_static_pools = self.controller().is_ok_and(|it| it.settings.gate("StaticCapacity") == Some(true));
        let classes: HashMap<&str, _> = self.k8s.classes.items().map(|class| (class.name.as_str(), class)).collect();
        let pool = |spec: &'a NodePool| Pool {
            spec,
            class: classes.get(spec.class.as_str()).copied(),
            is_static: has_static_pools && self.is_static(spec),
            is_ready: self.can_launch(spec),
        };
        Surroundings::new(
            self.k8s,
            self.k8s.own_pools().map(pool).collect(),
            catalogue.peek().map(|all| all.as_slice()),
            daemons.peek(),
            self.behaviour(),
        )
    }

    /// Whether a node outside Karpenter has labels that the pod asks for, and that no pool offers.
    pub fn is_for_a_node_group(&self, needs: &PodNeeds, nearest: &Fit) -> bool {
        let Fit::Refused(objections) = nearest else { return false };
        let names_a_group = objections.iter().any(|objection| {
            matches!(objection, Objection::Label { key, .. } if !key.contains("kubernetes.io/") || key.starts_with("node-role"))
        });
        let mut others = self.k8s.nodes.items().filter(|node| node.pool.is_none());
        names_a_group && others.any(|node| !node.labels.is_empty() && needs.selects(&node.labels))
    }
}
