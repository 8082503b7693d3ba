use karpenter_health_cluster::NodeClass;
use karpenter_health_releases::ami;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "AmiVersionSkew",
    area: Area::Nodes,
    page: Page {
        meaning: "A class's image is for a Kubernetes version that the control plane does not support: a newer one, \
            or one more than three minor versions older. A Warning, unless its nodes fail to join for no other cause.",
        proof: "The version in the names of AWS's own images, against the control plane's. Other images are not judged.",
        fix: "Put the cluster's version into the selector's name, or use an alias, which follows the control plane.",
        example: pinned!("AmiVersionSkew"),
    },
    needs: needs![Version, Classes, Pools, Images],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| Ok(skew(cx, class)?.map(Cause::warning)))
}

fn skew(cx: &Context, class: &NodeClass) -> Known<Option<Cause>> {
    if class.alias().is_some() || class.resolved.images.is_empty() {
        return Ok(None);
    }
    let (names, own) = (cx.aws.images.require()?, cx.kubernetes_version()?);
    let mut images =
        class.resolved.images.iter().filter_map(|id| Some((id, names.get(id)?, ami::kubernetes_of(names.get(id)?)?)));
    Ok(images.find(|(.., version)| !ami::is_supported_skew(*version, own)).map(|(id, name, version)| {
        let message = format!("{} selects an image for Kubernetes {version}, which a control plane of {own} does not support.", class.subject());
        Cause::confirmed(class, message).seen(Ec2, format!("{id} is {name}")).edit(format!(
            "Make spec.amiSelectorTerms select an image for {own}. A name with a wildcard in place of the version picks \
             the newest image of any version; an alias follows the control plane."
        ))
    }))
}

/// Such a node often joins all the same, so the skew is blamed only where nothing else is.
fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let class = cx.k8s.class_named(cx.class_behind(&symptom.subject).filter(|_| symptom.is(Sign::Unregistered))?)?;
    let cause = skew(cx, class).ok()??.likely_if(true).warning_if(symptom.detail != Detail::Overdue);
    Some(cause.beyond_state_if(true).causing([Effect::like(symptom), Effect::NodesCannotJoin(class.into())]))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn pin(world: &mut Snapshot, version: &str) {
        world.pin_image(&format!("amazon-eks-node-al2023-x86_64-standard-{version}-v20250203"));
    }

    pub fn fault(world: &mut Snapshot) {
        pin(world, "1.26");
    }

    #[test]
    fn three_minor_versions_back_are_supported_and_none_forward() {
        check(fault).warns(&RULE).mentions(&["1.26", "1.30"]);
        check(|world| pin(world, "1.31")).warns(&RULE);
        check(|world| pin(world, "1.27")).is_quiet();
        check(|world| world.pin_image("golden-1.20-7")).is_quiet();
    }

    #[test]
    fn it_is_an_error_if_its_nodes_do_not_join() {
        let checked = check(|world| {
            fault(world);
            world.launch_without_joining();
        });
        assert_eq!(checked.suspects(&RULE).0.findings.len(), 1);
    }
}
