//! The small reads: who is calling, AWS's AMI parameters, and the interruption queue.

use std::collections::BTreeSet;

use aws_sdk_sqs::types::QueueAttributeName;
use futures::future::join_all;
use karpenter_health_cluster::{Fact, Facts, Queue};
use karpenter_health_releases::{ami, upgrades};

use super::session::{Session, present, whole};

impl Session<'_> {
    pub async fn caller(&self) -> Fact<String> {
        self.ask("sts:GetCallerIdentity", "", async { whole(self.clients.sts.get_caller_identity().send().await?.arn) })
            .await
    }

    pub async fn parameters(&self) -> Facts<()> {
        let Some(version) = self.cluster.version.peek() else { return Facts::default() };
        let later = upgrades::kubernetes_minors(*version, self.spec.upgrade().and_then(|upgrade| upgrade.kubernetes));
        let mut paths = BTreeSet::new();
        for class in self.cluster.classes_in_use() {
            let versions = later.iter().filter(|_| ami::is_pinned(class)).chain([version]);
            paths.extend(versions.flat_map(|version| ami::parameters(class, *version)));
        }
        join_all(paths.into_iter().map(|path| self.parameter(path))).await.into_iter().collect()
    }

    async fn parameter(&self, path: String) -> (String, Fact<()>) {
        let exists = self.parameter_value(&path).await.map(drop);
        (path, exists)
    }

    pub async fn parameter_value(&self, path: &str) -> Fact<String> {
        self.ask("ssm:GetParameter", path, async {
            Ok(whole(self.clients.ssm.get_parameter().name(path).send().await?.parameter)?.value.unwrap_or_default())
        })
        .await
    }

    /// With the rules that target it.
    pub async fn queue(&self) -> (Fact<Queue>, Fact<Vec<String>>) {
        let name = self.cluster.controller.peek().and_then(|controller| controller.settings.queue_name());
        let Some(name) = name else { return Default::default() };
        let queue = self.queue_named(name).await;
        let rules = self.rules_targeting(&queue).await;
        (queue, rules)
    }

    async fn queue_named(&self, name: &str) -> Fact<Queue> {
        let url = self
            .ask("sqs:GetQueueUrl", name, async {
                whole(self.clients.sqs.get_queue_url().queue_name(name).send().await?.queue_url)
            })
            .await;
        let Fact::Present(url) = url else { return url.map(|_| Queue::default()) };
        self.ask("sqs:GetQueueAttributes", &url, async {
            let request =
                self.clients.sqs.get_queue_attributes().queue_url(&url).attribute_names(QueueAttributeName::All);
            let mut attributes = whole(request.send().await?.attributes)?;
            Ok(Queue {
                arn: whole(attributes.remove(&QueueAttributeName::QueueArn))?,
                policy: attributes.remove(&QueueAttributeName::Policy),
                kms_key: attributes.remove(&QueueAttributeName::KmsMasterKeyId).filter(|key| !key.is_empty()),
            })
        })
        .await
    }

    async fn rules_targeting(&self, queue: &Fact<Queue>) -> Fact<Vec<String>> {
        let arn = present!(queue.clone()).arn;
        self.ask("events:ListRuleNamesByTarget", &arn, async {
            let mut token = None;
            // A page may be empty and still have a next. One rule is enough.
            loop {
                let page = self
                    .clients
                    .events
                    .list_rule_names_by_target()
                    .target_arn(&arn)
                    .set_next_token(token)
                    .send()
                    .await?;
                let names = whole(page.rule_names)?;
                token = page.next_token.filter(|token| !token.is_empty());
                if token.is_none() || !names.is_empty() {
                    return Ok(names);
                }
            }
        })
        .await
    }
}
