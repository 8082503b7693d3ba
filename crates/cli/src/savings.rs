//! `karpenter-health savings`.

use anyhow::{Result, ensure};
use karpenter_health_cluster::{Question, text::list};
use karpenter_health_diagnosis::savings::{Savings, savings};

use crate::{
    arguments,
    cluster::{self, Target},
    files,
};

pub fn run(target: &Target, asked: &arguments::Savings) -> Result<Savings> {
    let snapshot = match &asked.source.from {
        Some(path) => files::snapshot(path)?,
        None => cluster::snapshot(target, &asked.source.spec()?, |_| Question::Savings)?,
    };
    let known = Vec::from_iter(snapshot.kubernetes.own_pools().map(|pool| &pool.name));
    for name in asked.node_pools.iter().filter(|_| snapshot.kubernetes.pools.peek().is_some()) {
        ensure!(known.contains(&name), "there is no NodePool {name}; the pools are {}", list(&known, 10));
    }
    Ok(savings(&snapshot, &asked.node_pools))
}
