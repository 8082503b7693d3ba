//! What the permission rules share: one finding for all of a role's refusals of one kind.

use karpenter_health_releases::{
    behaviour::OLDEST,
    calls::{self, Loss},
};
use karpenter_health_symptoms::{Blocker, Denial};

use crate::{
    model::iam::{Audit, Refusal, RefusalKind, Remedy},
    rules::prelude::*,
};

pub struct Refused<'a> {
    pub audit: &'a Audit<'a>,
    pub refusals: Vec<&'a Refusal>,
}

impl<'a> Refused<'a> {
    pub fn find(cx: &'a Context, proof: &mut Proof, kind: RefusalKind) -> Known<Option<Self>> {
        let audit = cx.audit()?;
        let is_doubted = |symptom: &Symptom| {
            symptom
                .denied_action()
                .or(symptom.name())
                .is_some_and(|name| audit.in_doubt.iter().any(|action| action.eq_ignore_ascii_case(name)))
        };
        // An action that is in doubt has a statement, so it is not missing.
        if kind != RefusalKind::Missing && cx.symptoms.iter().any(is_doubted) {
            proof.unknowns.push(Unknown::Undecidable);
        }
        let refusals = audit.refused(kind);
        Ok((!refusals.is_empty()).then_some(Self { audit, refusals }))
    }

    pub fn role(&self) -> &str {
        &self.audit.role.name
    }

    pub fn actions(&self) -> String {
        list(distinct(self.refusals.iter().map(|refusal| &refusal.request.action)), 4)
    }

    pub fn remedy(&self) -> Option<Remedy> {
        Remedy::allowing(self.refusals.iter().map(|refusal| (&refusal.request, &refusal.grant)))
    }

    pub fn cause(&self, cx: &Context, message: String) -> Cause {
        let is_essential = self.refusals.iter().any(|refusal| refusal.is_essential);
        let mut actions: Vec<&Refusal> = Vec::new();
        for refusal in &self.refusals {
            if !actions.iter().any(|seen| seen.request.action == refusal.request.action) {
                actions.push(refusal);
            }
        }
        let cost = if is_essential {
            String::new()
        } else {
            format!(" Launches work; it costs {}.", list(distinct(actions.iter().map(|refusal| cost(refusal))), 4))
        };
        let release = cx.target.map(|target| format!("For Karpenter {target}: ")).unwrap_or_default();
        let stops_start = self.refusals.iter().any(|refusal| refusal.is_essential && refusal.loss != Loss::Nodes);
        let stalled = self.refusals.iter().filter(|refusal| refusal.is_essential).flat_map(|refusal| &refusal.scopes);
        Cause::confirmed(Subject::Role(self.role().to_string()), format!("{release}{message}{cost}"))
            .warning_if(!is_essential)
            .seen_all(Iam, actions.iter().map(|refusal| format!("{}{}", refusal.why, needed_since(refusal))))
            .causing(actions.iter().map(|refusal| Effect::Denies(refusal.request.action.clone())))
            .causing(stops_start.then_some(Effect::CannotStart))
            .causing(distinct(stalled).into_iter().cloned().map(Effect::Stalls))
    }

    /// Ends a cause with the statements that the role lacks.
    pub fn granted(&self, cx: &Context, cause: Cause) -> Cause {
        let blocks_launches = self.refusals.iter().any(|refusal| refusal.loss == Loss::Nodes);
        let cause = cause.run_if(self.remedy().map(|remedy| remedy.put_on(self.audit.role, "controller")));
        if blocks_launches { revalidate(cx, cause) } else { cause }
    }
}

fn cost(refusal: &Refusal) -> &'static str {
    match refusal.loss {
        Loss::Feature(feature) => feature,
        Loss::Prices => "current prices",
        _ => "interruption handling",
    }
}

fn needed_since(refusal: &Refusal) -> String {
    let since = calls::find(&refusal.request.action).map(|call| call.since).filter(|since| *since > OLDEST);
    since.map(|since| format!(", which Karpenter needs from {}", since.without_patch())).unwrap_or_default()
}

const A_LAUNCH: &str = "a launch";

/// A logged denial of the controller's own role.
pub struct Logged<'a> {
    pub action: &'a str,
    pub denial: &'a Denial,
    symptom: &'a Symptom,
}

impl<'a> Logged<'a> {
    /// Denials of the node's role are an identity fault, and those of prices have a reason of their own.
    pub fn by(symptom: &'a Symptom, blockers: &[Blocker]) -> Option<Self> {
        let denial =
            symptom.denial().filter(|denial| symptom.is(Sign::Denied) && blockers.contains(&denial.blocker))?;
        // A claim's condition says which kind of policy refused its launch, and not which call.
        let is_of_a_launch = symptom.activity.is_some_and(Activity::is_launch) && denial.blocker != Blocker::Unstated;
        let action = symptom.denied_action().or(is_of_a_launch.then_some(A_LAUNCH))?;
        let is_about_prices = calls::find(action).is_some_and(|call| call.without == Loss::Prices);
        (!denial.is_node_role() && !is_about_prices).then_some(Self { action, denial, symptom })
    }

    pub fn role(&self) -> &str {
        self.denial.role.as_deref().unwrap_or("the controller's role")
    }

    pub fn cause(&self, cx: &Context, message: String) -> Cause {
        let is_side_feature =
            calls::find(self.action).is_some_and(|call| matches!(call.without, Loss::Feature(_) | Loss::Interruptions));
        let denies = if self.action == A_LAUNCH {
            Effect::like(self.symptom)
        } else {
            Effect::DeniesFor(self.action.into(), self.symptom.subject.clone())
        };
        let known = cx.acting_role().ok().and_then(|arn| arn.rsplit('/').next());
        Cause::likely(Subject::Role(self.denial.role.as_deref().or(known).unwrap_or("controller").to_string()), message)
            .warning_if(is_side_feature && !self.symptom.fatal)
            .causing([denies, Effect::Stalls(self.symptom.subject.clone())])
    }
}
