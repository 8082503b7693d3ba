//! The EC2NodeClass, NodePool and NodeClaim, with the status that Karpenter would have given them.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{Scene, merged};
use crate::aws::Instance;
use crate::world::{Claim, Crds, NODE_PROFILE, SETTLED};

impl Scene<'_> {
    pub(super) fn provisioning(&self) -> Vec<Value> {
        if self.world.crds == Crds::Absent {
            return Vec::new();
        }
        let claim = self.node_claim("default-r4w8c", "default", &self.ids.instances[2], self.world.claim);
        [Some(self.node_class()), self.node_pool("default"), claim].into_iter().flatten().collect()
    }

    fn is_beta(&self) -> bool {
        self.world.crds == Crds::V1Beta1
    }

    fn api_version(&self, group: &str) -> String {
        format!("{group}/{}", self.world.crds.versions()[0])
    }

    /// The status and reason of the class's `Ready`.
    fn class_readiness(&self) -> (&'static str, &'static str) {
        let problems = &self.world.node_class_problems;
        match problems.get("Ready") {
            Some(stated) => *stated,
            None if problems.values().any(|(status, _)| *status == "False") => ("False", "UnhealthyDependents"),
            None if problems.is_empty() => ("True", "Ready"),
            None => ("Unknown", "ReconcilingDependents"),
        }
    }

    pub fn node_class(&self) -> Value {
        let (ids, problems) = (self.ids, &self.world.node_class_problems);
        let subnets = ids.subnets.iter().zip(&ids.instances).map(|(id, there)| json!({"id": id, "zone": there.zone}));
        let amd64 = json!([{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}]);
        let resolved = [
            ("AMIsReady", "amis", json!([{"id": ids.image, "requirements": amd64}])),
            ("SubnetsReady", "subnets", subnets.collect()),
            ("SecurityGroupsReady", "securityGroups", json!([{"id": ids.security_group}])),
            ("InstanceProfileReady", "instanceProfile", json!(NODE_PROFILE)),
        ];
        let mut kinds = Vec::from_iter(resolved.iter().map(|(kind, ..)| *kind).chain(["ValidationSucceeded"]));
        let mut spec = self.world.node_class.clone();
        if self.is_beta() {
            // v1beta1 has only `Ready`, and a family in place of an alias.
            kinds.clear();
            spec.as_object_mut().map(|spec| spec.remove("amiSelectorTerms"));
            spec["amiFamily"] = json!("AL2023");
        }
        let states = kinds.into_iter().map(|kind| (kind, problems.get(kind).copied().unwrap_or(("True", kind))));
        let states = states.chain([("Ready", self.class_readiness())]);
        let conditions = states.map(|(kind, (status, reason))| self.condition(kind, status, reason, SETTLED));
        let mut status = json!({"conditions": Vec::from_iter(conditions)});
        for (kind, field, value) in resolved {
            if !problems.contains_key(kind) && !problems.contains_key("Ready") {
                status[field] = value;
            }
        }
        let body = json!({"spec": spec, "status": status});
        self.object(&self.api_version("karpenter.k8s.aws"), "EC2NodeClass", "default", body)
    }

    /// A NodePool with the world's spec, if it has one.
    pub fn node_pool(&self, name: &str) -> Option<Value> {
        let spec = self.world.node_pool.as_ref()?;
        let has_class = spec["template"]["spec"]["nodeClassRef"]["name"] == "default";
        let (status, reason) = if has_class { self.class_readiness() } else { ("False", "NodeClassNotFound") };
        let mut conditions = vec![self.holds("ValidationSucceeded")];
        conditions.extend(["NodeClassReady", "Ready"].map(|kind| self.condition(kind, status, reason, SETTLED)));
        if self.world.claim == Claim::Unregistered {
            conditions.push(self.condition("NodeRegistrationHealthy", "False", "RegistrationFailed", SETTLED));
        }
        let status = if self.is_beta() { json!({}) } else { json!({"conditions": conditions}) };
        Some(self.object(&self.api_version("karpenter.sh"), "NodePool", name, json!({"spec": spec, "status": status})))
    }

    /// As [`Self::node_pool`], naming another EC2NodeClass.
    pub fn pool_of_class(&self, name: &str, class: &str) -> Option<Value> {
        let reference = json!({"spec": {"template": {"spec": {"nodeClassRef": {"name": class}}}}});
        Some(merged(self.node_pool(name)?, reference))
    }

    /// The claim of `pool` for `instance`, unless it is absent or the world has no pool.
    pub fn node_claim(&self, name: &str, pool: &str, instance: &Instance, state: Claim) -> Option<Value> {
        let age = match state {
            Claim::Ready => SETTLED,
            Claim::Starting => SignedDuration::from_secs(15),
            Claim::Unregistered => SignedDuration::from_mins(11),
            Claim::Absent => return None,
        };
        let mut conditions = vec![self.condition("Launched", "True", "Launched", age)];
        conditions.extend(["Registered", "Initialized", "Ready"].map(|kind| {
            if state == Claim::Ready {
                return self.holds(kind);
            }
            let waiting = self.condition(kind, "Unknown", "NodeNotFound", age);
            merged(waiting, json!({"message": "Node not registered with cluster"}))
        }));
        let labels = json!({"karpenter.sh/nodepool": pool, "karpenter.k8s.aws/ec2nodeclass": "default"});
        let mut body = json!({
            "metadata": {"labels": labels, "creationTimestamp": self.ago(age)},
            "spec": self.world.node_pool.as_ref()?["template"]["spec"],
            "status": {"conditions": conditions, "imageID": self.ids.image, "providerID": instance.provider_id()},
        });
        if state == Claim::Ready {
            body["status"]["nodeName"] = json!(instance.node_name());
        }
        Some(self.object(&self.api_version("karpenter.sh"), "NodeClaim", name, body))
    }
}
