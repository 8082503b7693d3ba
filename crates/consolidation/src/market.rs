//! What each pool can buy, and at what price.

use std::{cell::RefCell, cmp::Reverse, collections::HashMap, rc::Rc};

use karpenter_health_cluster::{
    Constraints, InstanceType, Node, NodePool, Overlay, Prices, Reservation,
    labels::{self, ON_DEMAND, RESERVED, SPOT},
};
use karpenter_scheduling::Pool;

/// A reservation is paid for already. Karpenter divides by this, so that the smallest one still wins.
const RESERVED_DIVISOR: f64 = 1e7;

#[derive(Clone, Copy, Debug)]
pub struct Offering<'a> {
    pub zone: &'a str,
    pub capacity_type: &'static str,
    /// What Karpenter reckons with, which an overlay may have changed.
    pub price: f64,
    pub list_price: f64,
    pub(crate) reservation: Option<&'a Reservation>,
}

type Shelf<'a> = Rc<[Offering<'a>]>;

pub struct Market<'a> {
    prices: &'a Prices,
    catalogue: HashMap<&'a str, &'a InstanceType>,
    /// The heaviest first.
    overlays: Vec<(&'a Overlay, Constraints)>,
    /// By a reservation's id. None if they were not read.
    slots: Option<HashMap<&'a str, u32>>,
    offerings: RefCell<HashMap<(*const NodePool, *const InstanceType), Shelf<'a>>>,
}

impl<'a> Market<'a> {
    pub fn new(
        prices: &'a Prices,
        catalogue: &'a [InstanceType],
        overlays: &'a [Overlay],
        reservations: Option<&'a [Reservation]>,
    ) -> Self {
        let mut overlays = Vec::from_iter(overlays.iter().map(|it| (it, Constraints::of(&it.requirements))));
        overlays.sort_by_key(|(overlay, _)| Reverse((overlay.weight, &overlay.name)));
        Self {
            prices,
            catalogue: catalogue.iter().map(|it| (it.name.as_str(), it)).collect(),
            overlays,
            slots: reservations
                .map(|all| all.iter().filter_map(|it| Some((it.id.as_deref()?, it.available?))).collect()),
            offerings: RefCell::default(),
        }
    }

    /// The one that the node was bought as. None if its type or its price is not known.
    pub fn offering_of(&self, pool: Pool<'a>, node: &'a Node) -> Option<Offering<'a>> {
        let instance_type = self.catalogue.get(node.label(labels::INSTANCE_TYPE)?)?;
        let capacity_type =
            [ON_DEMAND, SPOT, RESERVED].into_iter().find(|it| Some(*it) == node.label(labels::CAPACITY_TYPE))?;
        self.priced(pool, instance_type, node.label(labels::ZONE)?, capacity_type)
    }

    /// It includes reservations that are full.
    pub(crate) fn offerings(&self, pool: Pool<'a>, of: &'a InstanceType) -> Shelf<'a> {
        let gather = || {
            let zones = of.zones.iter().filter(|zone| pool.zones().is_none_or(|own| own.contains(zone)));
            let sold = [SPOT, ON_DEMAND].into_iter().filter(|kind| of.capacity_types.iter().any(|it| it == kind));
            let bought = zones.flat_map(|zone| sold.clone().filter_map(|kind| self.priced(pool, of, zone, kind)));
            let reservations = pool.class.into_iter().flat_map(|class| class.resolved.reservations.iter().flatten());
            let reserved = reservations.filter(|it| it.instance_type == of.name).filter_map(|it| {
                Some(Offering {
                    reservation: Some(it),
                    ..self.priced(pool, of, it.availability_zone.as_ref()?, RESERVED)?
                })
            });
            bought.chain(reserved).collect()
        };
        self.offerings.borrow_mut().entry((pool.spec, of)).or_insert_with(gather).clone()
    }

    /// None if that turns on a reservation that was not read.
    pub(crate) fn is_available(&self, offering: &Offering) -> Option<bool> {
        let Some(reservation) = offering.reservation else { return Some(true) };
        Some(self.slots.as_ref()?.get(reservation.id.as_deref()?).is_some_and(|slots| *slots > 0))
    }

    pub(crate) fn buy(&mut self, offering: &Offering) {
        if let Some(slots) = offering.reservation.and_then(|it| self.slots.as_mut()?.get_mut(it.id.as_deref()?)) {
            *slots = slots.saturating_sub(1);
        }
    }

    fn priced(
        &self,
        pool: Pool,
        of: &InstanceType,
        zone: &'a str,
        capacity_type: &'static str,
    ) -> Option<Offering<'a>> {
        let list_price = match capacity_type {
            SPOT => *self.prices.spot.get(&of.name)?.get(zone)?,
            RESERVED => self.prices.on_demand.get(&of.name)? / RESERVED_DIVISOR,
            _ => *self.prices.on_demand.get(&of.name)?,
        };
        let applies = |wanted: &Constraints| {
            pool.admits_zone(wanted, zone)
                && wanted.iter().all(|(key, allowed)| match key {
                    labels::CAPACITY_TYPE => allowed.has(capacity_type),
                    labels::POOL => allowed.has(&pool.spec.name),
                    _ if let Some(value) = pool.spec.labels.get(key) => allowed.has(value),
                    _ if labels::is_well_known(key) => of.meets(key, allowed),
                    _ => allowed.admits_absence(),
                })
        };
        let overlay = self.overlays.iter().find(|(_, wanted)| applies(wanted));
        let price = overlay.map_or(list_price, |(overlay, _)| overlay.applied_to(list_price));
        Some(Offering { zone, capacity_type, price, list_price, reservation: None })
    }
}
