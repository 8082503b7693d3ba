//! `karpenter-health check`.

use anyhow::{Result, ensure};
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_change::{Draft, Outcome, Proposal};
use karpenter_health_cluster::{Facts, Question};
use karpenter_health_collect::Collector;

use crate::{
    arguments::Check,
    cluster::{self, Target},
    files,
};

pub fn run(target: &Target, arguments: &Check) -> Result<Outcome> {
    let spec = arguments.spec.clone().into_spec()?;
    ensure!(spec.upgrade_to.is_none(), "check takes an upgrade from the Deployment's image, and not from --upgrade-to");
    let from_standard_input = arguments.files.iter().chain(&arguments.from).filter(|path| *path == "-");
    ensure!(from_standard_input.count() < 2, "standard input can be read only once");
    let proposal = files::proposal(&arguments.files)?;
    match &arguments.from {
        Some(path) => {
            let mut draft = Draft::new(files::snapshot(path)?, &proposal, &spec, Facts::default());
            draft.do_without_reads();
            Ok(draft.finish(Facts::default()))
        }
        None => target.read(async |client| against_the_cluster(&cluster::collector(client), &spec, &proposal).await),
    }
}

async fn against_the_cluster(
    collector: &Collector,
    spec: &KarpenterHealthSpec,
    proposal: &Proposal,
) -> Result<Outcome> {
    let mut before = cluster::read_whole(collector, spec, &Question::Change).await?;
    let (namespace, names) = proposal.config_maps().unwrap_or_default();
    let namespace = namespace.or(before.kubernetes.controller.peek().map(|running| running.namespace.clone()));
    let config_maps = collector.read_config_maps(namespace.as_deref().unwrap_or("kube-system"), names).await;
    if Draft::new(before.clone(), proposal, spec, config_maps.clone()).needs_workloads() {
        collector.read_for(&mut before, spec, &Question::ChangeOfPods).await;
    }
    let mut draft = Draft::new(before, proposal, spec, config_maps);
    let named = draft.newly_named();
    collector.read_newly_named(&mut draft.after, spec, &named).await;
    let policies = collector.read_policies(&draft.after, spec, draft.policies_in_plans()).await;
    Ok(draft.finish(policies))
}
