use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "EbsKmsKeyUnusable",
    area: Area::Nodes,
    page: Page {
        meaning: "Instances launch and are terminated at once, because their volume's KMS key is disabled or closed \
                  to the controller. Karpenter logs nothing about it.",
        proof: "The EC2 state reason of a claim's instance names KMS. `Client.InternalError` alone makes it likely.",
        fix: "Enable the key, and let its policy admit the controller's role through EC2. The key may be the class's, \
              the AMI's or the account's default.",
        example: pinned!("EbsKmsKeyUnusable"),
    },
    needs: needs![Classes, Pools, Claims, Instances],
    prove: Some(prove),
    infer: Some(infer),
};

const FIX: &str = "Check that the key is enabled, and that it allows the controller's role kms:CreateGrant, \
                   kms:Decrypt, kms:DescribeKey, kms:GenerateDataKeyWithoutPlaintext and kms:ReEncrypt* through EC2. \
                   If the class names no key, look at the AMI's and the account's default:";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(&cx.k8s.claims.require()?.unfinished, |claim| {
        let Some(id) = claim.instance_id.as_ref().filter(|_| !claim.is("Registered")) else { return Ok(None) };
        let Some(reason) = &cx.instance(id)?.state_reason else {
            return Ok(None);
        };
        let (names_kms, outdone) = (
            reason.contains("KMS"),
            cx.k8s.claims.require()?.last_registration.get(&claim.pool) > Some(&claim.created),
        );
        let classes = cx.classes()?;
        let keys = classes.iter().filter(|class| class.name == claim.class).flat_map(|class| &class.kms_keys);
        Ok(((names_kms || reason.contains("Client.InternalError")) && !outdone).then(|| {
            unusable(cx, &claim.class, reason)
                .likely_if(!names_kms)
                .seen(Ec2, format!("{id} of NodeClaim {} ended with {reason}", claim.name))
                .seen_all(Kubernetes, keys.map(|key| format!("The class encrypts with {key}")))
        }))
    })
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::KmsKey).then(|| {
        unusable(cx, cx.class_behind(&symptom.subject).unwrap_or("unnamed"), "Client.InvalidKMSKey").likely_if(true)
    })
}

fn unusable(cx: &Context, class: &str, reason: &str) -> Cause {
    Cause::confirmed(Subject::Class(class.into()), format!("Instances die at launch over their volume's key: {reason}"))
        .fix(FIX)
        .run(regional!(cx, "aws ec2 get-ebs-default-kms-key-id"))
        .causing([Effect::Shows(Sign::KmsKey), Effect::NodesCannotJoin(Subject::Class(class.into()))])
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn ends(world: &mut Snapshot, reason: &str) {
        world.stick_claim("Registered", "NodeNotFound", 1);
        world.aws.instances.edit("i-0b2").state_reason = Some(reason.into());
    }

    pub fn fault(world: &mut Snapshot) {
        ends(world, "Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state");
    }

    #[test]
    fn the_state_reason_names_it() {
        check(fault).proves(&RULE).mentions(&["i-0b2"]);
        check(|world| ends(world, "Client.InternalError: Client error on launch")).suspects(&RULE);
    }

    #[test]
    fn a_spot_reclaim_is_not_the_key() {
        check(|world| ends(world, "Server.SpotInstanceTermination")).is_quiet();
    }
}
