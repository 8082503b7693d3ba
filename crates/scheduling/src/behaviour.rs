//! What differs between releases.

/// How the controller's release and options bear on scheduling. The default is a recent release's.
#[derive(Clone, Debug, PartialEq)]
pub struct Behaviour {
    /// `VM_MEMORY_OVERHEAD_PERCENT`.
    pub memory_overhead: f64,
    /// `RESERVED_ENIS`.
    pub reserved_interfaces: u32,
    pub restricts_kubernetes_labels: bool,
    /// A restricted label or `matchFields` in a mere preference makes it ignore the pod.
    pub validates_preferences: bool,
    /// Labels that only a later release knows. This one refuses them as restricted.
    pub later_labels: Vec<&'static str>,
    pub sets_gpu_present: bool,
    /// A volume's zone narrows the domains of a spread, and not only the node.
    pub narrows_spreads_by_volume: bool,
    pub reads_spread_policies: bool,
    pub counts_pod_level_requests: bool,
    pub stops_at_node_limit: bool,
    pub counts_soft_eviction: bool,
    /// A DaemonSet counts only on the instance types that it selects, rather than on all of the pool's.
    pub counts_daemons_by_type: bool,
    pub checks_daemons_host_ports: bool,
    pub reads_every_volume_term: bool,
    pub ignores_half_bound_claims: bool,
    pub ignores_deleted_volumes: bool,
    pub waives_min_values: bool,
    /// NodeOverlays can give instance types more resources.
    pub has_overlays: bool,
    /// `PREFERENCE_POLICY` is `Ignore`.
    pub ignores_preferences: bool,
    /// It leaves out the types that cannot run as their class says.
    pub narrows_types_by_class: bool,
    /// It expects the Node Readiness Controller's taints to go from a node that is still starting.
    pub waits_for_readiness_rules: bool,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            memory_overhead: 0.075,
            reserved_interfaces: 0,
            restricts_kubernetes_labels: false,
            validates_preferences: false,
            later_labels: Vec::new(),
            sets_gpu_present: false,
            narrows_spreads_by_volume: false,
            reads_spread_policies: true,
            counts_pod_level_requests: true,
            stops_at_node_limit: true,
            counts_soft_eviction: false,
            counts_daemons_by_type: true,
            checks_daemons_host_ports: true,
            reads_every_volume_term: true,
            ignores_half_bound_claims: true,
            ignores_deleted_volumes: true,
            waives_min_values: false,
            has_overlays: false,
            ignores_preferences: false,
            narrows_types_by_class: true,
            waits_for_readiness_rules: true,
        }
    }
}
