//! A model of how Karpenter disrupts and terminates nodes, without I/O. For a node, [`Judge::assess`] says what
//! Karpenter wants of it and gives every blocker, where Karpenter's own Events name only the first.
//!
//! Whether a node that nothing holds is worth consolidating is for `karpenter_consolidation` to say.

mod blocker;
mod budget;
mod judge;

mod pod;

pub use blocker::Blocker;
pub use budget::{Budgets, Reason};
pub use judge::{Assessment, Behaviour, Judge, Sizing, Stage, Want};

pub use pod::{eviction_cost, may_hold_its_node};

/// A duration as Go writes it. None for `Never`, and for what does not parse.
pub fn duration(text: &str) -> Option<jiff::SignedDuration> {
    let units = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let (mut rest, mut seconds) = (text.strip_prefix(['+', '-']).unwrap_or(text), 0.0);
    if rest == "0" {
        return Some(jiff::SignedDuration::ZERO);
    }
    loop {
        let (number, after) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        seconds += number.parse::<f64>().ok()? * units.iter().find(|(name, _)| *name == unit)?.1;
        rest = after;
        if rest.is_empty() {
            return jiff::SignedDuration::try_from_secs_f64(if text.starts_with('-') { -seconds } else { seconds })
                .ok();
        }
    }
}

fn after(time: jiff::Timestamp, span: jiff::SignedDuration) -> jiff::Timestamp {
    time.saturating_add(span).unwrap_or(time)
}

#[test]
fn a_duration_is_what_go_parses() {
    let seconds = |text| duration(text).map(|span| span.as_secs());
    assert_eq!(["0", "90s", "1.5h30m", "-1m"].map(seconds), [0, 90, 7200, -60].map(Some));
    assert_eq!(["", "Never", "24hours", "30min", "1h 30m", "1d", "5", "PT1H"].map(seconds), [None; 8]);
}
