//! Karpenter's proposed Deployment, judged by the pods that it would create.

use k8s_openapi::api::apps::v1::Deployment;
use karpenter_health_cluster::{Controller, Credentials, Fact, Subject};
use karpenter_health_objects::{
    controller::{config_map_names, container_of, describe},
    environment::Environment,
    needs,
};
use karpenter_health_releases::behaviour::NEWEST;
use serde::Deserialize;
use serde_json::Value;

use super::{Object, quantities_as_text};
use crate::Draft;

impl Draft<'_> {
    /// One of another name stands in place of the running one, as after a renamed release.
    pub(super) fn as_controller(&self, object: Object) -> Option<Deployment> {
        let mut deployment = deployment_of(object.0)?;
        deployment.metadata.namespace.get_or_insert_with(|| self.home());
        let wanted = self.spec.controller.clone().unwrap_or_default();
        let is_wanted = |wanted: Option<String>, stated: &Option<String>| wanted.is_none() || wanted == *stated;
        (is_wanted(wanted.namespace, &deployment.metadata.namespace)
            && is_wanted(wanted.name, &deployment.metadata.name))
        .then_some(deployment)
    }

    /// Returns whether it is Karpenter's.
    pub(super) fn apply_controller(&mut self, object: Object) -> bool {
        let subject = Subject::Deployment(object.key(&self.home()));
        let old = self.before.kubernetes.controller.peek().cloned();
        let is_the_running_one = old.as_ref().is_some_and(|old| Subject::from(old) == subject);
        let deployment = self.as_controller(object).filter(|_| !object.is_deleted());
        let Some((deployment, new)) = deployment.and_then(|it| describe(&it, &self.config_maps).map(|new| (it, new)))
        else {
            if is_the_running_one && object.is_deleted() {
                self.count_as_judged(&subject);
                self.after.kubernetes.controller = Fact::Absent;
            } else if is_the_running_one {
                self.leave_unjudged(
                    &subject,
                    &format!("{subject} is proposed without a container that is known as Karpenter's"),
                );
            }
            // One that is deleted and does not run is no workload either.
            return is_the_running_one || (object.is_deleted() && deployment_of(object.0).is_some());
        };
        self.count_as_judged(&subject);
        if self.typed::<Deployment>(object, object.0).is_none() {
            return true;
        }
        if let Some(name) = config_map_names(&deployment).into_iter().find(|name| self.config_maps.known(name).is_err())
        {
            self.leave_unjudged(
                &subject,
                &format!(
                    "{subject} takes settings from the ConfigMap {name}, which is not in the input and was not read"
                ),
            );
            return true;
        }
        if let Some(version) =
            new.version.filter(|version| *version > NEWEST && old.as_ref().is_none_or(|old| old.image != new.image))
        {
            self.leave_unjudged(
                &subject,
                &format!("The needs of Karpenter {version} are not known; {NEWEST} is the newest"),
            );
        }
        let template = deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
        let credentials =
            container_of(&deployment).zip(template).map(|(container, pod)| Environment::of(container).credentials(pod));
        if let (Fact::Present(pods), Some(credentials)) = (&mut self.after.kubernetes.pods, credentials) {
            for pod in pods {
                pod.image.clone_from(&new.image);
                // An identity from the webhook is settled last, once the plans' associations are known.
                if credentials != Credentials::NodeRole {
                    pod.credentials = credentials.clone();
                }
            }
        }
        let own_labels = deployment.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref()?.labels.clone());
        self.controller_needs = template.map(|pod| needs::describe(pod, &own_labels.unwrap_or_default()));
        self.after.kubernetes.controller = Fact::Present(succeeding(old, new));
        true
    }
}

/// None unless it is a Deployment of Karpenter.
pub(super) fn deployment_of(object: &Value) -> Option<Deployment> {
    let object = Some(object).filter(|object| object["kind"] == "Deployment")?;
    Deployment::deserialize(quantities_as_text(object)).ok().filter(|it| container_of(it).is_some())
}

/// Keeps what only a cluster knows of a Deployment.
fn succeeding(old: Option<Controller>, new: Controller) -> Controller {
    let registry = |image: &str| image.split('/').next().map(String::from);
    let has_untried_registry = old.as_ref().is_none_or(|old| registry(&old.image) != registry(&new.image));
    let has_untried_settings =
        old.as_ref().is_none_or(|old| (&old.settings, old.version) != (&new.settings, new.version));
    let Controller { created, rolling_out, replica_failure, terminating_until, written, owner, .. } =
        old.unwrap_or_default();
    Controller {
        created,
        rolling_out,
        replica_failure,
        terminating_until,
        written,
        owner,
        has_untried_registry,
        has_untried_settings,
        ..new
    }
}
