//! `karpenter-health check`.

use anyhow::{Result, ensure};
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_change::{Draft, Id, Outcome};
use karpenter_health_cluster::{Fact, Facts, Question};
use karpenter_health_collect::any_object;
use karpenter_health_render::{Cluster, Input, NoCluster, Options, render};
use serde_json::Value;
use tokio::runtime::Handle;

use crate::{
    arguments::Check,
    cluster::{self, Target},
    files,
};

pub fn run(target: &Target, arguments: &Check) -> Result<Outcome> {
    let spec = arguments.spec.clone().into_spec()?;
    ensure!(
        spec.upgrade().is_none(),
        "check takes an upgrade from the Deployment's image; --upgrade-to and --upgrade-kubernetes-to are for diagnose"
    );
    let from_standard_input =
        arguments.files.iter().chain(&arguments.base).chain(&arguments.from).filter(|path| *path == "-");
    ensure!(from_standard_input.count() < 2, "standard input can be read only once");
    let options = Options {
        base: arguments.base.clone(),
        charts: arguments.chart.clone(),
        variables: arguments.set.iter().cloned().collect(),
        tool_path: None,
    };
    let input = Input::read(&arguments.files, options)?;
    match &arguments.from {
        Some(path) => {
            let before = files::snapshot(path)?;
            let proposal = render(input, &before, &NoCluster)?;
            let mut draft = Draft::new(before, &proposal, &spec, Facts::default());
            draft.do_without_reads();
            Ok(draft.finish(Facts::default()))
        }
        None => target.read(async |client| against_the_cluster(target, client, &spec, input).await),
    }
}

async fn against_the_cluster(
    target: &Target,
    client: kube::Client,
    spec: &KarpenterHealthSpec,
    input: Input,
) -> Result<Outcome> {
    let (collector, objects) =
        (target.collector(client.clone()), ClusterObjects { client, runtime: Handle::current() });
    let before = cluster::read_whole(&collector, spec, &Question::Change).await?;
    let (proposal, mut before) =
        tokio::task::spawn_blocking(move || (render(input, &before, &objects), before)).await?;
    let proposal = &proposal?;
    let (namespace, names) = proposal.config_maps().unwrap_or_default();
    let namespace = namespace.or(before.kubernetes.controller.peek().map(|running| running.namespace.clone()));
    let config_maps = collector.read_config_maps(namespace.as_deref().unwrap_or("kube-system"), names).await;
    let wants_pods =
        |draft: Draft| draft.needs_workloads() || draft.may_replace_nodes() || draft.may_shift_consolidation();
    if wants_pods(Draft::new(before.clone(), proposal, spec, config_maps.clone())) {
        collector.read_for(&mut before, spec, &Question::ChangeOfPods).await;
        if Draft::new(before.clone(), proposal, spec, config_maps.clone()).may_shift_consolidation() {
            collector.read_for(&mut before, spec, &Question::Savings).await;
            collector.read_market(&mut before, spec, &Question::ChangeOfPods).await;
        }
    }
    let mut draft = Draft::new(before, proposal, spec, config_maps);
    let named = draft.newly_named();
    collector.read_newly_named(&mut draft.after, spec, &named).await;
    let policies = collector.read_policies(&draft.after, spec, draft.policies_in_plans()).await;
    Ok(draft.finish(policies))
}

/// Answers a rendering, which runs on a thread of its own.
struct ClusterObjects {
    client: kube::Client,
    runtime: Handle,
}

impl Cluster for ClusterObjects {
    fn get(&self, id: &Id, version: &str) -> Fact<Value> {
        self.runtime.block_on(any_object::get(&self.client, &id.bare_object(version)))
    }

    fn list(&self, like: &Id, version: &str) -> Fact<Vec<Value>> {
        self.runtime.block_on(any_object::list(&self.client, &like.bare_object(version)))
    }
}
