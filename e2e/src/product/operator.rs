//! A running `karpenter-health operator`.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::http::Http;
use crate::process::{Process, free_port};

/// Dropping it kills the operator with SIGKILL.
pub struct Operator {
    pub process: Process,
    /// Where it serves metrics and probes, on loopback.
    pub port: u16,
    http: Http,
}

impl Operator {
    /// Runs `binary` as an operator, with its log in `folder`, and waits until `/healthz` answers.
    pub fn start(mut binary: Command, folder: &Path) -> Result<Self> {
        let port = free_port();
        let http = Http::new(port);
        binary.args(["operator", "--listen", &format!("127.0.0.1:{port}")]);
        let (_, log) = tempfile::Builder::new().prefix("operator-").suffix(".log").tempfile_in(folder)?.keep()?;
        let mut process = Process::start(&mut binary, &log)?;
        process.wait_until_up("the operator", || http.text("GET", "/healthz", None).map(drop))?;
        Ok(Self { process, port, http })
    }

    /// The body at `path`. Any status but 2xx is an error.
    pub fn get(&self, path: &str) -> Result<String> {
        self.http.text("GET", path, None)
    }

    /// The value of the first sample of `name` that has all of `labels`.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Result<Option<f64>> {
        let page = self.get("/metrics")?;
        let mut samples = page.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        let found = samples.find(|(series, _)| {
            (series.is_empty() || series.starts_with('{'))
                && labels.iter().all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")))
        });
        Ok(found.map(|(_, value)| value.parse()).transpose()?)
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        // The test harness shows this only for a test that failed.
        if std::thread::current().name().is_some_and(|name| name != "main") {
            eprintln!("The operator's log ended:\n{}", self.process.log_tail());
        }
    }
}
