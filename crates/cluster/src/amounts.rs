//! Amounts of resources.

use std::{borrow::Cow, collections::BTreeMap};

use kube_quantity::ParsedQuantity;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const STORAGE: &str = "ephemeral-storage";
pub const PODS: &str = "pods";
pub const NODES: &str = "nodes";

/// Every amount is in thousandths of its unit, as Kubernetes counts CPU.
pub const ONE: i64 = 1000;
pub const MIB: i64 = ONE << 20;
pub const GIB: i64 = ONE << 30;

/// Thousandths of a unit, in the order of the resources' names. Every workload and node has one, and a map of three
/// entries would take five times the memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(Vec<(Cow<'static, str>, i64)>);

/// None for text that is no quantity.
pub fn parse_amount(quantity: &str) -> Option<i64> {
    // The library's arithmetic overflows on exponents and lengths that no real amount has.
    let units = match quantity.trim().parse::<f64>() {
        Ok(plain) => plain,
        Err(_) if quantity.len() > 20 || quantity.contains(['e', 'E']) => return None,
        Err(_) => ParsedQuantity::try_from(quantity.trim()).ok()?.to_bytes_f64()?,
    };
    Some((units * ONE as f64).round() as i64)
}

/// An amount as people write it for this resource.
pub fn show_amount(resource: &str, amount: i64) -> String {
    match resource {
        MEMORY | STORAGE if amount % GIB == 0 => format!("{}Gi", amount / GIB),
        MEMORY | STORAGE => format!("{}Mi", amount / MIB),
        _ => (amount as f64 / ONE as f64).to_string(),
    }
}

impl Resources {
    /// Leaves out what is no quantity, which the API server does not accept either.
    pub fn parse<'a>(quantities: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        quantities.into_iter().filter_map(|(name, text)| Some((name.as_str(), parse_amount(text)?))).collect()
    }

    /// A thousandth of a CPU, a byte and a slot.
    pub fn smallest_pod() -> Self {
        Self::from_iter([(CPU, 1)]).with(MEMORY, 1).with(PODS, 1)
    }

    /// Adds whole units of a resource.
    pub fn with(mut self, resource: &str, count: u32) -> Self {
        if count > 0 {
            *self.amount_of(resource) += i64::from(count) * ONE;
        }
        self
    }

    pub fn find(&self, resource: &str) -> Option<i64> {
        self.place_of(resource).ok().map(|place| self.0[place].1)
    }

    pub fn get(&self, resource: &str) -> i64 {
        self.find(resource).unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, amount)| (name.as_ref(), *amount))
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    pub fn replace_with(&mut self, other: &Self) {
        self.combine(other, |_, new| new);
    }

    fn combine(&mut self, other: &Self, combine: fn(i64, i64) -> i64) {
        for (name, amount) in other.iter() {
            let own = self.amount_of(name);
            *own = combine(*own, amount);
        }
    }

    fn place_of(&self, resource: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(name, _)| name.as_ref().cmp(resource))
    }

    fn amount_of(&mut self, resource: &str) -> &mut i64 {
        let place = self.place_of(resource).unwrap_or_else(|place| {
            let usual = [CPU, MEMORY, STORAGE, PODS].into_iter().find(|usual| *usual == resource);
            self.0.insert(place, (usual.map_or_else(|| resource.to_owned().into(), Cow::Borrowed), 0));
            place
        });
        &mut self.0[place].1
    }
}

impl<'a> FromIterator<(&'a str, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (&'a str, i64)>>(amounts: I) -> Self {
        let mut all = Self::default();
        amounts.into_iter().for_each(|(name, amount)| *all.amount_of(name) = amount);
        all
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, file: S) -> Result<S::Ok, S::Error> {
        file.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(file: D) -> Result<Self, D::Error> {
        let amounts = BTreeMap::<String, i64>::deserialize(file)?;
        Ok(amounts.iter().map(|(name, amount)| (name.as_str(), *amount)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_as_people_write_them() {
        let parsed = ["100m", "1.5", "2Gi", "129M", "1e3", "0.5Gi", "1Ti"].map(|text| parse_amount(text).unwrap());
        assert_eq!(parsed, [100, 1500, 2 * GIB, 129_000_000 * ONE, 1000 * ONE, 512 * MIB, 1024 * GIB]);
    }

    #[test]
    fn nonsense_and_huge_amounts_do_not_panic() {
        assert_eq!(["", "lots"].map(parse_amount), [None; 2]);
        for huge in ["999999999999999999Pi", "99999999999999Ei", "1e400"] {
            assert!(parse_amount(huge).is_none_or(|amount| amount == i64::MAX), "{huge}");
        }
    }
}
