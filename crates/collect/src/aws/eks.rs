//! The cluster, its Pod Identity associations and its access entries.

use aws_sdk_eks::types::{IpFamily, PodIdentityAssociationSummary};
use futures::future::join_all;
use iam_policy::Arn;
use karpenter_health_api::Source;
use karpenter_health_cluster::{AccessEntry, Association, Cluster, Fact, Gap};

use super::session::{Session, present, time, whole};

const MAX_DESCRIBED_ASSOCIATIONS: usize = 40;

impl Session<'_> {
    pub async fn cluster_name(&self) -> Option<String> {
        let told = self.cluster.controller.peek()?.settings.cluster_name.clone();
        match self.spec.cluster_name.clone().or(told) {
            None => self.controller_instances().await.peek()?.iter().find_map(|instance| instance.cluster.clone()),
            name => name,
        }
    }

    async fn named_cluster(&self) -> Fact<String> {
        let unknown = || {
            Gap::failed(Source::Eks, "The cluster's name is not known; set clusterName in the spec, or --cluster-name")
        };
        self.cluster_name().await.map_or_else(|| Fact::Unreadable(unknown()), Fact::Present)
    }

    pub async fn eks_cluster(&self) -> Fact<Cluster> {
        let name = present!(self.named_cluster().await);
        self.ask("eks:DescribeCluster", &name, async {
            let cluster = whole(self.clients.eks.describe_cluster().name(&name).send().await?.cluster)?;
            let vpc = whole(cluster.resources_vpc_config)?;
            let issuer = cluster.identity.and_then(|identity| identity.oidc?.issuer);
            let mode = cluster.access_config.and_then(|access| access.authentication_mode);
            Ok(Cluster {
                name: name.clone(),
                arn: whole(cluster.arn)?,
                endpoint: cluster.endpoint.unwrap_or_default(),
                issuer: issuer.map(|url| url.trim_start_matches("https://").into()),
                authentication_mode: mode.map_or("CONFIG_MAP".into(), |mode| mode.as_str().into()),

                ipv6: cluster
                    .kubernetes_network_config
                    .is_some_and(|network| network.ip_family == Some(IpFamily::Ipv6)),
                certificate: cluster
                    .certificate_authority
                    .and_then(|it| it.data)
                    .as_deref()
                    .map(karpenter_health_objects::fingerprint::of_text),
                vpc: whole(vpc.vpc_id)?,
                subnets: vpc.subnet_ids.unwrap_or_default(),
                security_groups: vpc
                    .cluster_security_group_id
                    .into_iter()
                    .chain(vpc.security_group_ids.into_iter().flatten())
                    .collect(),
                private_access: vpc.endpoint_private_access,
                // EKS keeps reporting the ranges after public access is turned off.
                public_cidrs: (vpc.public_access_cidrs.iter().flatten())
                    .filter_map(|cidr| cidr.parse().ok().filter(|_| vpc.endpoint_public_access))
                    .collect(),
            })
        })
        .await
    }

    /// Only enriches a finding, so a failure is not worth listing.
    pub async fn other_cluster_names(&self) -> Fact<Vec<String>> {
        if !self.eks_cluster().await.is_absent() {
            return Fact::NotRead;
        }
        let names = self.ask("eks:ListClusters", "", async {
            Ok(self.clients.eks.list_clusters().send().await?.clusters.unwrap_or_default())
        });
        names.await.peek().cloned().map_or(Fact::NotRead, Fact::Present)
    }

    /// A new pod is when an association takes effect, so it does not wait for the next round.
    fn pods_key(&self) -> String {
        self.cluster.pods.items().map(|pod| pod.uid.as_str()).collect()
    }

    async fn association_summaries(
        &self,
        cluster: &str,
        account: Option<(&str, &str)>,
    ) -> Fact<Vec<PodIdentityAssociationSummary>> {
        let listed = self
            .ask("eks:ListPodIdentityAssociations", &format!("{cluster} {account:?} {}", self.pods_key()), async {
                let (namespace, name) =
                    account.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).unzip();
                let request = self
                    .clients
                    .eks
                    .list_pod_identity_associations()
                    .cluster_name(cluster)
                    .set_namespace(namespace)
                    .set_service_account(name);
                let (mut pages, mut summaries) = (request.max_results(100).into_paginator().send(), Vec::new());
                while let Some(page) = pages.try_next().await? {
                    summaries.extend(whole(page.associations)?);
                }
                Ok(summaries)
            })
            .await;
        // Here "not found" is said of the cluster.
        Fact::Present(present!(listed))
    }

    async fn described(&self, cluster: &str, summary: &PodIdentityAssociationSummary) -> Fact<Association> {
        let id = summary.association_id().unwrap_or_default();
        self.ask("eks:DescribePodIdentityAssociation", &format!("{cluster} {id} {}", self.pods_key()), async {
            let request = self.clients.eks.describe_pod_identity_association().cluster_name(cluster).association_id(id);
            let association = whole(request.send().await?.association)?;
            Ok(Association {
                id: id.into(),
                namespace: whole(association.namespace)?,
                service_account: whole(association.service_account)?,
                role_arn: whole(association.role_arn)?,
                target_role_arn: association.target_role_arn.filter(|arn| !arn.is_empty()),
                external_id: association.external_id,
                session_policy: association.policy.filter(|policy| !policy.is_empty()),
                session_tags_disabled: association.disable_session_tags == Some(true),
                created: time(association.created_at),
                modified: time(association.modified_at),
            })
        })
        .await
    }

    /// `account` is `namespace/name`.
    pub async fn association(&self, account: &str) -> Fact<Association> {
        let cluster = present!(self.named_cluster().await);
        match present!(self.association_summaries(&cluster, account.split_once('/')).await).first() {
            Some(summary) => self.described(&cluster, summary).await,
            None => Fact::Absent,
        }
    }

    /// Each as `namespace/name`.
    pub async fn associated_accounts(&self) -> Fact<Vec<String>> {
        let cluster = present!(self.named_cluster().await);
        let key = |summary: &PodIdentityAssociationSummary| {
            Some(format!("{}/{}", summary.namespace()?, summary.service_account()?))
        };
        self.association_summaries(&cluster, None).await.map(|all| all.iter().filter_map(key).collect())
    }

    /// Those whose ServiceAccount is named like Karpenter's come first, and so are never left out.
    pub async fn all_associations(&self, own_name: &str) -> Fact<Vec<Association>> {
        let cluster = present!(self.named_cluster().await);
        let mut summaries = present!(self.association_summaries(&cluster, None).await);
        summaries.sort_by_key(|summary| {
            !summary.service_account().is_some_and(|name| name == own_name || name.contains("karpenter"))
        });
        let described = join_all(
            summaries.iter().take(MAX_DESCRIBED_ASSOCIATIONS).map(|summary| self.described(&cluster, summary)),
        )
        .await;
        super::iam::all_of(described.into_iter().filter(|association| !association.is_absent()))
    }

    pub async fn access_entry(&self, role: &str) -> Fact<AccessEntry> {
        let cluster = present!(self.eks_cluster().await);
        let Some(home) = Arn::parse(&cluster.arn).filter(|_| cluster.authentication_mode != "CONFIG_MAP") else {
            return Fact::NotRead;
        };
        let pathless = format!("arn:{}:iam::{}:role/{role}", home.partition, home.account);
        let entry = self.entry_of(&cluster.name, &pathless).await;
        if !entry.is_absent() {
            return entry;
        }
        // The entry has the role's path, which only IAM knows, and IAM is often out of reach.
        let listed = self.ask("eks:ListAccessEntries", &cluster.name, async {
            let request = self.clients.eks.list_access_entries().cluster_name(&cluster.name).max_results(100);
            let (mut pages, mut arns) = (request.into_paginator().send(), Vec::new());
            while let Some(page) = pages.try_next().await? {
                arns.extend(whole(page.access_entries)?);
            }
            Ok(arns)
        });
        let is_it = |arn: &&String| {
            Arn::parse(arn).zip(Arn::parse(&pathless)).is_some_and(|(listed, wanted)| listed.same_role(&wanted))
        };
        match present!(listed.await).iter().find(is_it) {
            Some(arn) => self.entry_of(&cluster.name, arn).await,
            None => Fact::Absent,
        }
    }

    async fn entry_of(&self, cluster: &str, arn: &str) -> Fact<AccessEntry> {
        self.ask("eks:DescribeAccessEntry", &format!("{cluster} {arn}"), async {
            let entry = whole(
                self.clients
                    .eks
                    .describe_access_entry()
                    .cluster_name(cluster)
                    .principal_arn(arn)
                    .send()
                    .await?
                    .access_entry,
            )?;
            Ok(AccessEntry { principal_arn: arn.into(), r#type: whole(entry.r#type)?, created: time(entry.created_at) })
        })
        .await
    }
}
