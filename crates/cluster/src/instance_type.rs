//! An instance type of the catalogue, and the labels that Karpenter gives it.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use crate::{Allowed, Resources, labels};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InstanceType {
    pub name: String,
    /// `amd64` or `arm64`.
    pub architecture: String,
    pub cpus: u32,
    pub memory_mib: u32,
    /// Those of its default network card.
    pub interfaces: u32,
    pub addresses_per_interface: u32,
    pub local_storage_gb: u32,
    pub capacity_types: Vec<String>,
    /// Where it is offered.
    pub zones: Vec<String>,
    /// GPUs and other devices.
    pub devices: Resources,
    /// The labels that do not follow from the other fields, by what follows `karpenter.k8s.aws/instance-`.
    pub traits: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub nests_virtual_machines: bool,
}

impl InstanceType {
    /// Whether it has an allowed value of a label. One that is not about the type alone, such as the zone, always passes.
    pub fn meets(&self, key: &str, allowed: &Allowed) -> bool {
        match key {
            "karpenter.k8s.aws/instance-tenancy" => allowed.has("default") || allowed.has("dedicated"),
            _ if Self::describes(key) => self.label(key).map_or(allowed.admits_absence(), |value| allowed.has(&value)),
            _ => true,
        }
    }

    /// Whether the label is one that tells types apart.
    pub fn describes(key: &str) -> bool {
        let is_of_instances = key.starts_with(labels::INSTANCE_PREFIX) && labels::is_well_known(key);
        [labels::INSTANCE_TYPE, labels::ARCHITECTURE].contains(&key) || (is_of_instances && !labels::is_hidden(key))
    }

    /// Its one value of a label, if it has one.
    pub fn label(&self, key: &str) -> Option<Cow<'_, str>> {
        let (family, size) = self.name.split_once('.').unwrap_or((&self.name, ""));
        let category = &family[..family.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(family.len())];
        Some(match key.strip_prefix(labels::INSTANCE_PREFIX).unwrap_or(key) {
            labels::INSTANCE_TYPE => self.name.as_str().into(),
            labels::ARCHITECTURE => self.architecture.as_str().into(),
            "family" => family.into(),
            "size" => size.into(),
            "category" => category.into(),
            "generation" => generation(&family[category.len()..])?.into(),
            "capability-flex" => family.contains("-flex").to_string().into(),
            "cpu" => self.cpus.to_string().into(),
            "memory" => self.memory_mib.to_string().into(),
            other => self.traits.get(other)?.as_str().into(),
        })
    }
}

/// The digits that follow a family's letters. In `u-6tb1` they follow the size of its memory.
fn generation(rest: &str) -> Option<&str> {
    let rest = rest.strip_prefix('-').and_then(|sized| sized.split_once("tb")).map_or(rest, |(_, after)| after);
    rest.split(|c: char| !c.is_ascii_digit()).next().filter(|digits| !digits.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_category_and_the_generation() {
        for (name, parts) in
            [("m7i-flex.large", ["m", "7"]), ("u-6tb1.metal", ["u", "1"]), ("inf2.xlarge", ["inf", "2"])]
        {
            let named = InstanceType { name: name.into(), ..InstanceType::default() };
            let label = |part| named.label(&format!("{}{part}", labels::INSTANCE_PREFIX)).unwrap().into_owned();
            assert_eq!(["category", "generation"].map(label), parts);
        }
    }
}
