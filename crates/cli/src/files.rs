//! Logs and snapshots, from a file or standard input.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use karpenter_health_diagnosis::{Snapshot, logs, snapshot::MAX_SNAPSHOT_BYTES};

/// PowerShell's `>` writes UTF-16, and editors add a BOM.
fn open(path: &Path) -> io::Result<impl Read> {
    let bytes: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

pub fn logs(path: &Path) -> Result<Snapshot> {
    let entries = open(path).and_then(logs::read).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Snapshot::of_pasted_text(entries, jiff::Timestamp::now()))
}

pub fn snapshot(path: &Path) -> Result<Snapshot> {
    let mut json = Vec::new();
    let read = open(path).and_then(|text| text.take(MAX_SNAPSHOT_BYTES as u64 + 1).read_to_end(&mut json));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Snapshot::from_json(&json).with_context(|| format!("cannot use {}", path.display()))
}
