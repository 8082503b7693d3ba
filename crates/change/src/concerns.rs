//! Whether something that is not judged names a thing that Karpenter rests on. If it does, it cannot pass.

use std::collections::BTreeMap;

use karpenter_health_cluster::Snapshot;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    Karpenter,
    Role,
    Queue,
    Key,
    NodeGroup,
    /// It comes last, as every tenant of the VPC names it too.
    Network,
}

impl Concern {
    /// The message says what kind of thing is named, and never quotes it: Helm values and plans hold secrets.
    pub fn message(self, subject: &str) -> String {
        let what = match self {
            Self::Karpenter => "Karpenter or its objects",
            Self::Role => "a role or instance profile of Karpenter or its nodes",
            Self::Queue => "Karpenter's interruption queue",
            Self::Key => "a KMS key of Karpenter's nodes or queue",
            Self::NodeGroup => "the nodes that Karpenter itself may run on",
            Self::Network => "the cluster's network",
        };
        format!("{subject} names {what}, and is of a kind that is not judged")
    }
}

/// These order or describe their object, and change nothing that they name.
const ASIDES: [&str; 5] = ["dependsOn", "healthChecks", "description", "managedFields", "status"];

/// Our own name has Karpenter's in it.
pub fn names_karpenter(text: &str) -> bool {
    text.to_lowercase().replace(['-', '_'], "").replace("karpenterhealth", "").contains("karpenter")
}

pub struct Concerns {
    by_name: BTreeMap<String, Concern>,
    /// It is often named after the cluster, so only its ARN or URL counts.
    queue: Option<String>,
}

impl Concerns {
    pub fn of(snapshot: &Snapshot) -> Self {
        let (cluster, aws) = (&snapshot.kubernetes, &snapshot.aws);
        let queue = cluster.controller.peek().and_then(|it| it.settings.queue_name()).map(Into::into);
        let mut concerns = Self { by_name: BTreeMap::new(), queue };
        concerns.add(Concern::Role, aws.roles.0.keys().chain(aws.instance_profiles.0.keys()));
        concerns.add(Concern::Role, aws.roles.present().map(|role| &role.name));
        concerns.add(Concern::Key, cluster.classes_in_use().into_iter().flat_map(|class| &class.kms_keys));
        concerns.add(Concern::Key, aws.queue.peek().and_then(|queue| queue.kms_key.as_ref()));
        let groups = ["eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name"];
        let nodes = cluster.nodes.items();
        let in_groups = nodes.flat_map(|node| groups.iter().filter_map(|key| node.labels.get(*key)));
        // A group is often called `default` or `system`, as much else is.
        concerns.add(Concern::NodeGroup, in_groups.filter(|name| name.contains(['-', '_'])));
        concerns.add(Concern::Network, aws.cluster.peek().map(|cluster| &cluster.vpc));
        concerns.add(Concern::Network, aws.subnets.items().map(|it| &it.id));
        concerns.add(Concern::Network, aws.security_groups.items().map(|it| &it.id));
        concerns.add(Concern::Network, aws.route_tables.items().map(|it| &it.id));
        concerns.add(Concern::Network, aws.endpoints.items().map(|it| &it.id));
        let routes = aws.route_tables.items().flat_map(|table| &table.routes);
        concerns.add(Concern::Network, routes.map(|route| &route.target).filter(|target| *target != "local"));
        concerns
    }

    /// An ARN stands for the name at its end.
    fn add<'n>(&mut self, concern: Concern, references: impl IntoIterator<Item = &'n String>) {
        let names = references.into_iter().filter_map(|reference| reference.rsplit('/').next());
        self.by_name.extend(names.filter(|name| !name.is_empty()).map(|name| (name.to_owned(), concern)));
    }

    pub fn named_in(&self, value: &Value) -> Option<Concern> {
        match value {
            Value::String(text) => self.named_in_text(text),
            Value::Array(items) => items.iter().filter_map(|item| self.named_in(item)).min(),
            Value::Object(fields) => {
                let counted = fields.iter().filter(|(name, _)| !ASIDES.contains(&name.as_str()));
                let named = counted.flat_map(|(name, field)| [self.named_in_text(name), self.named_in(field)]);
                named.flatten().min()
            }
            _ => None,
        }
    }

    pub fn named_in_text(&self, text: &str) -> Option<Concern> {
        let words = text.split(|c: char| !c.is_alphanumeric() && !"-_+@./:".contains(c));
        words.filter_map(|word| self.named_by(word)).min()
    }

    fn named_by(&self, word: &str) -> Option<Concern> {
        // Any workload may carry Karpenter's labels and annotations.
        let is_label = word.split_once('/').is_some_and(|(group, name)| {
            (group.ends_with("karpenter.sh") || group.ends_with("karpenter.k8s.aws")) && !name.starts_with("v1")
        });
        let last = word.trim_end_matches(':').rsplit(['/', ':']).next().unwrap_or_default();
        if !is_label && (names_karpenter(word) || ["NodePool", "EC2NodeClass"].contains(&last)) {
            Some(Concern::Karpenter)
        } else if self.queue.as_deref() == Some(last) && (word.contains(":sqs:") || word.contains("//sqs.")) {
            Some(Concern::Queue)
        } else {
            self.by_name.get(last).copied()
        }
    }
}
