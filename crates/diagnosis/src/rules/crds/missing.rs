use karpenter_health_releases::crds;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "CrdMissing",
    area: Area::Crds,
    page: Page {
        meaning: "A CRD that this release needs, given its feature gates, is absent or being deleted.",
        proof: "The API server has no such CRD, or it has a deletion timestamp.",
        fix: "Install the `karpenter-crd` chart at the controller's version. The main chart never adds CRDs on an \
              upgrade.",
        example: pinned!("CrdMissing"),
    },
    needs: needs![Crds],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let version = cx.version()?;
    let mut lacking = Vec::new();
    for (name, gate) in crds::needed(version, &cx.controller()?.settings) {
        let gate = gate.map(|gate| format!(", and the feature gate {gate} is on")).unwrap_or_default();
        match cx.k8s.crds.known(name)? {
            None => lacking.push((name, format!("{name} is not installed{gate}"))),
            Some(crd) if crd.terminating => lacking.push((name, format!("{name} is being deleted{gate}"))),
            Some(_) => {}
        }
    }
    if let Some((first, _)) = lacking.first() {
        let names = list(lacking.iter().map(|(name, _)| name), 5);
        proof.add(
            Cause::confirmed(
                Subject::Crd(first.to_string()),
                format!("Karpenter {version} needs {names}, which this cluster lacks."),
            )
            .seen_all(Kubernetes, lacking.iter().map(|(_, state)| state))
            .fix(
                "Install the CRDs of that release. A CRD that is being deleted goes once its objects have; removing \
                 their finalizers leaks instances.",
            )
            .run(super::install_crds(cx, version))
            .causing([Effect::Shows(Sign::KindNotServed), Effect::CannotStart])
            .hiding(needs![Classes, Pools, Claims, Fleet]),
        );
    }
    Ok(())
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    (symptom.is(Sign::KindNotServed) && symptom.name().is_none()).then(|| {
        Cause::likely(Subject::Crd("karpenter".into()), "Karpenter's CRDs are not installed.")
            .fix("Confirm with `kubectl get crd`, and install the karpenter-crd chart at the controller's version.")
            .causing([Effect::Shows(Sign::KindNotServed), Effect::CannotStart])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.controller().settings.feature_gates = Some("NodeOverlay=true".into());
    }

    #[test]
    fn a_gate_calls_for_its_crd() {
        check(fault).proves(&RULE).mentions(&["nodeoverlays.karpenter.sh", "NodeOverlay"]);
    }

    #[test]
    fn a_terminating_crd_counts() {
        check(|world| world.crd().terminating = true).proves(&RULE);
    }

    #[test]
    fn a_gate_that_is_off_needs_none() {
        check(|world| world.controller().settings.feature_gates = Some("NodeOverlay=false".into())).is_quiet();
    }
}
