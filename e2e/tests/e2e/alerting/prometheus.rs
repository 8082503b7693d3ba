//! A real Prometheus on loopback.

use std::fs;
use std::path::Path;

use anyhow::Result;
use e2e::process::{Process, free_port};
use e2e::{Rig, tools};
use serde_json::{Value, json};
use ureq::Agent;

pub struct Prometheus {
    address: String,
    _process: Process,
}

impl Prometheus {
    /// Scrapes `port` as the cluster `demo`, and evaluates the `rules.yaml` in `folder`, each second.
    pub fn start(rig: &Rig, folder: &Path, port: u16) -> Result<Self> {
        let targets = json!([{"targets": [format!("127.0.0.1:{port}")], "labels": {"cluster": "demo"}}]);
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "karpenter-health", "static_configs": targets}],
        });
        fs::write(folder.join("prometheus.yaml"), config.to_string())?;
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = rig.command(tools::tool("prometheus")?);
        command.current_dir(folder).args(["--config.file=prometheus.yaml", "--storage.tsdb.path=data"]);
        let mut process = Process::start(command.args(["--web.listen-address", &address]), &folder.join("log"))?;
        process.wait_until_up("Prometheus", || get(&address, "query", &[("query", "1")]).map(drop))?;
        Ok(Self { address, _process: process })
    }

    /// The series that `query` gives now.
    pub fn query(&self, query: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(get(&self.address, "query", &[("query", query)])?["result"].take())?)
    }

    pub fn firing(&self) -> Result<Vec<Value>> {
        let alerts: Vec<Value> = serde_json::from_value(get(&self.address, "alerts", &[])?["alerts"].take())?;
        Ok(alerts.into_iter().filter(|alert| alert["state"] == "firing").collect())
    }
}

fn get(address: &str, route: &str, parameters: &[(&str, &str)]) -> Result<Value> {
    let agent: Agent = Agent::config_builder().proxy(None).build().into();
    let request = agent.get(format!("http://{address}/api/v1/{route}")).query_pairs(parameters.iter().copied());
    Ok(serde_json::from_str::<Value>(&request.call()?.body_mut().read_to_string()?)?["data"].take())
}
