//! What the real Karpenter decided, beside the snapshot from which the models had to predict it.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, Result};
use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::why::{self, Verdict};
use karpenter_scheduling::Site;
use serde::{Deserialize, Serialize};

use crate::tools;

#[derive(Default, Serialize, Deserialize)]
pub struct Decisions {
    /// It was taken before Karpenter could act.
    #[serde(with = "as_file")]
    pub snapshot: Snapshot,
    /// Whether each pod got a node.
    pub pods: BTreeMap<String, bool>,
    /// Where each pod of one batch was to go: a node, `new:` and a pool, or nowhere.
    #[serde(default)]
    pub batch: BTreeMap<String, Option<String>>,
    /// Whether each node left.
    pub nodes: BTreeMap<String, bool>,
    /// What Karpenter decided for each node, once nothing held it.
    #[serde(default)]
    pub consolidation: BTreeMap<String, why::Decision>,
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
    /// Pods of a batch that went where they were predicted to, and those that came after a choice by chance.
    pub placed: usize,
    pub after_chance: usize,
    pub wrong: Vec<String>,
    /// What each doubt turned on.
    pub doubts: Vec<String>,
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

pub fn consolidation(snapshot: &Snapshot, node: &str) -> Result<why::Consolidation> {
    let answer = why::why_node(snapshot, node).context("a node is not in the snapshot")?;
    let Some(why::Details::Node(details)) = answer.details else { anyhow::bail!("{}", answer.message) };
    details.consolidation.with_context(|| format!("{node} has no decision"))
}

impl Decisions {
    pub fn compare(&self, tally: &mut Tally) -> Result<()> {
        let of_pods = self.pods.iter().map(|(name, real)| (why::why_pod(&self.snapshot, name), real));
        let of_nodes = self.nodes.iter().map(|(name, real)| (why::why_node(&self.snapshot, name), real));
        for (answer, real) in of_pods.chain(of_nodes) {
            let answer = answer.context("an object is not in the snapshot")?;
            match prediction(&answer) {
                None => {
                    tally.cannot_tell += 1;
                    tally.doubts.push(format!("{}: {}", answer.subject, answer.message));
                }
                Some(predicted) if predicted != *real => {
                    tally.wrong.push(format!("Karpenter decided {real}: {answer:?}"))
                }
                Some(true) => tally.yes += 1,
                Some(false) => tally.no += 1,
            }
        }
        for (name, real) in &self.consolidation {
            let foretold = consolidation(&self.snapshot, name)?;
            match foretold.decision {
                why::Decision::Unknown => {
                    tally.cannot_tell += 1;
                    tally.doubts.push(format!("{name}: {}", foretold.because));
                }
                decision if decision != *real => {
                    tally.wrong.push(format!("Karpenter decided {real:?} for {name}: {foretold:?}"))
                }
                why::Decision::Keep => tally.no += 1,
                _ => tally.yes += 1,
            }
        }
        self.compare_batch(tally)?;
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

    fn compare_batch(&self, tally: &mut Tally) -> Result<()> {
        let members = self.batch.keys().map(|name| self.snapshot.kubernetes.pod_named(name).context("a pod is lost"));
        let members = members.collect::<Result<Vec<_>>>()?;
        let Some(plan) = why::placement(&self.snapshot, &members).filter(|_| !members.is_empty()) else {
            return Ok(());
        };
        if let Some((member, what)) = &plan.doubt {
            tally.doubts.push(format!("{}: {what}", member.pod.name));
            tally.cannot_tell += members.len();
            return Ok(());
        }
        let placed = plan.placements.iter().map(|(member, site)| match site {
            Site::Existing { node, .. } => (member, Some(node.name.clone())),
            Site::New(place) => (member, Some(format!("new:{}", plan.new_nodes[*place].pool.spec.name))),
        });
        let certain = plan.certain_placements.unwrap_or(members.len());
        tally.after_chance += members.len() - certain;
        for (member, predicted) in placed.chain(plan.unplaced.iter().map(|member| (member, None))).take(certain) {
            match &self.batch[&member.pod.name] {
                real if *real == predicted => tally.placed += 1,
                real => tally.wrong.push(format!("Karpenter put {} on {real:?}, not {predicted:?}", member.pod.name)),
            }
        }
        Ok(())
    }

    /// Keeps it for `make test`, without the facts that neither model reads.
    pub fn record(mut self, name: &str) -> Result<()> {
        let catalogue = std::mem::take(&mut self.snapshot.aws).catalogue;
        (self.snapshot.aws.catalogue, self.snapshot.logs) = (catalogue, Default::default());
        if self.consolidation.is_empty() {
            self.snapshot.baseline = Default::default();
        }
        self.snapshot.baseline.schemas = Default::default();
        fs::create_dir_all(folder())?;
        Ok(fs::write(folder().join(format!("{name}.json")), serde_json::to_string(&self)? + "\n")?)
    }
}

/// The snapshot is kept as its file, so that a recording of an earlier format is migrated.
mod as_file {
    use karpenter_health_cluster::Snapshot;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
    use serde_json::Value;

    pub fn serialize<S: Serializer>(snapshot: &Snapshot, to: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<Value>(&snapshot.to_json()).map_err(ser::Error::custom)?.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Snapshot, D::Error> {
        Snapshot::from_json(Value::deserialize(from)?.to_string().as_bytes()).map_err(de::Error::custom)
    }
}
