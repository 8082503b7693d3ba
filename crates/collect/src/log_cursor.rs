//! Tells new lines from those that an overlapping read of the same log has already given.

use jiff::{SignedDuration, Timestamp};

/// Standard output and error are stamped apart, so time can step back a little. A larger step is the clock's.
const CLOCK_STEP: SignedDuration = SignedDuration::from_secs(30);

/// A line's time, and its number among the lines of that time.
pub type Position = (Timestamp, u64);

#[derive(Default)]
pub struct Cursor {
    last: Position,
    /// Where the next read starts. It is never in the future, or that read would skip what is logged until then.
    pub resume_at: Timestamp,
    /// The latest stamp from before the node's clock was set back. Such lines come again with every read.
    wrong_until: Timestamp,
}

impl Cursor {
    /// Returns whether the line with this stamp is new. `position` is that of the line before, in the same read.
    pub fn advance(&mut self, position: &mut Position, time: Timestamp, now: Timestamp) -> bool {
        if time <= self.wrong_until && time.duration_since(now) > CLOCK_STEP {
            return false;
        }
        if position.0.duration_since(time) > CLOCK_STEP {
            if position.0 == self.last.0 {
                (self.wrong_until, self.last) = (position.0, (time, 0));
            }
            *position = (time, 0);
        }
        *position = if time > position.0 { (time, 1) } else { (position.0, position.1 + 1) };
        let is_new = *position > self.last;
        if is_new {
            (self.last, self.resume_at) = (*position, position.0.min(now));
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 10;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn new_lines(cursor: &mut Cursor, read: &[i64]) -> Vec<i64> {
        let mut position = Position::default();
        read.iter().copied().filter(|second| cursor.advance(&mut position, at(*second), at(NOW))).collect()
    }

    #[test]
    fn overlapping_reads_miss_nothing_and_count_nothing_twice() {
        let mut cursor = Cursor::default();
        let reads = [&[1, 2][..], &[1, 2, 2, 3], &[2, 2, 3, 2, 4], &[3, 2, 4]];
        assert_eq!(reads.map(|read| new_lines(&mut cursor, read)).concat(), [1, 2, 2, 3, 2, 4]);
    }

    #[test]
    fn a_line_stamped_ahead_hides_none_that_follow_and_counts_once() {
        let mut cursor = Cursor::default();
        assert_eq!(new_lines(&mut cursor, &[1, 3600]), [1, 3600]);
        assert_eq!(cursor.resume_at, at(NOW));
        assert_eq!(new_lines(&mut cursor, &[3600, 11, 12]), [11, 12]);
        assert_eq!(new_lines(&mut cursor, &[3600, 11, 12, 13]), [13]);
    }
}
