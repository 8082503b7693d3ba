//! A rig in its live mode, on which one scenario after another is played.

use std::sync::{Arc, Mutex};
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::namespace::{self, AWS_HOSTS};
use super::webhook;
use crate::world::World;
use crate::{Rig, tools};

/// The Helm release of the operator, and its namespace.
const OPERATOR: &str = "karpenter-health";

pub struct Stage {
    pub(super) rig: Rig,
    /// The present world, for the threads that stand in for EKS and the nodes.
    pub(super) world: Arc<Mutex<World>>,
    /// What the cluster holds in every scenario: EKS's webhook, and the operator's CRD and RBAC.
    pub(super) fixtures: Vec<Value>,
}

impl Stage {
    /// Fails outside the namespaces of [`super::isolated`].
    pub fn start() -> Result<Self> {
        namespace::ensure_isolated()?;
        let rig = Rig::start(&World::default())?;
        let addresses = AWS_HOSTS.iter().enumerate().map(|(place, (name, _))| (name, namespace::aws_address(place)));
        let settings = json!({
            "addresses": std::collections::BTreeMap::from_iter(addresses),
            "certificate": rig.folder().join("server.crt"),
            "key": rig.folder().join("server.key"),
            "simulator": [on_path("node")?, tools::repository().join("conformance/iam-simulate/decide.mjs")],
        });
        rig.aws.steer("PUT", "live", Some(&settings))?;

        let world = Arc::new(Mutex::new(World::default()));
        let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let mut fixtures = Vec::from([OPERATOR, "karpenter", "apps"].map(namespace));
        fixtures.push(webhook::start(&rig, world.clone())?);
        fixtures.extend(operator_chart(&rig)?);
        Ok(Self { rig, world, fixtures })
    }
}

/// The chart without its Deployment: the rig runs the binary itself, as the chart's ServiceAccount.
fn operator_chart(rig: &Rig) -> Result<Vec<Value>> {
    let values = ["--set=image.repository=local", "--set=karpenterNamespaces={kube-system,karpenter}"];
    let template = ["template", OPERATOR, "charts/karpenter-health", "--namespace", OPERATOR, "--include-crds"];
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&rig.helm(&[&template[..], &values].concat())?)?;
    objects.retain(|object| !["Deployment", "Service"].contains(&super::text(object, "/kind")));
    Ok(objects)
}

/// The rig's servers get no `PATH`, so they are told where a program is.
pub(super) fn on_path(program: &str) -> Result<std::path::PathBuf> {
    let mut candidates = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default())).into_iter();
    let found = candidates.find_map(|folder| fs::canonicalize(folder.join(program)).ok());
    found.with_context(|| format!("{program} is not on PATH"))
}
