use karpenter_health_releases::ami;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "AmiFamilyMismatch",
    area: Area::Nodes,
    page: Page {
        meaning: "The user data is written for another operating system than the image's, so the node never starts \
            its kubelet.",
        proof: "`amiFamily`, or under `Custom` the user data's format, against the names of AWS's own images. \
            Other images are not judged.",
        fix: "Set `amiFamily` to the image's system, or use an alias, which implies it.",
        example: pinned!("AmiFamilyMismatch"),
    },
    needs: needs![Classes, Pools, Images],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?.into_iter().filter(|class| class.alias().is_none()), |class| {
        let Some(written_for) =
            class.family().or(class.user_data.written_for).filter(|_| !class.resolved.images.is_empty())
        else {
            return Ok(None);
        };
        let names = cx.aws.images.require()?;
        let mut images =
            class.resolved.images.iter().filter_map(|id| Some((id, names.get(id)?, ami::system_of(names.get(id)?)?)));
        Ok(images.find(|(.., system)| *system != written_for).map(|(id, name, system)| {
            let field = if class.family().is_some() { "spec.amiFamily" } else { "spec.userData" };
            Cause::confirmed(
                class,
                format!("{} writes user data for {written_for:?}, but {id} is {system:?}.", class.subject()),
            )
            .seen(Kubernetes, format!("{field} is for {written_for:?}"))
            .seen(Ec2, format!("{id} is {name}"))
            .fix(format!(
                "Make {field} fit {system:?}, or select an {written_for:?} image. An alias sets both at once."
            ))
            .causing([Effect::NodesCannotJoin(class.into()), Effect::ShowsFor(Sign::BootMisconfigured, class.into())])
        }))
    })
}

/// A working AL2023 node prints this too, since nodeadm reads that part and cloud-init does not.
fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::NodeConfigUnhandled).then(|| {
        let why =
            "cloud-init passes over a NodeConfig. That is harmless on an image with nodeadm, and fatal on any other.";
        Cause::likely(cx.class_subject(symptom), why)
            .warning()
            .edit("If the node does not join, its image is not EKS's AL2023: set spec.amiFamily to the image's system.")
            .causing([Effect::like(symptom)])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.class().ami_terms = vec![Term { id: Some("ami-1".into()), ..Term::default() }];
        world.class().ami_family = Some("AL2".into());
    }

    #[test]
    fn an_al2023_image_under_al2() {
        check(fault).proves(&RULE).mentions(&["AL2023", "spec.amiFamily"]);
    }

    #[test]
    fn a_custom_image_may_be_anything() {
        check(|world| {
            fault(world);
            *world.aws.images.edit() = labels([("ami-1", "golden-al2023-7")]);
        })
        .is_quiet();
    }

    #[test]
    fn cloud_inits_warning_points_at_the_family() {
        paste("__init__.py[WARNING]: Unhandled unknown content-type (application/node.eks.aws) userdata").warns(&RULE);
    }
}
