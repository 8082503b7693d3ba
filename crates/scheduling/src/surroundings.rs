//! What all the judges of one cluster share.

use std::{cmp::Reverse, rc::Rc};

use karpenter_health_cluster::{InstanceType, Kubernetes, Pods};

use crate::{
    Behaviour, Pool,
    tolerance::only_prefers,
    topology::{Offered, Topology},
};

pub struct Surroundings<'a> {
    pub behaviour: Behaviour,
    /// In the order in which Karpenter tries them: the heaviest first, and then the last by name.
    pub pools: Vec<Pool<'a>>,
    pub(crate) cluster: &'a Kubernetes,
    /// None is what could not be read.
    pub(crate) catalogue: Option<&'a [InstanceType]>,
    pub(crate) daemons: Option<&'a Pods>,
    pub(crate) topology: Topology<'a>,
    pub(crate) has_taints_that_prefer: bool,
}

impl<'a> Surroundings<'a> {
    pub fn new(
        cluster: &'a Kubernetes,
        mut pools: Vec<Pool<'a>>,
        catalogue: Option<&'a [InstanceType]>,
        daemons: Option<&'a Pods>,
        behaviour: Behaviour,
    ) -> Rc<Self> {
        pools.sort_by_key(|pool| Reverse((pool.spec.weight, &pool.spec.name)));
        let topology = Topology::new(
            cluster,
            Offered::new(pools.iter().copied().filter(|pool| pool.is_ready).collect(), catalogue),
            &behaviour,
        );
        let has_taints_that_prefer = pools.iter().flat_map(|pool| &pool.spec.taints).any(only_prefers);
        Rc::new(Self { has_taints_that_prefer, behaviour, pools, cluster, catalogue, daemons, topology })
    }
}
