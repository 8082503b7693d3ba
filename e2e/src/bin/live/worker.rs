//! One rig, which plays every scenario that no other worker has taken yet.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::Result;
use e2e::live::{CLAIMS, CLASSES, Live, NODES, PODS, POOLS, Stage, recording};
use e2e::product::HEALTHS;
use e2e::{process, tools};
use serde::{Deserialize, Serialize};

use crate::scenario::{self, Scenario};

pub const ARGUMENT: &str = "--worker";

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub passed: bool,
    pub seconds: u64,
    pub note: String,
}

/// A worker takes a scenario by creating this file, and fills it when the scenario is over.
pub fn outcome_file(folder: &Path, scenario: &Scenario) -> PathBuf {
    folder.join(scenario.id().replace('/', "-"))
}

/// The first worker has the first claim on the CPU, and it alone takes the heavy scenarios.
pub fn work(folder: &Path, is_first: bool) -> Result<()> {
    let mut scenarios = scenario::chosen()?;
    scenarios.sort_by_key(|scenario| !scenario.is_heavy);
    if !is_first {
        scenarios.retain(|scenario| !scenario.is_heavy);
        process::run(Command::new("renice").args(["10", &std::process::id().to_string()]))?.success()?;
    }
    let mut stage = Stage::start()?;
    for scenario in scenarios {
        let file = outcome_file(folder, &scenario);
        if fs::File::create_new(&file).is_ok() {
            let started = Instant::now();
            let (passed, note) = match play(&mut stage, &scenario) {
                Ok(()) => (true, String::new()),
                Err(error) => (false, format!(": {error:#}")),
            };
            fs::write(file, serde_json::to_vec(&Outcome { passed, seconds: started.elapsed().as_secs(), note })?)?;
        }
    }
    Ok(())
}

fn play(stage: &mut Stage, scenario: &Scenario) -> Result<()> {
    let mut live = Live::start(stage, &scenario.world)?;
    let played = (scenario.script)(&mut live).and_then(|()| live.ensure_nothing_else_was_said());
    let kept = keep_evidence(&live, scenario)?;
    if played.is_ok() && env::var_os("RECORD").is_some() {
        recording::write(&recording::folder().join(format!("{}.jsonl", scenario.id())), live.steps())?;
    }
    played.map_err(|error| error.context(format!("see {}", kept.display())))
}

fn keep_evidence(live: &Live, scenario: &Scenario) -> Result<PathBuf> {
    let folder = tools::target().join("live").join(scenario.id());
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("karpenter.log"), live.log())?;
    fs::write(folder.join("ready.txt"), live.changes_of_ready())?;
    if let Some(operator) = &live.operator {
        fs::write(folder.join("operator.log"), operator.process.log())?;
    }
    for collection in [HEALTHS, CLASSES, POOLS, CLAIMS, NODES, PODS, "/api/v1/events"] {
        let listed = live.rig.cluster.get(collection).unwrap_or_default();
        let name = collection.rsplit('/').next().unwrap_or_default();
        fs::write(folder.join(format!("{name}.json")), format!("{listed:#}"))?;
    }
    Ok(folder)
}
