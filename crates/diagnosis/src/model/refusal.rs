//! Karpenter's own word on a pod, which outranks the scheduling model.

use jiff::{SignedDuration, Timestamp};
use karpenter_health_cluster::{
    NodePool, Nomination, PodRefusal, Subject, condition,
    time::{EVIDENCE_WINDOW, minutes, within},
};
use karpenter_health_symptoms::{SETTLING, Sign, Symptom, classify};
use karpenter_scheduling::Fit;

use super::Context;

/// A pod's condition and Karpenter's Event are stamped by different clocks.
const CLOCK_SKEW: SignedDuration = minutes(1);

/// Karpenter refuses a pod, although the model sees nothing against some ready pool.
pub struct Overruling<'a> {
    pub refusal: &'a PodRefusal,
    /// The kind of its most telling objection.
    pub sign: Sign,
    /// A pool that the model would have given the pod to.
    pub disputed: Option<&'a NodePool>,
    /// A pool would take it if its nodes have more memory than Karpenter first assumes.
    pub turns_on_learnt_memory: bool,
    /// The pools that would take it but for their limits, as Karpenter counts them.
    pub full: Vec<&'a NodePool>,
    /// Those that would take it but for a fault of their own, as when they are sold out.
    pub faulty: Vec<&'a NodePool>,
}

impl<'a> Context<'a> {
    /// When the pool or its class last changed in a way that could change Karpenter's answer.
    pub fn last_change_of(&self, pool: &NodePool) -> Timestamp {
        let turned_ready = condition(&pool.conditions, "Ready").map(|ready| ready.last_transition_time);
        let class = self.k8s.class_named(&pool.class).and_then(|class| class.edited);
        [pool.edited, turned_ready, class].into_iter().flatten().fold(pool.created, Ord::max)
    }

    /// `fits` has the model's answers for the pod, which has waited `since`.
    pub fn overruling(&self, pod: &str, since: Timestamp, fits: &[(&'a NodePool, Fit)]) -> Option<Overruling<'a>> {
        let refusal = self.k8s.refusals.peek(pod).filter(|refusal| within(refusal.time, since, CLOCK_SKEW))?;
        let willing = fits.iter().filter(|(pool, fit)| self.can_launch(pool) && !matches!(fit, Fit::Refused(_)));
        let pools = Vec::from_iter(willing.clone().map(|(pool, _)| *pool));
        let is_older_than = |change: Timestamp| refusal.time.duration_since(change) < SETTLING;
        if is_older_than(pools.iter().map(|pool| self.last_change_of(pool)).max()?) {
            return None;
        }
        let said = classify(&format!("Failed to schedule pod, {}", refusal.words));
        let sign =
            said.iter().map(|it| it.sign).find(|sign| sign.area().is_advisory()).unwrap_or(Sign::PodUnschedulable);
        // Limits and offerings change without any edit, so a word about them holds only while it is repeated.
        let is_about_offerings = refusal.words.contains("offering");
        let passes = is_about_offerings || said.iter().any(|it| it.sign.is_stall());
        // A restart also makes Karpenter forget the offerings that EC2 has refused.
        let restarted = self.principal_pod().ok().and_then(|pod| pod.running_since);
        if passes && (!within(refusal.time, self.now, EVIDENCE_WINDOW) || restarted.is_some_and(is_older_than)) {
            return None;
        }
        let is_full = |pool: &&NodePool| {
            let names_it = |word: &str| word == pool.name;
            let mut clauses = refusal.words.split(';').filter(|clause| clause.contains("limits"));
            let is_meant =
                |clause: &str| !clause.contains(['"', '=']) || clause.split(['"', '=', ')', ',']).any(names_it);
            !pool.limits.is_empty() && said.iter().any(|it| it.is(Sign::PoolLimit)) && clauses.any(is_meant)
        };
        // It also says that no type has enough resources when those that have are sold out.
        let may_be_a_shortage = is_about_offerings || !matches!(sign, Sign::PodIgnored | Sign::PodCannotSpread);
        let is_faulty = |pool: &&NodePool| {
            self.symptoms_of(pool, pod).any(|symptom| match symptom.sign {
                Sign::PoolEmpty => true,
                Sign::NoCapacity | Sign::Quota | Sign::SubnetFull | Sign::SpotRoleRefused | Sign::LaunchRefused => {
                    may_be_a_shortage
                }
                _ => false,
            })
        };
        Some(Overruling {
            refusal,
            sign,
            turns_on_learnt_memory: willing.clone().any(|(_, fit)| fit.turns_on_learnt_memory()),
            disputed: willing.filter(|(_, fit)| *fit == Fit::Fits).map(|(pool, _)| *pool).next(),
            full: pools.iter().copied().filter(is_full).collect(),
            faulty: pools.iter().copied().filter(is_faulty).collect(),
        })
    }

    /// The node or claim on which Karpenter expects the pod, if that is ready and the pod has long waited all the same.
    pub fn place_refused_by_the_scheduler(&self, pod: &str, since: Timestamp) -> Option<&'a str> {
        let Nomination { claim, node, time } = self.k8s.nominations.get(pod)?;
        let claims = self.k8s.claims.peek()?;
        let is_ready = match claim.as_ref().map(|claim| (claim, claims.lately_initialized.get(claim))) {
            Some((_, Some(initialized))) => !within(*initialized, self.now, minutes(1)),
            Some((claim, None)) => node.is_some() && self.k8s.claim_named(claim).is_none(),
            None => true,
        };
        let is_lasting = within(*time, self.now, EVIDENCE_WINDOW) && !within(since, self.now, minutes(10));
        node.as_deref().or(claim.as_deref()).filter(|_| is_ready && is_lasting && within(*time, since, CLOCK_SKEW))
    }

    /// It joins no pod to a pool, as that join rests on this answer.
    fn symptoms_of(&self, pool: &NodePool, pod: &str) -> impl Iterator<Item = &Symptom> {
        self.other_symptoms.iter().filter(move |symptom| match &symptom.subject {
            Subject::Pod(name) => name == pod,
            other => self.k8s.pools_behind(other).iter().any(|behind| behind.name == pool.name),
        })
    }
}
