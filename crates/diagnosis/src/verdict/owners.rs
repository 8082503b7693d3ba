//! What a cause costs in waiting pods, and what their owners are told.

use std::collections::{BTreeMap, HashMap};

use karpenter_health_api::Step;
use karpenter_health_cluster::{Member, Subject, text};
use karpenter_health_symptoms::{Area, Symptom};

use crate::{cause::Cause, model::Context};

const MAX_NAMESPACES: usize = 10;
/// The API server refuses a longer note.
const MAX_NOTE_BYTES: usize = 1024;

/// One workload whose pods wait because of a finding.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiting {
    /// `namespace/name` of the pod that has waited longest.
    pub pod: String,
    pub workload: Subject,
    pub count: u64,
    pub reason: &'static str,
    /// For whoever may read that namespace.
    pub note: String,
}

/// The first pod of each group that waits, by its name.
pub struct WaitingPods<'a>(HashMap<&'a str, Member<'a>>);

impl<'a> WaitingPods<'a> {
    pub fn of(cx: &Context<'a>) -> Self {
        let firsts = cx.k8s.pending_pods.items().filter_map(|group| group.members().next());
        Self(
            firsts
                .filter(|first| first.pod.waiting_since().is_some())
                .map(|first| (first.pod.name.as_str(), first))
                .collect(),
        )
    }

    /// `symptoms` are those that the cause explains.
    pub fn held_by(&self, cause: &Cause, symptoms: &[&Symptom]) -> Box<[Waiting]> {
        let subjects = symptoms.iter().filter(|symptom| symptom.is_of_a_waiting_pod()).map(|symptom| &symptom.subject);
        let names = subjects
            .chain(&cause.pods)
            .filter_map(|subject| if let Subject::Pod(name) = subject { Some(name) } else { None });
        let members = BTreeMap::from_iter(names.filter_map(|name| Some((name, *self.0.get(name.as_str())?))));
        let note = std::cell::LazyCell::new(|| note(cause));
        let waiting = |(name, first): (&String, Member)| Waiting {
            pod: name.clone(),
            workload: first.subject(),
            count: first.group.count(),
            reason: cause.reason,
            note: note.clone(),
        };
        members.into_iter().map(waiting).collect()
    }
}

/// A fault of the platform is named by its reason alone, since its words may hold roles, accounts and addresses.
fn note(cause: &Cause) -> String {
    if cause.area != Area::Scheduling {
        return format!(
            "This pod waits for a node because of the cluster's platform, and nothing in the pod needs to change. \
             Tell those who run the cluster that karpenter-health reports {}.",
            cause.reason
        );
    }
    let advice = cause.steps.iter().enumerate().filter_map(|(place, step)| match (step, cause.steps.get(place + 1)) {
        (Step::Say { text }, None | Some(Step::Say { .. })) => Some(text.as_str()),
        _ => None,
    });
    text::quote(&Vec::from_iter([cause.message.as_str()].into_iter().chain(advice)).join(" "), MAX_NOTE_BYTES)
}

/// How many pods wait, and their namespaces, the one with the most first.
pub fn cost(waiting: &[Waiting]) -> (Option<i32>, Vec<String>) {
    let mut counts = BTreeMap::<&str, u64>::new();
    waiting.iter().for_each(|it| *counts.entry(it.namespace()).or_default() += it.count);
    let total = counts.values().sum::<u64>().try_into().ok().filter(|total| *total > 0);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    (total, counts.into_iter().take(MAX_NAMESPACES).map(|(namespace, _)| text::plain(namespace, 63)).collect())
}

impl Waiting {
    pub fn namespace(&self) -> &str {
        self.pod.split('/').next().unwrap_or_default()
    }
}
