//! The `karpenter-health` binary.

mod arguments;
mod check;
mod cluster;
mod diagnose;
mod exports;
mod files;
mod fixes;
mod fleet;
mod generated;
mod operator;
mod pages;
mod report;
mod status;
mod verdicts;
mod why;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use arguments::{Arguments, Command};
use cluster::Target;
use karpenter_health_cluster::text;
use karpenter_health_collect::{Focus, PolicyScope, reader_policy};

/// A wrong call or unusable input. clap exits with it too.
const UNUSABLE: u8 = 2;

fn main() -> ExitCode {
    run(Arguments::read()).unwrap_or_else(|error| {
        anstream::eprintln!("error: {}", text::quote(&format!("{error:#}"), 1000));
        ExitCode::from(UNUSABLE)
    })
}

fn run(Arguments { cluster, command }: Arguments) -> Result<ExitCode> {
    match command {
        Command::Diagnose(arguments) => return diagnose::run(&cluster, &arguments),
        Command::Status(arguments) => return status::run(&cluster, &arguments),
        Command::Check(arguments) => return check::run(&Target::only(&cluster)?, &arguments),
        Command::Why(arguments) => return why::run(&Target::only(&cluster)?, &arguments),
        Command::Operator { listen } => operator::run(&Target::only(&cluster)?, listen)?,
        Command::Snapshot { spec, output } => {
            let json = cluster::snapshot(&Target::only(&cluster)?, &spec.into_spec()?, |_| Focus::Everything)?
                .to_json()
                + "\n";
            match output {
                Some(path) => {
                    std::fs::write(&path, json).with_context(|| format!("cannot write {}", path.display()))?
                }
                None => print(&json)?,
            }
        }
        Command::Explain { reason } => {
            print(&reason.map_or_else(|| Ok(pages::index()), |reason| pages::page(&reason))?)?
        }
        Command::Crd => print(&generated::crd()?)?,
        Command::IamPolicy { cluster_name, region, account } => {
            print(&format!("{:#}\n", reader_policy(&PolicyScope { cluster: cluster_name, region, account })))?;
        }
        Command::Completions { shell } => print(&Arguments::completions(shell))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A reader that has seen enough, such as `head`, is no error and leaves the exit code as it is.
fn print(text: &str) -> io::Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
