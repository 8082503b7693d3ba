//! Runs the binary under test in a [`Rig`], and reads what it reports.

mod operator;
mod status;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use self::operator::Operator;
pub use self::status::{Condition, Event, Finding, Status};
use crate::process::{self, Output};
use crate::{Rig, aws, tools, wait};

/// The collection of `KarpenterHealth` objects.
pub const HISTORIES: &str = "/apis/karpenterhealth.io/v1alpha1/karpenterhistories";
pub const HEALTHS: &str = "/apis/karpenterhealth.io/v1alpha1/karpenterhealths";
/// The one that [`Rig::watch`] creates and [`Rig::status`] reads.
pub const DEFAULT_HEALTH: &str = "/apis/karpenterhealth.io/v1alpha1/karpenterhealths/default";

/// The binary with no cluster, and with an AWS endpoint at which nothing listens.
pub fn offline() -> Result<Command> {
    let mut command = Command::new(tools::binary()?);
    command.env_clear().envs(aws::environment("http://127.0.0.1:1")).current_dir(tools::repository());
    command.env("KUBECONFIG", "/dev/null");
    Ok(command)
}

impl Rig {
    /// The binary, pointed at this cluster and this account.
    pub fn product(&self) -> Result<Command> {
        let mut command = self.command(tools::binary()?);
        command.env("KUBECONFIG", self.cluster.product_kubeconfig());
        Ok(command)
    }

    /// The command, with no rights but those of the installed chart's ServiceAccount.
    pub fn as_installed(&self, mut command: Command) -> Result<Command> {
        command.env("KUBECONFIG", self.cluster.service_account_kubeconfig("karpenter-health", "karpenter-health")?);
        Ok(command)
    }

    /// Runs the binary to its end.
    pub fn run(&self, arguments: &[&str]) -> Result<Output> {
        process::run(self.product()?.args(arguments))
    }

    /// The report of `diagnose -o json`.
    pub fn diagnose(&self, flags: &[&str]) -> Result<Status> {
        let output = self.run(&[&["diagnose", "-o", "json"], flags].concat())?;
        Status::parse(&output.stdout).with_context(|| format!("{output:#?}"))
    }

    /// Installs the CRDs that the binary prints.
    pub fn install_crd(&self) -> Result<()> {
        for crd in serde_saphyr::from_multiple(&self.run(&["crd"])?.success()?)? {
            self.cluster.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd)?;
        }
        wait::until("the history to be served", || self.cluster.get(&format!("{HISTORIES}?limit=1")))?;
        wait::until("the CRD to be served", || self.cluster.get(&format!("{HEALTHS}?limit=1"))).map(drop)
    }

    pub fn create_health(&self, name: &str, spec: Value) -> Result<()> {
        let (api_version, kind) = ("karpenterhealth.io/v1alpha1", "KarpenterHealth");
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.cluster.post(HEALTHS, &object).map(drop)
    }

    /// Starts an operator. For another kubeconfig or environment, see [`Operator::start`].
    pub fn operator(&self) -> Result<Operator> {
        Operator::start(self.product()?, self.folder())
    }

    /// Installs the CRD, creates `default` with `spec`, and starts an operator.
    pub fn watch(&self, spec: Value) -> Result<Operator> {
        self.install_crd()?;
        self.create_health("default", spec)?;
        self.operator()
    }

    /// Merges `patch` into the spec of `default`, and returns the new generation.
    pub fn patch_spec(&self, patch: Value) -> Result<i64> {
        let object = self.cluster.patch(DEFAULT_HEALTH, &json!({"spec": patch}))?;
        object["metadata"]["generation"].as_i64().context("the object has no generation")
    }

    /// Asks for a check as Flux does, and waits for the status that answers it.
    pub fn reconcile(&self) -> Result<Status> {
        let token = jiff::Timestamp::now().to_string();
        let annotations = json!({"reconcile.fluxcd.io/requestedAt": token});
        self.cluster.patch(DEFAULT_HEALTH, &json!({"metadata": {"annotations": annotations}}))?;
        self.wait_for("the requested check", |status| status.json["lastHandledReconcileAt"] == token)
    }

    /// The status of `default`.
    pub fn status(&self) -> Result<Status> {
        Status::from_json(self.cluster.get(DEFAULT_HEALTH)?["status"].take())
    }

    /// The first status of `default` that `holds`. A timeout quotes the last one.
    pub fn wait_for(&self, what: &str, holds: impl Fn(&Status) -> bool) -> Result<Status> {
        wait::until(what, || {
            let status = self.status()?;
            ensure!(holds(&status), "the status is {status:?}");
            Ok(status)
        })
    }

    /// Waits until `Ready` is `"True"`, `"False"` or `"Unknown"`.
    pub fn wait_for_ready(&self, wanted: &str) -> Result<Status> {
        self.wait_for(&format!("Ready={wanted}"), |status| status.condition("Ready").status == wanted)
    }

    /// Waits until [`Status::errors`] is exactly `reasons`.
    pub fn wait_for_errors(&self, reasons: &[&str]) -> Result<Status> {
        self.wait_for(&format!("the errors {reasons:?}"), |status| {
            !status.conditions.is_empty() && status.errors() == reasons
        })
    }

    /// The Events about `KarpenterHealth` objects, oldest first.
    pub fn events(&self) -> Result<Vec<Event>> {
        let listed = self.cluster.list("/api/v1/events?fieldSelector=involvedObject.kind%3DKarpenterHealth")?;
        let mut events: Vec<Event> = serde_json::from_value(listed.into())?;
        events.sort_by_key(|event| event.event_time);
        Ok(events)
    }
}
