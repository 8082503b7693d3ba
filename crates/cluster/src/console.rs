//! What an instance's console says of a boot that failed. A console may hold secrets, so only our own words are kept.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;

use crate::{data, text::regex};

data! {
    pub struct Console {
        pub instance: String,
        /// When its claim was made.
        pub launched: Timestamp,
        pub failure: Option<BootFailure>,
    }

    pub struct BootFailure {
        /// The fixed phrase that was found.
        pub fragment: String,
        pub meaning: String,
        /// A call to AWS timed out or was denied, so the cause lies in the network or in IAM.
        pub is_cut_off: bool,
    }
}

const BAD_TOML: &str = "Bottlerocket cannot parse its user data as TOML";
const INCOMPLETE: &str = "the NodeConfig in its user data lacks some of the cluster's details";
const NO_NAME: &str = "it cannot get its private DNS name from EC2";
const NO_CLUSTER: &str = "it cannot ask EKS for the cluster's details";

/// Each phrase that ends a boot, and what it means. The most telling come first.
const MISCONFIGURED: [(&str, &str); 9] = [
    ("failed to decode node config", "nodeadm cannot decode the NodeConfig in its user data"),
    ("no config in chain", "nodeadm finds no usable NodeConfig in its user data"),
    ("is missing in cluster configuration", INCOMPLETE),
    ("Error parsing TOML user data", BAD_TOML),
    ("Error PATCHing '/settings", "Bottlerocket refuses a setting in its user data as unknown or invalid"),
    ("Failed to start Bottlerocket userdata configuration system", "Bottlerocket cannot apply its user data"),
    ("Failed to start bootstrap container", "an essential bootstrap container fails"),
    ("ERROR: cluster name is not defined", "its user data calls bootstrap.sh without the cluster's name"),
    ("/etc/eks/bootstrap.sh: No such file or directory", "its user data calls bootstrap.sh, which its image lacks"),
];
const CUT_OFF: [(&str, &str); 7] = [
    ("exceeded max wait time for InstanceCondition waiter", NO_NAME),
    ("request cancelled while waiting", NO_NAME),
    ("failed to retrieve PrivateDnsName", NO_NAME),
    ("Timed out retrieving private DNS name from EC2", NO_NAME),
    ("Failed to start Generate additional settings for Kubernetes", "it cannot get its settings from EC2 or EKS"),
    ("Exhausted retries while describing cluster", NO_CLUSTER),
    ("Job for sandbox-image.service failed", "it cannot pull the pause image from ECR"),
];
/// A boot that succeeds may print these once or twice.
const CUT_OFF_IF_REPEATED: [(&str, &str); 5] = [
    ("retrying request EC2/DescribeInstances", "it does not reach EC2's API"),
    ("Connect timeout on endpoint URL", "it does not reach an AWS API"),
    ("attempting waiter request", NO_NAME),
    ("PrivateDnsName is not available", NO_NAME),
    ("Unable to locate credentials", "it has no AWS credentials"),
];
/// These say that a step failed, and not why.
const UNEXPLAINED: [(&str, &str, &str); 3] = [
    ("Failed to start", "EKS Nodeadm Config", "nodeadm cannot configure it from its user data"),
    ("Failed to start", "EKS Nodeadm Run", "nodeadm cannot start the kubelet"),
    ("Exited with error on line", "", "bootstrap.sh fails"),
];
/// The kubelet was started, so whatever came before did not end the boot.
const SUCCESS: [(&str, &str); 3] =
    [("[eks-bootstrap]", "INFO: complete!"), ("Finished", "EKS Nodeadm Run"), ("Started", "Kubelet")];

static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;?]*[A-Za-z]"));

impl BootFailure {
    pub fn in_console(output: &str) -> Option<Self> {
        let text = COLOUR.replace_all(output, "");
        let has_line = |start: &str, end: &str| text.lines().any(|line| line.contains(start) && line.contains(end));
        if SUCCESS.iter().any(|(start, end)| has_line(start, end)) {
            return None;
        }
        let failure = |fragment: &str, meaning: &str, is_cut_off| Self {
            fragment: fragment.into(),
            meaning: meaning.into(),
            is_cut_off,
        };
        let first_of = |phrases: &[(&str, &str)], times: usize, is_cut_off| {
            let (fragment, meaning) = phrases.iter().find(|(fragment, _)| text.matches(fragment).count() >= times)?;
            Some(failure(fragment, meaning, is_cut_off))
        };
        first_of(&MISCONFIGURED, 1, false)
            .or_else(|| first_of(&CUT_OFF, 1, true))
            .or_else(|| first_of(&CUT_OFF_IF_REPEATED, 3, true))
            .or_else(|| {
                let (start, end, meaning) = UNEXPLAINED.iter().find(|(start, end, _)| has_line(start, end))?;
                Some(failure(format!("{start} … {end}").trim_end(), meaning, false))
            })
    }
}

#[cfg(test)]
mod tests {
    use super::BootFailure;

    #[test]
    fn a_phrase_is_found_through_colours_and_nothing_else_is_kept() {
        let output = "+ export TOKEN=hunter2\r\n[\x1b[0;1;31mFAILED\x1b[0m] Failed to start \x1b[0;1;39mnodeadm-co…\x1b[0m - EKS Nodeadm Config.\r\n";
        let failure = BootFailure::in_console(output).unwrap();
        assert_eq!((failure.fragment.as_str(), failure.is_cut_off), ("Failed to start … EKS Nodeadm Config", false));
    }

    #[test]
    fn a_retry_counts_only_if_it_repeats_and_the_boot_does_not_go_on() {
        let retry = "nodeadm: retrying request EC2/DescribeInstances, attempt 2\n";
        assert_eq!(BootFailure::in_console(retry), None);
        assert!(BootFailure::in_console(&retry.repeat(5)).unwrap().is_cut_off);
        assert_eq!(
            BootFailure::in_console(&(retry.repeat(5) + "[ OK ] Finished nodeadm-run.service - EKS Nodeadm Run.")),
            None
        );
        assert_eq!(BootFailure::in_console("cloud-init: Failed to run module scripts-user"), None);
    }
}
