//! The namespaces that keep the live rig in: loopback is its only network, and its processes end with it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::process::{OnExit, Process};

/// Each service that Karpenter calls, by its VPC endpoint's name, and the host name that it dials.
pub(crate) const AWS_HOSTS: [(&str, &str); 7] = [
    ("ec2", "ec2.us-west-2.amazonaws.com"),
    ("eks", "eks.us-west-2.amazonaws.com"),
    ("iam", "iam.amazonaws.com"),
    ("pricing", "api.pricing.us-east-1.amazonaws.com"),
    ("sqs", "sqs.us-west-2.amazonaws.com"),
    ("ssm", "ssm.us-west-2.amazonaws.com"),
    ("sts", "sts.us-west-2.amazonaws.com"),
];

/// The loopback address of the host at this place in [`AWS_HOSTS`].
pub(super) fn aws_address(place: usize) -> String {
    format!("127.80.0.{}", place + 1)
}

/// A command that runs `program` in new namespaces. Killing it ends everything that `program` started.
pub fn isolated(program: &Path) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]);
    command.args(["sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]).arg(program);
    command
}

/// Karpenter listens on every interface and dials AWS's host names, so it may run nowhere else.
pub(super) fn ensure_isolated() -> Result<()> {
    let devices = fs::read_to_string("/proc/net/dev")?;
    let names = Vec::from_iter(devices.lines().filter_map(|line| Some(line.split_once(':')?.0.trim())));
    ensure!(names == ["lo"], "the live rig runs only where loopback is the one interface, and here are {names:?}");
    Ok(())
}

/// The view of the world that a container has: its pod's host name, and the rig's name service.
pub(super) fn in_pod(pod: &str, folder: &Path, program: &Path) -> Result<Command> {
    const SET_UP: &str = r#"hostname "$1" && mount --bind hosts /etc/hosts &&
        mount --bind resolv.conf /etc/resolv.conf && exec "$2""#;
    let mut command = Command::new("unshare");
    command.env_clear().env("PATH", std::env::var_os("PATH").context("PATH is not set")?).current_dir(folder);
    command.args(["--uts", "--mount", "sh", "-c", SET_UP, "sh", pod]).arg(program);
    Ok(command)
}

/// Makes AWS's names resolve for pods, or not. Nothing listens where they look other names up.
pub(super) fn serve_names(folder: &Path, is_up: bool) -> Result<()> {
    let known = AWS_HOSTS.iter().enumerate().filter(|_| is_up);
    let hosts: String = known.map(|(place, (_, host))| format!("{} {host}\n", aws_address(place))).collect();
    fs::write(folder.join("resolv.conf"), "nameserver 127.77.0.10\n")?;
    Ok(fs::write(folder.join("hosts"), format!("127.0.0.1 localhost\n{hosts}"))?)
}

/// Runs `program` to its end in new namespaces, with this process's terminal.
pub fn run_isolated(program: &Path, argument: &str) -> Result<bool> {
    // What runs inside is killed without a chance to clean up.
    let folder = tempfile::tempdir()?;
    let _remover = OnExit::remove(folder.path())?;
    let mut process = Process::spawn(isolated(program).arg(argument).env("TMPDIR", folder.path()))?;
    Ok(process.wait(Duration::MAX)?.success())
}
