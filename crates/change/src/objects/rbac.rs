//! Karpenter's Roles and bindings. They pass only if they are seen to grant what every release needs.

use karpenter_health_objects::fields::items;
use serde_json::Value;

use super::Object;
use crate::Draft;

pub(super) const GROUP: &str = "rbac.authorization.k8s.io";
const LEASES: &str = "leases";

/// A group, its resources, and the verbs needed on each.
const NEEDED: [(&str, &[&str], &[&str]); 11] = [
    ("karpenter.sh", &["nodepools", "nodeclaims"], &["list", "watch"]),
    ("karpenter.sh", &["nodeclaims"], &["create", "delete", "patch"]),
    ("karpenter.sh", &["nodepools/status", "nodeclaims/status"], &["patch"]),
    ("karpenter.k8s.aws", &["ec2nodeclasses"], &["list", "watch", "patch"]),
    ("karpenter.k8s.aws", &["ec2nodeclasses/status"], &["patch"]),
    ("", &["pods", "nodes", "persistentvolumes", "persistentvolumeclaims"], &["list", "watch"]),
    ("", &["nodes"], &["patch", "delete"]),
    ("", &["pods/eviction"], &["create"]),
    ("apps", &["daemonsets"], &["list", "watch"]),
    ("policy", &["poddisruptionbudgets"], &["list", "watch"]),
    ("coordination.k8s.io", &[LEASES], &["get", "create", "update"]),
];

impl Draft<'_> {
    /// `objects` are all that the input has of the RBAC group.
    pub(super) fn apply_rbac(&mut self, objects: &[Object]) {
        let account = self.after.kubernetes.controller.peek().map(|controller| controller.service_account_key());
        let home = self.home();
        let is_the_account = |subject: &Value| {
            let (namespace, name) = (subject["namespace"].as_str().unwrap_or(&home), subject["name"].as_str());
            subject["kind"] == "ServiceAccount" && name.map(|name| format!("{namespace}/{name}")) == account
        };
        let binds_it = |object: &&Object| items(&object.0["subjects"]).any(is_the_account);
        let mut grants = Vec::new();
        for binding in objects.iter().filter(binds_it).filter(|binding| !binding.is_deleted()) {
            let wanted = &binding.0["roleRef"];
            let roles = objects.iter().filter(|role| wanted["kind"] == role.kind() && wanted["name"] == role.name());
            let rules = roles.filter(|role| !role.is_deleted()).flat_map(|role| items(&role.0["rules"]));
            grants.extend(rules.map(|rule| (binding.kind() == "ClusterRoleBinding", rule)));
        }
        let lacking = first_lacking(&grants);
        // An unchanged binding no longer serves a controller that has moved to another account.
        let has_moved = self.before.kubernetes.controller.peek().map(|it| it.service_account_key()) != account;
        for object in objects {
            let is_its = (binds_it(&object) || crate::concerns::names_karpenter(&object.name()))
                && (has_moved || !object.is_unchanged());
            let subject = object.subject();
            match &lacking {
                _ if !is_its => self.outcome.passed_over += 1,
                None => self.count_as_judged(subject),
                Some(right) => self.leave_unjudged(
                    &subject,
                    &format!("{subject} is Karpenter's, and the roles in the input do not show that it may {right}"),
                ),
            }
        }
    }
}

/// Each grant is a rule, and whether it holds in the whole cluster.
fn first_lacking(grants: &[(bool, &Value)]) -> Option<String> {
    let has = |list: &Value, wanted: &str| items(list).any(|item| item == wanted || item == "*");
    let is_granted = |group, resource, verb| {
        grants.iter().any(|(is_cluster_wide, rule)| {
            let reaches = resource == LEASES || (*is_cluster_wide && rule["resourceNames"].is_null());
            reaches && has(&rule["apiGroups"], group) && has(&rule["resources"], resource) && has(&rule["verbs"], verb)
        })
    };
    NEEDED.into_iter().find_map(|(group, resources, verbs)| {
        let mut rights = resources.iter().flat_map(|resource| verbs.iter().map(move |verb| (*resource, *verb)));
        let (resource, verb) = rights.find(|(resource, verb)| !is_granted(group, *resource, *verb))?;
        Some(format!("{verb} {resource}"))
    })
}
