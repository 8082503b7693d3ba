//! The `karpenter-health` binary.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow};
use karpenter_health::{
    arguments::{Arguments, Command},
    check,
    cluster::{self, Target},
    diagnose, generated, history, operator,
    output::{self, print},
    savings, status, why,
};
use karpenter_health_cluster::Question;
use karpenter_health_collect::{PolicyScope, command_policy, reader_policy};

fn main() -> ExitCode {
    let outcome = match Arguments::read() {
        Ok(arguments) => run(arguments),
        Err(wrong) if wrong.use_stderr() && Arguments::ask_for_json() => {
            let explained = wrong.to_string();
            Err(anyhow!("{}", explained.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default()))
        }
        Err(wrong) => wrong.exit(),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| output::failure(&error, Arguments::ask_for_json())))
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
        Command::Explain { reason, output } => output::explanation(reason.as_deref(), output)?,
        Command::Crd { output } => print(&generated::crd(output)?)?,
        Command::Schema { output } => print(&output.schema())?,
        Command::IamPolicy { cluster_name, region, account, operator, .. } => {
            let policy = if operator { reader_policy } else { command_policy };
            print(&format!("{:#}\n", policy(&PolicyScope { cluster: cluster_name, region, account })))?;
        }
        Command::Completions { shell } => print(&Arguments::completions(shell))?,
    }
    Ok(0)
}
