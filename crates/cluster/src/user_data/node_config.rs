//! User data as nodeadm's NodeConfig.

use serde_json::Value;

use super::{Harm, UserData, field_name};

type Shape = (&'static str, fn(&Value) -> bool);

const TEXT: Shape = ("a string", Value::is_string);
const MAP: Shape = ("a map", Value::is_object);
const TEXTS: Shape =
    ("a list of strings", |value| value.as_array().is_some_and(|all| all.iter().all(Value::is_string)));
const SWITCHES: Shape =
    ("a map of booleans", |value| value.as_object().is_some_and(|all| all.values().all(Value::is_boolean)));

const SHAPES: [(&str, Shape); 13] = [
    ("/spec", MAP),
    ("/spec/cluster", MAP),
    ("/spec/cluster/name", TEXT),
    ("/spec/cluster/apiServerEndpoint", TEXT),
    ("/spec/cluster/certificateAuthority", TEXT),
    ("/spec/cluster/cidr", TEXT),
    ("/spec/containerd", MAP),
    ("/spec/containerd/config", TEXT),
    ("/spec/featureGates", SWITCHES),
    ("/spec/instance", MAP),
    ("/spec/kubelet", MAP),
    ("/spec/kubelet/config", MAP),
    ("/spec/kubelet/flags", TEXTS),
];

const FIELDS: [(&str, &[&str]); 3] = [
    ("", &["apiVersion", "kind", "metadata", "spec"]),
    ("/spec", &["cluster", "containerd", "featureGates", "hybrid", "instance", "kubelet", "proxy"]),
    ("/spec/kubelet", &["config", "flags", "maxPodsExpression"]),
];

/// Its first document, or else the line at which it stops being YAML.
fn parse(text: &str) -> Result<Value, u64> {
    let options = serde_saphyr::options! {
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 10_000 },
    };
    let documents = serde_saphyr::from_multiple_with_options::<Value>(text, options);
    let documents = documents.map_err(|error| error.location().map_or(1, |place| place.line()))?;
    Ok(documents.into_iter().next().unwrap_or_default())
}

fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

impl UserData {
    /// Karpenter sends whatever parses as a YAML map, or as nothing, to nodeadm. All else is a script.
    pub(super) fn read_as_karpenter_does_for_nodeadm(&mut self, text: &str) {
        let is_meant_as_config = text.lines().any(|line| line.starts_with("apiVersion: node.eks.aws/"))
            && !text.trim_start().starts_with("#!");
        match parse(text) {
            Ok(config @ (Value::Object(_) | Value::Null)) if is_meant_as_config || config["kind"] == "NodeConfig" => {
                self.read_parsed(&config)
            }
            Ok(Value::Object(_) | Value::Null) => self.note(
                Harm::NoJoin,
                "is not MIME and parses as YAML, so Karpenter sends it as a NodeConfig, which it is not",
            ),
            Err(line) if is_meant_as_config => self.note(
                Harm::Ignored,
                format!("is a NodeConfig with a YAML error at line {line}, so Karpenter sends it as a script"),
            ),
            _ => {}
        }
    }

    pub(super) fn read_node_config(&mut self, text: &str) {
        match parse(text) {
            Ok(config) => self.read_parsed(&config),
            Err(line) => {
                self.note(Harm::NoJoin, format!("has a NodeConfig that is not valid YAML, at its line {line}"))
            }
        }
    }

    /// One NodeConfig that nodeadm cannot decode voids the others, and so Karpenter's own.
    fn read_parsed(&mut self, config: &Value) {
        if config["kind"] != "NodeConfig" || config["apiVersion"] != "node.eks.aws/v1alpha1" {
            return self.note(
                Harm::NoJoin,
                "has a NodeConfig without both kind: NodeConfig and apiVersion: node.eks.aws/v1alpha1",
            );
        }
        for (pointer, (shape, fits)) in SHAPES {
            if config.pointer(pointer).is_some_and(|value| !value.is_null() && !fits(value)) {
                self.note(Harm::NoJoin, format!("has a NodeConfig whose {} is not {shape}", dotted(pointer)));
            }
        }
        for (pointer, known) in FIELDS {
            let stated = config.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
            for (name, _) in stated.filter(|(name, _)| !known.contains(&name.as_str())) {
                let path = dotted(&format!("{pointer}/{}", field_name(name)));
                self.note(
                    Harm::Ignored,
                    format!("has a NodeConfig with the field {path}, which nodeadm does not know"),
                );
            }
        }
        let mut flags = config["spec"]["kubelet"]["flags"].as_array().into_iter().flatten().filter_map(Value::as_str);
        self.replaces_taints |= flags
            .any(|flag| flag.starts_with("--register-with-taints=") && !flag.contains("karpenter.sh/unregistered"));
        self.note_cluster(config["spec"]["cluster"]["name"].as_str());
    }
}
