//! `make upgrade-from`: upgrades a running install of an earlier commit by the commands in the changelog.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use e2e::product::{DEFAULT_HEALTH, HISTORIES};
use e2e::{Operator, Rig, Status, World, process, scenarios, tools, wait};
use serde_json::{Value, json};

const NAME: &str = "karpenter-health";
/// Events are sent after the status that they tell of.
const TIME_FOR_EVENTS: Duration = Duration::from_secs(3);

struct Release {
    checkout: PathBuf,
    binary: PathBuf,
}

fn main() -> Result<()> {
    let Ok([checkout, binary]) = <[_; 2]>::try_from(Vec::from_iter(env::args().skip(1).map(PathBuf::from))) else {
        bail!("usage: upgrade-from CHECKOUT BINARY");
    };
    let (old, mut rig, mut failures) = (Release { checkout, binary }, Rig::start(&World::default())?, 0);
    let others = [
        ("recreated-role", scenarios::recreated_role()),
        ("cni-without-permissions", scenarios::cni_without_permissions()),
        ("misdirected-webhook", scenarios::misdirected_webhook()),
        ("crds-left-behind", scenarios::crds_left_behind()),
    ];
    for (name, world) in scenarios::examples().into_iter().chain(others) {
        rig.reset(&world)?;
        let outcome = upgrade(&rig, &old);
        failures += usize::from(outcome.is_err());
        println!(
            "{}",
            outcome.map_or_else(|why| format!("FAIL {name}: {why:#}"), |ready| format!("ok   {name}: {ready}"))
        );
    }
    ensure!(failures == 0, "{failures} upgrades failed");
    Ok(())
}

/// Gives the reason of `Ready`.
fn upgrade(rig: &Rig, old: &Release) -> Result<String> {
    install(rig, &old.checkout)?;
    let mut operator = start(rig, &old.binary)?;
    let before = what_must_last(rig)?;
    let ensure_unchanged = |when: &str| {
        let now = what_must_last(rig)?;
        ensure!(now == before, "{when}, {before:#} became {now:#}");
        Ok(())
    };

    operator.process.terminate()?;
    operator = start(rig, &tools::binary()?)?;
    ensure_unchanged("with only the image changed")?;

    operator.process.terminate()?;
    operator = start(rig, &old.binary)?;
    ensure_unchanged("with the image rolled back")?;

    shell(rig, &commands_of_the_changelog()?)?;
    ensure_unchanged("with the old pod under the new CRD and chart")?;

    operator.process.terminate()?;
    rig.cluster.forget_requests()?;
    let _operator = start(rig, &tools::binary()?)?;
    ensure_unchanged("after the upgrade")?;
    wait::until_true("the history to begin", || Ok(!rig.cluster.list(HISTORIES)?.is_empty()))?;
    let forbidden = rig.cluster.requests()?.into_iter().filter(|request| request.code == 403);
    let forbidden = Vec::from_iter(forbidden.map(|request| request.uri));
    ensure!(forbidden.is_empty(), "the upgraded chart does not allow {forbidden:?}");
    Ok(rig.status()?.condition("Ready").reason)
}

fn install(rig: &Rig, checkout: &Path) -> Result<()> {
    let chart = checkout.join("charts").join(NAME).display().to_string();
    let namespaces = format!("--set=karpenterNamespaces={{{}}}", rig.world().controller.namespace);
    let values = ["--set=image.repository=local", &namespaces];
    rig.helm(&[&["install", NAME, &chart, "--namespace", NAME, "--create-namespace"][..], &values].concat())?;
    let role = r#"--role-name "karpenter-health-$CLUSTER""#;
    shell(rig, &format!("aws iam get-role {role} || aws iam create-role {role} --assume-role-policy-document '{{}}'"))?;
    let spec = json!({"interval": "10m", "ignore": [{"reason": "PricingUnavailable"}]});
    wait::until("the CRD to be served", || rig.create_health("default", spec.clone()))
}

/// With no rights but those of the installed ServiceAccount.
fn start(rig: &Rig, binary: &Path) -> Result<Operator> {
    Operator::start(rig.as_installed(rig.command(binary))?, rig.folder())
}

fn commands_of_the_changelog() -> Result<String> {
    let changelog = fs::read_to_string(tools::repository().join("CHANGELOG.md"))?;
    let block = changelog.split("```").nth(1).and_then(|block| block.strip_prefix("sh"));
    Ok(block.context("the changelog has no commands")?.into())
}

fn shell(rig: &Rig, script: &str) -> Result<()> {
    let folders = [tools::binary()?.with_file_name(""), tools::repository().join(".tools/bin"), "/usr/bin".into()];
    let mut shell = rig.command("/bin/sh");
    shell.env("PATH", env::join_paths(folders)?).env("KUBECONFIG", rig.cluster.admin_kubeconfig());
    shell.env("CLUSTER", "demo").env("ACCOUNT", "111122223333").current_dir(tools::repository());
    process::run(shell.args(["-ec", script]))?.success().map(drop)
}

/// The object, its verdict and its Events, once the operator that runs has made a check.
fn what_must_last(rig: &Rig) -> Result<Value> {
    let Status { conditions, findings, .. } = rig.reconcile()?;
    thread::sleep(TIME_FOR_EVENTS);
    let object = rig.cluster.get(DEFAULT_HEALTH)?;
    let conditions = conditions.iter().map(|it| json!([it.kind, it.status, it.reason, it.last_transition_time]));
    let findings = findings.iter().map(|it| json!([it.reason, it.severity, it.subject, it.since]));
    Ok(json!({
        "identity": [object["metadata"]["uid"], object["metadata"]["generation"]],
        "spec": object["spec"],
        "conditions": Vec::from_iter(conditions),
        "findings": Vec::from_iter(findings),
        "events": Vec::from_iter(rig.events()?.iter().map(|it| json!([it.kind, it.reason, it.series]))),
    }))
}
