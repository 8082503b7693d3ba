//! A NodePool, with what its class adds.

use std::sync::LazyLock;

use karpenter_health_cluster::{
    Constraints, InstanceType, NodeClass, NodePool, NodeSettings, Os, Requirement, Reservation, labels,
};

#[derive(Clone, Copy, Debug)]
pub struct Pool<'a> {
    pub spec: &'a NodePool,
    pub class: Option<&'a NodeClass>,
    /// It keeps a fixed number of nodes.
    pub is_static: bool,
    /// Karpenter launches from it for a pod.
    pub is_ready: bool,
}

impl<'a> Pool<'a> {
    pub(crate) fn settings(self) -> &'a NodeSettings {
        static USUAL: LazyLock<NodeSettings> = LazyLock::new(NodeSettings::default);
        self.class.map_or(&USUAL, |class| &class.node)
    }

    pub(crate) fn zone_id(self, zone: &str) -> Option<&'a str> {
        self.class?.resolved.zone_ids.get(zone).map(String::as_str)
    }

    /// The zones of its class's subnets. None while the class has resolved none.
    pub fn zones(self) -> Option<&'a [String]> {
        self.class.map(|class| class.resolved.zones.as_slice()).filter(|zones| !zones.is_empty())
    }

    pub(crate) fn knows_zone_ids(self) -> bool {
        self.zones().is_some_and(|zones| zones.iter().all(|zone| self.zone_id(zone).is_some()))
    }

    /// Whether these constraints admit the zone, by its name and by its id.
    pub fn admits_zone(self, constraints: &Constraints, zone: &str) -> bool {
        constraints.admits(labels::ZONE, zone)
            && self.zone_id(zone).is_none_or(|id| constraints.admits(labels::ZONE_ID, id))
    }

    /// What its class leaves of what it states, which Karpenter tests as part of each instance type.
    pub(crate) fn offer(self, stated: &Constraints) -> Constraints {
        let is_admitted = |zone: &&String| self.zone_id(zone).is_none_or(|id| stated.admits(labels::ZONE_ID, id));
        let zones = self.zones().map(|zones| Requirement::one_of(labels::ZONE, zones.iter().filter(is_admitted)));
        stated.clone().and(&Constraints::of(zones.iter().chain(&self.settings().family.requirements())))
    }

    /// Whether the type can be bought in a zone and in a way that these constraints admit.
    pub(crate) fn has_offering(self, of: &InstanceType, constraints: &Constraints) -> bool {
        let is_bought = of.capacity_types.iter().any(|kind| constraints.admits(labels::CAPACITY_TYPE, kind));
        let is_reserved = |zone: &str| {
            constraints.admits(labels::CAPACITY_TYPE, "reserved") && self.may_have_reserved(&of.name, zone)
        };
        of.zones.iter().any(|zone| self.admits_zone(constraints, zone) && (is_bought || is_reserved(zone)))
    }

    fn may_have_reserved(self, instance_type: &str, zone: &str) -> bool {
        let is_it = |it: &Reservation| {
            it.instance_type == instance_type && it.availability_zone.as_ref().is_none_or(|own| own == zone)
        };
        let class = self.class.filter(|class| class.uses_reservations);
        class.is_some_and(|class| class.resolved.reservations.as_ref().is_none_or(|known| known.iter().any(is_it)))
    }

    /// Whether the type can run as its class says.
    pub(crate) fn suits_its_class(self, of: &InstanceType) -> bool {
        let (settings, os) = (self.settings(), self.class.and_then(NodeClass::family));
        !(os == Some(Os::AL2023) && of.name.starts_with("a1."))
            && (!settings.nests_virtual_machines || of.nests_virtual_machines)
            && (!settings.tracks_connections || of.traits.get("hypervisor").is_some_and(|kind| kind == "nitro"))
    }
}
