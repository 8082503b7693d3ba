//! Capacity reservations that are paid for, idle, and of use to some pool.

use karpenter_consolidation::Consolidator;
use karpenter_health_cluster::{CPU, Reservation, labels};
use karpenter_scheduling::Judge;

use super::{IdleReservation, words::rounded};
use crate::{model::Context, why::shown};

pub fn idle<'a>(cx: &Context<'a>, model: &Consolidator<'a>, is_asked: impl Fn(&str) -> bool) -> Vec<IdleReservation> {
    let (around, baseline) = (model.scheduler.surroundings(), &cx.snapshot.baseline);
    let pools = around.pools.iter().filter(|pool| is_asked(&pool.spec.name));
    let judges = Vec::from_iter(pools.map(|pool| Judge::new(*pool, around)));
    let describe = |reservation: &Reservation| {
        let (id, zone) = (reservation.id.as_ref()?, reservation.availability_zone.as_ref()?);
        let idle = reservation.available.filter(|slots| *slots > 0)?;
        let could_use = |judge: &&Judge| {
            let selected = judge.pool.class.into_iter().flat_map(|class| class.resolved.reservations.iter().flatten());
            let is_used = judge.pool.spec.admits_capacity(labels::RESERVED)
                && selected.into_iter().any(|it| it.id == reservation.id);
            !is_used
                && judge.pool.zones().is_some_and(|zones| zones.contains(zone))
                && judge.pool.spec.admits(labels::ZONE, zone)
                && judge.allocatable(&reservation.instance_type, CPU).is_some()
        };
        let pools = Vec::from_iter(judges.iter().filter(could_use).map(|judge| judge.pool.spec));
        let first = pools.first()?;
        let price = baseline.prices.peek().and_then(|prices| prices.on_demand.get(&reservation.instance_type));
        Some(IdleReservation {
            id: shown(id),
            instance_type: shown(&reservation.instance_type),
            zone: shown(zone),
            idle,
            cost: price.map(|price| rounded(price * f64::from(idle))),
            pools: pools.iter().map(|pool| shown(&pool.name)).collect(),
            fix: shown(format!(
                "Add its id to the capacityReservationSelectorTerms of EC2NodeClass {}, and let NodePool {} allow the capacity type reserved. \
                 That takes Karpenter 1.3 or later, with the feature gate ReservedCapacity on.",
                first.class, first.name
            )),
        })
    };
    baseline.reservations.items().filter_map(describe).collect()
}
