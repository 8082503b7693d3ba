//! Prints seeded policy and request pairs with this crate's verdicts, one JSON object a line, for
//! `conformance/iam-simulate` to check. Usage: `conformance_cases COUNT SEED`.

mod case;
mod conditions;
mod statements;

use std::error::Error;
use std::io::{self, BufWriter, Write};

use case::Case;
use fastrand::Rng;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<u64> = std::env::args().skip(1).map(|text| text.parse()).collect::<Result<_, _>>()?;
    let [count, seed] = arguments[..] else { return Err("usage: conformance_cases COUNT SEED".into()) };
    let mut rng = Rng::with_seed(seed);
    let mut out = BufWriter::new(io::stdout().lock());
    for number in 0..count {
        let case = match number % 10 {
            0..4 => Case::single_condition(&mut rng),
            4..9 => Case::layered(&mut rng),
            _ => Case::trust(&mut rng),
        };
        let (layer, verdict) = case.verdict()?;
        let line = serde_json::json!({"number": number, "case": case, "layer": layer, "verdict": verdict});
        writeln!(out, "{line}")?;
    }
    Ok(out.flush()?)
}

/// Indexes by `u32`, so that a seed gives the same cases on every word size.
fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..choices.len() as u32) as usize]
}

fn chance(rng: &mut Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}

/// From one to `most` items.
fn several<T>(rng: &mut Rng, most: u32, mut item: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.u32(1..=most)).map(|_| item(rng)).collect()
}

/// Like [`several`], but a lone item often loses its brackets.
fn one_or_many<T: Into<serde_json::Value>>(
    rng: &mut Rng,
    most: u32,
    item: impl FnMut(&mut Rng) -> T,
) -> serde_json::Value {
    let mut items = several(rng, most, item);
    if items.len() == 1 && rng.bool() { items.remove(0).into() } else { items.into() }
}

fn shuffle_case(rng: &mut Rng, text: &str) -> String {
    match rng.u32(..10) {
        0 => text.to_lowercase(),
        1 => text.to_uppercase(),
        _ => text.to_owned(),
    }
}
