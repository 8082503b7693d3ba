//! What a scenario saw, kept in `e2e/recorded` so that `make test` can replay it without the live rig.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use karpenter_health_cluster::Snapshot;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Live, Verdict};
use crate::{process, product::DEFAULT_HEALTH, tools, wait};

/// A moment of a scenario: what the binary read then, and what it had to make of that.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub verdict: Verdict,
    /// That of the `KarpenterHealth`.
    pub spec: Value,
    /// The file that `karpenter-health snapshot` wrote.
    pub snapshot: Value,
}

impl Step {
    pub(super) fn take(live: &Live, verdict: Verdict) -> Result<Self> {
        let spec = live.rig.cluster.get(DEFAULT_HEALTH)?["spec"].take();
        let mut snapshot: Value = serde_json::from_str(&live.snapshot()?)?;
        // No verdict reads it.

        snapshot["snapshot"].as_object_mut().map(|snapshot| snapshot.remove("baseline"));
        Ok(Self { verdict, spec, snapshot })
    }
}

impl Live<'_> {
    /// What `karpenter-health snapshot` writes now.
    pub fn snapshot(&self) -> Result<String> {
        wait::until("a snapshot in which no read timed out, as one may on a busy machine", || {
            let snapshot = process::run(self.product()?.arg("snapshot"))?.success()?;
            let gaps = Snapshot::from_json(snapshot.as_bytes())?.gaps();
            ensure!(gaps.iter().all(|gap| !gap.message.contains("timed out")), "{gaps:?}");
            Ok(snapshot)
        })
    }

    /// One for each verdict that was expected and given.
    pub fn steps(&self) -> &[Step] {
        &self.verdicts.steps
    }
}

pub fn folder() -> PathBuf {
    tools::repository().join("e2e/recorded")
}

/// Writes one step a line.
pub fn write(file: &Path, steps: &[Step]) -> Result<()> {
    fs::create_dir_all(file.parent().context("a recording needs a folder")?)?;
    let lines = steps.iter().map(|step| Ok(serde_json::to_string(step)? + "\n"));
    Ok(fs::write(file, lines.collect::<Result<String>>()?)?)
}

pub fn read(file: &Path) -> Result<Vec<Step>> {
    fs::read_to_string(file)?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}
