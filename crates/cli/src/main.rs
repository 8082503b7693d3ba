//! The `karpenter-health` binary.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use karpenter_health::{
    arguments::{Arguments, Command},
    check,
    cluster::{self, Target},
    diagnose, generated, history, operator,
    output::{self, print},
    savings, status, why,
};
use karpenter_health_cluster::{Question, text};
use karpenter_health_collect::{PolicyScope, command_policy, reader_policy};
use karpenter_health_report::pages;

/// A wrong call or unusable input. clap exits with it too.
const UNUSABLE: u8 = 2;

fn main() -> ExitCode {
    ExitCode::from(run(Arguments::read()).unwrap_or_else(|error| {
        anstream::eprintln!("error: {}", text::quote(&format!("{error:#}"), 1000));
        UNUSABLE
    }))
}

fn run(Arguments { cluster, command }: Arguments) -> Result<u8> {
    let target = || Target::only(&cluster);
    // A file may be of another cluster than the current context's.
    let context = |from: &Option<PathBuf>| anyhow::Ok(target()?.context_name().filter(|_| from.is_none()));
    match command {
        Command::Diagnose(asked) => return output::verdicts(diagnose::run(&cluster, &asked)?, &asked.reporting),
        Command::Status(asked) => return output::verdicts(status::run(&cluster, &asked)?, &asked.reporting),
        Command::Check(asked) => return output::change(check::run(&target()?, &asked)?, context(&asked.from)?, &asked),
        Command::Why(asked) => {
            return output::answer(why::run(&target()?, &asked)?, context(&asked.source.from)?, asked.output);
        }
        Command::Savings(asked) => {
            return output::savings(savings::run(&target()?, &asked)?, context(&asked.source.from)?, &asked);
        }
        Command::History(asked) => return output::timeline(&history::run(&target()?, &asked)?, &asked),
        Command::Operator { listen } => operator::run(&target()?, listen)?,
        Command::Snapshot { spec, output } => {
            let json = cluster::snapshot(&target()?, &spec.into_spec()?, |_| Question::Everything)?.to_json() + "\n";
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
        Command::IamPolicy { cluster_name, region, account, operator } => {
            let policy = if operator { reader_policy } else { command_policy };
            print(&format!("{:#}\n", policy(&PolicyScope { cluster: cluster_name, region, account })))?;
        }
        Command::Completions { shell } => print(&Arguments::completions(shell))?,
    }
    Ok(0)
}
