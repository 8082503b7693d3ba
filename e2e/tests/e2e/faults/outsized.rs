//! Input of absurd size or spelling still gives a small, valid status.

use std::process::Command;

use anyhow::{Context, Result};
use e2e::world::log;
use e2e::{Rig, Status, World, process};
use serde_json::json;

use super::{NO_CLASS, QUOTA, settled_operator};
use crate::expect;

const MAX_STATUS_BYTES: usize = 100_000;
const MAX_NOTE_BYTES: usize = 1024;

/// The API server has validated the status. It refuses an Event that is too long, so none may be missing.
fn within_limits(rig: &Rig, status: &Status) -> Result<()> {
    assert!(status.json.to_string().len() < MAX_STATUS_BYTES, "{} bytes", status.json.to_string().len());
    assert_eq!(expect::events(rig, status.findings.len())?.len(), status.findings.len());
    for event in rig.events()? {
        assert!(event.message.len() <= MAX_NOTE_BYTES && !event.message.contains(char::is_control), "{event:?}");
    }
    for finding in &status.findings {
        let text = format!("{}{}{}", finding.subject, finding.message, finding.fix.replace('\n', ""));
        assert!(!text.contains(char::is_control), "{finding:#?}");
    }
    Ok(())
}

#[test]
fn a_line_of_ten_megabytes_and_json_nested_without_end() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let _operator = settled_operator(&rig)?;
    rig.log(&log::reconciler_error("disruption", &"é\"\\ ".repeat(2_000_000)));
    rig.log(&format!(r#"{{"level":"ERROR","message":"deep","error":{}"#, r#"[{"a":"#.repeat(100_000)));
    rig.log(&format!(r#"{{"level":"ERROR","message":"deep","error":{}{}}}"#, "[".repeat(9000), "]".repeat(9000)));
    rig.log(&log::quota_exceeded().replace("You have", &"You have ".repeat(5000)));
    within_limits(&rig, &rig.wait_for_errors(&[QUOTA])?)
}

#[test]
fn a_thousand_findings_are_counted_and_the_first_of_them_listed() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let pools =
        (0..1000).filter_map(|number| rig.scene().pool_of_class(&format!("pool-{number}"), &format!("class-{number}")));
    rig.cluster.plant(pools)?;
    let _operator = rig.watch(json!({}))?;
    let status = rig.wait_for_ready("True")?;
    assert_eq!((status.warnings(), &status.json["omittedFindings"]), (vec![NO_CLASS; 50], &json!(950)));
    within_limits(&rig, &status)
}

#[test]
fn a_finding_that_is_pushed_off_the_list_has_not_cleared() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    let pools = (0..50).filter_map(|number| rig.scene().pool_of_class(&format!("pool-{number}"), "retired"));
    rig.cluster.plant(pools)?;
    let _operator = rig.watch(json!({}))?;
    expect::events(&rig, 50)?;

    rig.change(|world| world.controller.pods.clear())?;
    rig.wait_for("a graver finding", |status| status.finding("ControllerScaledToZero").is_ok())?;
    rig.reconcile()?;
    assert_eq!(expect::events(&rig, 51)?[50..], ["Warning ControllerScaledToZero"]);
    Ok(())
}

#[test]
fn names_full_of_quotes_and_control_characters_stay_text() -> Result<()> {
    const WEBHOOK: &str = r#"it's "$(echo run)" `echo run`; echo \.webhook.karpenter.sh"#;
    let rig = Rig::shared(&World::default())?;
    let service = json!({"namespace": "kube-system", "name": "gone"});
    let body = json!({"webhooks": [{"name": "validation.karpenter.sh", "clientConfig": {"service": service}}]});
    let webhook =
        rig.scene().object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", WEBHOOK, body);
    let class = "'\"\u{1b}[2J\u{0}\r\n\u{7}é".repeat(10_000);
    rig.cluster.plant(rig.scene().pool_of_class("odd", &class).into_iter().chain([webhook]))?;

    let _operator = rig.watch(json!({}))?;
    let status = rig.wait_for("both findings", |status| status.warnings() == [NO_CLASS, "StaleAdmissionWebhook"])?;
    within_limits(&rig, &status)?;
    let report = rig.run(&["diagnose"])?.stdout;
    assert!(report.contains(NO_CLASS) && !report.replace('\n', "").contains(char::is_control), "{report:?}");

    let command = status.finding("StaleAdmissionWebhook")?.fix.lines().last().context("there is no command")?;
    let script = format!("kubectl() {{ printf '%s\\n' \"$@\"; }}\n{command}");
    let arguments = process::run(Command::new("/bin/sh").env_clear().args(["-c", &script]))?.success()?;
    assert_eq!(Vec::from_iter(arguments.lines()), ["delete", "validatingwebhookconfiguration", WEBHOOK]);
    Ok(())
}
