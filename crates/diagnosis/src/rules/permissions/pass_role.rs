use karpenter_health_symptoms::Blocker;

use super::refusals::{Logged, Refused};
use crate::{model::iam::RefusalKind, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "PassRoleDenied",
    area: Area::Permissions,
    page: Page {
        meaning: "The controller may not pass the node role to EC2. Karpenter reports this as \
                  `RunInstancesAuthCheckFailed`, although `ec2:RunInstances` is allowed.",
        proof: "`iam:PassRole` is evaluated on the real ARN of each class's role, path included.",
        fix: "Check that the class names the intended role, then allow passing that role alone.",
        example: pinned!("PassRoleDenied"),
    },
    needs: needs![Version, Pods, Classes, Pools, Cluster, Associations, Roles],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Some(refused) = Refused::find(cx, proof, RefusalKind::PassRole)? else { return Ok(()) };
    let roles = list(distinct(refused.refusals.iter().map(|refusal| &refusal.request.resource)), 3);
    let cause = refused
        .cause(cx, format!("{} may not pass the node role {roles} (iam:PassRole).", refused.role()))
        .causing([Effect::Denies("iam:AddRoleToInstanceProfile".into())])
        .fix(
            "If the EC2NodeClass names the intended role, allow passing it. Do not allow every role: Karpenter could \
             then launch instances as an administrator.",
        );
    proof.add(refused.granted(cx, cause));
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let logged =
        Logged::by(symptom, &[Blocker::NoAllow, Blocker::Unstated]).filter(|logged| logged.action == "iam:PassRole")?;
    let passed = logged.denial.resource.as_deref().unwrap_or("of the EC2NodeClass");
    Some(logged.cause(cx, format!("{} may not pass the node role {passed}.", logged.role())).fix(
        "Check that this role exists and is the intended one, and that the iam:PassRole statement names its whole \
         ARN, path included.",
    ))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.aws.roles.edit(NODE_ROLE).arn = role_arn(&format!("eks/{NODE_ROLE}"));
    }

    #[test]
    fn the_policy_omits_the_path() {
        check(|world| {
            fault(world);
            world.class_fails("ValidationSucceeded", "RunInstancesAuthCheckFailed");
        })
        .proves(&RULE)
        .mentions(&["role/eks/", "iam:PassedToService", "kubectl annotate ec2nodeclass default"]);
    }

    #[test]
    fn a_wildcard_covers_the_path() {
        check(|world| {
            fault(world);
            world.rewrite_policy(CONTROLLER_ROLE, "role/Karpenter", "role/*Karpenter");
        })
        .is_quiet();
    }

    #[test]
    fn china_needs_both_names_of_ec2_once_a_launch_is_refused() {
        let in_china = |world: &mut Snapshot| {
            world.rewrite_policy(CONTROLLER_ROLE, "iam:PassRole", "iam:ListRoles");
            let condition = json!({"StringEquals": {"iam:PassedToService": "ec2.amazonaws.com"}});
            world.attach(
                CONTROLLER_ROLE,
                json!({"Effect": "Allow", "Action": "iam:PassRole", "Resource": "*", "Condition": condition}),
            );
            *world = Snapshot::from_json(world.to_json().replace("arn:aws:", "arn:aws-cn:").as_bytes()).unwrap();
        };
        check(in_china).lacks(&RULE);
        check(|world| {
            in_china(world);
            world.class_fails("ValidationSucceeded", "RunInstancesAuthCheckFailed");
        })
        .proves(&RULE)
        .mentions(&["iam:PassedToService", "ec2.amazonaws.com.cn"]);
    }
}
