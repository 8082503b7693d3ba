//! Runs the rules and joins causes to symptoms, so that one fault gives one finding.

mod explain;
mod outcome;
mod reach;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use karpenter_health_cluster::{Subject, Unknown};
use karpenter_health_symptoms::{Area, Symptom};

use crate::{
    Rule,
    cause::Cause,
    model::Context,
    rule::Proof,
    rules::{controller::not_found, undetermined},
};

pub use explain::explains;
pub use outcome::Outcome;
pub use reach::pools_reached;

#[derive(Default)]
pub struct Correlation {
    pub causes: Vec<Cause>,
    /// The place of each among those.
    places: HashMap<(&'static str, Subject), usize>,
    /// The places of those that have effects, and the pods that any holds.
    with_effects: BTreeSet<usize>,
    held_pods: HashSet<Subject>,
    /// The reason and the subject of each that is confined to pools which are not judged.
    pub set_aside: HashSet<(&'static str, String)>,
    /// What each rule could not tell.
    pub unknowns: Vec<(&'static Rule, Unknown)>,
}

/// The order of the rules makes no difference: the order of the symptoms decides which cause takes which.
pub fn correlate(cx: &Context, rules: &[&'static Rule]) -> Correlation {
    let mut found = Correlation::proven(cx, rules);
    let unread = cx.snapshot.symptom_gaps().map(|gap| (&undetermined::RULE, Unknown::Gap(gap.clone())));
    found.unknowns.extend(unread);
    let lasting = cx.symptoms.iter().filter(|symptom| symptom.lasting);
    let (last, first): (Vec<_>, Vec<_>) = lasting.partition(|symptom| symptom.sign.says_only_that_nothing_happens());
    for symptoms in [first, last] {
        let mut left = found.infer(cx, rules, symptoms);
        left.sort_by_key(|symptom| undetermined::rank(symptom));
        let ruled_out = if left.is_empty() { Vec::new() } else { found.ruled_out(rules) };
        for symptom in left {
            if !found.explains(cx, symptom)
                && let Some(cause) = undetermined::describe(cx, symptom, &ruled_out)
            {
                found.add(&undetermined::RULE, symptom.sign.area(), cause);
            }
        }
    }
    found.account_for_blocked_rules(cx);
    found.weigh(cx);
    found
}

/// Runs only what the rules prove from state, as for a release that is not running yet.
pub fn prove(cx: &Context, rules: &[&'static Rule]) -> Correlation {
    Correlation::proven(cx, rules)
}

/// As [`prove`], with each cause weighed by its reach and each fact that is missing accounted for.
pub fn prove_and_weigh(cx: &Context, rules: &[&'static Rule]) -> Correlation {
    let mut found = Correlation::proven(cx, rules);
    found.account_for_blocked_rules(cx);
    found.weigh(cx);
    found
}

impl Correlation {
    fn proven(cx: &Context, rules: &[&'static Rule]) -> Self {
        let mut found = Self::default();
        for rule in rules {
            let mut proof = Proof::default();
            // Without a controller, its absence is all there is to say.
            let applies = if rule.reason == not_found::RULE.reason { Ok(()) } else { cx.controller().map(drop) };
            let unfinished = applies.and_then(|()| match rule.prove {
                Some(prove) => prove(cx, &mut proof),
                None => proof.each(rule.needs, |need| outcome::was_read(cx, *need).map(|()| None)),
            });
            let unfinished = unfinished.and_then(|()| outcome::cluster_was_read(cx, rule));
            proof.causes.into_iter().for_each(|cause| found.add(rule, rule.area, cause));
            found.unknowns.extend(proof.unknowns.into_iter().chain(unfinished.err()).map(|unknown| (*rule, unknown)));
        }
        found
    }

    fn weigh(&mut self, cx: &Context) {
        let set_aside = reach::weigh(cx, &mut self.causes);
        if !set_aside.is_empty() {
            self.set_aside = set_aside.iter().map(|cause| (cause.reason, cause.subject.to_string())).collect();
            self.places = self
                .causes
                .iter()
                .zip(0..)
                .map(|(cause, place)| ((cause.reason, cause.subject.clone()), place))
                .collect();
            self.with_effects =
                (0..self.causes.len()).filter(|place| !self.causes[*place].effects.is_empty()).collect();
        }
    }

    /// Returns the symptoms for which no rule has a cause.
    fn infer<'s>(&mut self, cx: &Context, rules: &[&'static Rule], symptoms: Vec<&'s Symptom>) -> Vec<&'s Symptom> {
        // What could not be read may hold a deeper cause of the same symptom.
        let is_partial = (self.unknowns.iter().filter(|(rule, _)| !rule.area.is_advisory()))
            .any(|(_, unknown)| matches!(unknown, Unknown::Gap(gap) if !gap.is_out_of_sight()));
        let mut left = Vec::new();
        for symptom in symptoms {
            if self.explains(cx, symptom) {
                continue;
            }
            let inferred = rules.iter().filter_map(|rule| Some((*rule, rule.infer?(cx, symptom)?)));
            // Fresh state outranks an old log line or a stale condition.
            let (standing, overruled): (Vec<_>, Vec<_>) =
                inferred.partition(|(rule, cause)| cause.is_beyond_state || !self.is_decided(rule));
            if standing.is_empty() && (overruled.is_empty() || symptom.is_ongoing(cx.now)) {
                left.push(symptom);
            }
            for (rule, cause) in standing {
                self.add(rule, rule.area, cause.likely_if(is_partial).shown_by(symptom));
            }
        }
        left
    }

    /// Causes with one reason and subject are one finding.
    fn add(&mut self, rule: &'static Rule, area: Area, cause: Cause) {
        let mut cause = Cause { reason: rule.reason, area, ..cause };
        let place = *self.places.entry((cause.reason, cause.subject.clone())).or_insert(self.causes.len());
        self.with_effects.extend((!cause.effects.is_empty()).then_some(place));
        self.held_pods.extend(cause.pods.iter().cloned());
        let Some(known) = self.causes.get_mut(place) else { return self.causes.push(cause) };
        if cause.severity < known.severity {
            std::mem::swap(known, &mut cause);
        }
        known.evidence.extend(cause.evidence);
        known.hides.extend(cause.hides);
        known.pods.extend(cause.pods);
        known.count = known.count.map(|count| count + cause.count.unwrap_or(0));
        for effect in cause.effects {
            if !known.effects.contains(&effect) {
                known.effects.push(effect);
            }
        }
    }

    /// The cause here with the same reason and subject.
    pub fn twin_of(&self, cause: &Cause) -> Option<&Cause> {
        self.causes.get(*self.places.get(&(cause.reason, cause.subject.clone()))?)
    }

    pub fn explains(&self, cx: &Context, symptom: &Symptom) -> bool {
        (symptom.is_of_a_waiting_pod() && self.held_pods.contains(&symptom.subject))
            || self.with_effects.iter().any(|place| explains(cx, &self.causes[*place], symptom))
    }
}
