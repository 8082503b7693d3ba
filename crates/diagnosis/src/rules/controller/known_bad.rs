use karpenter_scheduling::Fit;

use crate::karpenter::defects::{self, Defect, Signature};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "KnownBadRelease",
    area: Area::Controller,
    page: Page {
        meaning: "This release has a known defect. A Warning, until the defect's signature shows and stops \
            launches.",
        proof: "The running version against a table of upstream's reports. For an Error, the panic or the \
            waiting pods that the defect causes.",
        fix: "Upgrade to the patch that the finding names.",
        example: pinned!("KnownBadRelease"),
    },
    needs: needs![],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let version = cx.version()?;
    let Some(defect) = defects::of(version) else { return Ok(()) };
    let cause = has(cx, format!("Karpenter {version}"), defect).seen(Kubernetes, format!("The release is {version}"));
    let mut symptoms = cx.symptoms.iter().filter(|symptom| symptom.lasting && shows(cx, defect, symptom)).peekable();
    let is_shown = symptoms.peek().is_some();
    let stopping = symptoms.find(|symptom| symptom.step.is_some_and(Step::is_launch) || symptom.is(Sign::PodsPending));
    proof.add(match stopping {
        Some(symptom) if symptom.is(Sign::PodsPending) => {
            cause.likely_if(true).shown_by(symptom).causing([Effect::like(symptom)])
        }
        Some(symptom) => {
            cause.shown_by(symptom).causing([Effect::Shows(Sign::Panic), Effect::Stalls(Subject::Unnamed)])
        }
        None => cause.warning().causing(is_shown.then_some(Effect::Shows(Sign::Panic))),
    });
    Ok(())
}

fn shows(cx: &Context, defect: &Defect, symptom: &Symptom) -> bool {
    match (&defect.signature, &symptom.subject) {
        (Signature::PanicIn(function), _) => symptom.is(Sign::Panic) && symptom.name() == Some(function),
        (Signature::SpreadPodsWait, Subject::Pod(name)) => cx.waiting_pod(name).is_some_and(|waiting| {
            let spreads = waiting.pod.needs.as_ref().is_some_and(|needs| !needs.spreads.is_empty());
            spreads && cx.idle_pools_of(waiting).iter().any(|(_, fit)| *fit == Fit::Fits)
        }),
        _ => false,
    }
}

fn has(cx: &Context, release: String, defect: &Defect) -> Cause {
    Cause::confirmed(cx.deployment_subject(), format!("{release} {} ({}).", defect.does, defect.upstream))
        .fix(format!("Upgrade Karpenter to {} or later, which fixes it.", defect.fixed_in))
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let defect = defects::panicking_in(symptom.name().filter(|_| symptom.is(Sign::Panic))?)?;
    Some(
        has(cx, "This release".into(), defect)
            .likely_if(true)
            .warning_if(!symptom.step.is_some_and(Step::is_launch))
            .causing([Effect::Shows(Sign::Panic), Effect::Stalls(Subject::Unnamed)]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn panic(controller: &str) -> String {
        let stack =
            "runtime.logPanic()\nsigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling.hashSelector(0x0)";
        json!({"level": "ERROR", "message": "Observed a panic", "controller": controller, "panic": "nil", "stacktrace": stack})
            .to_string()
    }

    fn panics(world: &mut Snapshot, controller: &str) {
        world.run_version("1.7.0");
        world.logs(&crate::logs::read(panic(controller).as_bytes()).unwrap()[0].text);
    }

    pub fn fault(world: &mut Snapshot) {
        panics(world, "provisioner");
        world.leave_pod_pending();
    }

    #[test]
    fn it_is_an_error_once_its_panic_stops_launches() {
        check(fault).proves(&RULE).mentions(&["1.7.1", "#2506", "pods wait"]);
        assert_eq!(check(|world| panics(world, "disruption")).warns(&RULE).0.findings.len(), 1);
        paste(panic("provisioner")).suspects(&RULE);
    }

    #[test]
    fn a_spread_pod_that_fits_and_waits_is_the_signature_of_another() {
        let waiting = |version: &'static str| {
            check(move |world| {
                world.run_version(version);
                world.leave_pod_pending();
                let spread = Spread { key: "topology.kubernetes.io/zone".into(), max_skew: 1, ..Spread::default() };
                world.pending_pod().spreads.push(spread);
            })
        };
        waiting("1.8.4").suspects(&RULE);
        waiting("1.8.5").lacks(&RULE);
    }

    #[test]
    fn the_upgrade_gate_knows_it_too() {
        let older = |world: &mut Snapshot| world.run_version("1.10.0");
        check_upgrade("1.11.0", older).warns(&RULE);
        check_upgrade("1.11", older).is_quiet();
    }
}
