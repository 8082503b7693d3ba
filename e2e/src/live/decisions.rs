//! What the real Karpenter decided, beside the snapshot from which the models had to predict it.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, Result};
use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::why::{self, Verdict};
use serde::{Deserialize, Serialize};

use crate::tools;

#[derive(Default, Serialize, Deserialize)]
pub struct Decisions {
    /// It was taken before Karpenter could act.
    pub snapshot: Snapshot,
    /// Whether each pod got a node.
    pub pods: BTreeMap<String, bool>,
    /// Whether each node left.
    pub nodes: BTreeMap<String, bool>,
    /// The pool, the instance type, a resource, and how many thousandths of it a claim called allocatable.
    pub sizes: Vec<(String, String, String, i64)>,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// Pods that got a node, and nodes that left, as predicted.
    pub yes: usize,
    pub no: usize,
    pub cannot_tell: usize,
    pub sizes: usize,
    pub wrong: Vec<String>,
}

pub fn folder() -> PathBuf {
    tools::repository().join("e2e/decisions")
}

/// Whether the pod would get a node, or the node would leave. None if the model cannot tell.
pub fn prediction(answer: &why::Answer) -> Option<bool> {
    match answer.verdict {
        Verdict::Fits | Verdict::Launching | Verdict::Leaving => Some(true),
        Verdict::Unknown => None,
        _ => Some(false),
    }
}

impl Decisions {
    pub fn compare(&self, tally: &mut Tally) -> Result<()> {
        let of_pods = self.pods.iter().map(|(name, real)| (why::why_pod(&self.snapshot, name), real));
        let of_nodes = self.nodes.iter().map(|(name, real)| (why::why_node(&self.snapshot, name), real));
        for (answer, real) in of_pods.chain(of_nodes) {
            let answer = answer.context("an object is not in the snapshot")?;
            match prediction(&answer) {
                None => tally.cannot_tell += 1,
                Some(predicted) if predicted != *real => {
                    tally.wrong.push(format!("Karpenter decided {real}: {answer:?}"))
                }
                Some(true) => tally.yes += 1,
                Some(false) => tally.no += 1,
            }
        }
        for (pool, instance_type, resource, real) in &self.sizes {
            match why::allocatable(&self.snapshot, pool, instance_type, resource) {
                Some(predicted) if predicted == *real => tally.sizes += 1,
                predicted => {
                    tally.wrong.push(format!("{instance_type} of {pool} has {real} {resource}, not {predicted:?}"))
                }
            }
        }
        Ok(())
    }

    /// Keeps it for `make test`, without the facts that neither model reads.
    pub fn record(mut self, name: &str) -> Result<()> {
        let catalogue = std::mem::take(&mut self.snapshot.aws).catalogue;
        (self.snapshot.aws.catalogue, self.snapshot.logs) = (catalogue, Default::default());
        self.snapshot.baseline = Default::default();
        fs::create_dir_all(folder())?;
        Ok(fs::write(folder().join(format!("{name}.json")), serde_json::to_string(&self)? + "\n")?)
    }
}
