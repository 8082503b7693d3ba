//! Runs the real Karpenter as the container of one pod, and restarts it as a kubelet would.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::kubelets::{Surroundings, now};
use super::namespace;
use super::watch::{items, lock, text};
use crate::http::Http;
use crate::process::{Process, free_port};
use crate::tools;

/// A kubelet's first delay. It doubles the later ones, which would only make scenarios longer.
const BACK_OFF: Duration = Duration::from_secs(10);
/// Karpenter's probe port accepts connections long before it answers them.
const PROBE_TIME: Duration = Duration::from_millis(300);

/// It has the port of the Karpenter that started last.
pub(super) const METRICS_PORT_FILE: &str = "karpenter-metrics-port";

pub(super) struct Container {
    /// The pod, as `namespace/name`.
    name: String,
    run: Option<Run>,
    starts: u32,
    /// When the last run ended, and how, as a container's status has it.
    last_exit: Option<(Instant, Value)>,
}

struct Run {
    process: Process,
    output: BufReader<File>,
    unfinished_line: String,
    started: String,
    probe: Http,
    is_ready: bool,
    memory_limit_kib: u64,
    exit_reason: &'static str,
}

impl Container {
    pub(super) fn new(pod: &Value) -> Self {
        let name = format!("{}/{}", text(pod, "/metadata/namespace"), text(pod, "/metadata/name"));
        Self { name, run: None, starts: 0, last_exit: None }
    }

    /// Passes on its output, notices its exit, and starts it when that is due.
    pub(super) fn tend(&mut self, pod: &Value, around: &Surroundings) -> Result<()> {
        let is_deleted = pod["metadata"]["deletionTimestamp"].is_string();
        let Some(run) = &mut self.run else {
            let is_due = self.last_exit.as_ref().is_none_or(|(at, _)| at.elapsed() > BACK_OFF);
            return if is_due && !is_deleted { self.start(pod, around) } else { Ok(()) };
        };
        // The rig has no control groups, so it holds the process to its limit itself.
        if run.process.memory_kib().is_ok_and(|used| used > run.memory_limit_kib) {
            run.exit_reason = "OOMKilled";
            run.process.signal(libc::SIGKILL)?;
        }
        let exit = run.process.exit_status()?;
        while run.output.read_line(&mut run.unfinished_line)? > 0 && run.unfinished_line.ends_with('\n') {
            around.logs.append(&self.name, &run.unfinished_line);
            lock(&around.transcript).push_str(&std::mem::take(&mut run.unfinished_line));
        }
        if let Some(exit) = exit {
            let code = exit.code().unwrap_or(137);
            let ended =
                json!({"reason": run.exit_reason, "exitCode": code, "startedAt": run.started, "finishedAt": now()});
            (self.run, self.last_exit) = (None, Some((Instant::now(), ended)));
            around.logs.end_container(&self.name);
        } else if !run.is_ready {
            run.is_ready = run.probe.text("GET", "/readyz", None).is_ok();
        }
        Ok(())
    }

    pub(super) fn is_running(&self) -> bool {
        self.run.is_some()
    }

    pub(super) fn signal(&mut self, signal: libc::c_int) -> Result<()> {
        self.run.as_mut().map_or(Ok(()), |run| run.process.signal(signal))
    }

    /// The fields of its entry in `containerStatuses`.
    pub(super) fn status(&self) -> Value {
        let state = match &self.run {
            Some(run) => json!({"running": {"startedAt": run.started}}),
            None => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
        };
        json!({
            "state": state,
            "lastState": self.last_exit.as_ref().map_or(json!({}), |(_, ended)| json!({"terminated": ended})),
            "ready": self.run.as_ref().is_some_and(|run| run.is_ready),
            "restartCount": self.starts.saturating_sub(1),
        })
    }

    fn start(&mut self, pod: &Value, around: &Surroundings) -> Result<()> {
        let (name, port) = (text(pod, "/metadata/name"), free_port());
        let release = text(pod, "/spec/containers/0/image").rsplit(':').next().context("the image has no tag")?;
        let mut command = namespace::in_pod(name, &around.folder, &tools::built(&format!("karpenter-{release}"))?)?;
        set_environment(&mut command, pod, around)?;
        command.env("HEALTH_PROBE_PORT", port.to_string());
        let log = around.folder.join(format!("{}-{}.log", text(pod, "/metadata/uid"), self.starts));
        let started = now();
        let process = Process::start(&mut command, &log)?;
        let (output, probe) = (BufReader::new(File::open(log)?), Http::with_timeout(port, PROBE_TIME));
        around.logs.start_container(&self.name);
        let memory_limit_kib = kibibytes(text(pod, "/spec/containers/0/resources/limits/memory"))?;
        let (unfinished_line, is_ready, exit_reason) = (String::new(), false, "Error");
        self.run =
            Some(Run { process, output, unfinished_line, started, probe, is_ready, memory_limit_kib, exit_reason });
        self.starts += 1;
        Ok(())
    }
}

fn kibibytes(quantity: &str) -> Result<u64> {
    let shift = if quantity.ends_with("Gi") { 20 } else { 10 };
    Ok(quantity.trim_end_matches(char::is_alphabetic).parse::<u64>()? << shift)
}

/// The pod's own variables, with the node's files and link-local addresses replaced by the rig's.
fn set_environment(command: &mut Command, pod: &Value, around: &Surroundings) -> Result<()> {
    let namespace = text(pod, "/metadata/namespace");
    let token = around.folder.join(format!("{}.token", text(pod, "/metadata/uid")));
    fs::write(&token, format!("{namespace}:{}", text(pod, "/spec/serviceAccountName")))?;
    command.env("AWS_CA_BUNDLE", around.folder.join("ca.crt"));
    for variable in items(pod, "/spec/containers/0/env") {
        match text(variable, "/name") {
            name if name.ends_with("_TOKEN_FILE") => command.env(name, &token),
            name @ "AWS_CONTAINER_CREDENTIALS_FULL_URI" => command.env(name, around.pod_identity_agent()),
            name => command.env(name, text(variable, "/value")),
        };
    }
    command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &around.aws.url);
    command.env("HOME", &around.folder).env("KUBECONFIG", &around.kubeconfig);
    command.env("SYSTEM_NAMESPACE", namespace).env("LEADER_ELECTION_NAMESPACE", namespace);
    // The rig's API server has this feature off.
    command.env("KUBE_FEATURE_WatchListClient", "false");
    // Pods share one network here.
    let metrics = free_port().to_string();
    fs::write(around.folder.join(METRICS_PORT_FILE), &metrics)?;
    command.env("METRICS_PORT", metrics).env("WEBHOOK_METRICS_PORT", free_port().to_string());
    Ok(())
}
