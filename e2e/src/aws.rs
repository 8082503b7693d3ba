//! The AWS API on loopback: a handle on the Python server in `e2e/aws`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::http::Http;
use crate::process::{Process, free_port};
use crate::tools;
use crate::world::{ACCOUNT, Account, REGION};

/// The services that the binary calls: each as IAM names it, and as a source in the status.
pub const SERVICES: [(&str, &str); 7] = [
    ("ec2", "ec2"),
    ("eks", "eks"),
    ("events", "eventbridge"),
    ("iam", "iam"),
    ("sqs", "sqs"),
    ("ssm", "ssm"),
    ("sts", "sts"),
];

/// What a call meets instead of its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Fault {
    Deny,
    Throttle,
    /// No reply until the fault is lifted.
    Hang,
    ServerError,
    ExpiredCredentials,
    /// The first page is empty and promises a second, which fails. A call without pages gets `CutBody`.
    CutPage,
    /// The connection closes half way through the reply.
    CutBody,
}

impl Fault {
    pub const ALL: [Self; 7] = [
        Self::Throttle,
        Self::ServerError,
        Self::CutPage,
        Self::CutBody,
        Self::ExpiredCredentials,
        Self::Hang,
        Self::Deny,
    ];
}

/// One request, with its times in seconds since the Unix epoch.
#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    /// `service:Action`, with the service as IAM names it.
    pub name: String,
    pub started: f64,
    /// `None` until it is answered.
    pub ended: Option<f64>,
}

/// The ids that EC2 gave out. They stay the same when a world is applied again.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Ids {
    pub vpc: String,
    pub subnets: Vec<String>,
    pub security_group: String,
    pub image: String,
    /// The two of the managed node group, then the one that Karpenter launched.
    pub instances: Vec<Instance>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Instance {
    pub id: String,
    pub address: String,
    pub zone: String,
}

pub struct Aws {
    pub(crate) http: Http,
    pub(crate) server: Process,
}

impl Aws {
    /// Returns before the server listens, so that the cluster can start meanwhile.
    pub(crate) fn spawn(folder: &Path) -> Result<Self> {
        let port = free_port();
        let http = Http::new(port);
        let mut python = Command::new(tools::python()?);
        python.args(["-B", "-m", "local_aws", &port.to_string()]).current_dir(tools::repository().join("e2e/aws"));
        python.env_clear().env("HOME", folder).envs(environment(&http.url));
        python.env("MOTO_ACCOUNT_ID", ACCOUNT).env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
        Ok(Self { http, server: Process::start(&mut python, &folder.join("aws.log"))? })
    }

    pub(crate) fn wait_until_up(&mut self) -> Result<()> {
        self.server.wait_until_up("moto", || self.http.text("GET", "/rig/calls", None).map(drop))
    }

    pub(crate) fn apply(&self, account: &Account) -> Result<Ids> {
        Ok(serde_json::from_value(self.steer("PUT", "account", Some(&json!(account)))?)?)
    }

    pub fn url(&self) -> &str {
        &self.http.url
    }

    /// The variables that point an AWS client here, and nowhere else.
    pub fn environment(&self) -> [(&'static str, String); 6] {
        environment(self.url())
    }

    /// Replaces the faults. Each has a glob over `service:Action`, and the first that matches counts.
    ///
    /// A glob that ends in `@KEY` applies only to callers with that access key.
    pub fn set_faults(&self, faults: &[(&str, Fault)]) -> Result<()> {
        self.steer("PUT", "faults", Some(&json!(faults))).map(drop)
    }

    /// In place of the dozen that tests have.
    pub fn offer_every_instance_type(&self) -> Result<()> {
        self.http.text("PUT", "/rig/every-instance-type", None).map(drop)
    }

    /// Delays every call.
    pub fn set_latency(&self, latency: Duration) -> Result<()> {
        self.steer("PUT", "latency", Some(&json!(latency.as_secs_f64()))).map(drop)
    }

    /// Throttles IAM beyond this many calls a second.
    pub fn limit_iam(&self, rate: Option<u32>) -> Result<()> {
        self.steer("PUT", "iam-rate", Some(&json!(rate.unwrap_or(0)))).map(drop)
    }

    /// What every instance has printed on its console. With `None`, moto answers.
    pub fn set_console(&self, output: Option<&str>) -> Result<()> {
        self.steer("PUT", "console", Some(&json!({"output": output}))).map(drop)
    }

    /// The calls since the last reset or [`Self::forget_calls`], in order of arrival.
    pub fn calls(&self) -> Result<Vec<Call>> {
        Ok(serde_json::from_value(self.steer("GET", "calls", None)?)?)
    }

    /// For each of [`Self::calls`], the arguments with which the `aws` CLI makes the same request.
    pub fn calls_as_cli_arguments(&self) -> Result<Vec<Vec<String>>> {
        Ok(serde_json::from_value(self.steer("GET", "cli-arguments", None)?)?)
    }

    pub fn forget_calls(&self) -> Result<()> {
        self.steer("DELETE", "calls", None).map(drop)
    }

    pub(crate) fn steer(&self, method: &str, route: &str, body: Option<&Value>) -> Result<Value> {
        self.http.json(method, &format!("/rig/{route}"), body).with_context(|| self.server.log_tail())
    }
}

pub(crate) fn environment(url: &str) -> [(&'static str, String); 6] {
    [
        ("AWS_ENDPOINT_URL", url),
        ("AWS_ACCESS_KEY_ID", "local"),
        ("AWS_SECRET_ACCESS_KEY", "local"),
        ("AWS_REGION", REGION),
        ("AWS_DEFAULT_REGION", REGION),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]
    .map(|(name, value)| (name, value.to_owned()))
}
