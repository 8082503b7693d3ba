use crate::karpenter::{crds, since};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "StoredVersionNotMigrated",
    area: Area::Crds,
    page: Page {
        meaning: "Objects may still be stored as v1beta1, so the API server will refuse the CRDs of 1.1. A Warning, \
                  until an upgrade is refused for it.",
        proof: "A CRD's `status.storedVersions` holds v1beta1.",
        fix: "Run the last 1.0 patch with its webhook on. It rewrites every object and then trims the list.",
        example: "nodepools.karpenter.sh may still hold v1beta1 objects, which blocks the upgrade to 1.1.",
    },
    prove: Some(prove),
    infer: Some(infer),
};

const FIX: &str = "Run the last 1.0 patch with its own CRDs and webhook.enabled=true, and wait until it has trimmed \
                   status.storedVersions. Do not edit that list by hand before every object is rewritten: what is \
                   left becomes unreadable.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let version = cx.version()?;
    let mut behind = Vec::new();
    for name in crds::MAIN {
        let Some(crd) = cx.k8s.crds.known(name)? else { continue };
        let matters =
            if cx.target.is_some() { version >= since(1, 1) } else { version >= since(1, 0) && crd.storage == "v1" };
        if matters && crd.stored.iter().any(|stored| stored == "v1beta1") {
            behind.push(crd);
        }
    }
    if let Some(first) = behind.first() {
        let names = list(behind.iter().map(|crd| &crd.name), 3);
        proof.add(
            Cause::confirmed(
                format!("CustomResourceDefinition/{}", first.name),
                format!("{names} may still hold v1beta1 objects, which blocks the CRDs of 1.1 and later."),
            )
            .warning_if(cx.seen(Sign::StoredVersionRefused).is_none())
            .seen_all(
                Kubernetes,
                behind.iter().map(|crd| format!("{} has storedVersions {}", crd.name, crd.stored.join(", "))),
            )
            .fix(FIX)
            .causing([Effect::Shows(Sign::StoredVersionRefused)]),
        );
    }
    Ok(())
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::StoredVersionRefused).then(|| {
        Cause::likely(
            "CustomResourceDefinition/karpenter",
            "The new CRDs are refused because objects are still stored as v1beta1.",
        )
        .fix(FIX)
        .causing([Effect::Shows(Sign::StoredVersionRefused)])
    })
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
    fn unread_crds_are_unknown() {
        check_without(Source::Kubernetes, fault).is_unknown();
    }
}
