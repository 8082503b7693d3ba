//! Proposed ServiceAccounts, Services, ConfigMaps and DaemonSets.

use k8s_openapi::api::{apps::v1::DaemonSet, core::v1::ConfigMap};
use karpenter_health_cluster::{AwsAuth, CNI_ACCOUNT, Fact, Labels, ServiceAccount, Subject};
use karpenter_health_objects::{add_ons, crd::describe_service, pod};
use serde::de::DeserializeOwned;

use super::Object;
use crate::Draft;

impl Draft<'_> {
    /// What `describe` makes of it, or its absence if it is deleted. None if it cannot be read.
    fn fact_of<T: DeserializeOwned, U>(
        &mut self,
        object: Object,
        key: &str,
        describe: impl FnOnce(T) -> U,
    ) -> Option<Fact<U>> {
        self.count_as_judged(format!("{}/{key}", object.kind()));
        if object.is_deleted() {
            Some(Fact::Absent)
        } else {
            self.typed(object, object.0).map(describe).map(Fact::Present)
        }
    }

    pub(super) fn apply_service_account(&mut self, object: Object) -> bool {
        let (key, cluster) = (object.key(&self.home()), &self.after.kubernetes);
        let controllers = [self.before.kubernetes.controller.peek(), cluster.controller.peek()];
        let bears = key == CNI_ACCOUNT || controllers.iter().flatten().any(|it| it.service_account_key() == key);
        let written = cluster.service_accounts.peek(&key).and_then(|old| old.written.clone());
        if bears
            && let Some(account) =
                self.fact_of(object, &key, |new| ServiceAccount { written, ..add_ons::service_account(new) })
        {
            self.after.kubernetes.service_accounts.set(key, account);
        }
        bears
    }

    pub(super) fn apply_service(&mut self, object: Object) -> bool {
        let (key, cluster) = (object.key(&self.home()), &self.after.kubernetes);
        let converts =
            cluster.crds.present().any(|crd| crd.conversion.as_ref().is_some_and(|service| service.key() == key));
        let bears = converts || cluster.services.0.contains_key(&key);
        if bears && let Some(service) = self.fact_of(object, &key, describe_service) {
            self.after.kubernetes.services.set(key, service);
        }
        bears
    }

    pub(super) fn apply_config_map(&mut self, object: Object, has_controller: bool) -> bool {
        let key = object.key(&self.home());
        if key == "kube-system/aws-auth" {
            let AwsAuth { written, owner, .. } = self.before.kubernetes.aws_auth.peek().cloned().unwrap_or_default();
            if let Some(map) = self.fact_of(object, &key, |new| AwsAuth { written, owner, ..add_ons::aws_auth(new) }) {
                self.after.kubernetes.aws_auth = map;
            }
            return true;
        }
        let of_running =
            self.before.kubernetes.controller.peek().into_iter().flat_map(|controller| controller.config_maps.clone());
        let of_proposed =
            self.proposal.config_maps().filter(|_| has_controller).into_iter().flat_map(|(_, names)| names);
        if !of_running.chain(of_proposed).any(|name| name == object.name()) {
            return false;
        }
        if !has_controller && object.is_unchanged() {
            return false;
        } else if !has_controller {
            self.leave_unjudged(
                format!("ConfigMap/{key}"),
                &format!("Karpenter takes settings from {key}; give its Deployment too"),
            );
        } else if let Some(data) = self.fact_of(object, &key, |map: ConfigMap| map.data.unwrap_or_default()) {
            self.config_maps.set(object.name(), data);
        }
        true
    }

    pub(super) fn apply_daemon_set(&mut self, object: Object) -> bool {
        let key = object.key("default");
        self.count_as_judged(Subject::DaemonSet(key.clone()));
        let Some(daemons) = self.fact_of(object, &key, |daemons: DaemonSet| daemons) else { return true };
        let template = daemons.peek().and_then(|daemons| daemons.spec.as_ref()?.template.spec.as_ref());
        let subject = Subject::DaemonSet(key.clone());
        self.daemon_sets
            .insert(subject.clone(), template.map(|spec| pod::of_template(subject, &key, spec, Labels::new())));
        if key == "kube-system/aws-node" {
            self.after.kubernetes.cni = daemons.map(add_ons::cni);
        }
        true
    }
}
