//! The commands that need no cluster: triage of pasted logs, the text report and the pages.

use std::fs;

use anyhow::Result;
use e2e::process::{self, Output};
use e2e::{Status, product, tools};

use crate::expect;

const EXAMPLE_LOG: &str = "examples/logs/private-cluster.log";
const EXAMPLE_SNAPSHOT: &str = "examples/snapshots/renamed-release.json";

fn run(arguments: &[&str]) -> Result<Output> {
    process::run(product::offline()?.args(arguments))
}

fn triage(text: impl AsRef<[u8]>) -> Result<(i32, Status)> {
    let output = process::run_with_input(product::offline()?.args(["diagnose", "--logs", "-", "-o", "json"]), text)?;
    Ok((output.code, Status::parse(&output.stdout)?))
}

fn subjects(status: &Status) -> Vec<&str> {
    let mut subjects = Vec::from_iter(status.findings.iter().map(|finding| finding.subject.as_str()));
    subjects.sort_unstable();
    subjects
}

#[test]
fn the_example_log_gives_both_endpoints_as_likely() -> Result<()> {
    let output = run(&["diagnose", "--logs", EXAMPLE_LOG, "-o", "json"])?;
    let status = Status::parse(&output.stdout)?;
    assert_eq!((output.code, subjects(&status)), (1, vec!["VpcEndpoint/ssm", "VpcEndpoint/sts"]), "{status:?}");
    assert!(status.findings.iter().all(|finding| finding.confidence == "Likely"), "{status:?}");
    Ok(())
}

#[test]
fn a_log_is_read_as_people_paste_it() -> Result<()> {
    let log = fs::read_to_string(tools::repository().join(EXAMPLE_LOG))?;
    let prefix = "[pod/karpenter-7d49c6b850-t8kqp/controller] 2026-03-09T02:16:12.884120391Z";
    let decorated: String = log.lines().map(|line| format!("{prefix} \x1b[31m{line}\x1b[0m\r\n")).collect();
    let (code, status) = triage([b"\xef\xbb\xbfhere is my log \xff\r\n", decorated.as_bytes()].concat())?;
    assert_eq!((code, subjects(&status)), (1, vec!["VpcEndpoint/ssm", "VpcEndpoint/sts"]), "{status:?}");
    Ok(())
}

#[test]
fn a_log_without_errors_proves_no_health() -> Result<()> {
    let (code, status) = triage(r#"{"level":"INFO","message":"launched nodeclaim"}"#)?;
    assert_eq!((code, status.condition("Ready").status.as_str()), (3, "Unknown"));
    expect::refusal(&run(&["diagnose", "--logs", "absent.log"])?, &["absent.log"]);
    Ok(())
}

#[test]
fn the_text_report_leads_with_the_cluster_and_the_verdict_and_has_no_colour_in_a_pipe() -> Result<()> {
    let report = run(&["diagnose", "--from", EXAMPLE_SNAPSHOT])?;
    assert_eq!((report.code, report.stderr.as_str()), (1, ""));
    assert!(!report.stdout.contains('\x1b'), "{:?}", report.stdout);
    let lines = Vec::from_iter(report.stdout.lines());
    assert!(["demo", "us-west-2", "111122223333"].iter().all(|part| lines[0].contains(part)), "{}", report.stdout);
    assert!(lines[1].to_lowercase().contains("not ready") && lines.len() <= 24, "{}", report.stdout);
    for words in ["PodIdentityAssociationMismatch", "ec2:DescribeImages", "explain PodIdentityAssociationMismatch"] {
        assert!(report.stdout.contains(words), "{words:?} is not in {}", report.stdout);
    }
    Ok(())
}

#[test]
fn explain_lists_the_reasons_and_prints_a_page() -> Result<()> {
    assert!(run(&["explain"])?.success()?.contains("VpcEndpointMissing"));
    assert!(run(&["explain", "VpcEndpointMissing"])?.success()?.contains("endpoint"));
    expect::refusal(&run(&["explain", "NoSuchReason"])?, &["NoSuchReason"]);
    Ok(())
}

#[test]
fn a_wrong_call_exits_with_2() -> Result<()> {
    for flags in [["--upgrade-to", "next"], ["--skip-sources", "kubernetes"], ["--fail-on", "anything"]] {
        let output = run(&[&["diagnose", "--from", EXAMPLE_SNAPSHOT], &flags[..]].concat())?;
        assert!(output.code == 2 && output.stderr.contains(flags[1]), "{output:#?}");
    }
    Ok(())
}
