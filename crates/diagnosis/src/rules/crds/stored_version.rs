use karpenter_health_releases::{behaviour, crds};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "StoredVersionNotMigrated",
    area: Area::Crds,
    page: Page {
        meaning: "Objects may still be stored as v1beta1, so the API server will refuse the CRDs of 1.1. A Warning, \
                  until an upgrade is refused for it.",
        proof: "A CRD's `status.storedVersions` holds v1beta1.",
        fix: "Run the last 1.0 patch with its webhook on. It rewrites every object and then trims the list.",
        example: pinned!("StoredVersionNotMigrated"),
    },
    needs: needs![Crds],
    prove: Some(prove),
    infer: Some(infer),
};

const SIGNS: [Sign; 2] = [Sign::StoredVersionRefused, Sign::StoredVersionUnreadable];
pub const FIX: &str = "Run the last 1.0 patch with its own CRDs and webhook.enabled=true, and wait until it has trimmed \
                   status.storedVersions. Do not edit that list by hand before every object is rewritten: what is \
                   left becomes unreadable.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let version = cx.version()?;
    let mut behind = Vec::new();
    for name in crds::MAIN {
        let Some(crd) = cx.k8s.crds.known(name)? else { continue };
        let matters = if cx.target.is_some() {
            behaviour::has_dropped_v1beta1(version)
        } else {
            crds::api_version(version) == "v1" && crd.storage == "v1"
        };
        if matters && crd.stored.iter().any(|stored| stored == "v1beta1") {
            behind.push(crd);
        }
    }
    if let Some(first) = behind.first() {
        let names = list(behind.iter().map(|crd| &crd.name), 3);
        proof.add(
            Cause::confirmed(
                Subject::Crd(first.name.to_string()),
                format!("{names} may still hold v1beta1 objects, which blocks the CRDs of 1.1 and later."),
            )
            .warning_if(SIGNS.iter().all(|sign| cx.lasting_symptom(*sign).is_none()))
            .seen_all(
                Kubernetes,
                behind.iter().map(|crd| format!("{} has storedVersions {}", crd.name, crd.stored.join(", "))),
            )
            .fix(FIX)
            .causing(SIGNS.map(Effect::Shows)),
        );
    }
    Ok(())
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    let (message, effect) = match symptom.sign {
        Sign::StoredVersionRefused => ("The new CRDs are refused because objects are still stored as v1beta1.", None),
        Sign::StoredVersionUnreadable => {
            ("Objects are still stored as v1beta1, which the CRDs can no longer read.", Some(Effect::CannotStart))
        }
        _ => return None,
    };
    Some(
        Cause::likely(Subject::Crd("karpenter".into()), message)
            // The list of stored versions may have been trimmed by hand.
            .beyond_state_if(symptom.is(Sign::StoredVersionUnreadable))
            .fix(FIX)
            .causing(SIGNS.map(Effect::Shows))
            .causing(effect),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.run_version("1.0.8");
        world.crd().stored.push("v1beta1".into());
    }

    #[test]
    fn it_warns_until_an_upgrade_is_refused() {
        check(fault).warns(&RULE);
        paste(r#"Error: UPGRADE FAILED: status.storedVersions[0]: Invalid value: "v1beta1": must appear in spec.versions"#).suspects(&RULE);
    }

    #[test]
    fn v1beta1_is_right_for_its_own_releases() {
        check(|world| world.run_version("0.37.0")).is_quiet();
        check_upgrade("1.1", |world| world.run_version("0.37.0")).warns(&RULE);
    }

    #[test]
    fn a_list_that_fails_with_this_very_error_does_not_rule_it_out() {
        let error = "list nodepools failed: request to convert CR from an invalid group/version: karpenter.sh/v1beta1";
        check(|world| {
            world.kubernetes.pools = Fact::Unreadable(karpenter_health_cluster::Gap::failed(Source::Kubernetes, error))
        })
        .suspects(&RULE);
    }
}
