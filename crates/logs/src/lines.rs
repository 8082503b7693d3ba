use std::borrow::Cow;

/// A longer line is cut, and ends with a mark that says so.
pub const MAX_LINE_BYTES: usize = 64 << 10;
const CUT_MARK: &[u8] = b" [the line was cut at 64 KiB]";

pub(super) fn capped(line: &[u8]) -> Cow<'_, [u8]> {
    if line.len() <= MAX_LINE_BYTES {
        return line.into();
    }
    [&line[..MAX_LINE_BYTES - CUT_MARK.len()], CUT_MARK].concat().into()
}

pub(super) fn was_cut(line: &[u8]) -> bool {
    line.ends_with(CUT_MARK)
}

/// Cuts chunks into lines ended by LF, CRLF or CR, without ever holding more than one capped line.
#[derive(Default)]
pub struct LineSplitter {
    partial: Vec<u8>,
    after_cr: bool,
}

impl LineSplitter {
    pub fn feed(&mut self, chunk: &[u8], mut each: impl FnMut(&[u8])) {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', chunk) {
            let piece = &chunk[start..end];
            if !self.partial.is_empty() {
                self.keep(piece);
                each(&capped(&self.partial));
                self.partial.clear();
            } else if !(piece.is_empty() && self.after_cr && chunk[end] == b'\n') {
                each(&capped(piece));
            }
            self.after_cr = chunk[end] == b'\r';
            start = end + 1;
        }
        self.keep(&chunk[start..]);
    }

    pub fn finish(self, mut each: impl FnMut(&[u8])) {
        if !self.partial.is_empty() {
            each(&capped(&self.partial));
        }
    }

    fn keep(&mut self, piece: &[u8]) {
        // One byte more shows that the line is too long.
        let room = MAX_LINE_BYTES + 1 - self.partial.len();
        self.partial.extend_from_slice(&piece[..piece.len().min(room)]);
    }
}
