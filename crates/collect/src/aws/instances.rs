//! Instances and images.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::{self, Filter, HttpTokensState, InstanceMetadataEndpointState};
use futures::future::join_all;
use karpenter_health_diagnosis::{
    Fact, Facts,
    snapshot::{Instance, Labels, NodeClass, Term},
    text,
};

use super::{
    iam::all_of,
    session::{Failure, Session, whole},
};

/// EC2 takes at most 200 values in a filter.
const MAX_FILTER_VALUES: usize = 200;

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
        if ids.is_empty() {
            return Ok(instances);
        }
        let mut pages = self
            .clients
            .ec2
            .describe_instances()
            .filters(filter("instance-id", ids.iter().copied()))
            .into_paginator()
            .send();
        while let Some(page) = pages.try_next().await? {
            instances.extend(
                whole(page.reservations)?
                    .into_iter()
                    .flat_map(|reservation| reservation.instances)
                    .flatten()
                    .filter_map(describe),
            );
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
        let of_nodes = self.cluster.nodes.peek().into_iter().flatten().filter_map(|node| node.instance_id.as_deref());
        let of_claims = self
            .cluster
            .claims
            .peek()
            .into_iter()
            .flat_map(|claims| &claims.unfinished)
            .filter_map(|claim| claim.instance_id.as_deref());
        let sample: BTreeSet<&str> =
            of_nodes.chain(of_claims).filter(|id| !own.contains(id)).take(MAX_FILTER_VALUES).collect();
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

    fn classes_with_terms(&self) -> Vec<&NodeClass> {
        self.cluster.classes_in_use().into_iter().filter(|class| class.alias().is_none()).collect()
    }

    async fn images(&self, owners: Option<Vec<String>>, filters: Vec<Filter>, wants_all: bool) -> Fact<Labels> {
        self.ask("ec2:DescribeImages", &format!("{owners:?} {filters:?} {wants_all}"), async {
            let request = self
                .clients
                .ec2
                .describe_images()
                .set_owners(owners.clone())
                .set_filters(Some(filters.clone()))
                .include_deprecated(true);
            let (mut pages, mut names) = (request.max_results(1000).into_paginator().send(), Labels::new());
            while let Some(page) = pages.try_next().await? {
                let named = whole(page.images)?
                    .into_iter()
                    .filter_map(|image| Some((image.image_id?, text::quote(&image.name.unwrap_or_default(), 200))));
                names.extend(named.take(if wants_all { MAX_FILTER_VALUES } else { 1 }));
                if !wants_all && !names.is_empty() {
                    break;
                }
            }
            Ok(names)
        })
        .await
    }

    pub async fn image_names(&self) -> Fact<Labels> {
        let ids: BTreeSet<&str> = self
            .classes_with_terms()
            .into_iter()
            .flat_map(|class| &class.resolved.images)
            .map(String::as_str)
            .collect();
        if ids.is_empty() {
            Fact::NotRead
        } else {
            self.images(None, vec![filter("image-id", ids.into_iter().take(MAX_FILTER_VALUES))], true).await
        }
    }

    /// As Karpenter asks: a name without an owner is sought in this account and Amazon's.
    async fn images_of(&self, term: &Term) -> Fact<Labels> {
        let by_tag = |(key, value): (&String, &String)| {
            if value == "*" {
                filter("tag-key", [key.as_str()])
            } else {
                filter(&format!("tag:{key}"), [value.as_str()])
            }
        };
        let by_field = [("image-id", &term.id), ("name", &term.name)]
            .into_iter()
            .filter_map(|(field, value)| Some(filter(field, [value.as_deref()?])));
        let owners = term
            .owner
            .clone()
            .map(|owner| vec![owner])
            .or(term.name.as_ref().map(|_| vec!["self".into(), "amazon".into()]));
        let filters: Vec<Filter> = by_field.chain(term.tags.iter().map(by_tag)).collect();
        if filters.is_empty() { Fact::NotRead } else { self.images(owners, filters, false).await }
    }

    pub async fn image_matches(&self) -> Facts<Vec<String>> {
        let unresolved = self.classes_with_terms().into_iter().filter(|class| class.resolved.images.is_empty());
        join_all(unresolved.map(|class| self.matches_of(class))).await.into_iter().collect()
    }

    async fn matches_of(&self, class: &NodeClass) -> (String, Fact<Vec<String>>) {
        let by_term = all_of(join_all(class.ami_terms.iter().map(|term| self.images_of(term))).await);
        (class.name.clone(), by_term.map(|images| images.into_iter().flat_map(Labels::into_keys).collect()))
    }
}
