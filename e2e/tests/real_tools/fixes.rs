//! Each fix is pasted into a shell as the report prints it. Its finding must clear, and no other may come.

use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use e2e::live::{items, text};
use e2e::{Rig, World, process, tools};

use crate::faults::{Case, cases};
use crate::isolated_rig;
use crate::tofu::Tofu;

const DEPLOYMENTS: &str = "/apis/apps/v1/deployments?labelSelector=app.kubernetes.io/name%3Dkarpenter";

/// The commands of each finding in a text report. A policy's quotes keep a command going over several lines.
fn commands(report: &str) -> Vec<String> {
    let of_finding = |finding: &str| {
        let mut script = String::new();
        for line in finding.lines() {
            let is_open = shlex::split(&script).is_none();
            if is_open || line.starts_with(&" ".repeat(14)) {
                script += &format!("{line}\n");
            }
        }
        script
    };
    report.split("\n\n").map(of_finding).filter(|script| !script.is_empty()).collect()
}

fn hcl(rig: &Rig) -> Result<String> {
    let status = rig.diagnose(&["--fix-as", "terraform"])?;
    let indented =
        status.findings.iter().flat_map(|finding| finding.fix.lines()).filter_map(|line| line.strip_prefix("  "));
    Ok(Vec::from_iter(indented.filter(|line| !line.starts_with("kubectl"))).join("\n"))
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

fn paste(case: &Case, is_backwards: bool) -> Result<()> {
    let mut rig = isolated_rig(&case.world)?;
    let before = rig.diagnose(&[])?;
    ensure!([before.errors(), before.warnings()].concat() == case.reasons, "at first there is {:#?}", before.findings);
    let (deployment, mut scripts) = (rig.cluster.list(DEPLOYMENTS)?, commands(&rig.run(&["diagnose"])?.stdout));
    ensure!(scripts.len() == case.reasons.len(), "a fix is no command: {:#?}", before.findings);
    if is_backwards {
        scripts.reverse();
    }
    for script in &scripts {
        let mut shell = rig.command("/bin/sh");
        shell.env("PATH", tools::repository().join(".tools/bin")).args(["-ec", script]);
        process::run(&mut shell)?.success().with_context(|| script.clone())?;
        // kubectl refuses to restart a workload twice within one second.
        if script.contains("rollout restart") {
            thread::sleep(Duration::from_secs(1));
        }
    }
    let edited = rig.cluster.list(DEPLOYMENTS)?;
    if edited != deployment {
        let variables = items(&edited[0], "/spec/template/spec/containers/0/env");
        rig.change_cluster(|world| {
            for (name, value) in &mut world.controller.env {
                let stated = variables.iter().find(|variable| variable["name"] == **name);
                *value = stated.map_or("", |variable| text(variable, "/value")).into();
            }
            world.controller.rollout += 1;
            world.controller.log.clear();
            (case.new_pods)(world);
        })?;
    }
    let after = rig.diagnose(&[])?;
    ensure!(after.findings.is_empty() && after.unchecked().is_empty(), "{scripts:#?} left {:#?}", after.findings);
    Ok(())
}

#[test]
fn each_fix_as_terraform_is_valid() -> Result<()> {
    let (folder, mut modules) = (tempfile::tempdir()?, String::new());
    for (number, case) in cases().iter().enumerate() {
        let (hcl, module) = (hcl(&*isolated_rig(&case.world)?)?, folder.path().join(number.to_string()));
        assert_eq!(hcl.contains("resource "), !case.is_in_kubernetes, "{:?}: {hcl}", case.reasons);
        fs::create_dir(&module)?;
        fs::write(module.join("main.tf"), if case.is_in_kubernetes { "" } else { &hcl })?;
        modules += &format!("module \"case_{number}\" {{ source = {module:?} }}\n");
    }
    Tofu::init(&*isolated_rig(&World::default())?, &modules)?.run(&["validate"]).map(drop)
}
