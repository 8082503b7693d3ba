//! The values of a label that some pool offers. Karpenter spreads over all of them, whichever pool a pod can use.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use karpenter_health_cluster::{Allowed, InstanceType, Taint, labels};

use crate::Pool;

/// By value, the taints of each pool that offers it.
type Domains<'a> = BTreeMap<String, Vec<&'a [Taint]>>;

pub(crate) struct Offered<'a> {
    pools: Vec<Pool<'a>>,
    catalogue: Option<&'a [InstanceType]>,
    by_key: RefCell<HashMap<&'a str, Option<Rc<Domains<'a>>>>>,
}

impl<'a> Offered<'a> {
    pub fn new(pools: Vec<Pool<'a>>, catalogue: Option<&'a [InstanceType]>) -> Self {
        Self { pools, catalogue, by_key: RefCell::default() }
    }

    /// None if only Karpenter knows them.
    pub fn domains(&self, key: &'a str) -> Option<Rc<Domains<'a>>> {
        let gather = || {
            let mut domains = Domains::new();
            for pool in &self.pools {
                self.values(*pool, key)?
                    .into_iter()
                    .for_each(|value| domains.entry(value).or_default().push(&pool.spec.taints));
            }
            Some(Rc::new(domains))
        };
        self.by_key.borrow_mut().entry(key).or_insert_with(gather).clone()
    }

    /// A value that a pool lists counts, even if its class cannot launch there.
    fn values(&self, pool: Pool, key: &str) -> Option<BTreeSet<String>> {
        let stated = pool.spec.constraints();
        let of_types: BTreeSet<String> = match key {
            _ if let Some(listed) = stated.get(key).and_then(Allowed::listed) => return Some(listed.clone()),
            // Karpenter takes the values that `NotIn` excludes for domains too.
            _ if !labels::is_well_known(key) => {
                return Some(stated.get(key).map(Allowed::named).cloned().unwrap_or_default());
            }
            labels::ZONE => pool.zones()?.iter().cloned().collect(),
            labels::ZONE_ID => {
                pool.zones()?.iter().map(|zone| pool.zone_id(zone).map(Into::into)).collect::<Option<_>>()?
            }
            labels::CAPACITY_TYPE => ["on-demand", "spot"].map(Into::into).into(),
            _ if InstanceType::describes(key) => {
                self.catalogue?.iter().filter_map(|it| it.label(key)).map(Into::into).collect()
            }
            _ => pool.offer(&stated).get(key)?.listed()?.clone(),
        };
        Some(of_types.into_iter().filter(|value| stated.admits(key, value)).collect())
    }
}
