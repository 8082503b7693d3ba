//! Logs and snapshots, from files or standard input.

use std::path::Path;

use anyhow::{Context, Result};
use karpenter_health_cluster::{MAX_SNAPSHOT_BYTES, Snapshot};
use karpenter_health_render::file::{open, read_up_to};

use crate::exports;

pub fn logs(path: &Path) -> Result<Snapshot> {
    let entries = open(path).and_then(exports::read).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Snapshot::of_pasted_text(entries, jiff::Timestamp::now()))
}

pub fn snapshot(path: &Path) -> Result<Snapshot> {
    Snapshot::from_json(&read_up_to(path, MAX_SNAPSHOT_BYTES)?)
        .with_context(|| format!("cannot use {}", path.display()))
}
