//! Holds the tables of Karpenter's releases against what upstream publishes. `UPSTREAM_DATA` names its folder.

mod crds;
mod policies;

use std::{env, error::Error, path::PathBuf, process::ExitCode};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let data = PathBuf::from(env::var_os("UPSTREAM_DATA").ok_or("set UPSTREAM_DATA")?);
    let failures = [policies::failures(&data)?, crds::failures(&data)?].concat();
    failures.iter().for_each(|failure| eprintln!("{failure}"));
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
