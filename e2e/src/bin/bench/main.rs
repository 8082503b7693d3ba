//! `make bench`: measures the binary against the targets of `docs/performance.md`.

mod check;
mod churn;
mod cold;
mod cost;
mod crowded;
mod endings;
mod fleet;
mod idle;
mod logs;
mod objects;
mod reaction;
mod repository;
mod savings;
mod scale;
mod sheet;
mod silence;
mod size;
mod throttled;
mod waiting;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use self::sheet::Sheet;

type Measure = fn(&mut Sheet) -> Result<()>;

const ROWS: [(&str, Measure); 16] = [
    ("cold", cold::measure),
    ("scale", scale::measure),
    ("waiting", waiting::measure),
    ("crowded", crowded::measure),
    ("reaction", reaction::measure),
    ("idle", idle::measure),
    ("churn", churn::measure),
    ("endings", endings::measure),
    ("logs", logs::measure),
    ("check", check::measure),
    ("repository", repository::measure),
    ("savings", savings::measure),
    ("silence", silence::measure),
    ("objects", objects::measure),
    ("throttled", throttled::measure),
    ("size", size::measure),
];

fn main() -> Result<ExitCode> {
    let (wanted, names) = (Vec::from_iter(std::env::args().skip(1)), ROWS.map(|(name, _)| name));
    for name in &wanted {
        ensure!(names.contains(&name.as_str()), "there is no row {name:?}: the rows are {}", names.join(", "));
    }
    let mut sheet = Sheet::default();
    for (name, measure) in ROWS {
        if wanted.is_empty() || wanted.iter().any(|each| each == name) {
            println!("{name}");
            measure(&mut sheet).with_context(|| format!("measuring {name}"))?;
        }
    }
    Ok(if sheet.all_met() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
