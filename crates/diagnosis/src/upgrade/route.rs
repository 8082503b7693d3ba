//! The order in which the two are upgraded, so that Karpenter supports the cluster at every moment.

use karpenter_health_api::{Upgrade, Version};
use karpenter_health_releases::{behaviour, upgrades};

#[derive(Debug, PartialEq)]
pub enum Hop {
    /// `why` is set for a release that is only on the way.
    Karpenter {
        from: Version,
        to: Version,
        why: Option<String>,
    },
    Kubernetes {
        to: Version,
        is_last: bool,
    },
}

struct Route {
    hops: Vec<Hop>,
    karpenter: Version,
}

impl Route {
    fn raise_karpenter(&mut self, to: Version, why: Option<String>) {
        if to <= self.karpenter || to.accepts(self.karpenter) {
            return;
        }
        let stops = upgrades::stops(self.karpenter, to).into_iter();
        for (to, why) in
            stops.map(|(stop, why)| (stop, Some(format!("It cannot be skipped, as {why}.")))).chain([(to, why)])
        {
            self.hops.push(Hop::Karpenter { from: std::mem::replace(&mut self.karpenter, to), to, why });
        }
    }
}

/// Karpenter goes first, unless its new release needs a newer cluster.
pub fn find(karpenter: Version, mut kubernetes: Version, goal: Upgrade) -> Vec<Hop> {
    let (mut route, wanted) = (Route { hops: Vec::new(), karpenter }, goal.karpenter.unwrap_or(karpenter));
    for next in upgrades::kubernetes_minors(kubernetes, goal.kubernetes) {
        if behaviour::starts_on(wanted, kubernetes) {
            route.raise_karpenter(wanted, None);
        }
        if let Some(needed) = behaviour::first_to_support(next).filter(|needed| *needed > route.karpenter) {
            // A minor stands for any of its patches, so a later patch of the running one must be named.
            let to = if needed.without_patch().accepts(route.karpenter) { needed } else { needed.without_patch() };
            route.raise_karpenter(to, Some(format!("Kubernetes {next} needs Karpenter {needed} or later.")));
        }
        route.hops.push(Hop::Kubernetes { to: next, is_last: Some(next) == goal.kubernetes });
        kubernetes = next;
    }
    if behaviour::starts_on(wanted, kubernetes) {
        route.raise_karpenter(wanted, None);
    }
    route.hops
}
