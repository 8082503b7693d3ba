//! Each fix is pasted into a shell as the report prints it. Its finding must clear, and no other may come.

use std::fs;
use std::sync::MutexGuard;

use anyhow::{Result, ensure};
use e2e::live::{items, text};
use e2e::{Rig, Status, World, tools};

use crate::faults::{Case, cases};
use crate::tofu::Tofu;
use crate::{isolated_rig, shell};

const DEPLOYMENTS: &str = "/apis/apps/v1/deployments?labelSelector=app.kubernetes.io/name%3Dkarpenter";

/// Reasons whose examples hold a command that is not pasted here, and why.
const NOT_PASTED: [(&str, &str); 7] = [
    ("PermissionsBoundaryDenies", "it gives statements for the owner of the boundary to add"),
    ("CrdMissing", "Helm would fetch a chart from a public registry"),
    ("CrdVersionSkew", "Helm would fetch a chart from a public registry"),
    ("ControllerRoleNotFound", "the reader first chooses a role; the restart is that of other cases"),
    ("IrsaRoleInOtherAccount", "the reader first chooses a role; the restart is that of other cases"),
    ("ProvisioningStalled", "its cause is unknown, so no command can be shown to clear it"),
    ("Undetermined", "its cause is unknown, so no command can be shown to clear it"),
];

/// Commands with one of these words change nothing.
const ONLY_LOOKS: [&str; 5] = [" describe", " get-", " list", " logs ", " why "];

fn broken(case: &Case) -> Result<MutexGuard<'static, Rig>> {
    let rig = isolated_rig(&case.world)?;
    (case.prepare)(&rig)?;
    Ok(rig)
}

/// The commands of each finding in a text report, but for `why`, which only explains. A policy's quotes keep a command
/// going over several lines.
fn commands(report: &str) -> Vec<String> {
    let of_finding = |finding: &str| {
        let mut script = String::new();
        for line in finding.lines() {
            let is_open = shlex::split(&script).is_none();
            if is_open || (line.starts_with(&" ".repeat(14)) && !line.contains("karpenter-health ")) {
                script += &format!("{line}\n");
            }
        }
        script
    };
    report.split("\n\n").map(of_finding).filter(|script| !script.is_empty()).collect()
}

fn hcl(rig: &Rig) -> Result<String> {
    let status = rig.diagnose(&["--fix-as", "terraform"])?;
    let (mut hcl, mut is_yaml) = (String::new(), false);
    for line in status.findings.iter().flat_map(|finding| finding.fix.lines()) {
        let code = line.strip_prefix("  ");
        is_yaml = code.is_some_and(|code| is_yaml || (code.starts_with("# In ") && code.ends_with(':')));
        let stays_a_command =
            |code: &&str| ["kubectl ", "sleep ", "karpenter-health "].iter().any(|program| code.starts_with(program));
        hcl.extend(code.filter(|code| !is_yaml && !stays_a_command(code)).map(|code| format!("{code}\n")));
    }
    Ok(hcl)
}

#[test]
fn each_reason_whose_example_changes_something_has_a_case() -> Result<()> {
    let covered = Vec::from_iter(cases().iter().flat_map(|case| case.reasons).copied());
    let mut uncovered = Vec::new();
    for example in fs::read_dir(tools::repository().join("crates/diagnosis/pinned"))? {
        let path = example?.path();
        let changes = |line: &str| line.starts_with("  ") && !ONLY_LOOKS.iter().any(|word| line.contains(word));
        let reason = path.file_stem().unwrap().to_string_lossy().into_owned();
        if fs::read_to_string(&path)?.lines().any(changes) && !covered.contains(&reason.as_str()) {
            uncovered.push(reason);
        }
    }
    uncovered.retain(|reason| !NOT_PASTED.iter().any(|(excused, _)| excused == reason));
    assert!(uncovered.is_empty(), "{uncovered:?} need a case in faults/");
    Ok(())
}

#[test]
fn each_fix_clears_its_finding_in_either_order() -> Result<()> {
    let mut failures = Vec::new();
    for case in cases() {
        for is_backwards in [false, true].into_iter().take(case.reasons.len()) {
            failures.extend(paste(&case, is_backwards).err().map(|error| format!("{:?}: {error:#}", case.reasons)));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    Ok(())
}

/// The rig has one Kubernetes, which is too new for the releases that convert their objects.
fn reasons(status: &Status) -> Vec<&str> {
    let all = [status.errors(), status.warnings()].concat();
    all.into_iter().filter(|reason| *reason != "KubernetesVersionUnsupported").collect()
}

fn paste(case: &Case, is_backwards: bool) -> Result<()> {
    let mut rig = broken(case)?;
    let before = rig.diagnose(&[])?;
    ensure!(reasons(&before) == case.reasons, "at first there is {:#?}", before.findings);
    let (deployment, mut scripts) = (rig.cluster.list(DEPLOYMENTS)?, commands(&rig.run(&["diagnose"])?.stdout));
    ensure!(scripts.len() == case.reasons.len(), "a fix is no command: {:#?}", before.findings);
    if is_backwards {
        scripts.reverse();
    }
    for script in &scripts {
        let blank = (case.blank)(&rig);
        shell(&rig, &script.replace("'<ids>'", &blank).replace("'<role ARN>'", &blank))?;
    }
    let edited = rig.cluster.list(DEPLOYMENTS)?;
    if edited != deployment {
        let [old, new] = [&deployment, &edited].map(|each| items(&each[0], "/spec/template/spec/containers/0/env"));
        let set = new.iter().filter(|variable| !old.contains(variable));
        rig.change_cluster(|world| {
            world
                .controller
                .env
                .extend(set.map(|variable| (text(variable, "/name").into(), text(variable, "/value").into())));
            world.controller.rollout += 1;
            world.controller.log.clear();
            (case.new_pods)(world);
        })?;
    }
    (case.react)(&mut rig)?;
    let after = rig.diagnose(&[])?;
    ensure!(reasons(&after).is_empty() && after.unchecked().is_empty(), "{scripts:#?} left {:#?}", after.findings);
    Ok(())
}

#[test]
fn each_fix_as_terraform_is_valid() -> Result<()> {
    let (folder, mut modules) = (tempfile::tempdir()?, String::new());
    for (number, case) in cases().iter().enumerate() {
        let rig = broken(case)?;
        let hcl = hcl(&rig)?.replace("<role ARN>", &(case.blank)(&rig));
        let module = folder.path().join(number.to_string());
        assert_eq!(hcl.contains("resource \""), case.has_resource, "{:?}: {hcl}", case.reasons);
        fs::create_dir(&module)?;
        fs::write(module.join("main.tf"), &hcl)?;
        modules += &format!("module \"case_{number}\" {{ source = {module:?} }}\n");
    }
    Tofu::init(&*isolated_rig(&World::default())?, &modules)?.run(&["validate"]).map(drop)
}
