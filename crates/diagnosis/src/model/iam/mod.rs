//! What a role may do, judged by its documents and never by their names.

mod asks;
mod audit;
mod needs;
mod remedy;
mod requests;
mod trust;

pub use asks::expected_requests;
pub use audit::{Audit, Refusal, RefusalKind};
use iam_policy::{Decision, Layer, Permissions, Policy, Request};
use karpenter_health_api::Source;
use karpenter_health_cluster::{Gap, Known, Role, Unknown};
pub use needs::needed_calls;
pub use remedy::{Grant, Remedy};
pub use trust::{
    irsa_remedy, irsa_request, pod_identity_requests, pod_identity_statement, token_subject, trust_refusal,
    trust_remedy,
};

pub fn parse(name: &str, json: &str, source: Source) -> Known<Policy> {
    let unparsed = |error| Unknown::Gap(Gap::failed(source, format!("Policy {name} cannot be parsed: {error}")));
    Policy::parse(name, json).map_err(unparsed)
}

pub fn permissions(role: &Role, session_policy: Option<&str>) -> Known<Permissions> {
    let document = |document: &karpenter_health_cluster::Document| parse(&document.name, &document.json, Source::Iam);
    Ok(Permissions {
        identity: role.policies.require()?.iter().map(document).collect::<Known<_>>()?,
        boundary: role.boundary.known()?.map(document).transpose()?,
        session: session_policy.map(|json| parse("of the association", json, Source::Eks)).transpose()?,
    })
}

/// Why a request is certainly refused. What cannot be told is no refusal.
pub fn why_refused(request: &Request, layer: Layer, decision: &Decision) -> Option<String> {
    let action = &request.action;
    match decision {
        Decision::Allowed(_) | Decision::CannotTell { .. } => None,
        Decision::Denied(statement) => Some(format!("{action} is denied by {statement}")),
        Decision::NotAllowed(None) => Some(format!("No {layer} grants {action}")),
        Decision::NotAllowed(Some(miss)) => Some(format!("{action} on {}: {miss}", request.resource)),
    }
}

/// The requests that a role is refused, each with the reason.
pub fn refused(role: &Role, requests: impl IntoIterator<Item = Request>) -> Known<Vec<(Request, String)>> {
    let permissions = permissions(role, None)?;
    let judge = |request: Request| {
        let (layer, decision) = permissions.evaluate(&request);
        why_refused(&request, layer, &decision).map(|why| (request, why))
    };
    Ok(requests.into_iter().filter_map(judge).collect())
}
