//! The AWS half of a snapshot. Every read asks for what it depends on, and equal questions are asked once,
//! so all of them start together and a check takes as long as its longest chain.

mod cache_file;
mod catalogue;
mod change;
mod consoles;
mod eks;
mod iam;
mod identities;
mod images;
mod instances;
mod memory;
mod network;
mod pacer;
mod policy;
mod prices;
mod services;
mod session;

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    sync::{Arc, PoisonError},
    time::Duration,
};

use karpenter_health_api::{KarpenterHealthSpec, Source};
use karpenter_health_cluster::{Aws, Fact, Gap, Kubernetes, Snapshot};
pub use policy::{PolicyScope, command_policy, reader_policy};
pub use prices::Progress;
use session::{Clients, Session};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

#[derive(Default)]
pub struct Account {
    memory: memory::Memory,
    consoles: consoles::Remembered,
    by_region: Mutex<HashMap<String, Arc<Clients>>>,
    pub cache_folder: Option<PathBuf>,
}

#[derive(Default)]
pub struct Half {
    aws: Aws,
    /// The reads that failed, and whose last good value stands in for them.
    reused: Vec<Gap>,
}

impl Half {
    pub fn put_into(self, snapshot: &mut Snapshot) {
        snapshot.reused.extend(BTreeSet::from_iter(self.reused));
        snapshot.aws = self.aws;
        distrust_another_account(snapshot);
    }
}

impl Account {
    pub fn consider_rereading(&self, max_age: Duration, symptoms: BTreeSet<String>) {
        self.memory.consider_rereading(max_age, symptoms);
    }

    pub fn has_reads_to_finish(&self) -> bool {
        self.memory.is_unfinished()
    }

    pub fn read_anew_unless_fresh(&self) -> bool {
        self.memory.begin_early_round()
    }

    pub fn postponed_read(&self) -> Option<Duration> {
        self.memory.postponed_read()
    }

    pub async fn read(&self, cluster: &Kubernetes, spec: &KarpenterHealthSpec, deadline: Instant) -> Half {
        if cluster.controller.peek().is_none() {
            return Half::default();
        }
        let Some(session) = self.session(cluster, spec, deadline).await else {
            let gap = Gap::failed(Source::Eks, "The region is not known; set it in the spec, or with --region");
            let aws = Aws { cluster: Fact::Unreadable(gap.clone()), subnets: Fact::Unreadable(gap), ..Aws::default() };
            return Half { aws, reused: Vec::new() };
        };
        let (aws, consoles) = tokio::join!(session.everything(), session.consoles(&self.consoles));
        Half {
            aws: Aws { consoles, ..aws },
            reused: session.reused.into_inner().unwrap_or_else(PoisonError::into_inner),
        }
    }

    /// None if the region is not known.
    async fn session<'a>(
        &'a self,
        cluster: &'a Kubernetes,
        spec: &'a KarpenterHealthSpec,
        deadline: Instant,
    ) -> Option<Session<'a>> {
        let (region, mut known) = (region(cluster, spec).await?, self.by_region.lock().await);
        if !known.contains_key(&region) {
            known.insert(region.clone(), Arc::new(Clients::new(&region).await));
        }
        Some(Session {
            clients: known[&region].clone(),
            memory: &self.memory,
            cache_folder: self.cache_folder.as_deref(),
            spec,
            cluster,
            region,
            deadline,
            reused: Default::default(),
        })
    }
}

async fn region(cluster: &Kubernetes, spec: &KarpenterHealthSpec) -> Option<String> {
    let of_controller = cluster.controller.peek().and_then(|controller| controller.settings.region.clone());
    let of_nodes = || cluster.nodes.peek()?.iter().find_map(|node| node.region.clone());
    // It becomes part of a host name.
    let is_region = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if let Some(region) = spec.region.clone().or(of_controller).or_else(of_nodes).filter(is_region) {
        return Some(region);
    }
    let own = aws_config::meta::region::RegionProviderChain::default_provider();
    timeout(Duration::from_secs(2), own.region()).await.ok()?.map(|region| region.to_string())
}

/// With the wrong profile everything looks absent, and each absence would be a confident, false finding.
fn distrust_another_account(snapshot: &mut Snapshot) {
    let ids: Vec<&String> =
        snapshot.kubernetes.controller_nodes().filter_map(|node| node.instance_id.as_ref()).collect();
    if ids.is_empty() || !ids.iter().all(|id| snapshot.aws.instances.is_absent(id)) {
        return;
    }
    let message = format!(
        "The controller's instance {} is not in {} of the account of {}; use credentials for the cluster's account",
        ids[0],
        snapshot.aws.region.as_deref().unwrap_or_default(),
        snapshot.aws.caller.peek().map_or("these credentials", String::as_str),
    );
    for source in Source::ALL.into_iter().filter(|source| source.is_aws() && *source != Source::Sts) {
        snapshot.make_unreadable(&Gap::failed(source, &message));
    }
}

impl Session<'_> {
    async fn everything(&self) -> Aws {
        let (
            cluster_name,
            caller,
            cluster,
            cluster_names,
            instances,
            (images, image_dates),
            image_matches,
            parameters,
            catalogue,
            (queue, queue_rules),
            network,
            identities,
        ) = tokio::join!(
            self.cluster_name(),
            self.caller(),
            self.eks_cluster(),
            self.other_cluster_names(),
            self.instances(),
            self.image_names(),
            self.image_matches(),
            self.parameters(),
            self.catalogue_if_needed(),
            self.queue(),
            Box::pin(self.network()),
            Box::pin(self.identities()),
        );
        let Aws { subnets, security_groups, route_tables, endpoints, nat_gateways, network_acls, vpc_dns, .. } =
            network;
        Aws {
            region: Some(self.region.clone()),
            cluster_name,
            caller,
            cluster,
            cluster_names,
            instances,
            images,
            image_dates,
            image_matches,
            parameters,
            catalogue,
            queue,
            queue_rules,
            subnets,
            security_groups,
            route_tables,
            endpoints,
            nat_gateways,
            network_acls,
            vpc_dns,
            ..identities
        }
    }
}
