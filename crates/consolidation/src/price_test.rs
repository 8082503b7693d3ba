//! Whether the one new node of a plan is cheaper than the nodes that it would replace.

use std::collections::BTreeSet;

use karpenter_health_cluster::{
    Constraints, InstanceType, Requirement,
    labels::{self, ON_DEMAND, RESERVED, SPOT},
};
use karpenter_scheduling::{NewNode, Plan, Waiver};

use crate::{Candidate, Consolidator, Decision, Doubt, Keep, Lever, Market, Obstacle, Offering, Replacement};

/// With fewer, one Spot node would be replaced again and again.
const SPOT_TYPES: usize = 15;

pub(crate) enum Failure<'a> {
    Of(Obstacle<'a>),
    NoPrices,
    Doubt(String),
}

impl<'a> Failure<'a> {
    pub fn into_decision(self, plan: Plan<'a>) -> Decision<'a> {
        match self {
            Self::Of(obstacle) => Decision::Keep(Keep { plan, obstacle }),
            Self::NoPrices => Decision::Unknown(Doubt::Prices(plan)),
            Self::Doubt(what) => Decision::Unknown(Doubt::Other(what)),
        }
    }
}

/// One type, as the first capacity type of which it has an offering.
#[derive(Clone, Copy)]
struct Quote<'a> {
    instance_type: &'a InstanceType,
    cheapest: Offering<'a>,
    /// That of its dearest zone.
    worst_price: f64,
}

impl<'a> Consolidator<'a> {
    pub(crate) fn price_test(
        &self,
        nodes: &[Candidate<'a>],
        plan: &Plan<'a>,
        levers: &[Lever],
    ) -> Result<Replacement<'a>, Failure<'a>> {
        let new = &plan.new_nodes[0];
        let outcome = self.test_within(&new.constraints, nodes, new, levers);
        if nodes.iter().any(|it| it.is_refused_a_replacement) && !matches!(outcome, Err(Failure::Of(_))) {
            return Err(Failure::Of(Obstacle::Refused));
        }
        let in_zone = |zone: &String| {
            let mut constraints = new.constraints.clone();
            constraints.remove(labels::ZONE);
            constraints.and(&Constraints::of(&[Requirement::one_of(labels::ZONE, [zone])]))
        };
        let mut others = new.pool.zones().into_iter().flatten().filter(|zone| new.pool.spec.admits(labels::ZONE, zone));
        let is_by_chance = plan.certain_placements.is_some() && matches!(outcome, Err(Failure::Of(_)));
        if is_by_chance && others.any(|zone| self.test_within(&in_zone(zone), nodes, new, levers).is_ok()) {
            return Err(Failure::Doubt("which zone Karpenter picks for the new node, as only some are cheaper".into()));
        }
        outcome
    }

    fn test_within(
        &self,
        allowed: &Constraints,
        nodes: &[Candidate<'a>],
        new: &NewNode<'a>,
        levers: &[Lever],
    ) -> Result<Replacement<'a>, Failure<'a>> {
        let allows = |kind: &&str| allowed.admits(labels::CAPACITY_TYPE, kind);
        let is_spot_to_spot =
            allows(&SPOT) && nodes.iter().all(|it| it.node.label(labels::CAPACITY_TYPE) == Some(SPOT));
        let has_reservations =
            allows(&RESERVED) && new.pool.class.is_some_and(|class| class.resolved.reservations.is_some());
        let is_gated = is_spot_to_spot && !self.behaviour.replaces_spot_by_spot && !levers.contains(&Lever::SpotToSpot);
        if is_gated && !has_reservations {
            return Err(Failure::Of(Obstacle::SpotToSpotIsOff));
        }
        let market = self.market.as_ref().ok_or(Failure::NoPrices)?;
        let price = |it: &Candidate<'a>| {
            self.offering(it)
                .map(|bought| bought.price)
                .ok_or_else(|| Failure::Doubt(format!("what {} costs", it.node.name)))
        };
        let present = nodes.iter().map(price).sum::<Result<f64, _>>()?;
        // A free slot pins the new node to its reservation.
        let reserved = if has_reservations { quotes(market, new, allowed, &[RESERVED])? } else { Vec::new() };
        let is_spot_to_spot = is_spot_to_spot && reserved.is_empty();
        let all = match () {
            () if !reserved.is_empty() => reserved,
            () if is_gated => return Err(Failure::Of(Obstacle::SpotToSpotIsOff)),
            () if is_spot_to_spot => quotes(market, new, allowed, &[SPOT])?,
            () => quotes(market, new, allowed, &Vec::from_iter([SPOT, ON_DEMAND].into_iter().filter(allows)))?,
        };
        let mut cheaper = Vec::from_iter(all.iter().copied().filter(|it| it.worst_price < present));
        if cheaper.is_empty() {
            let cheapest = all.iter().map(|it| (it.instance_type, it.worst_price)).min_by(|a, b| a.1.total_cmp(&b.1));
            return Err(Failure::Of(Obstacle::NotCheaper { cheapest, present }));
        }
        if nodes.len() > 1 {
            let is_offered = |it: &&Candidate| {
                cheaper
                    .iter()
                    .any(|quote| Some(quote.instance_type.name.as_str()) == it.node.label(labels::INSTANCE_TYPE))
            };
            let bound = nodes.iter().filter(is_offered).filter_map(|it| price(it).ok()).fold(f64::MAX, f64::min);
            cheaper.retain(|it| it.worst_price < bound);
            cheaper.first().ok_or(Failure::Of(Obstacle::SameType))?;
        }
        if let Some(obstacle) = self.unmet_min_values(new, &cheaper, levers) {
            return Err(Failure::Of(obstacle));
        }
        cheaper.sort_by(|a, b| {
            (a.cheapest.capacity_type != SPOT)
                .cmp(&(b.cheapest.capacity_type != SPOT))
                .then(a.cheapest.price.total_cmp(&b.cheapest.price))
        });
        if is_spot_to_spot && nodes.len() == 1 {
            if cheaper.len() < SPOT_TYPES {
                return Err(Failure::Of(Obstacle::TooFewSpotTypes { found: cheaper.len(), wanted: SPOT_TYPES }));
            }
            cheaper.truncate(SPOT_TYPES);
        }
        Ok(Replacement {
            pool: new.pool,
            types: cheaper.into_iter().map(|it| (it.instance_type, it.cheapest)).collect(),
        })
    }

    /// What Karpenter would buy for pods that wait. None if that is not known.
    pub(crate) fn cheapest_for(&self, new: &NewNode<'a>) -> Option<(&'a InstanceType, Offering<'a>)> {
        let kinds =
            [RESERVED, SPOT, ON_DEMAND].into_iter().filter(|kind| new.constraints.admits(labels::CAPACITY_TYPE, kind));
        let mut offers = kinds.map(|kind| quotes(self.market.as_ref()?, new, &new.constraints, &[kind]).ok());
        let first = offers.find(|quotes| quotes.as_ref().is_none_or(|it| !it.is_empty()))??;
        first.into_iter().map(|it| (it.instance_type, it.cheapest)).min_by(|a, b| a.1.price.total_cmp(&b.1.price))
    }

    fn unmet_min_values(&self, new: &NewNode<'a>, cheaper: &[Quote], levers: &[Lever]) -> Option<Obstacle<'a>> {
        let is_waived = levers.contains(&Lever::Waive(Waiver::MinValues(&new.pool.spec.name)));
        let stated =
            new.pool.spec.requirements.iter().filter(|it| !is_waived && new.constraints.get(&it.key).is_some());
        stated.filter(|it| InstanceType::describes(&it.key)).find_map(|Requirement { key, min_values, .. }| {
            let wanted = (*min_values)?;
            let count = |types: &mut dyn Iterator<Item = &InstanceType>| {
                BTreeSet::from_iter(types.filter_map(|it| it.label(key))).len()
            };
            // `BestEffort` lowers the demand before this test, and not in it.
            let wanted = if self.behaviour.waives_min_values {
                wanted.min(count(&mut new.types.iter().copied()))
            } else {
                wanted
            };
            let found = count(&mut cheaper.iter().map(|it| it.instance_type));
            (found < wanted).then_some(Obstacle::MinValues { key, wanted, found })
        })
    }
}

/// `kinds` are capacity types, in Karpenter's order.
fn quotes<'a>(
    market: &Market<'a>,
    new: &NewNode<'a>,
    allowed: &Constraints,
    kinds: &[&str],
) -> Result<Vec<Quote<'a>>, Failure<'a>> {
    let (mut quotes, mut zones) = (Vec::new(), Vec::<(&str, bool)>::new());
    let mut admits = |zone: &'a str| match zones.iter().find(|(known, _)| *known == zone) {
        Some((_, is_admitted)) => *is_admitted,
        None => zones.push_mut((zone, new.pool.admits_zone(allowed, zone))).1,
    };
    for instance_type in &new.types {
        let offerings = market.offerings(new.pool, instance_type);
        for kind in kinds {
            let mut quote: Option<Quote> = None;
            for offering in offerings.iter().filter(|it| it.capacity_type == *kind && admits(it.zone)) {
                if market
                    .is_available(offering)
                    .ok_or_else(|| Failure::Doubt("whether a capacity reservation has room".into()))?
                {
                    let so_far = quote.get_or_insert(Quote { instance_type, cheapest: *offering, worst_price: 0.0 });
                    so_far.worst_price = so_far.worst_price.max(offering.price);
                    so_far.cheapest = if offering.price < so_far.cheapest.price { *offering } else { so_far.cheapest };
                }
            }
            if let Some(quote) = quote {
                quotes.push(quote);
                break;
            }
        }
    }
    Ok(quotes)
}
