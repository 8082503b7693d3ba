//! Text from a file or from standard input, however it was saved.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

/// PowerShell's `>` writes UTF-16, and editors add a BOM.
pub fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let bytes: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = BufReader::new(bytes);
    let bytes: Box<dyn Read> =
        if infer::archive::is_gz(bytes.fill_buf()?) { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// It stops one byte past the limit.
pub fn read_up_to(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = open(path).and_then(|text| text.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}
