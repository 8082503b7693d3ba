//! What the tests of rules share.

pub use karpenter_health_api::Source;

use karpenter_health_api::{Confidence, Finding, KarpenterHealthSpec, KarpenterHealthStatus, Severity};

use crate::{History, Rule, diagnose};

pub use karpenter_health_cluster::*;
pub use karpenter_health_fixture::*;
pub use serde_json::json;

pub struct Checked(pub KarpenterHealthStatus);

pub fn check(change: impl FnOnce(&mut Snapshot)) -> Checked {
    check_with(&KarpenterHealthSpec::default(), change)
}

pub fn check_with(spec: &KarpenterHealthSpec, change: impl FnOnce(&mut Snapshot)) -> Checked {
    let mut snapshot = healthy();
    change(&mut snapshot);
    Checked(diagnose(&snapshot, spec, &History::default()))
}

pub fn check_without(source: Source, change: impl FnOnce(&mut Snapshot)) -> Checked {
    check(|world| {
        change(world);
        world.make_unreadable(&Gap::failed(source, "it timed out"));
    })
}

pub fn check_upgrade(target: &str, change: impl FnOnce(&mut Snapshot)) -> Checked {
    check_with(&KarpenterHealthSpec { upgrade_to: Some(target.into()), ..KarpenterHealthSpec::default() }, change)
}

pub fn paste(text: impl AsRef<[u8]>) -> Checked {
    check(|world| *world = Snapshot::of_pasted_text(karpenter_health_logs::read(text.as_ref()).unwrap(), ago(0)))
}

pub fn denial(caller: &str, action: &str, ending: &str) -> String {
    format!(
        "AccessDenied: User: arn:aws:sts::{ACCOUNT}:assumed-role/{caller} is not authorized to perform: {action} \
         {ending}"
    )
}

pub fn timeout(service: &str, address: &str) -> String {
    format!(
        "request send failed, Post \"https://{service}.us-west-2.amazonaws.com/\": dial tcp {address}:443: i/o timeout"
    )
}

pub const AS_CONTROLLER: &str = "karpenter-controller/eks-demo-karpenter-1";
pub const AS_NODE: &str = "system-nodes/i-0a1";
pub const NO_ALLOW: &str = "because no identity-based policy allows the action";

impl Checked {
    pub fn reasons(&self, severity: Severity) -> Vec<&str> {
        let findings = self.0.findings.iter().filter(|finding| finding.severity == severity);
        karpenter_health_cluster::text::distinct(findings.map(|finding| finding.reason.as_str()))
    }

    pub fn condition(&self, name: &str) -> (&str, &str) {
        let condition = self.0.condition(name).unwrap();
        (&condition.status, &condition.reason)
    }

    #[track_caller]
    fn only(&self, rule: &Rule, severity: Severity, confidence: Option<Confidence>) -> &Self {
        let (errors, findings) = (self.reasons(Severity::Error), &self.0.findings);
        assert_eq!(errors, if severity == Severity::Error { vec![rule.reason] } else { Vec::new() }, "{findings:#?}");
        let finding: Option<&Finding> = findings.iter().find(|finding| finding.reason == rule.reason);
        let finding = finding.unwrap_or_else(|| panic!("no {} in {findings:#?}", rule.reason));
        assert!(confidence.is_none_or(|confidence| finding.confidence == confidence), "{finding:#?}");
        assert!(!finding.evidence.is_empty() && !finding.fix.is_empty(), "{finding:#?}");
        let is_regional = |line: &&str| line.starts_with("  aws ec2 ") || line.starts_with("  aws eks ");
        let names_region = finding.fix.lines().filter(is_regional).all(|line| line.contains(" --region "));
        assert!(names_region || self.0.karpenter.is_none(), "{finding:#?}");
        self
    }

    /// It is the only Error, and is proven.
    #[track_caller]
    pub fn proves(&self, rule: &Rule) -> &Self {
        self.only(rule, Severity::Error, Some(Confidence::Confirmed))
    }

    #[track_caller]
    pub fn suspects(&self, rule: &Rule) -> &Self {
        self.only(rule, Severity::Error, Some(Confidence::Likely))
    }

    #[track_caller]
    pub fn warns(&self, rule: &Rule) -> &Self {
        self.only(rule, Severity::Warning, None)
    }

    #[track_caller]
    pub fn mentions(&self, words: &[&str]) -> &Self {
        let text = format!("{:#?}", self.0.findings);
        words.iter().for_each(|word| assert!(text.contains(word), "no {word} in {text}"));
        self
    }

    #[track_caller]
    pub fn is_quiet(&self) {
        assert_eq!(self.0.findings, []);
        assert_eq!(self.condition("Ready").0, "True", "{:#?}", self.0.conditions);
    }

    /// There is no finding, and this area says that part of it could not be seen.
    #[track_caller]
    pub fn is_partly_checked(&self, condition: &str) {
        self.is_quiet();
        assert_eq!(self.condition(condition), ("True", "PartiallyChecked"));
    }

    #[track_caller]
    pub fn lacks(&self, rule: &Rule) {
        assert!(self.0.findings.iter().all(|finding| finding.reason != rule.reason), "{:#?}", self.0.findings);
    }

    /// Neither a finding nor a clean bill of health.
    #[track_caller]
    pub fn is_unknown(&self) {
        assert_eq!(self.0.findings, []);
        assert_eq!(self.condition("Ready"), ("Unknown", "SourceUnavailable"));
    }
}
