//! User data often holds secrets, so it is judged as it is read, and only the judgement is kept.

mod bottlerocket;
mod mime;
mod node_config;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::{Os, data};

/// EC2's limit, which Karpenter's own part counts towards too.
const MAX_BYTES: usize = 16_384;
/// Karpenter's own part holds the cluster's CA, which alone is nearly this long.
const LEAST_OF_KARPENTERS_PART: usize = 1_500;

data! {
    pub struct UserData {
        pub written_for: Option<Os>,
        pub sets_proxy: bool,
        /// It turns nodeadm's `InstanceIdNodeName` on, so a node need not ask EC2 for its name.
        pub names_node_by_id: bool,
        /// The worst comes first.
        pub flaws: Vec<Flaw>,
        /// The cluster that its NodeConfig or TOML names.
        pub cluster: Option<String>,
        /// It configures the kubelet by itself, and does not mention the taint `karpenter.sh/unregistered`.
        pub lacks_unregistered_taint: bool,
        /// A kubelet flag in its NodeConfig puts other taints in place of that one.
        pub replaces_taints: bool,
    }

    pub struct Flaw {
        pub harm: Harm,
        /// It completes "the user data …", in our own words, with at most a line's number or a field's name.
        pub problem: String,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Harm {
    /// Karpenter cannot merge it with its own.
    NoLaunch,
    /// EC2 refuses it.
    TooLarge,
    NoJoin,
    /// The node joins, without what was meant.
    #[default]
    Ignored,
}

impl UserData {
    /// The traits that do not depend on the image's system.
    pub fn summarize(text: &str) -> Self {
        let marks = [
            ("node.eks.aws/", Os::AL2023),
            ("/etc/eks/bootstrap.sh", Os::AL2),
            ("[settings.", Os::Bottlerocket),
            ("Start-EKSBootstrap", Os::Windows),
        ];
        let found: Vec<Os> = marks.iter().filter(|(mark, _)| text.contains(mark)).map(|(_, os)| *os).collect();
        // A script that mentions several systems chooses between them itself.
        let written_for = found.first().copied().filter(|_| found.len() == 1);
        let lower = text.to_ascii_lowercase();
        Self {
            written_for,
            names_node_by_id: lower.replace([' ', '"'], "").contains("instanceidnodename:true"),
            sets_proxy: ["https_proxy", "http_proxy", "https-proxy"].iter().any(|name| lower.contains(name)),
            ..Self::default()
        }
    }

    /// Reads it as Karpenter and the image do. `family` is None for `Custom`, whose user data is sent untouched.
    pub fn judge(text: &str, family: Option<Os>) -> Self {
        let mut judged = Self::summarize(text);
        match family {
            _ if text.trim().is_empty() => {}
            // Karpenter writes the TOML anew, without its comments.
            Some(Os::Bottlerocket) => judged.read_toml(text, Harm::NoLaunch),
            _ if text.len() > MAX_BYTES => {
                judged.note(Harm::TooLarge, format!("has {} bytes, and EC2 takes {MAX_BYTES}", text.len()));
            }
            Some(_) if kept_bytes(text) + LEAST_OF_KARPENTERS_PART > MAX_BYTES => {
                let problem = format!(
                    "has {} bytes, to which Karpenter adds over {LEAST_OF_KARPENTERS_PART}, and EC2 takes {MAX_BYTES}",
                    text.len()
                );
                judged.note(Harm::TooLarge, problem);
            }
            Some(Os::Windows) => {}
            Some(os) if mime::is_mime(text) => judged.read_mime(text, os == Os::AL2023, Harm::NoLaunch),
            Some(os) if judged.is_for_another_system(text, os) => {
                judged.note(
                    Harm::Ignored,
                    format!("is written for another system than {os:?}, which takes it for a script"),
                );
            }
            Some(Os::AL2023) => judged.read_as_karpenter_does_for_nodeadm(text),
            Some(Os::AL2) => {}
            None => judged.read_custom(text),
        }
        if family == Some(Os::AL2023) && runs_the_bootstrap_script(text) {
            judged.note(
                Harm::Ignored,
                "calls /etc/eks/bootstrap.sh, which does nothing on AL2023, so its arguments are lost",
            );
        }
        judged.flaws.sort_by_key(|flaw| flaw.harm);
        judged.flaws.truncate(5);
        judged
    }

    fn is_for_another_system(&self, text: &str, os: Os) -> bool {
        let is_a_document = matches!(self.written_for, Some(Os::Bottlerocket | Os::AL2023));
        is_a_document
            && self.written_for != Some(os)
            && !text.trim_start().starts_with("#!")
            && !text.starts_with("#cloud-config")
    }

    /// Its image may be anything, so only what is plainly meant for one of AWS's systems is judged.
    fn read_custom(&mut self, text: &str) {
        let is_script = text.trim_start().starts_with('#');
        match self.written_for {
            Some(Os::AL2023) if mime::is_mime(text) => self.read_mime(text, true, Harm::NoJoin),
            Some(Os::AL2023) if !is_script => self.read_node_config(text),
            Some(Os::Bottlerocket) if !is_script && !mime::is_mime(text) => self.read_toml(text, Harm::NoJoin),
            _ => {}
        }
        self.lacks_unregistered_taint = self.written_for.is_some() && !text.contains("karpenter.sh/unregistered");
    }

    fn note(&mut self, harm: Harm, problem: impl Into<String>) {
        self.flaws.push(Flaw { harm, problem: problem.into() });
    }

    fn note_cluster(&mut self, name: Option<&str>) {
        self.cluster = name.filter(|name| is_a_name(name)).map(Into::into).or(self.cluster.take());
    }
}

/// A call that is indented, or follows a test on its line, may be meant for another system.
fn runs_the_bootstrap_script(text: &str) -> bool {
    text.lines().filter(|line| !line.starts_with(char::is_whitespace)).any(|line| {
        let mut words =
            line.split_whitespace().skip_while(|word| ["sudo", "exec", "bash", "sh", "/bin/bash"].contains(word));
        words.next() == Some("/etc/eks/bootstrap.sh")
    })
}

/// Karpenter may drop an archive's headers and boundaries, and write its own.
fn kept_bytes(text: &str) -> usize {
    let is_framing = |line: &&str| ["--", "Content-", "MIME-"].iter().any(|start| line.starts_with(start));
    text.len() - text.lines().filter(is_framing).filter(|_| mime::is_mime(text)).map(str::len).sum::<usize>()
}

/// Only what looks like the name of a field or a cluster is ever repeated.
fn is_a_name(text: &str) -> bool {
    (1..=100).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn field_name(name: &str) -> &str {
    if is_a_name(name) { name } else { "…" }
}
