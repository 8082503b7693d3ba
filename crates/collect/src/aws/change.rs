//! What `check` asks AWS beyond a verdict.

use std::sync::Arc;

use futures::future::join_all;
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_cluster::{Document, Fact, Facts, InstanceType, Kubernetes, NewlyNamed, Snapshot};
use tokio::time::Instant;

use super::{Account, session::Session};
use crate::CHECK_TIME;

impl Account {
    pub(super) async fn further_session<'a>(
        &'a self,
        cluster: &'a Kubernetes,
        spec: &'a KarpenterHealthSpec,
    ) -> Option<Session<'a>> {
        cluster.controller.peek()?;
        self.session(cluster, spec, Instant::now() + CHECK_TIME).await
    }

    pub async fn read_catalogue(
        &self,
        cluster: &Kubernetes,
        spec: &KarpenterHealthSpec,
    ) -> Fact<Arc<Vec<InstanceType>>> {
        match self.further_session(cluster, spec).await {
            Some(session) => session.catalogue().await,
            None => Fact::NotRead,
        }
    }

    pub async fn read_associated_accounts(&self, snapshot: &mut Snapshot, spec: &KarpenterHealthSpec) {
        if let Some(session) = self.further_session(&snapshot.kubernetes, spec).await {
            snapshot.baseline.associated_accounts = session.associated_accounts().await;
        }
    }

    pub async fn read_policies(
        &self,
        cluster: &Kubernetes,
        spec: &KarpenterHealthSpec,
        arns: Vec<String>,
    ) -> Facts<Document> {
        let Some(session) = self.further_session(cluster, spec).await else { return Facts::default() };
        let policies = join_all(arns.iter().map(|arn| session.managed_policy(arn))).await;
        arns.into_iter().zip(policies).collect()
    }

    /// Resolves the named classes' images as Karpenter would, and then reads the whole AWS half for these objects.
    pub async fn read_newly_named(&self, changed: &mut Snapshot, spec: &KarpenterHealthSpec, named: &NewlyNamed) {
        let Some(session) = self.further_session(&changed.kubernetes, spec).await else { return };
        let classes = changed.kubernetes.classes.items().filter(|class| named.classes.contains(&class.name));
        let (images, roles) = tokio::join!(
            join_all(classes.map(|class| session.resolve_images(class))),
            join_all(named.roles.iter().map(|role| session.role(role)))
        );
        if let Fact::Present(classes) = &mut changed.kubernetes.classes {
            for (class, images) in classes.iter_mut().filter(|class| named.classes.contains(&class.name)).zip(images) {
                let images = images.items();
                (class.resolved.images, class.resolved.architectures) =
                    images.map(|image| (image.id.clone(), image.architecture.into())).unzip();
            }
        }
        self.read(&changed.kubernetes, spec, Instant::now() + CHECK_TIME).await.put_into(changed);
        changed.aws.roles.0.extend(named.roles.iter().cloned().zip(roles));
    }
}
