//! How much of an instance is left for pods, by Karpenter's arithmetic.

use std::collections::BTreeMap;

use karpenter_health_cluster::{
    CPU, Family, GIB, InstanceType, MEMORY, MIB, NODES, NodeSettings, ONE, PODS, Resources, STORAGE, parse_amount,
};

use crate::Behaviour;

const DEFAULT_DISK: i64 = 20 * GIB;
const WINDOWS_DISK: i64 = 50 * GIB;
const WINDOWS_PODS: u32 = 110;

/// A node of one type under one class.
pub(crate) struct NodeSize<'a> {
    pub instance_type: &'a InstanceType,
    /// Of CPU, memory, storage and pods, in that order. So is what is reserved.
    capacity: [i64; 4],
    reserved: [i64; 4],
}

pub(crate) const COMMON: [&str; 4] = [CPU, MEMORY, STORAGE, PODS];

/// A class's settings with their quantities parsed, since they apply to a thousand types.
pub(crate) struct Sizer<'a> {
    settings: &'a NodeSettings,
    behaviour: &'a Behaviour,
    kube_reserved: Resources,
    system_reserved: Resources,
    disk: i64,
}

impl<'a> Sizer<'a> {
    pub fn new(settings: &'a NodeSettings, behaviour: &'a Behaviour) -> Self {
        let usual_disk = if settings.family == Family::Windows { WINDOWS_DISK } else { DEFAULT_DISK };
        Self {
            settings,
            behaviour,
            kube_reserved: Resources::parse(&settings.kube_reserved),
            system_reserved: Resources::parse(&settings.system_reserved),
            disk: settings.disk.as_deref().and_then(parse_amount).unwrap_or(usual_disk),
        }
    }

    pub fn size<'t>(&self, of: &'t InstanceType) -> NodeSize<'t> {
        let cpu = i64::from(of.cpus) * ONE;
        // Graviton's firmware keeps 64 MiB.
        let mib = i64::from(of.memory_mib) - if of.architecture == "arm64" { 64 } else { 0 };
        let memory = (mib - (mib as f64 * self.behaviour.memory_overhead).ceil() as i64).saturating_mul(MIB);
        let is_local = self.settings.uses_instance_store && of.local_storage_gb > 0;
        let storage =
            if is_local { i64::from(of.local_storage_gb).saturating_mul(1_000_000_000 * ONE) } else { self.disk };
        let pods = self.pods(of);
        let counted_pods = if self.settings.family == Family::Linux { pods_by_address(of, 0) } else { pods };

        let usual = [reserved_cpu(cpu), (255 + 11 * i64::from(counted_pods)).saturating_mul(MIB), GIB, 0];
        let evicted = [
            0,
            self.eviction_threshold("memory.available", memory).unwrap_or(100 * MIB),
            self.eviction_threshold("nodefs.available", storage).unwrap_or(percent(storage, 10.0)),
            0,
        ];
        let reserved = std::array::from_fn(|index| {
            let for_kubernetes = self.kube_reserved.find(COMMON[index]).unwrap_or(usual[index]);
            for_kubernetes.saturating_add(self.system_reserved.get(COMMON[index])).saturating_add(evicted[index])
        });
        NodeSize { instance_type: of, capacity: [cpu, memory, storage, i64::from(pods) * ONE], reserved }
    }

    fn pods(&self, of: &InstanceType) -> u32 {
        let usual = match self.settings.family {
            Family::Windows => WINDOWS_PODS,
            _ => pods_by_address(of, self.behaviour.reserved_interfaces),
        };
        let per_core =
            self.settings.pods_per_core.filter(|pods| *pods > 0 && self.settings.family != Family::Bottlerocket);
        self.settings.max_pods.unwrap_or(usual).min(per_core.map_or(u32::MAX, |pods| pods.saturating_mul(of.cpus)))
    }

    fn eviction_threshold(&self, signal: &str, capacity: i64) -> Option<i64> {
        let amount = |thresholds: &BTreeMap<String, String>| match thresholds.get(signal)?.strip_suffix('%') {
            // The kubelet reads this as no threshold.
            Some("100") => Some(0),
            Some(share) => Some(percent(capacity, share.parse().ok()?)),
            None => parse_amount(&thresholds[signal]),
        };
        let counts_soft = self.behaviour.counts_soft_eviction && self.settings.family != Family::Bottlerocket;
        amount(&self.settings.eviction_hard).max(amount(&self.settings.eviction_soft).filter(|_| counts_soft))
    }
}

/// Rounded up to a whole unit.
fn percent(amount: i64, share: f64) -> i64 {
    (((amount / ONE) as f64 / 100.0 * share).ceil() as i64).saturating_mul(ONE)
}

fn pods_by_address(of: &InstanceType, reserved_interfaces: u32) -> u32 {
    match of.interfaces.saturating_sub(reserved_interfaces) {
        0 => 0,
        usable => usable.saturating_mul(of.addresses_per_interface.saturating_sub(1)).saturating_add(2),
    }
}

/// It is 6% of the first core, 1% of the second, 0.5% of the next two, and 0.25% of the rest.
fn reserved_cpu(cpu: i64) -> i64 {
    let bands = [(0, 1000, 600), (1000, 2000, 100), (2000, 4000, 50), (4000, i64::MAX, 25)];
    bands.into_iter().map(|(from, to, basis_points)| (cpu.clamp(from, to) - from) * basis_points / 10_000).sum()
}

impl NodeSize<'_> {
    /// Karpenter takes a real node's memory in place of its guess.
    pub fn having_learnt(mut self, allocatable_memory: Option<i64>) -> Self {
        self.capacity[1] =
            allocatable_memory.map_or(self.capacity[1], |memory| memory.saturating_add(self.reserved[1]));
        self
    }

    pub fn capacity(&self, resource: &str) -> i64 {
        match COMMON.iter().position(|common| *common == resource) {
            Some(index) => self.capacity[index],
            None if resource == NODES => ONE,
            None => self.instance_type.devices.get(resource),
        }
    }

    pub fn allocatable(&self, resource: &str) -> i64 {
        let reserved = COMMON.iter().position(|common| *common == resource).map_or(0, |index| self.reserved[index]);
        self.capacity(resource).saturating_sub(reserved)
    }

    /// The memory that Karpenter sets aside on a guess, until it has seen a real node of this type.
    pub fn guessed_memory(&self) -> i64 {
        i64::from(self.instance_type.memory_mib).saturating_mul(MIB).saturating_sub(self.capacity(MEMORY))
    }
}
