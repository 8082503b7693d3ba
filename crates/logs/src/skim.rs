//! The quick first pass over a long log, which leaves out the lines that cannot change its digest.

use std::{
    io::{self, Read},
    mem,
};

use crate::{
    LineSplitter,
    record::{is_karpenters_own, is_routine},
};

const BATCH_BYTES: usize = 64 << 10;

/// A large `Vec` starts 16 bytes into a page, and AMD's Zen 3 takes four times as long to copy a file there.
#[repr(align(4096))]
struct Pages([u8; 64 << 10]);

/// Hands on the lines that matter in batches, each line ended by LF.
pub fn skim(mut text: impl Read, mut hand_on: impl FnMut(Vec<u8>)) -> io::Result<()> {
    let (mut batch, mut follows_routine) = (Vec::new(), false);
    let mut keep = |line: &[u8]| {
        let routine = is_karpenters_own(line) && is_routine(line);
        // The first routine line of a run ends the record before it, and the others do nothing.
        if !(routine && follows_routine) {
            batch.extend_from_slice(line);
            batch.push(b'\n');
            if batch.len() >= BATCH_BYTES {
                hand_on(mem::take(&mut batch));
            }
        }
        follows_routine = routine;
    };
    let (mut splitter, mut buffer) = (LineSplitter::default(), Pages([0; _]));
    loop {
        match text.read(&mut buffer.0) {
            Ok(0) => break,
            Ok(length) => splitter.feed(&buffer.0[..length], &mut keep),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    splitter.finish(keep);
    hand_on(batch);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read};

    use jiff::Timestamp;

    use crate::{Digest, Triage};

    fn json(level: &str, message: &str) -> String {
        format!(
            r#"{{"level":"{level}","time":"2026-03-09T02:16:12.884Z","logger":"controller","message":"{message}"}}"#
        )
    }

    #[test]
    fn a_skimmed_log_gives_what_every_line_gives() {
        let kinds = [
            json("INFO", "launched nodeclaim"),
            json("DEBUG", "discovered subnets"),
            json("INFO", "no nodepools found"),
            json("ERROR", "the launch failed"),
            "Error: the call failed".into(),
            "  as it was denied".into(),
            String::new(),
        ];
        // Many batches, and every kind of line after every other.
        let mut random = fastrand::Rng::with_seed(1);
        let lines = Vec::from_iter((0..6000).map(|_| kinds[random.usize(..kinds.len())].as_str()));
        let mut whole = Digest::default();
        lines.iter().for_each(|line| whole.push(line.as_bytes(), Timestamp::UNIX_EPOCH));
        assert!(whole.entries().len() >= 4);
        assert_eq!(Triage::default().read_to_end(lines.join("\n").as_bytes()).unwrap(), whole.entries());
    }

    #[test]
    fn a_read_that_fails_midway_is_an_error() {
        struct Broken;
        impl Read for Broken {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(io::Error::other("the disk is gone"))
            }
        }
        let start = "Error: the call failed\n".repeat(6000);
        let error = Triage::default().read_to_end(start.as_bytes().chain(Broken)).unwrap_err();
        assert_eq!(error.to_string(), "the disk is gone");
    }
}
