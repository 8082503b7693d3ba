//! Topology spread.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Fit, Objection, Pool, Spread, labels, requirement::Constraints};

/// The values of each label that some pool offers. Karpenter spreads over all of them, whichever pool a pod can use.
#[derive(Debug, Default)]
pub struct Domains(BTreeMap<String, BTreeSet<String>>);

impl Domains {
    pub fn of<'a>(pools: impl IntoIterator<Item = &'a Pool>) -> Self {
        let mut domains = Self::default();
        for pool in pools {
            for (key, allowed) in pool.constraints().and(&pool.class_constraints()).iter() {
                domains.0.entry(key.into()).or_default().extend(allowed.listed().into_iter().flatten().cloned());
            }
        }
        domains
    }

    /// Whether a new node that meets `offer` can take the next pod of this spread.
    pub(crate) fn fit(&self, spread: &Spread, demand: &Constraints, offer: &Constraints) -> Fit {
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
        let all = self.0.get(key).into_iter().flatten().chain(counted);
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
