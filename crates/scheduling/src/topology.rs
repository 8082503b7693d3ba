//! Topology spread.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Fit, Objection, PodNeeds, Pool, Requirement, Spread, Taint, labels, requirement::Constraints};

/// The values of each label that some pool offers. Karpenter spreads over all of them, whichever pool a pod can use.
#[derive(Debug, Default)]
pub struct Domains<'a> {
    /// By label and value, the taints of each pool that offers it.
    offered: BTreeMap<String, BTreeMap<String, Vec<&'a [Taint]>>>,
    /// By label, how many pools list its values. The instance types decide those of the others.
    listed_by: BTreeMap<String, usize>,
    pools: usize,
}

impl<'a> Domains<'a> {
    pub fn of(pools: impl IntoIterator<Item = &'a Pool>) -> Self {
        let mut domains = Self::default();
        let bought = Constraints::of(&[Requirement::one_of(labels::CAPACITY_TYPE, ["on-demand", "spot"])]);
        for pool in pools {
            let mut offer = pool.constraints().and(&pool.class_constraints());
            if offer.get(labels::CAPACITY_TYPE).is_none_or(|allowed| allowed.listed().is_none()) {
                offer = offer.and(&bought);
            }
            for (key, values) in offer.iter().filter_map(|(key, allowed)| Some((key, allowed.listed()?))) {
                *domains.listed_by.entry(key.into()).or_default() += 1;
                let of_key = domains.offered.entry(key.into()).or_default();
                values.iter().for_each(|value| of_key.entry(value.clone()).or_default().push(&pool.taints));
            }
            domains.pools += 1;
        }
        domains
    }

    /// Whether a new node that meets `offer` can take the next pod of this spread.
    pub(crate) fn fit(&self, spread: &Spread, pod: &PodNeeds, demand: &Constraints, offer: &Constraints) -> Fit {
        let key = spread.key.as_str();
        // Each new node is an empty domain of its own.
        if key == labels::HOSTNAME {
            return Fit::Fits;
        }
        let refused = |wanted: String| Fit::Refused(vec![Objection::Spread { key: key.into(), wanted }]);
        let unknown = || Fit::CannotTell(format!("how its pods are spread over {key}"));
        if offer.get(key).is_none() && !labels::is_well_known(key) {
            return refused("a value".into());
        }
        let counted = spread.counts.iter().flat_map(BTreeMap::keys);
        if key != labels::ZONE && labels::is_well_known(key) && self.listed_by.get(key) != Some(&self.pools) {
            return unknown();
        }
        let counts_pool = |taints: &&[Taint]| !spread.honours_taints || pod.tolerates_all(taints);
        let offered = self.offered.get(key).into_iter().flatten().filter(|(_, pools)| pools.iter().any(counts_pool));
        let all = offered.map(|(domain, _)| domain).chain(counted);
        let eligible: BTreeSet<&String> = all.filter(|domain| demand.admits(key, domain)).collect();
        let has_enough = eligible.len() >= spread.min_domains as usize;
        let Some(counts) = &spread.counts else {
            // The emptiest domain can always take one more.
            let offers_all = eligible.iter().all(|domain| offer.admits(key, domain));
            return if has_enough && offers_all { Fit::Fits } else { unknown() };
        };
        let count = |domain: &str| counts.get(domain).copied().unwrap_or(0);
        let least = eligible.iter().map(|domain| count(domain)).min().filter(|_| has_enough).unwrap_or(0);
        let open =
            eligible.iter().map(|domain| domain.as_str()).filter(|domain| count(domain) - least < spread.max_skew);
        match Vec::from_iter(open) {
            open if open.iter().any(|domain| offer.admits(key, domain)) => Fit::Fits,
            open if open.is_empty() => refused("one more value".into()),
            open => refused(open.join(" or ")),
        }
    }
}
