use karpenter_health_api::Step;
use karpenter_health_symptoms::Blocker;

use super::refusals::{Logged, Refused};
use crate::{model::iam::RefusalKind, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "PermissionsBoundaryDenies",
    area: Area::Permissions,
    page: Page {
        meaning: "The role's permissions boundary does not allow a call, whatever its policies grant.",
        proof: "The requests are evaluated against the boundary as well.",
        fix: "Have the boundary's owner allow them. If it forbids IAM, use `spec.instanceProfile` in place of \
            `spec.role`.",
        example: pinned!("PermissionsBoundaryDenies"),
    },
    needs: needs![Version, Pods, Classes, Cluster, Associations, Roles],
    prove: Some(prove),
    infer: Some(infer),
};

const FIX: &str = "Adding to the role's policies changes nothing: the boundary itself must allow it.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Some(refused) = Refused::find(cx, proof, RefusalKind::Boundary)? else { return Ok(()) };
    let name = refused.audit.role.boundary.peek().map_or("", |boundary| &boundary.name);
    let cause = refused.cause(
        cx,
        format!("The permissions boundary {name} of {} does not allow {}.", refused.role(), refused.actions()),
    );
    proof.add(match refused.remedy() {
        Some(remedy) => cause
            .fix(format!("{FIX} Remove any Deny that matches, and add these statements to {name}:"))
            .run(Step::Paste { text: remedy.0 }),
        None => cause.fix(FIX),
    });
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let logged = Logged::by(symptom, &[Blocker::Boundary])?;
    Some(
        logged
            .cause(cx, format!("The permissions boundary of {} does not allow {}.", logged.role(), logged.action))
            .fix(FIX),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn bound(world: &mut Snapshot, but: &str) {
        let json = json!({"Statement": {"Effect": "Allow", "NotAction": but, "Resource": "*"}}).to_string();
        world.aws.roles.edit(CONTROLLER_ROLE).boundary =
            Fact::Present(Document { name: "guardrail".into(), json, changed: None, ..Document::default() });
    }

    pub fn fault(world: &mut Snapshot) {
        bound(world, "eks:*");
    }

    #[test]
    fn it_is_behind_the_cidr_message() {
        check(|world| {
            fault(world);
            world.class_fails("ValidationSucceeded", "ClusterCIDRResolutionFailed");
        })
        .proves(&RULE)
        .mentions(&["guardrail", "eks:DescribeCluster", "CIDR"]);
    }

    #[test]
    fn a_boundary_that_leaves_room() {
        check(|world| bound(world, "s3:*")).is_quiet();
    }
}
