//! What the verdict knows that would keep Karpenter from doing as the models say.

use karpenter_health_api::Confidence;
use karpenter_health_cluster::Subject;
use karpenter_health_symptoms::{Sign, Symptom};

use super::{Answer, Verdict, answer::shown};
use crate::{
    RULES,
    cause::Cause,
    correlate::{correlate, explains},
    model::{Context, Effect},
    rules::provisioning::stalled,
};

pub struct Obstacles<'c, 'a> {
    cx: &'c Context<'a>,
    /// In the order in which to fix them.
    causes: Vec<Cause>,
}

impl<'c, 'a> Obstacles<'c, 'a> {
    pub fn of(cx: &'c Context<'a>) -> Self {
        let mut causes = correlate(cx, RULES).causes;
        causes.retain(Cause::stops_nodes);
        causes.sort_by_key(|cause| RULES.iter().position(|rule| rule.reason == cause.reason));
        Self { cx, causes }
    }

    fn explaining(&self, symptom: &Symptom) -> Option<&Cause> {
        self.causes.iter().find(|cause| !is_a_stall(cause) && explains(self.cx, cause, symptom))
    }

    /// It does not run, does not lead, or cannot call AWS at all.
    pub fn of_the_controller(&self) -> Option<&Cause> {
        let stops_it = |effect: &Effect| {
            use Effect::*;
            matches!(effect, ControllerDown | CannotStart | NoCredentials | ActsAsNode | CutOff | NoDns)
        };
        let mut signs = [Sign::CrashLoop, Sign::ControllerUnready, Sign::NoLeader].into_iter();
        let by_effect = self.causes.iter().find(|cause| cause.effects.iter().any(stops_it));
        by_effect.or_else(|| signs.find_map(|sign| self.explaining(self.cx.lasting_symptom(sign)?)))
    }

    /// The pool gives no working node.
    pub fn of_pool(&self, pool: &str) -> Option<&Cause> {
        self.explaining(&Symptom::of_pods_waiting_for(Subject::Pool(pool.into())))
    }

    /// The claim will not become a working node.
    pub fn of_claim(&self, claim: &str) -> Option<&Cause> {
        let mut symptoms = self.cx.symptoms.iter().filter(|symptom| symptom.subject == Subject::Claim(claim.into()));
        symptoms.find_map(|symptom| self.explaining(symptom))
    }

    /// Nothing comes of the pool, and no cause is known.
    pub fn stall_of(&self, pool: &str) -> Option<&Cause> {
        self.causes.iter().find(|cause| is_a_stall(cause) && cause.subject == Subject::Pool(pool.into()))
    }
}

fn is_a_stall(cause: &Cause) -> bool {
    cause.reason == stalled::RULE.reason
}

impl Answer {
    /// `opening` is a sentence that the cause's own then explains.
    pub(super) fn held_by(self, verdict: Verdict, opening: &str, cause: &Cause) -> Self {
        Self {
            verdict,
            reason: Some(cause.reason),
            confidence: Some(cause.confidence).filter(|confidence| *confidence == Confidence::Likely),
            message: shown(format!("{opening} {}", cause.message)),
            ..self.fixed_in(cause.steps.clone())
        }
    }
}
