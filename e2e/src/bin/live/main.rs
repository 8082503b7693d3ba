//! `make live`: plays scenarios against the real Karpenter, several at once, each worker in namespaces of its own.

mod fault;
mod figures;
mod runner;
mod scenario;
mod scenarios;
mod worker;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

fn main() -> Result<ExitCode> {
    match Vec::from_iter(env::args().skip(1)).as_slice() {
        [role, folder, number] if role == worker::ARGUMENT => {
            worker::work(Path::new(folder), number == "0").map(|()| ExitCode::SUCCESS)
        }
        _ => runner::run(),
    }
}
