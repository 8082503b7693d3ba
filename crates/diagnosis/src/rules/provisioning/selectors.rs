//! What the two selector rules share.

use karpenter_health_cluster::{Labels, NodeClass, Term};

use crate::rules::prelude::*;

/// A subnet or a security group in the cluster's VPC.
pub struct Candidate<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub tags: &'a Labels,
}

pub fn matches_nothing(
    cx: &Context,
    class: &NodeClass,
    field: &str,
    terms: &[Term],
    candidates: &[Candidate],
) -> Cause {
    let asked = terms.iter().map(ToString::to_string).collect::<Vec<_>>().join(", or ");
    let near_misses = candidates
        .iter()
        .filter_map(|candidate| Some(format!("Near miss: {} has {}", candidate.id, near_miss(terms, candidate)?)));
    let cause = Cause::confirmed(class, format!("The {field} of {} match nothing: {asked}.", class.subject()))
        .seen(Ec2, format!("Nothing in {} has {asked}", cx.region()))
        .seen_all(Ec2, near_misses.take(6))
        .causing([Effect::Stalls(class.into())]);
    match terms.iter().find(|term| !term.tags.is_empty()) {
        Some(term) => {
            let tags: Vec<_> =
                term.tags.iter().map(|(key, value)| serde_json::json!({"Key": key, "Value": value})).collect();
            cause.edit(format!("Correct spec.{field}, or tag those that nodes should use. Case matters.")).run(
                AwsCall::new("ec2", "create-tags")
                    .with("resources", "<ids>")
                    .with("tags", serde_json::json!(tags))
                    .in_region(cx.known_region()),
            )
        }
        None => cause.edit(format!("Correct spec.{field}.")),
    }
}

fn near_miss(terms: &[Term], candidate: &Candidate) -> Option<String> {
    let is_asked =
        |key: &str| terms.iter().flat_map(|term| term.tags.keys()).any(|asked| asked.eq_ignore_ascii_case(key.trim()));
    let tags: Vec<String> =
        candidate.tags.iter().filter(|(key, _)| is_asked(key)).map(|(key, value)| format!("{key}={value}")).collect();
    let named_alike =
        terms.iter().filter_map(|term| term.name.as_ref()).any(|name| name.eq_ignore_ascii_case(candidate.name));
    if named_alike { Some(format!("the name {}", candidate.name)) } else { (!tags.is_empty()).then(|| list(tags, 4)) }
}

/// For when EC2 cannot be read, and Karpenter's own word must do.
pub fn reported(cx: &Context, symptom: &Symptom, field: &str) -> Cause {
    Cause::likely(cx.class_subject(symptom), format!("Karpenter says that the class's {field} match nothing."))
        .edit(format!("Compare spec.{field} with the tags in EC2, in this region and account. Case matters."))
        .causing([Effect::like(symptom), Effect::Stalls(symptom.subject.clone())])
}
