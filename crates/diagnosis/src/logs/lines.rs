/// The rest of a longer line is dropped.
pub const MAX_LINE_BYTES: usize = 64 << 10;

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
                each(&self.partial);
                self.partial.clear();
            } else if !(piece.is_empty() && self.after_cr && chunk[end] == b'\n') {
                each(&piece[..piece.len().min(MAX_LINE_BYTES)]);
            }
            self.after_cr = chunk[end] == b'\r';
            start = end + 1;
        }
        self.keep(&chunk[start..]);
    }

    pub fn finish(self, mut each: impl FnMut(&[u8])) {
        if !self.partial.is_empty() {
            each(&self.partial);
        }
    }

    fn keep(&mut self, piece: &[u8]) {
        let room = MAX_LINE_BYTES - self.partial.len();
        self.partial.extend_from_slice(&piece[..piece.len().min(room)]);
    }
}
