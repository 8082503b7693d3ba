//! Proposed NodePools, EC2NodeClasses and their CRDs.

use karpenter_health_cluster::{Claims, Crd, Fact, Fleet, NodeClass, NodePool, Resolved, Subject, text::list};
use karpenter_health_diagnosis::difference::Refusal;
use karpenter_health_objects::{
    class, crd,
    fields::{Malformed, items, string},
    pool,
};
use karpenter_health_releases::crds::{self, NODE_CLAIMS, NODE_CLASSES, NODE_POOLS};
use serde_json::{Value, json};

use super::Object;
use crate::{
    Draft,
    admission::{admit, is_a_valid_name},
};

impl Draft<'_> {
    pub(super) fn apply_crd(&mut self, object: Object) -> bool {
        let name = object.name();
        if !crds::of_interest().any(|known| known == name) {
            return false;
        }
        self.count_as_judged(Subject::Crd(name.clone()));
        if object.is_deleted() {
            self.after.kubernetes.crds.set(name, Fact::Absent);
            return true;
        }
        let (old, new) = (self.before.kubernetes.crds.peek(&name), crd::describe(&name, object.0));
        let mut stored = old.map(|old| old.stored.clone()).unwrap_or_default();
        let versions = Vec::from_iter(items(&object.0["spec"]["versions"]).map(|version| string(&version["name"])));
        if let Some(dropped) = stored.iter().find(|version| !versions.contains(version)) {
            let objections = vec![format!("objects may still be stored as {dropped}, which it no longer has")];
            self.refusals.push(Refusal { subject: Subject::Crd(name), objections });
            return true;
        }
        stored.extend((!stored.contains(&new.storage)).then(|| new.storage.clone()));
        let (written, cluster) = (old.and_then(|old| old.written.clone()), &mut self.after.kubernetes);
        match name.as_str() {
            NODE_POOLS if cluster.pools.is_absent() => cluster.pools = Fact::Present(Vec::new()),
            NODE_CLASSES if cluster.classes.is_absent() => cluster.classes = Fact::Present(Vec::new()),
            NODE_CLAIMS if cluster.claims.is_absent() => {
                (cluster.claims, cluster.fleet) = (Fact::Present(Claims::default()), Fact::Present(Fleet::default()))
            }
            _ => {}
        }
        cluster.crds.set(&name, Fact::Present(Crd { stored, written, ..new }));
        self.after.baseline.schemas.set(name, Fact::Present(crd::spec_schema(object.0)));
        true
    }

    pub(super) fn apply_pool(&mut self, object: Object) -> bool {
        let name = object.name();
        let old = self.before.kubernetes.pools.items().find(|pool| pool.name == name).cloned();
        // Of what may not change, only whether a pool is static is known.
        let as_it_was = |spec: &Value| Some(with(spec, [("replicas", json!(old.as_ref()?.replicas))]));
        let Some(stored) = self.admit(object, Subject::Pool(name.clone()), NODE_POOLS, as_it_was) else { return true };
        let (now, written) = (self.before.taken_at, self.written_now());
        let Some(new) = self.described(object, Subject::Pool(name.clone()), pool::describe(&stored)) else {
            return true;
        };
        let new = new.map(|new| match old {
            Some(old) => {
                let NodePool { created, usage, edited, deleted, conditions, written, owner, .. } = old;
                NodePool { created, usage, edited, deleted, conditions, written, owner, ..new }
            }
            None => NodePool { created: now, written, usage: Default::default(), conditions: Vec::new(), ..new },
        });
        if !replace(&mut self.after.kubernetes.pools, |pool| pool.name == name, new) {
            self.leave_unjudged(Subject::Pool(name), "The cluster's NodePools could not be read");
        }
        true
    }

    pub(super) fn apply_class(&mut self, object: Object) -> bool {
        let name = object.name();
        let old = self.before.kubernetes.classes.items().find(|class| class.name == name).cloned();
        let as_it_was = |spec: &Value| {
            Some(with(
                spec,
                [("role", json!(old.as_ref()?.role)), ("instanceProfile", json!(old.as_ref()?.instance_profile))],
            ))
        };
        let Some(stored) = self.admit(object, Subject::Class(name.clone()), NODE_CLASSES, as_it_was) else {
            return true;
        };
        let Some(new) = self.described(object, Subject::Class(name.clone()), class::describe(&stored)) else {
            return true;
        };
        let new = new.map(|new| {
            let unborn = NodeClass { created: self.before.taken_at, ..NodeClass::default() };
            let NodeClass { uid, created, conditions, resolved, deleted, edited, written, owner, .. } =
                old.clone().unwrap_or(unborn);
            // Which reservations a new selector would find is not read.
            let reservations = resolved.reservations.filter(|_| new.uses_reservations);
            let resolved = Resolved { reservations, ..resolved };
            let mut new = NodeClass { uid, created, conditions, resolved, deleted, edited, written, owner, ..new };
            if old.as_ref() != Some(&new) {
                new.written = self.written_now();
            }
            if old.as_ref().is_none_or(|old| old.ami_terms != new.ami_terms || old.alias() != new.alias()) {
                self.forget_images(&mut new);
            }
            new
        });
        if !replace(&mut self.after.kubernetes.classes, |class| class.name == name, new) {
            self.leave_unjudged(Subject::Class(name), "The cluster's EC2NodeClasses could not be read");
        }
        true
    }

    /// None for one that is malformed, and else None within for one that is deleted.
    fn described<T>(&mut self, object: Object, subject: Subject, described: Result<T, Malformed>) -> Option<Option<T>> {
        match described {
            _ if object.is_deleted() => Some(None),
            Ok(new) => Some(Some(new)),
            Err(Malformed(path)) => {
                self.refusals
                    .push(Refusal { subject, objections: vec![format!("{path} is missing, or is not of its type")] });
                None
            }
        }
    }

    pub(crate) fn forget_images(&mut self, class: &mut NodeClass) {
        (class.resolved.images, class.resolved.architectures) = Default::default();
        self.after.aws.image_matches.0.remove(&class.name);
        self.new_images.push(class.name.clone());
    }

    /// The object as the API server would store it. None if it would not, or if that cannot be told.
    fn admit(
        &mut self,
        object: Object,
        subject: Subject,
        crd: &str,
        old: impl FnOnce(&Value) -> Option<Value>,
    ) -> Option<Value> {
        self.count_as_judged(&subject);
        let version = object.group_and_version().1;
        let mut stored = json!({"metadata": {"name": object.name()}, "spec": object.0["spec"]});
        let objections = match (self.after.kubernetes.crds.0.get(crd), self.after.baseline.schemas.peek(crd)) {
            _ if object.is_deleted() => Vec::new(),
            _ if object.name().is_empty() || !stored["spec"].is_object() => {
                vec!["it needs both metadata.name and spec".into()]
            }
            _ if !is_a_valid_name(&object.name()) => {
                vec!["metadata.name must be lower-case letters, digits, hyphens and dots, with a letter or digit at each end".into()]
            }
            (Some(Fact::Absent), _) => vec![format!("the CRD {crd} is not installed")],
            (Some(Fact::Present(crd)), _) if !crd.served.iter().any(|served| served == version) => {
                vec![format!("its apiVersion is {version}, and the CRD serves only {}", list(&crd.served, 4))]
            }
            (Some(Fact::Present(crd)), _) if crd.storage != version => {
                let why = format!(
                    "{subject} is written as {version}, and Karpenter's webhook would convert it to {}",
                    crd.storage
                );
                self.leave_unjudged(subject, &why);
                return None;
            }
            (_, Some(schema)) => {
                let admission = admit(schema, &stored["spec"], old);
                stored["spec"] = admission.spec;
                if let Some(field) = admission.doubts.first().filter(|_| admission.objections.is_empty()) {
                    self.leave_unjudged(
                        &subject,
                        &format!("The CRD's rule for {field} of {subject} could not be evaluated"),
                    );
                }
                admission.objections
            }
            (_, None) => {
                self.leave_unjudged(&subject, &format!("The schema of {crd} was not read, or is not in this snapshot"));
                Vec::new()
            }
        };
        if objections.is_empty() {
            return Some(stored);
        }
        self.refusals.push(Refusal { subject, objections });
        None
    }
}

/// The spec with these fields set, or taken out where they are null.
fn with<const N: usize>(spec: &Value, changed: [(&str, Value); N]) -> Value {
    let mut fields = spec.as_object().cloned().unwrap_or_default();
    fields.extend(changed.map(|(name, value)| (name.to_owned(), value)));
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// Returns whether there was a list to change.
fn replace<T>(list: &mut Fact<Vec<T>>, is_it: impl Fn(&T) -> bool, new: Option<T>) -> bool {
    let Fact::Present(list) = list else { return false };
    let place = list.iter().position(is_it).map_or(list.len()..list.len(), |index| index..index + 1);
    list.splice(place, new);
    true
}
