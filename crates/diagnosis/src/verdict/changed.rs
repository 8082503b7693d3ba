//! What was last modified among the things that a cause rests on. It says when, and never that this was the cause.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use karpenter_health_api::Changed;
use karpenter_health_cluster::{NodeClass, Role, Subject, Written, text, time::minutes};
use karpenter_health_symptoms::{Area, Symptom};

use crate::{
    cause::Cause,
    model::{Context, Effect},
    rules::identity::association_mismatch,
};

/// The clocks of AWS, the API server and the nodes differ a little.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(30);
const SHORTLY: SignedDuration = minutes(48 * 60);

struct Modification {
    time: Timestamp,
    what: String,
    verb: &'static str,
    by: Option<String>,
}

fn made(time: Timestamp, what: String) -> Modification {
    Modification { time, what, verb: "made", by: None }
}

fn edited(written: &Option<Written>, what: impl ToString) -> Option<Modification> {
    let Written { time, manager, revision } = written.clone()?;
    let what = what.to_string() + &revision.map(|number| format!(", now at revision {number},")).unwrap_or_default();
    Some(Modification { time, what, verb: "changed", by: Some(manager).filter(|name| !name.is_empty()) })
}

pub fn last_change(cx: &Context, cause: &Cause, symptoms: &[&Symptom]) -> Option<Changed> {
    let first_error = symptoms.iter().map(|symptom| symptom.first_seen).min().filter(|_| !cx.is_pasted());
    let came_before =
        |change: &Modification| first_error.is_some_and(|error| change.time.duration_since(error) < CLOCK_SKEW);
    let dated = candidates(cx, cause).into_iter().filter(|change| change.time > Timestamp::UNIX_EPOCH);
    // What was changed after the first error is more likely an attempt at a fix.
    let last = dated.max_by_key(|change| (came_before(change), change.time))?;
    let lead = first_error
        .filter(|_| came_before(&last))
        .map(|error| error.duration_since(last.time))
        .filter(|lead| *lead < SHORTLY);
    let first_error = lead.and(first_error).and_then(|time| Timestamp::from_second(time.as_second()).ok()).map(Time);
    let lead = lead.map(|lead| format!(", {} before the first error that was seen", span(lead))).unwrap_or_default();
    let by = last.by.as_ref().map(|manager| format!(" by {manager}")).unwrap_or_default();
    let message = text::quote(&format!("{} was {}{by} at {:.0}{lead}.", last.what, last.verb, last.time), 700);
    let what = text::quote(last.what.trim_end_matches(','), 400);
    Some(Changed {
        what,
        time: Time(Timestamp::from_second(last.time.as_second()).ok()?),
        by: last.by,
        first_error,
        message,
    })
}

fn span(lead: SignedDuration) -> String {
    match lead.as_mins() {
        ..=1 => "shortly".into(),
        count @ ..120 => format!("{count} minutes"),
        _ => format!("{} hours", lead.as_hours()),
    }
}

fn candidates(cx: &Context, cause: &Cause) -> Vec<Modification> {
    let mut found = Vec::new();
    if let (Area::Controller | Area::Crds | Area::Identity | Area::Permissions, Ok(controller)) =
        (cause.area, cx.controller())
    {
        found.extend(edited(&controller.written, controller.subject()));
    }
    if let (Area::Identity | Area::Permissions, Ok(controller)) = (cause.area, cx.controller()) {
        let key = controller.service_account_key();
        let account = cx.k8s.service_accounts.peek(&key);
        found.extend(account.and_then(|account| edited(&account.written, Subject::ServiceAccount(key.clone()))));
        let is_about_a_stray = cause.reason == association_mismatch::RULE.reason;
        let stray = cx.stray_association().ok().flatten().filter(|_| is_about_a_stray);
        let association = cx.aws.associations.peek(&key).filter(|_| cause.area == Area::Identity).or(stray);
        found.extend(
            association
                .map(|it| Modification { verb: "changed", ..made(it.modified, format!("The association {}", it.id)) }),
        );
    }
    if cause.area == Area::Crds {
        found.extend(cx.k8s.crds.present().filter_map(|crd| edited(&crd.written, Subject::Crd(crd.name.clone()))));
    }
    if let Subject::Role(name) = &cause.subject {
        if cause.reason == crate::rules::nodes::not_authorized::RULE.reason
            && cx.eks_cluster().is_ok_and(|it| it.authentication_mode != "API")
        {
            found.extend(cx.k8s.aws_auth.peek().and_then(|map| edited(&map.written, "ConfigMap/kube-system/aws-auth")));
        }
        let entry = cx.aws.access_entries.peek(&name.to_lowercase());
        found.extend(entry.map(|entry| made(entry.created, format!("The access entry of {name}"))));
        let cites_iam = cause.evidence.iter().any(|seen| seen.source == "iam");
        found
            .extend(cx.aws.roles.present().filter(|role| role.name == *name).flat_map(|role| of_role(role, cites_iam)));
    }
    for subject in cause.effects.iter().filter_map(Effect::scope).chain([&cause.subject]) {
        if let Subject::Pool(_) = subject {
            found.extend(cx.pools_behind(subject).iter().filter_map(|pool| edited(&pool.written, subject)));
        }
        let class = cx.class_behind(subject).and_then(|name| cx.k8s.class_named(name));
        found.extend(
            class
                .into_iter()
                .flat_map(|class| of_class(cx, class, cause.subject == class.into() && cause.area == Area::Nodes)),
        );
    }
    found
}

fn of_role(role: &Role, with_policies: bool) -> impl Iterator<Item = Modification> {
    let policies = role.policies.items().chain(role.boundary.peek()).filter(move |_| with_policies);
    let versions = policies.filter_map(|policy| {
        let number = policy.version.as_deref().map(|id| format!("Version {} of the", id.trim_start_matches('v')));
        Some(made(
            policy.changed?,
            format!("{} policy {}", number.as_deref().unwrap_or("The present version of the"), policy.name),
        ))
    });
    versions.chain([made(role.created, format!("The role {}", role.name))])
}

fn of_class(cx: &Context, class: &NodeClass, with_images: bool) -> Vec<Modification> {
    let images = class.resolved.images.iter().filter(|_| with_images);
    let images = images.filter_map(|id| Some(made(*cx.aws.image_dates.get(id)?, format!("The image {id}"))));
    images.chain(edited(&class.written, class.subject())).collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    fn said(change: impl FnOnce(&mut Snapshot)) -> String {
        check(change).0.findings.remove(0).changed.unwrap().message
    }

    fn narrow_the_policy(world: &mut Snapshot) {
        world.rewrite_policy(CONTROLLER_ROLE, "ec2:CreateFleet", "s3:PutObject");
        let policy = &mut world.aws.roles.edit(CONTROLLER_ROLE).policies.edit()[0];
        (policy.changed, policy.version) = (Some(ago(18)), Some("v7".into()));
        world.logs(&denial(AS_CONTROLLER, "ec2:CreateFleet", NO_ALLOW));
    }

    #[test]
    fn a_policys_version_is_set_against_the_first_error() {
        let message = said(narrow_the_policy);
        assert!(
            message.starts_with("Version 7 of the policy main was made at")
                && message.contains("14 minutes before the first error"),
            "{message}"
        );
    }

    #[test]
    fn a_later_attempt_at_a_fix_does_not_hide_it() {
        let restarted = |world: &mut Snapshot| {
            narrow_the_policy(world);
            world.controller().written =
                Some(Written { time: ago(1), manager: "kubectl-rollout".into(), revision: Some(9) });
        };
        assert_eq!(said(restarted), said(narrow_the_policy));
    }

    #[test]
    fn an_object_comes_with_its_field_manager_and_an_unrelated_one_is_left_out() {
        let message = said(|world| {
            world.class().disables_metadata = true;
            world.class().written =
                Some(Written { time: ago(30), manager: "kustomize-controller".into(), revision: None });
            world.controller().written = Some(Written { time: ago(1), ..Written::default() });
        });
        assert!(message.starts_with("EC2NodeClass/default was changed by kustomize-controller at"), "{message}");
    }

    #[test]
    fn an_association_is_named_only_for_a_fault_of_identity() {
        let message = said(|world| {
            narrow_the_policy(world);
            world.aws.roles.edit(CONTROLLER_ROLE).policies.edit()[0].changed = None;
            world.association().modified = ago(8 * 60);
        });
        assert!(!message.contains("association"), "{message}");
    }
}
