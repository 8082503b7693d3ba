//! Everything that this controller will ask of AWS, made one pool at a time.

use iam_policy::{Arn, Request};
use karpenter_health_api::Source;
use karpenter_health_cluster::{Association, Gap, Known, NodeClass, Role, Snapshot, Subject, Unknown};
use karpenter_health_releases::{
    behaviour,
    calls::{self, Loss},
};
use karpenter_health_symptoms::{Sign, Symptom};

use super::{
    Grant, needed_calls,
    requests::{Ask, Launcher, Purpose},
};
use crate::model::Context;

pub fn asks(
    cx: &Context,
    role: &Role,
    association: Option<&Association>,
    is_wanted: impl Fn(&str) -> bool,
) -> Known<impl Iterator<Item = Ask>> {
    let arn = Arn::parse(&role.arn).ok_or(Unknown::Blocked)?;
    let unnamed = |what| Unknown::Gap(Gap::failed(Source::Eks, format!("The {what} is not known; set it in the spec")));
    let cluster = cx.aws.cluster_name.as_deref().ok_or_else(|| unnamed("cluster's name"))?;
    let region = cx.aws.region.as_deref().ok_or_else(|| unnamed("region"))?;
    let (mut calls, version) = (needed_calls(cx)?, cx.version()?);
    let (mut unlisted, account) = (unlisted_denials(cx, &arn), arn.account.clone());
    calls.retain(|call| is_wanted(call.action));
    unlisted.retain(|ask| is_wanted(&ask.request.action));
    // The name of an image's parameter holds the version of Kubernetes.
    if let Some(gap) = cx.k8s.version.gap().filter(|_| is_wanted("ssm:GetParameter")) {
        return Err(Unknown::Gap(gap.clone()));
    }

    let stand_in = NodeClass { name: "default".into(), ..NodeClass::default() };
    let pools = cx.pools().unwrap_or_default();
    let dry_runs = behaviour::validates_by_dry_run(version) && cx.controller()?.settings.dry_runs == Some(true);
    let launches = or_none(cx.k8s.classes_in_use()).flat_map(move |class| {
        let name = class.map_or("default", |class| &class.name);
        let pools = or_none(pools.iter().copied().filter(|pool| pool.class == name).collect());
        pools.map(Purpose::Launch).chain(dry_runs.then_some(Purpose::DryRun)).map(move |purpose| (class, purpose))
    });
    let listed = launches.flat_map(move |(class, purpose)| {
        let launcher =
            Launcher { cx, version, role: &arn, cluster, region, class: class.unwrap_or(&stand_in), purpose };
        calls.iter().flat_map(|call| launcher.asks(call)).collect::<Vec<_>>()
    });
    Ok(listed.chain(unlisted).map(move |ask| Ask {
        request: as_caller(cx, ask.request, role, association).with("aws:PrincipalAccount", &account),
        ..ask
    }))
}

/// What the controller of this snapshot is expected to ask of AWS, for comparing with a real one.
pub fn expected_requests(snapshot: &Snapshot) -> Vec<Request> {
    let cx = Context::new(snapshot, None);
    let asks = cx.audit().and_then(|audit| asks(&cx, audit.role, None, |_| true));
    asks.into_iter().flatten().map(|ask| ask.request).collect()
}

/// A role is judged even before there is a class or a pool.
fn or_none<T>(items: Vec<T>) -> impl Iterator<Item = Option<T>> {
    let none = items.is_empty().then_some(None);
    items.into_iter().map(Some).chain(none)
}

/// What the log says was denied to this role and the tables do not hold, as on a release newer than them.
fn unlisted_denials(cx: &Context, role: &Arn) -> Vec<Ask> {
    let denials = cx.symptoms.iter().filter(|symptom| symptom.lasting && symptom.is(Sign::Denied));
    let ask = |symptom: &Symptom| {
        let (action, denial) = (symptom.denied_action()?, symptom.denial()?);
        let is_ours = denial.role.as_deref().zip(role.role_name()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
        let resource = denial.resource.as_deref().unwrap_or("*");
        (is_ours && calls::find(action).is_none()).then(|| Ask {
            request: Request::new(action, resource),
            grant: Grant::new(action, resource),
            loss: if symptom.fatal { Loss::Start } else { Loss::Feature("a call seen in the log") },
            is_dry_run: false,
            scope: Subject::Unnamed,
        })
    };
    denials.filter_map(ask).collect()
}

fn as_caller(cx: &Context, request: Request, role: &Role, association: Option<&Association>) -> Request {
    let request = request.with("aws:PrincipalArn", &role.arn).with("aws:SecureTransport", "true");
    let tags = association.map(|association| super::trust::session_tags(cx, association)).unwrap_or_default();
    tags.into_iter().fold(request, |request, (key, value)| match value {
        Some(value) => request.with(format!("aws:PrincipalTag/{key}"), value),
        None => request.with_unknown_value(format!("aws:PrincipalTag/{key}")),
    })
}
