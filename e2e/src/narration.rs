//! How the demos tell their story on a terminal.

use std::io::IsTerminal;

use anyhow::{Result, ensure};

use crate::Rig;

pub fn narrate(text: &str) {
    println!("\n{}", styled("36", &format!("# {text}")));
}

/// Shows the command, and what it printed.
pub fn kubectl(rig: &Rig, arguments: &[&str]) -> Result<()> {
    println!("\n{}", styled("1", &format!("$ kubectl {}", arguments.join(" "))));
    print!("{}", rig.kubectl(arguments)?);
    Ok(())
}

/// Runs on the demo's own terminal, so that the report has its colours and its width. It must find a fault.
pub fn diagnose(rig: &Rig) -> Result<()> {
    println!("\n{}", styled("1", "$ karpenter-health diagnose"));
    let terminal = ["TERM", "NO_COLOR"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let end = rig.product()?.envs(terminal).arg("diagnose").status()?;
    ensure!(end.code() == Some(1), "diagnose should have found the fault, but ended with {end}");
    Ok(())
}

fn styled(code: &str, text: &str) -> String {
    let plain = !std::io::stdout().is_terminal() || std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if plain { text.to_owned() } else { format!("\x1b[{code}m{text}\x1b[0m") }
}
