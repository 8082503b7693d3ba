//! Runs the rules and joins causes to symptoms, so that one fault gives one finding.

mod effect;
#[cfg(test)]
mod tests;

pub use effect::Effect;

use crate::{
    Area, RULES, Rule, Unknown,
    cause::Cause,
    model::Context,
    rule::Proof,
    rules::{controller::not_found, undetermined},
    symptom::{Sign, Symptom},
};

pub struct Explanation {
    pub rule: &'static Rule,
    pub area: Area,
    pub cause: Cause,
}

#[derive(Default)]
pub struct Correlation {
    pub explanations: Vec<Explanation>,
    /// What each rule could not tell.
    pub unknowns: Vec<(&'static Rule, Unknown)>,
}

pub fn correlate(cx: &Context) -> Correlation {
    let mut found = prove(cx, RULES);
    let unread = cx.snapshot.symptom_gaps().map(|gap| (&undetermined::RULE, Unknown::Gap(gap.clone())));
    found.unknowns.extend(unread);
    // What could not be read may hold a deeper cause of the same symptom.
    let is_partial = found.unknowns.iter().any(|(_, unknown)| matches!(unknown, Unknown::Gap(_)));
    let mut outdated: Vec<&Symptom> = Vec::new();
    let lasting = || cx.symptoms.iter().filter(|symptom| symptom.lasting);
    for rule in RULES {
        let Some(infer) = rule.infer else { continue };
        for symptom in lasting() {
            if found.explains(cx, symptom) {
                continue;
            }
            match infer(cx, symptom) {
                // Fresh state outranks an old log line or a stale condition.
                Some(_) if found.is_decided(rule) => outdated.push(symptom),
                Some(cause) => found.add(rule, rule.area, cause.likely_if(is_partial).shown_by(symptom)),
                None => {}
            }
        }
    }
    let mut puzzling: Vec<&Symptom> =
        lasting().filter(|symptom| !outdated.contains(symptom) || symptom.is_ongoing(cx.now)).collect();
    puzzling.sort_by_key(|symptom| undetermined::rank(symptom));
    for symptom in puzzling {
        if !found.explains(cx, symptom)
            && let Some((area, cause)) = undetermined::describe(cx, symptom, &found.ruled_out())
        {
            found.add(&undetermined::RULE, area, cause);
        }
    }
    found
}

pub fn prove(cx: &Context, rules: &[&'static Rule]) -> Correlation {
    let mut found = Correlation::default();
    for rule in rules {
        let Some(prove) = rule.prove else { continue };
        let mut proof = Proof::default();
        // Without a controller, its absence is all there is to say.
        let applies = if rule.reason == not_found::RULE.reason { Ok(()) } else { cx.controller().map(drop) };
        let unfinished = applies.and_then(|()| prove(cx, &mut proof)).err();
        proof.causes.into_iter().for_each(|cause| found.add(rule, rule.area, cause));
        found.unknowns.extend(proof.unknowns.into_iter().chain(unfinished).map(|unknown| (*rule, unknown)));
    }
    found
}

impl Correlation {
    /// Causes with one reason and subject are one finding.
    fn add(&mut self, rule: &'static Rule, area: Area, cause: Cause) {
        let same = |known: &&mut Explanation| known.rule.reason == rule.reason && known.cause.subject == cause.subject;
        let Some(known) = self.explanations.iter_mut().find(same) else {
            return self.explanations.push(Explanation { rule, area, cause });
        };
        let mut lesser = cause;
        if lesser.severity < known.cause.severity {
            std::mem::swap(&mut known.cause, &mut lesser);
        }
        known.cause.evidence.extend(lesser.evidence);
        known.cause.effects.extend(lesser.effects);
    }

    pub fn explains(&self, cx: &Context, symptom: &Symptom) -> bool {
        self.explanations.iter().any(|explanation| explanation.explains(cx, symptom))
    }

    fn is_decided(&self, rule: &Rule) -> bool {
        rule.prove.is_some() && !self.unknowns.iter().any(|(unsure, _)| unsure.reason == rule.reason)
    }

    fn ruled_out(&self) -> Vec<&'static Rule> {
        let fired = |rule: &Rule| self.explanations.iter().any(|explanation| explanation.rule.reason == rule.reason);
        RULES.iter().copied().filter(|rule| self.is_decided(rule) && !fired(rule)).collect()
    }
}

impl Explanation {
    pub fn explains(&self, cx: &Context, symptom: &Symptom) -> bool {
        let directly = |symptom: &Symptom| self.cause.effects.iter().any(|effect| effect.explains(symptom));
        let named = self
            .cause
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::Shows(_) | Effect::ShowsFor(..)) && effect.explains(symptom));
        if named {
            return true;
        }
        // A Warning means that Karpenter works, so it cannot be why Karpenter does not.
        let is_outage = symptom.clue.sign.is_stall()
            || matches!(
                symptom.clue.sign,
                Sign::CrashLoop | Sign::ControllerUnready | Sign::Unregistered | Sign::AuthCheckFailed
            );
        if is_outage && !self.cause.is_error() {
            return false;
        }
        // A crash is explained by whatever explains its last words, if it had any.
        let mut last_words = cx.symptoms.iter().filter(|symptom| symptom.fatal).peekable();
        if symptom.is(Sign::CrashLoop) && last_words.peek().is_some() {
            return last_words.any(directly);
        }
        let stopped_it = |crash: &Symptom| crash.is(Sign::CrashLoop) && self.explains(cx, crash);
        directly(symptom) || (symptom.clue.sign.is_stall() && cx.symptoms.iter().any(stopped_it))
    }
}
