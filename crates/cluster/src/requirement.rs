//! The algebra of requirements on node labels.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::{Labels, labels};

/// One requirement, as a pod or a NodePool states it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Requirement {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_values: Option<usize>,
}

impl Requirement {
    pub fn one_of(key: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let values = values.into_iter().map(Into::into).collect();
        Self { key: key.into(), operator: "In".into(), values, min_values: None }
    }
}

/// The values that one label may have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Allowed {
    /// It holds every value but those listed.
    is_complement: bool,
    values: BTreeSet<String>,
    least: Option<i64>,
    most: Option<i64>,
    /// Some requirement behind it asks for the label to be there.
    is_required: bool,
}

impl Allowed {
    fn of(requirement: &Requirement) -> Self {
        let is_required = !["NotIn", "DoesNotExist"].contains(&requirement.operator.as_str());
        let any = Self { is_complement: true, values: BTreeSet::new(), least: None, most: None, is_required };
        let values = requirement.values.iter().cloned().collect();
        let bound = requirement.values.first().and_then(|bound| bound.parse::<i64>().ok());
        match requirement.operator.as_str() {
            "In" => Self { is_complement: false, values, ..any },
            "NotIn" => Self { values, ..any },
            "DoesNotExist" => Self { is_complement: false, ..any },
            "Gt" => Self { least: bound.map(|bound| bound.saturating_add(1)), ..any },
            "Gte" => Self { least: bound, ..any },
            "Lt" => Self { most: bound.map(|bound| bound.saturating_sub(1)), ..any },
            "Lte" => Self { most: bound, ..any },
            _ => any,
        }
    }

    pub fn has(&self, value: &str) -> bool {
        let is_bounded = self.least.or(self.most).is_some();
        let range = self.least.unwrap_or(i64::MIN)..=self.most.unwrap_or(i64::MAX);
        self.values.contains(value) != self.is_complement
            && (!is_bounded || value.parse().is_ok_and(|number| range.contains(&number)))
    }

    /// Karpenter reads a set as `NotIn` or `DoesNotExist` by its shape, so an empty intersection is also one.
    pub fn admits_absence(&self) -> bool {
        self.is_complement != self.values.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.is_complement && self.values.is_empty()
    }

    /// No node can meet it, although Karpenter takes it for `DoesNotExist`.
    pub fn is_contradiction(&self) -> bool {
        self.is_empty() && self.is_required
    }

    /// None if there are infinitely many.
    pub fn listed(&self) -> Option<&BTreeSet<String>> {
        (!self.is_complement).then_some(&self.values)
    }

    /// Those that it names, whether to allow or to exclude them.
    pub fn named(&self) -> &BTreeSet<String> {
        &self.values
    }

    pub fn and(&self, other: &Self) -> Self {
        let (least, most) = (self.least.max(other.least), self.most.into_iter().chain(other.most).min());
        let is_required = self.is_required || other.is_required;
        let both = self.values.union(&other.values).cloned();
        let is_inverted = least.zip(most).is_some_and(|(least, most)| least > most);
        if self.is_complement && other.is_complement && !is_inverted {
            return Self { is_complement: true, values: both.collect(), least, most, is_required };
        }
        let values = both.filter(|value| self.has(value) && other.has(value)).collect();
        Self { is_complement: false, values, least: None, most: None, is_required }
    }

    /// Two negative requirements never conflict, since a node without the label meets both.
    fn conflicts_with(&self, other: &Self) -> bool {
        let shares_no_value = match (self.listed(), other.listed()) {
            (Some(listed), _) | (_, Some(listed)) => !listed.iter().any(|value| self.has(value) && other.has(value)),
            _ => self.and(other).is_empty(),
        };
        shares_no_value && !(self.admits_absence() && other.admits_absence())
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = Vec::from_iter(self.values.iter().map(String::as_str)).join(", ");
        match (self.is_complement, self.least, self.most) {
            (false, ..) if self.values.is_empty() => f.write_str("no value"),
            (false, ..) => f.write_str(&values),
            (_, Some(least), Some(most)) => write!(f, "{least} to {most}"),
            (_, Some(least), None) => write!(f, "at least {least}"),
            (_, None, Some(most)) => write!(f, "at most {most}"),
            _ if self.values.is_empty() => f.write_str("any value"),
            _ => write!(f, "anything but {values}"),
        }
    }
}

/// What is allowed of each label. A label that is not listed may have any value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraints(BTreeMap<String, Allowed>);

/// A label on which a demand and an offer cannot agree.
pub struct Conflict<'a> {
    pub key: &'a str,
    pub wanted: &'a Allowed,
    /// None if no node of the pool has the label.
    pub offered: Option<&'a Allowed>,
}

impl Constraints {
    pub fn of<'a>(requirements: impl IntoIterator<Item = &'a Requirement>) -> Self {
        let mut constraints = Self::default();
        for requirement in requirements {
            constraints.narrow(labels::stable(&requirement.key), &Allowed::of(requirement));
        }
        constraints
    }

    pub fn narrow(&mut self, key: &str, allowed: &Allowed) {
        let narrowed = self.0.get(key).map_or_else(|| allowed.clone(), |known| known.and(allowed));
        self.0.insert(key.into(), narrowed);
    }

    pub fn and(mut self, other: &Self) -> Self {
        other.iter().for_each(|(key, allowed)| self.narrow(key, allowed));
        self
    }

    /// Returns whether it had the label.
    pub fn remove(&mut self, key: &str) -> bool {
        self.0.remove(key).is_some()
    }

    pub fn get(&self, key: &str) -> Option<&Allowed> {
        self.0.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Allowed)> {
        self.0.iter().map(|(key, allowed)| (key.as_str(), allowed))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether an object with these labels meets them all.
    pub fn hold_for(&self, labels: &Labels) -> bool {
        self.iter().all(|(key, allowed)| {
            labels.get(key).map_or(allowed.admits_absence() && !allowed.is_contradiction(), |value| allowed.has(value))
        })
    }

    pub fn contradiction(&self) -> Option<&str> {
        self.iter().find(|(_, allowed)| allowed.is_contradiction()).map(|(key, _)| key)
    }

    pub fn admits(&self, key: &str, value: &str) -> bool {
        self.get(key).is_none_or(|allowed| allowed.has(value))
    }

    /// Where this offer cannot meet a demand.
    pub fn conflicts<'a>(&'a self, demand: &'a Self) -> impl Iterator<Item = Conflict<'a>> {
        let conflicts = |conflict: &Conflict| match conflict.offered {
            Some(offered) => offered.conflicts_with(conflict.wanted),
            None => !labels::is_well_known(conflict.key) && !conflict.wanted.admits_absence(),
        };
        demand.iter().map(|(key, wanted)| Conflict { key, wanted, offered: self.get(key) }).filter(conflicts)
    }

    /// Leaves out the labels on which the demand conflicts with an offer, so that the rest can still be judged.
    pub fn without_conflicts(mut self, offer: &Self) -> Self {
        let keys: Vec<String> = offer.conflicts(&self).map(|conflict| conflict.key.to_owned()).collect();
        self.0.retain(|key, _| !keys.contains(key));
        self
    }
}
