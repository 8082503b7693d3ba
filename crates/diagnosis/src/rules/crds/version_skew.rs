use karpenter_health_api::Version;
use karpenter_health_cluster::Crd;
use karpenter_health_releases::crds;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "CrdVersionSkew",
    area: Area::Crds,
    page: Page {
        meaning: "The CRDs do not serve the API version that the controller uses, or they refuse the NodeClaims that \
                  it makes, so no node is launched. A Warning when they only lack its newer fields, which the API \
                  server then drops or refuses.",
        proof: "Each CRD's served versions, the fields that date its schema and the labels that a claim may \
                require, against the controller's release; or the API server's refusal of a claim in the log. Newer CRDs of the same API version are fine.",
        fix: "Upgrade whichever side is old. Helm never upgrades the main chart's CRDs, and a chart taken from a git \
              tag names an older image.",
        example: pinned!("CrdVersionSkew"),
    },
    needs: needs![Crds],
    prove: Some(prove),
    infer: Some(infer),
};

const UPGRADE_THEM: &str = "Helm does not upgrade the main chart's CRDs. Upgrade them with their own chart:";

fn subject() -> Subject {
    Subject::Crd(crds::NODE_POOLS.into())
}

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let version = cx.version()?;
    let api = crds::api_version(version);
    let installed: Vec<&Crd> =
        crds::MAIN.iter().filter_map(|name| cx.k8s.crds.known(name).transpose()).collect::<Known<_>>()?;
    let unserved: Vec<&&Crd> = installed.iter().filter(|crd| !crd.served.iter().any(|served| served == api)).collect();
    let lacks = |(crd, field, from): &&(&str, &str, _)| {
        version >= *from && installed.iter().any(|has| has.name == *crd && has.lacks.contains(*field))
    };
    let lacking: Vec<_> = crds::DATING_FIELDS.iter().filter(lacks).collect();

    let (label, required_from) = crds::CLASS_LABEL;
    let refuses_label = version >= required_from && installed.iter().any(|crd| crd.lacks.contains(label));
    let refused_claim = cx.lasting_symptom(Sign::ClaimInvalid);

    let cause = if let Some(crd) = unserved.first() {
        let skew = format!("Karpenter {version} uses {api}, and they serve only {}.", list(&crd.served, 4));
        let cause = if api == "v1beta1" && crd.served.iter().any(|served| served == "v1") {
            Cause::confirmed(subject(), format!("The controller is older than the CRDs: {skew}"))
                .seen(Kubernetes, format!("Its image is {}", cx.controller()?.image))
                .fix(
                    "Run the release that the CRDs came with. A chart taken from a git tag names an older image: use \
                     the published chart.",
                )
                .fix("Do not delete the CRDs to go back: that deletes every NodeClaim, and so every node.")
        } else {
            Cause::confirmed(subject(), format!("The CRDs are older than the controller: {skew}"))
                .fix(
                    "Helm does not upgrade the main chart's CRDs. Existing v1beta1 objects must pass through 1.0, \
                     which converts them; from there:",
                )
                .run(super::install_crds(cx, version))
        };
        cause
            .seen_all(Kubernetes, unserved.iter().map(|crd| format!("{} serves {}", crd.name, list(&crd.served, 4))))
            .causing([Effect::Shows(Sign::KindNotServed), Effect::CannotStart])
            .hiding(needs![Classes, Pools, Claims, Fleet])
    } else if refuses_label || (refused_claim.is_some() && !lacking.is_empty()) {
        let message = format!("The CRDs are older than Karpenter {version}, and refuse the NodeClaims that it makes.");
        let of_label = format!("{} does not let a claim require {label}, as every claim does", crds::NODE_CLAIMS);
        Cause::confirmed(subject(), message)
            .seen_all(Kubernetes, refuses_label.then_some(of_label))
            .seen_all(Kubernetes, lacking.iter().take(3).map(describe_lack))
            .fix(UPGRADE_THEM)
            .run(super::install_crds(cx, version))
            .causing([Effect::Shows(Sign::ClaimInvalid), Effect::Stalls(Subject::Unnamed)])
    } else if !lacking.is_empty() {
        let is_fatal = lacking.iter().any(|(_, field, _)| *field == crds::VITAL_FIELD);
        Cause::confirmed(
            subject(),
            format!(
                "The CRDs are older than Karpenter {version}: they lack {}.",
                list(lacking.iter().map(|(_, field, _)| field), 3)
            ),
        )
        .warning_if(!is_fatal)
        .seen_all(Kubernetes, lacking.iter().map(describe_lack))
        .fix(UPGRADE_THEM)
        .run(super::install_crds(cx, version))
        .causing([Effect::Stalls(Subject::Unnamed)])
    } else {
        return Ok(());
    };
    proof.add(cause.causing([Effect::Shows(Sign::UnknownField)]));
    Ok(())
}

fn describe_lack((crd, field, from): &&(&str, &str, Version)) -> String {
    format!("{crd} lacks {field}, added in {}", from.without_patch())
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    let message = match (symptom.sign, symptom.name()) {
        (Sign::KindNotServed, Some(api)) if api.ends_with("v1") => {
            format!("The CRDs do not serve {api}: they are older than the controller, or absent.")
        }
        (Sign::KindNotServed, Some(api)) => format!(
            "The CRDs do not serve {api}: the controller or manifest is of another release, or they are absent."
        ),
        (Sign::UnknownField | Sign::ClaimInvalid, _) => {
            "The CRDs are older than the resources that are applied to them.".into()
        }
        _ => return None,
    };
    Some(
        Cause::likely(subject(), message)
            // Not every release adds a field that dates its CRDs.
            .beyond_state_if(symptom.is(Sign::ClaimInvalid))
            .fix(
                "Compare what this prints with the controller's release, and install the karpenter-crd chart at that \
                 version:",
            )
            .run(sh!("kubectl get crd nodepools.karpenter.sh -o {}", "jsonpath={.spec.versions[*].name}"))
            .causing([Effect::Shows(symptom.sign), Effect::CannotStart]),
    )
}

#[cfg(test)]
pub mod tests {
    use karpenter_health_releases::crds;

    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.crd().served = vec!["v1beta1".into()];
        world.crash(Some(r#"no matches for kind "NodeClaim" in version "karpenter.sh/v1""#));
    }

    #[test]
    fn crds_left_behind() {
        check(fault).proves(&RULE).mentions(&["CRDs are older", "v1beta1"]);
    }

    #[test]
    fn a_controller_left_behind() {
        check(|world| world.controller().version = "0.37.0".parse().ok())
            .proves(&RULE)
            .mentions(&["controller is older"]);
    }

    #[test]
    fn a_newer_field_matters_only_to_a_newer_release() {
        let lack = |world: &mut Snapshot, version| {
            world.run_version(version);
            world.crd().lacks.insert("spec.replicas".into());
        };
        check(|world| lack(world, "1.7.4")).is_quiet();
        check(|world| lack(world, "1.8.0")).warns(&RULE);
        assert_eq!(
            check_upgrade("1.8", |world| lack(world, "1.7.4")).condition("UpgradeReady"),
            ("False", RULE.reason)
        );
    }

    const REFUSAL: &str = r#"creating node claim, NodeClaim.karpenter.sh "default-x7k2p" is invalid: spec.requirements[2].operator: Unsupported value: "Gte""#;

    #[test]
    fn crds_that_refuse_every_claim_are_an_error_before_any_is_made() {
        let refusing = |world: &mut Snapshot, version| {
            world.run_version(version);
            world.kubernetes.crds.edit(crds::NODE_CLAIMS).lacks.insert(crds::CLASS_LABEL.0.into());
        };
        check(|world| refusing(world, "1.1.2")).proves(&RULE).mentions(&["refuse the NodeClaims", "ec2nodeclass"]);
        check(|world| refusing(world, "1.0.8")).is_quiet();
    }

    #[test]
    fn a_refused_claim_makes_any_skew_an_error() {
        check(|world| {
            world.crd().lacks.insert("spec.replicas".into());
            world.logs(REFUSAL);
        })
        .proves(&RULE)
        .mentions(&["Unsupported value"]);
        check(|world| world.logs(REFUSAL)).suspects(&RULE);
    }

    #[test]
    fn without_the_crds_the_log_still_tells() {
        check_without(Source::Kubernetes, fault).suspects(&RULE);
    }
}
