//! Joins subjects through their pools: pod → pool → class, and node → claim → pool.

use karpenter_health_cluster::{NodePool, Subject, is_failing};
use karpenter_health_releases::behaviour;
use karpenter_health_symptoms::{Sign, Symptom};

use super::Context;

impl<'a> Context<'a> {
    pub fn pools_behind(&self, subject: &Subject) -> Vec<&'a NodePool> {
        match subject {
            Subject::Pod(name) => self.waiting_pod(name).map(|pod| pod.pools.clone()).unwrap_or_default(),
            _ => self.k8s.pools_behind(subject),
        }
    }

    /// The name of the class that a class, a pool or a claim leads to.
    pub fn class_behind<'s>(&'s self, subject: &'s Subject) -> Option<&'s str> {
        match subject {
            Subject::Class(name) => Some(name),
            Subject::Claim(name) => Some(&self.k8s.claim_named(name)?.class),
            Subject::Pool(_) => Some(&self.pools_behind(subject).first()?.class),
            _ => None,
        }
    }

    /// The class of a symptom as a finding's subject, which must have a name.
    pub fn class_subject(&self, symptom: &Symptom) -> Subject {
        Subject::Class(self.class_behind(&symptom.subject).unwrap_or("unnamed").into())
    }

    /// Whether a fault of `scope` could give this symptom.
    pub fn is_within(&self, symptom: &Symptom, scope: &Subject) -> bool {
        match (&symptom.subject, scope) {
            (subject, scope) if subject == scope => true,
            (_, Subject::Unnamed) => true,
            (Subject::Unnamed, _) => {
                let unready = || self.k8s.own_pools().filter(|pool| !self.can_launch(pool));
                let is_about_unready = matches!(symptom.sign, Sign::ClassNotReady | Sign::NoReadyPool);
                !is_about_unready || unready().next().is_none() || self.overlaps(unready(), scope)
            }
            (_, Subject::Pod(_)) => false,
            // Nothing in a pool keeps its class from working.
            (Subject::Class(_), _) => false,
            (Subject::Claim(_), Subject::Class(class)) => self.class_behind(&symptom.subject) == Some(class),
            // Without the pools there is no join, and nothing to tell the two apart by.
            (Subject::Pool(_) | Subject::Pod(_), Subject::Class(_)) if self.k8s.pools.peek().is_none() => true,
            (subject, _) => self.overlaps(self.pools_behind(subject), scope),
        }
    }

    fn overlaps(&self, pools: impl IntoIterator<Item = &'a NodePool>, scope: &Subject) -> bool {
        let in_scope = self.pools_behind(scope);
        pools.into_iter().any(|pool| in_scope.iter().any(|other| std::ptr::eq(*other, pool)))
    }

    /// Whether Karpenter takes it for ready. A fault that Karpenter does not notice can still stop its launches.
    pub fn can_launch(&self, pool: &NodePool) -> bool {
        let is_class_ready = match self.k8s.class_named(&pool.class) {
            Some(class) => class.deleted.is_none() && !is_failing(&class.conditions, "Ready"),
            None => self.k8s.classes.peek().is_none(),
        };
        is_class_ready && pool.deleted.is_none() && !is_failing(&pool.conditions, "Ready") && !self.is_static(pool)
    }

    pub fn judging(self, judged: &'a [String]) -> Self {
        Self { judged, ..self }
    }

    pub fn is_judged(&self, pool: &NodePool) -> bool {
        self.judged.is_empty() || self.judged.contains(&pool.name)
    }

    pub fn judged_pools(&self) -> impl Iterator<Item = &'a NodePool> {
        self.k8s.own_pools().filter(|pool| self.is_judged(pool))
    }

    /// The number of the pool's claims. None if that was not read, or is not in the snapshot.
    pub fn nodes_of(&self, pool: &str) -> Option<u64> {
        Some(self.k8s.claims.peek()?.by_pool.as_ref()?.get(pool).map_or(0, |claims| claims.count))
    }

    /// A static pool keeps its number of nodes, and serves no waiting pod.
    pub fn is_static(&self, pool: &NodePool) -> bool {
        pool.replicas.is_some() && self.version().is_ok_and(behaviour::knows_static_pools)
    }

    /// Whether it has a claim, or a pod waits for it. What was not read, or is not in the snapshot, may be either.
    pub fn is_needed(&self, pool: &NodePool) -> bool {
        let counts = self.k8s.claims.peek().and_then(|claims| claims.by_pool.as_ref());
        counts.is_none_or(|counts| counts.contains_key(&pool.name))
            || self.k8s.pending_pods.peek().is_none()
            || self.is_awaited(pool)
    }
}
