//! Karpenter's CRDs with their names and versions, and schemas that take any field.

use serde_json::{Value, json};

use super::Scene;
use crate::world::Crds;

const KINDS: [(&str, &str, &str); 3] = [
    ("karpenter.k8s.aws", "EC2NodeClass", "ec2nodeclasses"),
    ("karpenter.sh", "NodeClaim", "nodeclaims"),
    ("karpenter.sh", "NodePool", "nodepools"),
];

impl Crds {
    /// The versions that are served, the stored one first.
    pub(super) fn versions(self) -> &'static [&'static str] {
        match self {
            Crds::V1 => &["v1"],
            Crds::V1Beta1 => &["v1beta1"],
            Crds::Converting | Crds::Unconverted => &["v1", "v1beta1"],
            Crds::Absent => &[],
        }
    }

    pub(crate) fn conversion(self) -> Value {
        let service = json!({"namespace": "kube-system", "name": "karpenter", "port": 8443});
        let webhook = json!({"conversionReviewVersions": ["v1beta1", "v1"], "clientConfig": {"service": service}});
        if self == Crds::Converting {
            json!({"strategy": "Webhook", "webhook": webhook})
        } else {
            json!({"strategy": "None"})
        }
    }
}

impl Scene<'_> {
    pub(super) fn crds(&self) -> Vec<Value> {
        if self.world.crds == Crds::Absent {
            return Vec::new();
        }
        KINDS.iter().map(|(group, kind, plural)| self.crd(group, kind, plural)).collect()
    }

    fn crd(&self, group: &str, kind: &str, plural: &str) -> Value {
        let served = self.world.crds.versions();
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let schema = super::merged(open.clone(), json!({"properties": {"spec": open, "status": open}}));
        let versions = served.iter().map(|version| {
            json!({
                "name": version,
                "served": true,
                "storage": *version == served[0],
                "schema": {"openAPIV3Schema": schema},
                "subresources": {"status": {}},
            })
        });
        let names =
            json!({"kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": kind.to_lowercase()});
        let body = json!({
            "spec": {
                "group": group,
                "names": names,
                "scope": "Cluster",
                "versions": Vec::from_iter(versions),
                "conversion": self.world.crds.conversion(),
            },
            "status": {
                "acceptedNames": names,
                "conditions": [self.holds("NamesAccepted"), self.holds("Established")],
                "storedVersions": [served[0]],
            },
        });
        self.object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"), body)
    }
}
