//! A NodePool, with what its class adds.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{NodeSettings, Requirement, Resources, labels, requirement::Constraints};

#[derive(Clone, Debug, Default)]
pub struct Pool {
    pub name: String,
    pub class: String,
    pub requirements: Vec<Requirement>,
    /// The template's labels.
    pub labels: BTreeMap<String, String>,
    /// Its startup taints are not among them, as no pod has to tolerate those.
    pub taints: Vec<Taint>,
    pub limits: Resources,
    pub usage: Resources,
    /// The zones of the class's subnets. None while the class has resolved none.
    pub zones: Option<Vec<String>>,
    /// The id of each of those zones, by its name, as far as that is known.
    pub zone_ids: BTreeMap<String, String>,
    pub uses_reservations: bool,
    /// Those that its class has resolved, if it uses any and they were read.
    pub reservations: Option<Vec<Reservation>>,
    pub is_static: bool,
    pub node: NodeSettings,
}

/// A capacity reservation that is not expiring.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reservation {
    pub instance_type: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Pool {
    pub(crate) fn constraints(&self) -> Constraints {
        let own = [(labels::POOL, &self.name), (labels::CLASS, &self.class)];
        let labelled = self.labels.iter().map(|(key, value)| (key.as_str(), value)).chain(own);
        let implied: Vec<Requirement> = labelled.map(|(key, value)| Requirement::one_of(key, [value])).collect();
        Constraints::of(self.requirements.iter().chain(&implied))
    }

    /// What its class allows, which Karpenter tests as part of each instance type.
    pub(crate) fn class_constraints(&self) -> Constraints {
        let stated = Constraints::of(self.requirements.iter().filter(|requirement| requirement.key == labels::ZONE_ID));
        let is_admitted = |zone: &&String| self.zone_ids.get(*zone).is_none_or(|id| stated.admits(labels::ZONE_ID, id));
        let zones =
            self.zones.as_ref().map(|zones| Requirement::one_of(labels::ZONE, zones.iter().filter(is_admitted)));
        Constraints::of(zones.iter().chain(&self.node.family.requirements()))
    }

    pub(crate) fn may_have_reserved(&self, instance_type: &str) -> bool {
        let is_it = |reservation: &Reservation| reservation.instance_type == instance_type;
        self.uses_reservations && self.reservations.as_ref().is_none_or(|known| known.iter().any(is_it))
    }

    /// How much more of each limited resource it may have.
    pub(crate) fn remaining(&self) -> impl Iterator<Item = (&str, i64)> {
        self.limits.iter().map(|(resource, limit)| (resource, limit.saturating_sub(self.usage.get(resource))))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}
