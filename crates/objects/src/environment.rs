//! The few things that are taken from a container's environment. Nothing else of it leaves this file.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use karpenter_health_cluster::{Credentials, Facts, Labels, Settings, go_bool, text};

use crate::fingerprint;

pub struct Environment<'a> {
    container: &'a Container,
    /// The variables of `envFrom`.
    imported: Labels,
    /// Some source of `envFrom` was not read.
    has_hidden_variables: bool,
    /// Karpenter 0.32 also reads a ConfigMap.
    fallback: Labels,
}

/// A variable, and its key in that ConfigMap.
const OPTIONS: [(&str, &str); 7] = [
    ("CLUSTER_NAME", "aws.clusterName"),
    ("CLUSTER_ENDPOINT", "aws.clusterEndpoint"),
    ("INTERRUPTION_QUEUE", "aws.interruptionQueueName"),
    ("ISOLATED_VPC", "aws.isolatedVPC"),
    ("ASSUME_ROLE_ARN", "aws.assumeRoleARN"),
    ("FEATURE_GATES", ""),
    ("EKS_CONTROL_PLANE", ""),
];

impl<'a> Environment<'a> {
    pub fn of(container: &'a Container) -> Self {
        let has_hidden_variables = container.env_from.as_ref().is_some_and(|sources| !sources.is_empty());
        Self { container, imported: Labels::new(), has_hidden_variables, fallback: Labels::new() }
    }

    /// Adds the variables that `envFrom` takes from these ConfigMaps.
    pub fn importing(mut self, maps: &Facts<Labels>) -> Self {
        self.has_hidden_variables = false;
        for source in self.container.env_from.iter().flatten() {
            let data = source.config_map_ref.as_ref().and_then(|map| maps.known(&map.name).ok());
            self.has_hidden_variables |= data.is_none();
            let prefix = source.prefix.as_deref().unwrap_or_default();
            let variables = data.flatten().into_iter().flatten();
            self.imported.extend(variables.map(|(key, value)| (format!("{prefix}{key}"), value.clone())));
        }
        self
    }

    pub fn or(self, fallback: Labels) -> Self {
        Self { fallback, ..self }
    }

    /// The last of equal names wins. `Some(None)` is set, to a value that cannot be seen.
    fn variable(&self, name: &str) -> Option<Option<&str>> {
        let Some(variable) = self.container.env.iter().flatten().rfind(|variable| variable.name == name) else {
            return self.imported.get(name).filter(|value| !value.is_empty()).map(|value| Some(value.as_str()));
        };
        match variable.value.as_deref().unwrap_or_default() {
            value if variable.value_from.is_some() || value.contains("$(") => Some(None),
            "" => None,
            value => Some(Some(value)),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.variable(name).is_some()
    }

    fn flag(&self, name: &str) -> Option<&'a str> {
        let flag = name.to_ascii_lowercase().replace('_', "-");
        let mut words = self.container.command.iter().chain(&self.container.args).flatten();
        while let Some(word) = words.next() {
            match word.trim_start_matches('-').strip_prefix(&flag).filter(|_| word.starts_with('-')) {
                Some("") => {
                    return words.next().map(String::as_str).filter(|next| !next.starts_with('-')).or(Some("true"));
                }
                Some(rest) if rest.starts_with('=') => return Some(&rest[1..]),
                _ => {}
            }
        }
        None
    }

    fn option(&self, name: &str) -> Option<String> {
        let legacy = || self.fallback.get(OPTIONS.iter().find(|(known, _)| *known == name)?.1).map(String::as_str);
        let value = self.flag(name).or(self.variable(name).flatten()).or_else(legacy)?;
        // A feature gate may have a word such as `Token` in its name.
        let is_switch = |gate: &str| gate.split_once('=').is_some_and(|(_, state)| go_bool(state).is_some());
        let kept = if value.split(',').all(is_switch) { value.into() } else { text::without_credentials(value.into()) };
        (!kept.is_empty()).then(|| text::plain(&kept, 500))
    }

    pub fn is_on(&self, name: &str) -> Option<bool> {
        go_bool(&self.option(name)?)
    }

    pub fn settings(&self) -> Settings {
        let redirects = |name: &str| name.eq_ignore_ascii_case("https_proxy") || name.starts_with("AWS_ENDPOINT_URL");
        let stated = self.container.env.iter().flatten().map(|variable| &variable.name);
        let (names, has_hidden_variables) = (stated.chain(self.imported.keys()), self.has_hidden_variables);
        Settings {
            cluster_name: self.option("CLUSTER_NAME"),
            cluster_endpoint: self.option("CLUSTER_ENDPOINT"),
            interruption_queue: self.option("INTERRUPTION_QUEUE"),
            isolated_vpc: self.is_on("ISOLATED_VPC") == Some(true),
            eks_control_plane: self.is_on("EKS_CONTROL_PLANE") == Some(true),
            zonal_shift: self.is_on("ENABLE_ZONAL_SHIFT") == Some(true),
            dry_runs: (!has_hidden_variables && self.variable("DISABLE_DRY_RUN") != Some(None))
                .then(|| self.is_on("DISABLE_DRY_RUN") != Some(true)),
            assume_role_arn: self.option("ASSUME_ROLE_ARN"),
            disable_webhook: self.is_on("DISABLE_WEBHOOK"),
            feature_gates: self.option("FEATURE_GATES"),
            region: self.option("AWS_REGION"),
            // Proxy settings commonly arrive through `envFrom`.
            redirected: has_hidden_variables || names.into_iter().any(|name| redirects(name) && self.has(name)),
            incomplete: has_hidden_variables || OPTIONS.iter().any(|(name, _)| self.variable(name) == Some(None)),
            uses_fips: self.is_on("AWS_USE_FIPS_ENDPOINT") == Some(true),
            leader_election_disabled: self.is_on("DISABLE_LEADER_ELECTION") == Some(true)
                || self.is_on("LEADER_ELECT") == Some(false),
            lease_name: self.option("LEADER_ELECTION_NAME"),
            lease_namespace: self.option("LEADER_ELECTION_NAMESPACE"),
            memory_overhead: self.option("VM_MEMORY_OVERHEAD_PERCENT"),
            reserved_interfaces: self.option("RESERVED_ENIS").and_then(|count| count.parse().ok()).unwrap_or(0),
            min_values_policy: self.option("MIN_VALUES_POLICY"),
            preference_policy: self.option("PREFERENCE_POLICY"),
            log_level: self.option("LOG_LEVEL"),
            reserves_negative_interfaces: self
                .option("RESERVED_ENIS")
                .and_then(|count| count.parse::<i64>().ok())
                .is_some_and(i64::is_negative),
            certificate: self
                .flag("CLUSTER_CA_BUNDLE")
                .or(self.variable("CLUSTER_CA_BUNDLE").flatten())
                .map(fingerprint::of_text),
        }
    }

    /// In the order in which the AWS SDK looks.
    pub fn credentials(&self, pod: &PodSpec) -> Credentials {
        let from_secret = self.container.env_from.iter().flatten().any(|source| source.secret_ref.is_some());
        let is_agent = |uri: &str| uri.contains("169.254.170.23") || uri.contains("fd00:ec2::23");
        if self.has("AWS_ACCESS_KEY_ID") {
            Credentials::StaticKeys
        } else if self.has("AWS_WEB_IDENTITY_TOKEN_FILE") {
            let irsa = |arn| Credentials::Irsa { role_arn: text::plain(arn, 700), audience: audience(pod) };
            self.variable("AWS_ROLE_ARN").flatten().map_or(Credentials::Other, irsa)
        } else if self.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").flatten().is_some_and(is_agent) {
            Credentials::PodIdentity
        } else if from_secret
            || ["AWS_PROFILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI"]
                .iter()
                .any(|name| self.has(name))
        {
            Credentials::Other
        } else {
            Credentials::NodeRole
        }
    }
}

fn audience(pod: &PodSpec) -> String {
    let volume = pod.volumes.iter().flatten().find(|volume| volume.name == "aws-iam-token");
    let mut sources = volume.and_then(|volume| volume.projected.as_ref()?.sources.as_ref()).into_iter().flatten();
    sources
        .find_map(|source| source.service_account_token.as_ref()?.audience.clone())
        .unwrap_or("sts.amazonaws.com".into())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn container(env: &[(&str, &str)], mut rest: Value) -> Container {
        rest["name"] = json!("controller");
        rest["env"] = env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        serde_json::from_value(rest).unwrap()
    }

    #[test]
    fn flags_override_variables_which_override_the_config_map() {
        let args = json!({"args": ["--cluster-name", "flag", "--isolated-vpc", "-interruption-queue=q"]});
        let container = container(&[("CLUSTER_NAME", "variable"), ("CLUSTER_ENDPOINT", "")], args);
        let settings =
            Environment::of(&container).or([("aws.clusterEndpoint".into(), "https://old".into())].into()).settings();
        let names = [settings.cluster_name, settings.interruption_queue, settings.cluster_endpoint].map(Option::unwrap);
        assert_eq!((names, settings.isolated_vpc), (["flag", "q", "https://old"].map(String::from), true));
    }

    #[test]
    fn an_unseen_value_is_not_an_unset_one() {
        assert!(Environment::of(&container(&[("CLUSTER_NAME", "$(NAME)")], json!({}))).settings().incomplete);
        let secret = container(&[], json!({"envFrom": [{"secretRef": {"name": "aws"}}]}));
        assert_eq!(Environment::of(&secret).credentials(&PodSpec::default()), Credentials::Other);
    }

    #[test]
    fn a_config_map_that_was_read_hides_nothing_and_yields_to_a_variable() {
        let container =
            container(&[("CLUSTER_NAME", "stated")], json!({"envFrom": [{"configMapRef": {"name": "more"}}]}));
        let data =
            [("CLUSTER_NAME", "imported"), ("INTERRUPTION_QUEUE", "q")].map(|(key, value)| (key.into(), value.into()));
        let maps = [("more".to_owned(), karpenter_health_cluster::Fact::Present(data.into()))].into_iter().collect();
        let read = Environment::of(&container).importing(&maps).settings();
        assert_eq!([read.cluster_name.unwrap(), read.interruption_queue.unwrap()], ["stated", "q"]);
        assert!(!read.incomplete && !read.redirected);
        assert!(Environment::of(&container).importing(&Facts::default()).settings().incomplete);
    }

    #[test]
    fn a_setting_that_looks_like_a_secret_is_used_as_it_is() {
        let gates = "SpotToken=true,StaticCapacity=true";
        let settings = Environment::of(&container(&[("FEATURE_GATES", gates)], json!({}))).settings();
        assert_eq!(settings.feature_gates.unwrap(), gates);
    }

    #[test]
    fn irsa_wins_over_pod_identity_and_a_role_alone_selects_nothing() {
        let of = |env: &[(&str, &str)]| Environment::of(&container(env, json!({}))).credentials(&PodSpec::default());
        let (role, agent) =
            (("AWS_ROLE_ARN", "arn"), ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://169.254.170.23/v1/credentials"));
        assert!(matches!(of(&[agent, role, ("AWS_WEB_IDENTITY_TOKEN_FILE", "/token")]), Credentials::Irsa { .. }));
        assert_eq!([of(&[agent, role]), of(&[role])], [Credentials::PodIdentity, Credentials::NodeRole]);
    }
}
