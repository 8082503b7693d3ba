use crate::model::network::Egress;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ControllerImageUnreachable",
    area: Area::Controller,
    page: Page {
        meaning: "The kubelet cannot pull the controller's image. ECR's VPC endpoints do not serve `public.ecr.aws`, \
                  so this is the first failure in a private cluster.",
        proof: "The pod has been in `ImagePullBackOff` for over five minutes, and no broken route or missing endpoint \
                explains it. For a proposed image on `public.ecr.aws`, the controller's subnet has no way out.",
        fix: "Copy the image to a registry that the nodes reach, or use an ECR pull-through cache, and set \
              `controller.image.repository`.",
        example: pinned!("ControllerImageUnreachable"),
    },
    needs: needs![Pods],
    prove: Some(prove),
    infer: Some(infer),
};

/// A node may have a mirror of the registry, so state alone is held only against an image that is still proposed.
fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let controller = cx.controller()?;
    if !controller.has_untried_registry || !controller.image.starts_with("public.ecr.aws/") {
        return cx.pods().map(drop);
    }
    let hosts = proof.paths(cx).iter().map(|path| &path.client).filter(|client| client.class.is_none());
    for client in hosts {
        if matches!(client.egress(cx, &mut Vec::new())?, Egress::None) {
            let seen = format!("The controller runs in {}, which has no route out", client.subnet.id);
            proof.add(unpullable(cx, &controller.image, false, false).likely_if(true).seen(Ec2, seen));
        }
    }
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let Detail::Image { name, is_refused } = &symptom.detail else { return None };
    Some(unpullable(cx, name, *is_refused, cx.has_ready_pod()).beyond_state_if(true))
}

fn unpullable(cx: &Context, name: &str, is_refused: bool, runs: bool) -> Cause {
    let image = name.split('@').next().unwrap_or(name);
    let (why, fix) = if is_refused {
        (
            "the registry refuses it",
            "Check controller.image.repository, tag and digest in the Helm values, and that the node's role may pull \
             from that registry."
                .into(),
        )
    } else if image.starts_with("public.ecr.aws/") {
        let mirror = format!("<account>.dkr.ecr.{}.amazonaws.com/karpenter/controller", cx.region());
        (
            "the node has no way to public.ecr.aws",
            format!(
                "Copy the image to private ECR, or use a pull-through cache, and set the Helm value \
                 controller.image.repository to {mirror}. More VPC endpoints will not help: they do not serve \
                 public.ecr.aws."
            ),
        )
    } else {
        (
            "the node does not reach its registry",
            "Give the node a route to that registry. Private ECR needs the ecr.api, ecr.dkr and s3 endpoints.".into(),
        )
    };
    Cause::confirmed(cx.deployment_subject(), format!("The image {image} cannot be pulled: {why}."))
        .likely_if(cx.is_pasted())
        .warning_if(runs)
        .fix(fix)
        .causing([Effect::Shows(Sign::ImagePull)])
        .causing((!runs).then_some(Effect::ControllerDown))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        let message = "dial tcp 99.83.145.10:443: i/o timeout".into();
        (world.pod().ready, world.pod().waiting) =
            (false, Some(Waiting { reason: "ImagePullBackOff".into(), message }));
    }

    #[test]
    fn a_public_image_in_a_private_vpc() {
        check(|world| {
            world.go_private(&[]);
            fault(world);
        })
        .proves(&RULE)
        .mentions(&["public.ecr.aws", "controller.image.repository"]);
    }

    #[test]
    fn a_public_image_that_runs_is_fine() {
        check(|world| world.go_private(&[])).is_quiet();
    }

    #[test]
    fn a_deeper_cause_may_be_unread() {
        check_without(Source::Ec2, fault).suspects(&RULE);
    }
}
