//! Whether a role may be assumed, by evaluating its trust policy.

use iam_policy::{Layer, Principal, Request, evaluate};
use karpenter_health_api::Source;
use karpenter_health_cluster::{Association, Known, Role, Unknown};
use serde_json::{Map, Value, json};

use super::{Remedy, parse, why_refused};
use crate::model::Context;

/// What Pod Identity tags a session with. `None` is a value that differs from pod to pod.
pub(super) fn session_tags(cx: &Context, association: &Association) -> Vec<(&'static str, Option<String>)> {
    if association.session_tags_disabled {
        return Vec::new();
    }
    let cluster = cx.aws.cluster.peek();
    vec![
        ("eks-cluster-arn", cluster.map(|cluster| cluster.arn.clone())),
        ("eks-cluster-name", cluster.map(|cluster| cluster.name.clone())),
        ("kubernetes-namespace", Some(association.namespace.clone())),
        ("kubernetes-service-account", Some(association.service_account.clone())),
        ("kubernetes-pod-name", None),
        ("kubernetes-pod-uid", None),
    ]
}

/// The requests that `caller` makes to assume `role` for this association.
pub fn pod_identity_requests(cx: &Context, association: &Association, caller: &Principal, role: &str) -> Vec<Request> {
    let tags = session_tags(cx, association);
    let request = |action: &&str| {
        let keys = tags.iter().map(|(key, _)| *key);
        let mut request =
            Request::new(*action, role).by(caller.clone()).with_values("aws:TagKeys", keys).without("aws:RequestTag/*");
        for (key, value) in &tags {
            request = match value {
                Some(value) => request.with(format!("aws:RequestTag/{key}"), value),
                None => request.with_unknown_value(format!("aws:RequestTag/{key}")),
            };
        }
        match &association.external_id {
            Some(id) if matches!(caller, Principal::Role(_)) => request.with("sts:ExternalId", id),
            _ => request,
        }
    };
    let actions = if tags.is_empty() { &["sts:AssumeRole"][..] } else { &["sts:AssumeRole", "sts:TagSession"] };
    actions.iter().map(request).collect()
}

/// `account` is `namespace/name`.
pub fn irsa_request(cx: &Context, role: &Role, account: &str, audience: &str) -> Known<Request> {
    let cluster = cx.eks_cluster()?;
    let (issuer, provider) =
        cluster.issuer.as_ref().zip(cluster.oidc_provider_for(&role.arn)).ok_or(Unknown::Undecidable)?;
    Ok(Request::new("sts:AssumeRoleWithWebIdentity", &role.arn)
        .by(Principal::Federated(provider))
        .with(format!("{issuer}:sub"), token_subject(account))
        .with(format!("{issuer}:aud"), audience)
        // Keys of any other issuer, and ARNs mistaken for one, are never sent.
        .without("oidc*")
        .without("arn:*")
        .without("https:*"))
}

/// Why the trust policy refuses the first of these requests that it does.
pub fn trust_refusal(role: &Role, requests: &[Request]) -> Known<Option<String>> {
    let trust = [parse(&format!("{} (trust)", role.name), &role.trust, Source::Iam)?];
    let why = |request: &Request| why_refused(request, Layer::Identity, &evaluate(&trust, request));
    Ok(requests.iter().find_map(why).map(|why| why.replace("identity-based policy", "statement of the trust policy")))
}

/// The present trust policy with one statement more, as updating it replaces it whole.
pub fn trust_remedy(role: &Role, statement: Value, requests: &[Request]) -> Option<Remedy> {
    let mut statements = match serde_json::from_str::<Value>(&role.trust).ok()?.get_mut("Statement")?.take() {
        Value::Array(statements) => statements,
        only => vec![only],
    };
    statements.push(statement);
    Remedy::checked(statements, &requests.iter().collect::<Vec<_>>())
}

/// The statement that admits `caller` for this association alone. None if its requests hold nothing to tell it by.
pub fn pod_identity_statement(cx: &Context, association: &Association, caller: &Principal) -> Option<Value> {
    let naming = ["eks-cluster-arn", "kubernetes-namespace", "kubernetes-service-account"];
    let tags = session_tags(cx, association).into_iter().filter(|(key, _)| naming.contains(key));
    let by_tags: Option<Map<_, _>> =
        tags.map(|(key, value)| Some((format!("aws:RequestTag/{key}"), value?.into()))).collect();
    let (kind, by_id) = match caller {
        Principal::Service(_) => ("Service", None),
        _ => ("AWS", association.external_id.as_ref().map(|id| json!({"sts:ExternalId": id}))),
    };
    let equal = by_tags.filter(|tags| !tags.is_empty()).map(Value::Object).or(by_id)?;
    Some(json!({
        "Effect": "Allow",
        "Principal": {kind: caller.name()},
        "Action": ["sts:AssumeRole", "sts:TagSession"],
        "Condition": {"StringEquals": equal},
    }))
}

/// The trust policy that also admits the token of `account`.
pub fn irsa_remedy(cx: &Context, role: &Role, account: &str, audience: &str) -> Option<Remedy> {
    let cluster = cx.eks_cluster().ok()?;
    let issuer = cluster.issuer.as_ref()?;
    let statement = json!({
        "Effect": "Allow",
        "Principal": {"Federated": cluster.oidc_provider_for(&role.arn)},
        "Action": "sts:AssumeRoleWithWebIdentity",
        "Condition": {"StringEquals": {
            format!("{issuer}:sub"): token_subject(account),
            format!("{issuer}:aud"): audience,
        }},
    });
    trust_remedy(role, statement, &[irsa_request(cx, role, account, audience).ok()?])
}

pub fn token_subject(account: &str) -> String {
    format!("system:serviceaccount:{}", account.replace('/', ":"))
}
