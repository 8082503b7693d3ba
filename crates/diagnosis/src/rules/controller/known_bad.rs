use karpenter_health_cluster::{Relation, image_version};
use karpenter_health_releases::defects::{self, Defect, Signature};
use karpenter_scheduling::Fit;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "KnownBadRelease",
    area: Area::Controller,
    page: Page {
        meaning: "This release has a known defect. A Warning, until the defect's signature shows and stops \
            launches. A defect that needs an unusual set-up is reported only once it shows.",
        proof: "The running version against a table of upstream's reports. The log's commit and the image's digest \
            outrank its tag. For an Error, the error or the waiting pods that the defect causes.",
        fix: "Upgrade to the patch that the finding names.",
        example: pinned!("KnownBadRelease"),
    },
    needs: needs![],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let version = cx.version()?;
    let tag = image_version(&cx.controller()?.image).filter(|tag| *tag != version && cx.target.is_none());
    proof.each(defects::of(version), |defect| {
        let cause =
            has(cx, format!("Karpenter {version}"), defect).seen(Kubernetes, format!("The release is {version}"));
        let cause = tag.into_iter().fold(cause, |cause, tag| {
            cause
                .seen(Kubernetes, format!("The image's tag says {tag}, but its digest or its log is that of {version}"))
                .fix("A digest outranks a tag, so upgrade the chart, or change controller.image.digest too.")
        });
        Ok(weighed(cx, defect, cause))
    })
}

fn weighed(cx: &Context, defect: &Defect, cause: Cause) -> Option<Cause> {
    let shown = Vec::from_iter(cx.symptoms.iter().filter(|symptom| symptom.lasting && shows(cx, defect, symptom)));
    let Some(first) = shown.first() else { return defect.signature.threatens_every_install().then(|| cause.warning()) };
    let stops_launches = |symptom: &&&Symptom| match symptom.sign {
        Sign::RemovalFailing => cx.has_pods_waiting_for(&Subject::Unnamed),
        _ => symptom.fatal || symptom.activity.is_some_and(|step| step.is_launch() || step == Activity::Validation),
    };
    Some(match (&defect.signature, shown.iter().find(stops_launches)) {
        // An organization's policy may refuse real launches too, so this explains nothing for certain.
        (Signature::DryRunDenied, _) => cause.likely_if(true).warning(),
        (Signature::SpreadPodsWait, _) => cause.likely_if(true).shown_by(first).causing([Effect::like(first)]),
        (_, Some(symptom)) => cause
            .shown_by(symptom)
            .causing([Effect::Shows(symptom.sign), Effect::Stalls(Subject::Unnamed)])
            .causing(symptom.fatal.then_some(Effect::CannotStart)),
        (_, None) => cause.warning().causing([Effect::Shows(first.sign)]),
    })
}

fn shows(cx: &Context, defect: &Defect, symptom: &Symptom) -> bool {
    match (&defect.signature, &symptom.subject) {
        (Signature::PanicIn(function), _) => symptom.is(Sign::Panic) && symptom.name() == Some(function),
        (Signature::SpreadPodsWait, Subject::Pod(name)) => cx.waiting_pod(name).is_some_and(|waiting| {
            let spreads = waiting
                .first
                .needs()
                .topology
                .iter()
                .any(|term| matches!(term.relation, Relation::Spread(_)) && term.preference.is_none());
            spreads && cx.idle_pools_of(waiting).iter().any(|(_, fit)| *fit == Fit::Fits)
        }),
        (Signature::DryRunRefused(codes), _) => {
            let code = symptom.refusal().and_then(|words| words.split(':').next());
            symptom.is(Sign::LaunchRefused) && code.is_some_and(|code| codes.contains(&code))
        }
        (Signature::DryRunDenied, _) => {
            symptom.activity == Some(Activity::Validation)
                && symptom.is(Sign::AuthCheckFailed)
                && cx.audit().is_ok_and(|audit| audit.refusals.is_empty())
        }
        (Signature::RefusesSetting(name), _) => symptom.is(Sign::BadSettings) && symptom.name() == Some(name),
        (Signature::RemovalFails(why), _) => symptom.is(Sign::RemovalFailing) && symptom.name() == Some(why),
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
            .warning_if(!symptom.activity.is_some_and(Activity::is_launch))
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
        world.logs(&karpenter_health_logs::read(panic(controller).as_bytes()).unwrap()[0].text);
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
                let spread = TopologyTerm {
                    key: "topology.kubernetes.io/zone".into(),
                    relation: Relation::Spread(Spread { max_skew: 1, ..Spread::default() }),
                    ..TopologyTerm::default()
                };
                world.pending_pod().topology.push(spread);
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

    #[test]
    fn a_defect_that_needs_an_unusual_set_up_counts_only_when_it_shows() {
        let no_vpc = "[nodeclass] validating ec2:RunInstances authorization, operation error EC2: RunInstances, api error \
                      VPCIdNotSpecified: No default VPC for this user";
        let on = |version: &'static str, error: Option<&'static str>| {
            check(move |world| {
                world.run_version(version);
                error.into_iter().for_each(|error| world.logs(error));
            })
        };
        on("1.3.0", Some(no_vpc)).proves(&RULE).mentions(&["1.3.1"]);
        on("1.3.0", None).is_quiet();
        on("1.3.1", Some(no_vpc)).lacks(&RULE);
        on("1.6.3", Some("[nodeclass] RunInstancesAuthCheckFailed")).mentions(&[RULE.reason, "1.6.4"]);
        check(|world| {
            world.run_version("1.7.0");
            world.crash(Some("panic: validating cli flags / env vars, invalid CPU_REQUESTS 0, must be positive"));
        })
        .proves(&RULE)
        .mentions(&["resources.requests.cpu"]);
    }

    #[test]
    fn a_new_tag_on_an_old_build_is_named() {
        check(|world| {
            world.run_version("1.0.0");
            world.controller().image = "karpenter/controller:1.0.6@sha256:1eb1073b9f4e".into();
            world.logs("removing termination finalizer, NodeClaim is invalid: spec is immutable");
            world.leave_pod_pending();
        })
        .proves(&RULE)
        .mentions(&["says 1.0.6", "digest"]);
    }
}
