//! Holds the product's table of Karpenter's requests against those that the real one made.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use iam_policy::Request;
use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::expected_requests;
use serde::Deserialize;
use serde_json::Value;

use super::Live;

/// The keys that depend on the request. The table's others describe the caller, or repeat these.
const COMPARED_KEYS: [&str; 6] = [
    "aws:requesttag/",
    "aws:resourcetag/",
    "aws:tagkeys",
    "aws:requestedregion",
    "ec2:createaction",
    "iam:passedtoservice",
];
/// Resources whose names AWS or Karpenter makes up, so that nobody can know them beforehand.
const UNNAMED: [&str; 6] =
    ["fleet", "instance", "launch-template", "network-interface", "spot-instances-request", "volume"];

/// A permission that one of Karpenter's calls needed.
#[derive(Debug, Deserialize)]
pub struct Checked {
    pub action: String,
    pub resource: String,
    context: BTreeMap<String, Value>,
    pub allowed: bool,
}

impl Live<'_> {
    /// Each distinct permission that IAM was asked for since the scenario began.
    pub fn checked_permissions(&self) -> Result<Vec<Checked>> {
        Ok(serde_json::from_value(self.rig.aws.http.json("GET", "/live/permissions", None)?)?)
    }
}

/// Those that the product, given any of these snapshots, does not expect with the same resource and context.
pub fn unexpected<'a>(checked: &'a [Checked], snapshots: &[String]) -> Result<Vec<&'a Checked>> {
    let mut table = Vec::new();
    for snapshot in snapshots {
        table.extend(expected_requests(&Snapshot::from_json(snapshot.as_bytes())?));
    }
    Ok(checked.iter().filter(|made| !table.iter().any(|expected| made.is(expected))).collect())
}

impl Checked {
    fn is(&self, expected: &Request) -> bool {
        let made = BTreeMap::from_iter(self.context.iter().map(|(key, value)| (key.to_lowercase(), values(value))));
        let compared =
            expected.context().iter().filter(|(key, _)| COMPARED_KEYS.iter().any(|each| key.starts_with(each)));
        let compared = BTreeMap::from_iter(compared);
        let agrees = |(key, wanted): (&&String, &&Option<Vec<String>>)| {
            wanted.as_ref().is_none_or(|wanted| made[*key] == wanted.iter().map(String::as_str).collect())
        };
        self.action == expected.action
            && without_id(&self.resource) == without_id(&expected.resource)
            && made.keys().eq(compared.keys().copied())
            && compared.iter().all(agrees)
    }
}

fn values(value: &Value) -> BTreeSet<&str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str).collect()
}

fn without_id(resource: &str) -> &str {
    // Karpenter ends an instance profile's name with a number that it makes up.
    if resource.contains(":instance-profile/") {
        return resource.trim_end_matches(|c: char| c.is_ascii_digit());
    }
    let unnamed =
        resource.split_once('/').filter(|(kind, _)| UNNAMED.iter().any(|each| kind.ends_with(&format!(":{each}"))));
    unnamed.map_or(resource, |(kind, _)| kind)
}

#[cfg(test)]
mod tests {
    use iam_policy::Request;
    use serde_json::json;

    use super::Checked;

    #[test]
    fn a_request_differs_by_its_resource_a_key_or_a_value() {
        let fleet = "arn:aws:ec2:us-west-2:1:fleet";
        let made = json!({"action": "ec2:CreateFleet", "resource": format!("{fleet}/new"), "allowed": true,
            "context": {"aws:RequestTag/Team": "web"}});
        let made: Checked = serde_json::from_value(made).unwrap();
        let bare = |resource: &str| Request::new("ec2:CreateFleet", resource);
        let tagged = |resource: &str, team: &str| bare(resource).with("aws:RequestTag/Team", team);
        let any_fleet = format!("{fleet}/*");

        assert!(made.is(&tagged(&any_fleet, "web")));
        assert!(!made.is(&tagged("arn:aws:ec2:us-west-2:1:volume/*", "web")));
        assert!(!made.is(&tagged(&any_fleet, "ml")));
        assert!(!made.is(&bare(&any_fleet)));
        assert!(!made.is(&tagged(&any_fleet, "web").with("aws:RequestTag/Extra", "x")));
    }
}
