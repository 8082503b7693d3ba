//! Logs, snapshots and proposed changes, from files or standard input.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use karpenter_health_change::{MAX_INPUT_BYTES, Proposal};
use karpenter_health_cluster::{MAX_SNAPSHOT_BYTES, Snapshot};

use crate::exports;

const MAX_FOLDER_DEPTH: usize = 16;

/// PowerShell's `>` writes UTF-16, and editors add a BOM.
fn open(path: &Path) -> io::Result<impl Read> {
    let bytes: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = BufReader::new(bytes);
    let bytes: Box<dyn Read> =
        if infer::archive::is_gz(bytes.fill_buf()?) { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// It stops one byte past the limit.
fn read_up_to(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = open(path).and_then(|text| text.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}

pub fn logs(path: &Path) -> Result<Snapshot> {
    let entries = open(path).and_then(exports::read).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Snapshot::of_pasted_text(entries, jiff::Timestamp::now()))
}

pub fn snapshot(path: &Path) -> Result<Snapshot> {
    Snapshot::from_json(&read_up_to(path, MAX_SNAPSHOT_BYTES)?)
        .with_context(|| format!("cannot use {}", path.display()))
}

pub fn proposal(paths: &[PathBuf]) -> Result<Proposal> {
    let (mut proposal, mut room) = (Proposal::default(), MAX_INPUT_BYTES);
    for path in paths {
        let is_folder = path.is_dir();
        let files = if is_folder {
            manifests_in(path).with_context(|| format!("cannot read {}", path.display()))?
        } else {
            vec![path.clone()]
        };
        ensure!(!files.is_empty(), "{} holds no file that ends in .yaml, .yml or .json", path.display());
        for file in files {
            let (bytes, name) =
                (read_up_to(&file, room)?, if file == Path::new("-") { Path::new("standard input") } else { &file });
            room = room
                .checked_sub(bytes.len())
                .with_context(|| format!("with {}, the input is over its limit of 128 MiB", name.display()))?;
            let name_in_folder = is_folder.then(|| file.strip_prefix(path).unwrap_or(&file).to_string_lossy());
            proposal
                .add(&bytes, name_in_folder.as_deref())
                .with_context(|| format!("cannot use {}", name.display()))?;
        }
    }
    ensure!(!proposal.is_empty(), "the input holds no object and no plan; the command before this one may have failed");
    Ok(proposal)
}

/// In the order of their names, without what is hidden.
fn manifests_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
    {
        let entry = entry?;
        ensure!(entry.depth() <= MAX_FOLDER_DEPTH, "its folders are nested over {MAX_FOLDER_DEPTH} deep");
        let is_manifest = entry
            .path()
            .extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)));
        files.extend((is_manifest && entry.file_type().is_file()).then(|| entry.into_path()));
    }
    Ok(files)
}
