//! A plan's sensitive values are judged, and never shown.
//!
//! The change is judged twice: as it is, and blind, with those values masked as they enter. The first run gives the
//! verdict. Only words that the blind run also gave are shown, so no spelling or fragment of a secret can get out.

use std::collections::BTreeSet;

use karpenter_health_api::{Finding, Source, Step};
use karpenter_health_cluster::{Snapshot, Subject};
use karpenter_health_diagnosis::Rule;
use serde_json::Value;

use crate::{Outcome, Proposal};

const HIDDEN: &str = "(sensitive)";
const WITHHELD: &str = "The details rest on a value that the plan marks as sensitive, and are not shown.";

/// `marks` is the plan's mirror of the value, with true wherever it is sensitive.
pub fn mask(value: &mut Value, marks: &Value) {
    match value {
        Value::Null => {}
        Value::String(_) if *marks == true => *value = HIDDEN.into(),
        _ if *marks == true => *value = Value::Null,
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| mask(field, &marks[name])),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(index, item)| mask(item, &marks[index])),
        _ => {}
    }
}

/// The subjects that are known without any value of a plan.
pub fn public_names(before: &Snapshot, proposal: &Proposal) -> BTreeSet<String> {
    let cluster = &before.kubernetes;
    let subjects = (cluster.pools.items().map(|pool| Subject::Pool(pool.name.clone())))
        .chain(cluster.classes.items().map(Subject::from))
        .chain(cluster.controller.peek().map(Subject::from))
        .chain(before.aws.roles.present().map(|role| Subject::Role(role.name.clone())));
    (subjects.map(|subject| subject.to_string()))
        .chain(proposal.resources.iter().map(|change| change.address.clone()))
        .chain(Source::ALL.map(|source| source.to_string()))
        .collect()
}

pub fn withhold(mut outcome: Outcome, blind: &Outcome, mut public: BTreeSet<String>) -> Outcome {
    public.extend(blind.judged.iter().cloned());
    public.extend(blind.unjudged.iter().map(|it| it.subject.clone()));
    public.extend(blind.added.iter().chain(&blind.cleared).map(|it| it.subject.clone()));
    let name = |subject: &str| if public.contains(subject) { subject.to_owned() } else { HIDDEN.to_owned() };
    let pool = |pool: &str| if public.contains(&Subject::Pool(pool.into()).to_string()) { pool } else { HIDDEN }.into();

    for finding in &mut outcome.added {
        withhold_finding(finding, blind.added.iter().find(|twin| twin.key() == finding.key()));
        finding.subject = name(&finding.subject);
        finding.pools = finding.pools.iter().map(|name| pool(name)).collect();
    }
    // What is cleared was found in the cluster as it is, and owes no word to the plan.
    for replaced in &mut outcome.replaced {
        let twin = blind.replaced.iter().find(|twin| twin.pool == replaced.pool);
        replaced.why = shared(&replaced.why, twin.map(|twin| twin.why.as_str()));
        replaced.pace = shared(&replaced.pace, twin.map(|twin| twin.pace.as_str()));
    }
    // Its figures could tell of a value that is sensitive.
    outcome.consolidation.retain(|shift| blind.consolidation.contains(shift));
    for unjudged in &mut outcome.unjudged {
        let twins = blind.unjudged.iter().filter(|twin| twin.subject == unjudged.subject);
        unjudged.message =
            nearest(&unjudged.message, twins.map(|twin| twin.message.as_str())).unwrap_or(WITHHELD.into());
        unjudged.subject = name(&unjudged.subject);
    }
    outcome.judged = outcome.judged.iter().map(|subject| name(subject)).collect();
    outcome
}

fn withhold_finding(finding: &mut Finding, twin: Option<&Finding>) {
    let Finding { reason, message, evidence, explains, changed, fix, steps, .. } = finding;
    *message = twin.map_or(WITHHELD.into(), |twin| shared(message, Some(&twin.message)));
    for seen in evidence.iter_mut() {
        let twins = twin.iter().flat_map(|twin| &twin.evidence).map(|twin| twin.detail.as_str());
        seen.detail = nearest(&seen.detail, twins).unwrap_or(HIDDEN.into());
    }
    evidence.retain(|seen| seen.detail != HIDDEN);
    explains.retain(|symptom| twin.is_some_and(|twin| twin.explains.contains(symptom)));
    changed.take_if(|changed| twin.is_none_or(|twin| twin.changed.as_ref() != Some(changed)));
    // Half a command is worse than none.
    if twin.is_none_or(|twin| twin.fix != *fix) {
        *fix = Rule::named(reason).map(|rule| rule.page.fix).unwrap_or_default().into();
        *steps = vec![Step::say(fix.clone())];
    }
}

fn nearest<'t>(text: &str, twins: impl Iterator<Item = &'t str>) -> Option<String> {
    twins.map(|twin| shared(text, Some(twin))).max_by_key(|shown| (shown == text, shown.len()))
}

/// The words with which both texts begin and end, and a mark in place of the rest.
fn shared(text: &str, twin: Option<&str>) -> String {
    if twin == Some(text) {
        return text.into();
    }
    let [words, twins] = [text, twin.unwrap_or_default()].map(|text| Vec::from_iter(text.split(' ')));
    let start = words.iter().zip(&twins).take_while(|(word, twin)| word == twin).count();
    let ends = words[start..].iter().rev().zip(twins[start..].iter().rev());
    let end = words.len() - ends.take_while(|(word, twin)| word == twin).count();
    [&words[..start], &[HIDDEN], &words[end..]].concat().join(" ")
}
