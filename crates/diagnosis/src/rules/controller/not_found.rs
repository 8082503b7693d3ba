use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "KarpenterNotFound",
    area: Area::Controller,
    page: Page {
        meaning: "No Karpenter controller runs in this cluster, and the cluster is not in EKS Auto Mode.",
        proof: "No Deployment has Karpenter's labels, image or `KARPENTER_SERVICE` variable, and nothing shows Auto \
                Mode.",
        fix: "Install Karpenter, or check that this is the intended cluster.",
        example: pinned!("KarpenterNotFound"),
    },
    needs: needs![Crds],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    if cx.k8s.controller.known()?.is_none() && !cx.is_auto_mode()? {
        let pools = cx.pools().unwrap_or_default();
        let orphans = (!pools.is_empty())
            .then(|| format!("NodePool {} has nothing to run it", list(pools.iter().map(|pool| &pool.name), 3)));
        proof.add(
            Cause::confirmed(cx.deployment_subject(), "No Deployment in this cluster runs Karpenter.")
                .seen(
                    Kubernetes,
                    "No Deployment has Karpenter's labels, image or variables, and nothing shows EKS Auto Mode",
                )
                .seen_all(Kubernetes, orphans)
                .fix(
                    "Install Karpenter's Helm chart. If it should be here, check that this is the intended cluster, \
                     and that its release did not fail:",
                )
                .run(sh!("helm list --all-namespaces --all"))
                .causing([Effect::ControllerDown])
                .hiding(needs![Controller]),
        );
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.kubernetes.controller = Fact::Absent;
    }

    #[test]
    fn no_deployment_is_found() {
        check(fault).proves(&RULE).mentions(&["NodePool default"]);
    }

    #[test]
    fn auto_mode_needs_none() {
        let checked = check(|world| {
            fault(world);
            world.kubernetes.crds.set(karpenter_health_releases::crds::AUTO_MODE, Fact::Present(Crd::default()));
        });
        checked.is_quiet();
        assert_eq!(checked.condition("Ready"), ("True", "NotApplicable"));
    }
}
