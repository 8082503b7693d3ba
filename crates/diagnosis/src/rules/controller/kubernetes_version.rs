use karpenter_health_releases::behaviour;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "KubernetesVersionUnsupported",
    area: Area::Controller,
    page: Page {
        meaning: "This Karpenter release does not support this Kubernetes version. A Warning, as most releases only \
                  log it; 1.1.0 and 1.1.1 panic.",
        proof: "The API server's version is outside Karpenter's compatibility matrix.",
        fix: "Upgrade Karpenter before the control plane.",
        example: pinned!("KubernetesVersionUnsupported"),
    },
    needs: needs![Version],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let (karpenter, kubernetes) = (cx.version()?, cx.kubernetes_version()?);
    let runs = if cx.kubernetes_target.is_some() { "would run" } else { "runs" };
    let present = format!("The API server is at {}", cx.k8s.version.require()?.without_patch());
    if let Some(oldest) = behaviour::oldest_kubernetes(karpenter).filter(|oldest| kubernetes < *oldest) {
        let message =
            format!("Karpenter {karpenter} needs Kubernetes {oldest} or later, and this cluster {runs} {kubernetes}.");
        proof.add(
            Cause::confirmed(cx.deployment_subject(), message)
                .warning()
                .seen(Kubernetes, &present)
                .fix(format!("Upgrade the cluster to Kubernetes {oldest} or later first."))
                .causing([Effect::Shows(Sign::KubernetesVersion)]),
        );
    }
    let Some((oldest, newest)) = behaviour::supported_kubernetes(karpenter) else { return Ok(()) };
    if (oldest..=newest).contains(&kubernetes) {
        // Some binaries complain of a version that the matrix allows.
        return Ok(());
    }
    let fix = match behaviour::first_to_support(kubernetes) {
        _ if kubernetes < oldest => format!("Upgrade the cluster to Kubernetes {oldest} or later first."),
        Some(first) => format!(
            "Upgrade Karpenter to {first} or later. `karpenter-health diagnose --upgrade-to {first}` shows what that \
             needs."
        ),
        None => "Upgrade Karpenter to a release that lists this Kubernetes version.".into(),
    };
    proof.add(
        Cause::confirmed(
            cx.deployment_subject(),
            format!(
                "Karpenter {karpenter} supports Kubernetes {oldest} to {newest}, and this cluster {runs} {kubernetes}."
            ),
        )
        .warning_if(!behaviour::panics_on_unsupported_kubernetes(karpenter))
        .seen(Kubernetes, &present)
        .fix(fix)
        .causing([Effect::Shows(Sign::KubernetesVersion), Effect::CannotStart]),
    );
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::KubernetesVersion).then(|| {
        Cause::likely(
            cx.deployment_subject(),
            "This Karpenter release does not support the cluster's Kubernetes version.",
        )
        .warning_if(!symptom.fatal)
        .fix("Check Karpenter's compatibility matrix, and upgrade to a release that lists this Kubernetes version.")
        .causing([Effect::Shows(Sign::KubernetesVersion), Effect::CannotStart])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn too_new(world: &mut Snapshot, karpenter: &str) {
        world.run_version(karpenter);
        *world.kubernetes.version.edit() = "1.32.1".parse().unwrap();
        world.class().ami_terms.clear();
    }

    pub fn fault(world: &mut Snapshot) {
        too_new(world, "1.1.2");
    }

    #[test]
    fn a_release_beyond_the_matrix_may_still_state_its_oldest() {
        check_upgrade("1.16", |_| ()).warns(&RULE).mentions(&["1.32 or later"]);
    }

    #[test]
    fn it_is_fatal_only_where_it_panics() {
        check(|world| too_new(world, "1.1.1")).proves(&RULE).mentions(&["1.2.0"]);
        check(|world| too_new(world, "1.1.2")).warns(&RULE);
    }

    #[test]
    fn a_complaint_about_a_supported_version_is_noise() {
        check(|world| {
            too_new(world, "1.6.0");
            world.logs("karpenter is not compatible with kubernetes version");
        })
        .is_quiet();
    }
}
