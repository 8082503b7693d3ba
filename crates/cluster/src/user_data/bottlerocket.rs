//! User data as Bottlerocket's TOML settings.

use toml::{Table, Value};

use super::{Harm, UserData, field_name};

type Shape = (&'static str, fn(&Value) -> bool);

const INTEGER: Shape = ("an integer", Value::is_integer);
const TEXT: Shape = ("a string", Value::is_str);
const TEXTS: Shape =
    ("a table of strings", |value| value.as_table().is_some_and(|all| all.values().all(Value::is_str)));

/// The settings under `settings.kubernetes` that every release of Karpenter decodes into these types.
const SHAPES: [(&str, Shape); 10] = [
    ("cluster-name", TEXT),
    ("eviction-hard", TEXTS),
    ("kube-api-burst", INTEGER),
    ("kube-api-qps", INTEGER),
    ("kube-reserved", TEXTS),
    ("max-pods", INTEGER),
    ("node-labels", TEXTS),
    ("registry-burst", INTEGER),
    ("registry-qps", INTEGER),
    ("system-reserved", TEXTS),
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
        for (name, (shape, fits)) in SHAPES {
            if kubernetes.get(name).is_some_and(|value| !fits(value)) {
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
