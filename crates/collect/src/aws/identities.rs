//! Follows each chain from a pod or a class to its roles.

use std::{collections::BTreeSet, sync::Mutex};

use futures::future::join_all;
use karpenter_health_cluster::{Association, Aws, CNI_ACCOUNT, Credentials, Fact, NodeClass, SystemPod};
use tokio::sync::Semaphore;

use super::session::Session;

/// Of associations whose names do not suggest Karpenter, as its policy may still be on one.
const MAX_UNLIKELY_ROLES: usize = 8;
/// A class's calls take 50 KB while they wait, and only so many can be under way.
const CLASSES_AT_ONCE: usize = 32;

struct Chains<'a> {
    session: &'a Session<'a>,
    found: Mutex<Aws>,
    turns_of_classes: Semaphore,
}

impl Session<'_> {
    pub async fn identities(&self) -> Aws {
        let chains =
            Chains { session: self, found: Mutex::default(), turns_of_classes: Semaphore::new(CLASSES_AT_ONCE) };
        let classes = self.cluster.classes_in_use();
        tokio::join!(
            chains.controller(),
            chains.cni(),
            chains.running_nodes(),
            join_all(classes.iter().map(|class| chains.class(class))),
            chains.spot()
        );
        chains.found.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl Chains<'_> {
    fn record(&self, note: impl FnOnce(&mut Aws)) {
        note(&mut self.found.lock().unwrap_or_else(std::sync::PoisonError::into_inner));
    }

    async fn role(&self, reference: &str) {
        let role = Box::pin(self.session.role(reference)).await;
        self.record(|aws| aws.roles.set(reference, role));
    }

    async fn roles_of(&self, association: &Association) {
        join_all(
            BTreeSet::from([association.role_arn.as_str(), association.acting_role()])
                .into_iter()
                .map(|arn| self.role(arn)),
        )
        .await;
    }

    /// Returns whether the ServiceAccount is proven to have neither an association nor an annotation.
    async fn account(&self, account: &str, pods: Vec<&SystemPod>) -> bool {
        let annotation =
            self.session.cluster.service_accounts.peek(account).and_then(|account| account.role_arn.as_deref());
        let held = pods.into_iter().filter_map(|pod| match &pod.credentials {
            Credentials::Irsa { role_arn, .. } => Some(role_arn.as_str()),
            _ => None,
        });
        let by_irsa: BTreeSet<&str> = held.chain(annotation).filter(|arn| arn.starts_with("arn:")).collect();
        let by_association = async {
            let association = self.session.association(account).await;
            if let Some(association) = association.peek() {
                self.roles_of(association).await;
            }
            association
        };
        let (association, _) = tokio::join!(
            by_association,
            join_all(by_irsa.into_iter().map(|arn| self.irsa(arn, account != CNI_ACCOUNT)))
        );
        let is_unbound = association.is_absent() && annotation.is_none();
        self.record(|aws| aws.associations.set(account, association));
        is_unbound
    }

    async fn irsa(&self, role: &str, with_provider: bool) {
        let provider = async {
            let cluster = self.session.eks_cluster().await;
            let Some(arn) =
                cluster.peek().filter(|_| with_provider).and_then(|cluster| cluster.oidc_provider_for(role))
            else {
                return;
            };
            let provider = self.session.oidc_provider(&arn).await;
            self.record(|aws| aws.oidc_providers.set(arn, provider));
        };
        tokio::join!(self.role(role), provider);
    }

    async fn controller(&self) {
        let cluster = self.session.cluster;
        let Some(controller) = cluster.controller.peek() else { return };
        let (account, pods) = (controller.service_account_key(), cluster.pods.items().collect());
        let second_hop = join_all(controller.settings.assume_role_arn.iter().map(|arn| self.role(arn)));
        let (is_unbound, _) = tokio::join!(self.account(&account, pods), second_hop);
        if !is_unbound {
            return;
        }
        let others = self.session.all_associations(&controller.service_account).await;
        let all = || others.items();
        let is_likely = |other: &&Association| {
            other.is_named_like_karpenter() || other.service_account == controller.service_account
        };
        let suspects: Vec<&Association> = if all().any(|other| is_likely(&other)) {
            all().filter(is_likely).collect()
        } else {
            all().take(MAX_UNLIKELY_ROLES).collect()
        };
        join_all(suspects.into_iter().map(|suspect| self.roles_of(suspect))).await;
        self.record(|aws| aws.other_associations = others);
    }

    async fn cni(&self) {
        let cluster = self.session.cluster;
        if cluster.cni.peek().is_some() {
            self.account(CNI_ACCOUNT, cluster.daemons.present().filter_map(|daemons| daemons.cni.as_ref()).collect())
                .await;
        }
    }

    /// Returns the name of its role.
    async fn profile(&self, name: &str) -> Option<String> {
        let profile = self.session.instance_profile(name).await;
        let role = profile.peek().cloned().flatten();
        self.record(|aws| aws.instance_profiles.set(name, profile));
        role
    }

    async fn running_nodes(&self) {
        let instances = self.session.instances().await;
        let ids = self.session.cluster.nodes.items().filter_map(|node| node.instance_id.as_ref());
        let profiles: BTreeSet<&String> = ids.filter_map(|id| instances.peek(id)?.instance_profile.as_ref()).collect();
        join_all(profiles.into_iter().map(|name| self.role_in(name))).await;
    }

    async fn role_in(&self, profile: &str) {
        if let Some(role) = self.profile(profile).await {
            self.role(&role).await;
        }
    }

    async fn class(&self, class: &NodeClass) {
        let _turn = self.turns_of_classes.acquire().await;
        let role = match (class.role_name(), &class.instance_profile) {
            (Some(role), _) => Some(role.to_owned()),
            (_, Some(profile)) => self.profile(profile).await,
            _ => None,
        };
        let Some(role) = role else { return };
        let ((), entry) = tokio::join!(self.role(&role), self.session.access_entry(&role));
        self.record(|aws| aws.access_entries.set(role.to_lowercase(), entry));
    }

    async fn spot(&self) {
        if self.session.cluster.pools.items().any(|pool| !pool.foreign && pool.admits_capacity("spot")) {
            let role: Fact<_> = self.session.role_head("AWSServiceRoleForEC2Spot").await;
            self.record(|aws| aws.spot_role = role.map(drop));
        }
    }
}
