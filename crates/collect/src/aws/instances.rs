//! Instances.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::{self, Filter, HttpTokensState, InstanceMetadataEndpointState};
use karpenter_health_cluster::{Fact, Facts, Instance, Labels, text};

use super::session::{Failure, Session, whole};

/// EC2 takes at most 200 values in a filter.
pub const MAX_FILTER_VALUES: usize = 200;

/// By filter, as one unknown id fails a call by ids.
pub fn filter<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(Into::into).collect())).build()
}

pub fn tags(tags: Option<Vec<types::Tag>>) -> Labels {
    tags.into_iter().flatten().filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default()))).collect()
}

fn describe(instance: types::Instance) -> Option<Instance> {
    let mut tags = tags(instance.tags);
    let is_closed = |options: types::InstanceMetadataOptionsResponse| {
        options.http_endpoint == Some(InstanceMetadataEndpointState::Disabled)
            || (options.http_tokens == Some(HttpTokensState::Required)
                && options.http_put_response_hop_limit == Some(1))
    };
    Some(Instance {
        id: instance.instance_id?,
        state: instance.state.and_then(|state| state.name).map(|name| name.as_str().into()).unwrap_or_default(),
        state_reason: instance
            .state_reason
            .and_then(|reason| reason.message)
            .filter(|message| !message.is_empty())
            .map(|message| text::quote(&message, 300)),
        vpc: instance.vpc_id,
        subnet: instance.subnet_id,
        ip: instance.private_ip_address.and_then(|ip| ip.parse().ok()),
        public_ip: instance.public_ip_address.and_then(|ip| ip.parse().ok()),
        security_groups: instance.security_groups.into_iter().flatten().filter_map(|group| group.group_id).collect(),
        instance_profile: instance
            .iam_instance_profile
            .and_then(|profile| profile.arn?.rsplit('/').next().map(Into::into)),
        pods_reach_metadata: !instance.metadata_options.is_some_and(is_closed),
        cluster: tags.remove("aws:eks:cluster-name").or(tags.remove("eks:cluster-name")),
    })
}

impl Session<'_> {
    async fn describe_instances(&self, ids: &BTreeSet<&str>) -> Result<Vec<Instance>, Failure> {
        let mut instances = Vec::new();
        for ids in Vec::from_iter(ids.iter().copied()).chunks(MAX_FILTER_VALUES) {
            let asked = self.clients.ec2.describe_instances().filters(filter("instance-id", ids.iter().copied()));
            let mut pages = asked.into_paginator().send();
            while let Some(page) = pages.try_next().await? {
                let described =
                    whole(page.reservations)?.into_iter().flat_map(|reservation| reservation.instances).flatten();
                instances.extend(described.filter_map(describe));
            }
        }
        Ok(instances)
    }

    fn controller_instance_ids(&self) -> BTreeSet<&str> {
        self.cluster.controller_nodes().filter_map(|node| node.instance_id.as_deref()).collect()
    }

    pub async fn controller_instances(&self) -> Fact<Vec<Instance>> {
        let ids = self.controller_instance_ids();
        self.ask("ec2:DescribeInstances", &format!("{ids:?}"), self.describe_instances(&ids)).await
    }

    /// The sample is read once a round however nodes come and go, so an instance that is new to it is not read yet.
    pub async fn instances(&self) -> Facts<Instance> {
        let own = self.controller_instance_ids();
        let of_nodes = self.cluster.nodes.items().filter_map(|node| node.instance_id.as_deref());
        let of_claims = self
            .cluster
            .claims
            .peek()
            .into_iter()
            .flat_map(|claims| &claims.unfinished)
            .filter_map(|claim| claim.instance_id.as_deref());
        let sample: BTreeSet<&str> = of_nodes.chain(of_claims).filter(|id| !own.contains(id)).collect();
        let (of_controller, sampled) = tokio::join!(
            self.controller_instances(),
            self.ask("ec2:DescribeInstances", "sample", self.describe_instances(&sample))
        );
        let pick = |read: &Fact<Vec<Instance>>, id: &str, otherwise| match read.peek() {
            Some(instances) => {
                instances.iter().find(|instance| instance.id == id).cloned().map_or(otherwise, Fact::Present)
            }
            None => read.dependent(),
        };
        let own = own.into_iter().map(|id| (id.to_owned(), pick(&of_controller, id, Fact::Absent)));
        own.chain(sample.into_iter().map(|id| (id.to_owned(), pick(&sampled, id, Fact::NotRead)))).collect()
    }
}
