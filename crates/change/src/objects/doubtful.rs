//! Sets aside the objects that cannot be judged as they stand. Each costs only itself.

use std::collections::BTreeMap;

use karpenter_health_cluster::CNI_ACCOUNT;

use super::{Object, controller::deployment_of, placeholders};
use crate::{Draft, Fate, Id, Manifest, workloads};

impl Draft<'_> {
    /// Returns the others, each once.
    pub(super) fn set_aside_doubtful<'m>(&mut self, manifests: Vec<&'m Manifest>) -> Vec<Object<'m>> {
        let mut namesakes = BTreeMap::<Id, Vec<&Manifest>>::new();
        let (deleted, applied): (Vec<_>, Vec<_>) = manifests.into_iter().partition(|it| it.fate == Fate::Deleted);
        applied.into_iter().for_each(|manifest| namesakes.entry(manifest.id()).or_default().push(manifest));
        let mut sound = deleted;
        for (id, mut all) in namesakes {
            all.dedup_by(|one, other| one.says_the_same_as(other));
            // Each version of a workload must fit, whichever is applied.
            let is_ambiguous = all.len() > 1 && !id.name.is_empty() && !is_a_plain_workload(all[0]);
            let doubt = match is_ambiguous {
                true => Some(format!("the input has {} objects of this name, which differ", all.len())),
                false => all.iter().find_map(|manifest| unfilled(manifest)),
            };
            match doubt {
                None => sound.extend(all),
                Some(why) if all.iter().any(|manifest| self.may_bear_on_karpenter(Object::of(manifest))) => {
                    self.leave_unjudged(&id, &format!("{id} could not be judged: {why}"));
                }
                Some(_) => self.outcome.passed_over += all.len(),
            }
        }
        sound.into_iter().map(Object::of).collect()
    }

    fn may_bear_on_karpenter(&self, object: Object) -> bool {
        let (key, controller) = (object.key(&self.home()), self.before.kubernetes.controller.peek());
        match object.kind() {
            "NodePool" | "EC2NodeClass" | "DaemonSet" => true,
            kind if workloads::KINDS.contains(&kind) => true,
            "ConfigMap" if object.name() == "aws-auth" => true,
            "ConfigMap" if controller.is_some_and(|it| it.config_maps.contains(&object.name())) => true,
            "ServiceAccount" if key == CNI_ACCOUNT || controller.is_some_and(|it| it.service_account_key() == key) => {
                true
            }
            _ => self.concern_of(object).is_some(),
        }
    }
}

fn is_a_plain_workload(manifest: &Manifest) -> bool {
    workloads::KINDS.iter().any(|kind| manifest.body["kind"] == *kind) && deployment_of(&manifest.body).is_none()
}

fn unfilled(manifest: &Manifest) -> Option<String> {
    let has_pods = is_a_plain_workload(manifest) || manifest.body["kind"] == "DaemonSet";
    match &manifest.fate {
        Fate::Unfilled(why) if !has_pods || placeholders::has_unfilled_placement(&manifest.body) => Some(why.clone()),
        _ => placeholders::unfilled(&manifest.body),
    }
}
