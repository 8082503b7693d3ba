use std::{fmt, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{KarpenterHealthStatus, Source, Upgrade, Version};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(300);
const INTERVALS: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(24 * 3600);
const VERSION: &str = r"^v?[0-9]+\.[0-9]+(\.[0-9]+)?([-+].*)?$";

/// What to check. Every field is optional: the install, its version, the cluster and the region are discovered.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenterhealth.io",
    version = "v1alpha1",
    kind = "KarpenterHealth",
    plural = "karpenterhealths",
    shortname = "kh",
    status = "KarpenterHealthStatus",
    doc = "KarpenterHealth names the root cause, its proof and its fix when this cluster's Karpenter is broken.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    printcolumn(name = "Checked", type_ = "date", json_path = ".status.lastCheckTime"),
    printcolumn(name = "Karpenter", type_ = "string", json_path = ".status.karpenter.version", priority = "1"),
    printcolumn(name = "Identity", type_ = "string", json_path = ".status.karpenter.identity", priority = "1"),
    printcolumn(name = "Fix", type_ = "string", json_path = ".status.advice", priority = "1")
)]
#[serde(rename_all = "camelCase", default)]
pub struct KarpenterHealthSpec {
    /// Time between full re-reads of AWS, from 1s to 24h. The default is 5m. AWS is never re-read
    /// more often than every 30s, and changes in Kubernetes or the log are noticed at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"), length(max = 32))]
    pub interval: Option<String>,
    /// Stops checking. Every condition becomes Unknown, with the reason Suspended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    /// Which Karpenter to check, and which version to wait for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<ControllerRef>,
    /// The EKS cluster's name. The default is the one that Karpenter is configured with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[0-9A-Za-z][A-Za-z0-9_-]*$"), length(max = 100))]
    pub cluster_name: Option<String>,
    /// The cluster's AWS region. The default comes from its nodes, then from the AWS settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[a-z]+(-[a-z]+)+-[0-9]+$"), length(max = 32))]
    pub region: Option<String>,
    /// Sources known to be out of reach, as IAM often is from a private cluster. They are never called.
    /// Any of logs, eks, iam, ec2, sts, sqs, ssm and eventbridge.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 32)))]
    pub skip_sources: Vec<String>,
    /// Judges only these NodePools, with all that they depend on. The default is every pool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(max = 253)))]
    pub node_pools: Vec<String>,

    /// Findings to accept. They are still listed, as ignored, but neither they nor their symptoms count.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub ignore: Vec<Ignore>,
    /// Also reports what would break on this Karpenter version, such as "1.14", in the UpgradeReady condition.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = VERSION), length(max = 64))]
    pub upgrade_to: Option<String>,
    /// The same for this Kubernetes version, such as "1.35". With either, status.upgradeSteps has the steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = VERSION), length(max = 64))]
    pub upgrade_kubernetes_to: Option<String>,
}

/// Which Karpenter to check, and which version to wait for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControllerRef {
    /// The namespace of Karpenter's Deployment. Needed only when there is more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"), length(max = 63))]
    pub namespace: Option<String>,
    /// The name of Karpenter's Deployment. Needed only when there is more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"), length(max = 253))]
    pub name: Option<String>,
    /// Ready stays Unknown until this version runs. Change it in the same commit as the Karpenter
    /// release, so that Flux waits for a verdict on the new version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = VERSION), length(max = 64))]
    pub expect_version: Option<String>,
}

/// A finding to accept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ignore {
    /// The finding's reason, such as PricingUnavailable.
    #[schemars(regex(pattern = r"^[A-Za-z][A-Za-z0-9]*$"), length(max = 128))]
    pub reason: String,
    /// Narrows it to one subject, such as VpcEndpoint/sqs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub subject: Option<String>,
    /// When the finding counts again, such as 2027-01-31T00:00:00Z. The default is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// Why it is accepted, for whoever reads this next.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub note: Option<String>,
}

/// A spec that cannot work, and what to change in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidSpec(pub String);

impl fmt::Display for InvalidSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidSpec {}

impl KarpenterHealthSpec {
    /// The accessors below fall back to their defaults for whatever this refuses.
    pub fn validate(&self) -> Result<(), InvalidSpec> {
        let invalid = |field: &str, why: String| InvalidSpec(format!("{field}: {why}"));
        if let Some(interval) = &self.interval {
            let why = || format!("{interval:?} is not a duration from 1s to 24h");
            parse_interval(interval).ok_or_else(|| invalid("interval", why()))?;
        }
        for name in &self.skip_sources {
            if name.parse::<Source>().map_err(|why| invalid("skipSources", why))? == Source::Kubernetes {
                return Err(invalid("skipSources", "kubernetes cannot be skipped".into()));
            }
        }
        for (field, version) in [
            ("upgradeTo", self.upgrade_to.as_deref()),
            ("upgradeKubernetesTo", self.upgrade_kubernetes_to.as_deref()),
            ("expectVersion", self.expect_text()),
        ] {
            version.map(str::parse::<Version>).transpose().map_err(|why| invalid(field, why))?;
        }
        Ok(())
    }

    pub fn interval(&self) -> Duration {
        self.interval.as_deref().and_then(parse_interval).unwrap_or(DEFAULT_INTERVAL)
    }

    pub fn skips(&self, source: Source) -> bool {
        self.skip_sources.iter().any(|name| name.parse() == Ok(source))
    }

    pub fn upgrade(&self) -> Option<Upgrade> {
        let [karpenter, kubernetes] =
            [&self.upgrade_to, &self.upgrade_kubernetes_to].map(|text| text.as_ref()?.parse().ok());
        karpenter.or(kubernetes).map(|_| Upgrade { karpenter, kubernetes: kubernetes.map(Version::without_patch) })
    }

    pub fn expected_version(&self) -> Option<Version> {
        self.expect_text()?.parse().ok()
    }

    fn expect_text(&self) -> Option<&str> {
        self.controller.as_ref()?.expect_version.as_deref()
    }
}

fn parse_interval(text: &str) -> Option<Duration> {
    let parsed = text.parse::<kube::core::Duration>().ok().filter(|duration| !duration.is_negative())?;
    Some(parsed.into()).filter(|duration| INTERVALS.contains(duration))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(spec: serde_json::Value) -> String {
        serde_json::from_value::<KarpenterHealthSpec>(spec).unwrap().validate().unwrap_err().0
    }

    #[test]
    fn an_empty_spec_works() {
        let spec = KarpenterHealthSpec::default();
        assert_eq!(spec.validate(), Ok(()));
        assert_eq!(spec.interval(), Duration::from_secs(300));
    }

    #[test]
    fn a_refusal_names_the_field() {
        assert!(refusal(json!({"interval": "0s"})).starts_with("interval"));
        assert!(refusal(json!({"interval": "99999999999999999999h"})).starts_with("interval"));
        assert!(refusal(json!({"skipSources": ["kubernetes"]})).contains("cannot be skipped"));
        assert!(refusal(json!({"skipSources": ["s3"]})).contains("the sources are"));
        assert!(refusal(json!({"upgradeTo": "next"})).starts_with("upgradeTo"));
    }
}
