//! User data as Bottlerocket's TOML settings.

use toml::{Table, Value};

use super::{Harm, UserData, field_name};

type Shape = (&'static str, fn(&Value) -> bool);

const INTEGER: Shape = ("an integer", Value::is_integer);
const TEXT: Shape = ("a string", Value::is_str);
const TEXTS: Shape =
    ("a table of strings", |value| value.as_table().is_some_and(|all| all.values().all(Value::is_str)));

const SWITCH: Shape = ("true or false", Value::is_bool);
const LIST: Shape = ("a list of strings", is_a_list_of_strings);
const LISTS: Shape =
    ("a table of lists of strings", |value| value.as_table().is_some_and(|all| all.values().all(is_a_list_of_strings)));
const TABLES: Shape =
    ("a table of tables", |value| value.as_table().is_some_and(|all| all.values().all(Value::is_table)));

fn is_a_list_of_strings(value: &Value) -> bool {
    value.as_array().is_some_and(|all| all.iter().all(Value::is_str))
}

/// The settings under `settings.kubernetes` that every release of Karpenter decodes into these types.
const SHAPES: [(Shape, &[&str]); 6] = [
    (
        TEXT,
        &[
            "api-server",
            "cloud-provider",
            "cluster-certificate",
            "cluster-domain",
            "cluster-name",
            "container-log-max-size",
            "cpu-manager-policy",
            "cpu-manager-reconcile-period",
            "shutdown-grace-period",
            "shutdown-grace-period-for-critical-pods",
            "topology-manager-policy",
            "topology-manager-scope",
        ],
    ),
    (
        INTEGER,
        &[
            "container-log-max-files",
            "event-burst",
            "event-qps",
            "kube-api-burst",
            "kube-api-qps",
            "max-pods",
            "registry-burst",
            "registry-qps",
        ],
    ),
    (SWITCH, &["cpu-cfs-quota-enforced", "server-tls-bootstrap"]),
    (TEXTS, &["eviction-hard", "kube-reserved", "node-labels", "system-reserved"]),
    (LIST, &["allowed-unsafe-sysctls"]),
    (TABLES, &["credential-providers", "static-pods"]),
];

/// Bottlerocket takes other forms of these too, and Karpenter does not.
const SHAPES_FOR_KARPENTER: [(Shape, &[&str]); 2] = [
    (TEXT, &["cluster-dns-ip", "image-gc-high-threshold-percent", "image-gc-low-threshold-percent"]),
    (LISTS, &["node-taints"]),
];

impl UserData {
    pub(super) fn read_toml(&mut self, text: &str, if_broken: Harm) {
        let settings = match text.parse::<Table>() {
            Ok(settings) => settings,
            // The parser's message may quote the text, so only its place is kept.
            Err(error) => {
                let before = text.bytes().take(error.span().map_or(0, |span| span.start));
                let line = 1 + before.filter(|byte| *byte == b'\n').count();
                return self
                    .note(if_broken, format!("is not the TOML that Bottlerocket needs: parsing stops at line {line}"));
            }
        };
        // Karpenter keeps `settings` alone. Under `Custom`, Bottlerocket reads the text itself.
        if let Some(stray) = settings.keys().find(|name| *name != "settings").filter(|_| if_broken == Harm::NoLaunch) {
            self.note(
                Harm::Ignored,
                format!("has the TOML key {} outside of settings, which Karpenter drops", field_name(stray)),
            );
        }
        let Some(kubernetes) = settings.get("settings").and_then(|all| all.get("kubernetes")?.as_table()) else {
            return;
        };
        let stricter = SHAPES_FOR_KARPENTER.into_iter().filter(|_| if_broken == Harm::NoLaunch);
        for ((shape, fits), names) in SHAPES.into_iter().chain(stricter) {
            for name in names.iter().filter(|name| kubernetes.get(**name).is_some_and(|value| !fits(value))) {
                self.note(if_broken, format!("has a TOML setting settings.kubernetes.{name} that is not {shape}"));
            }
        }
        // Each release knows other settings, and all of them are spelt in lower case with hyphens.
        for name in kubernetes.keys().filter(|name| name.contains(|c: char| c == '_' || c.is_ascii_uppercase())) {
            let harm = if if_broken == Harm::NoLaunch { Harm::Ignored } else { if_broken };
            self.note(harm, format!("has the TOML key settings.kubernetes.{}, which is no setting", field_name(name)));
        }
        self.note_cluster(kubernetes.get("cluster-name").and_then(Value::as_str));
    }
}
