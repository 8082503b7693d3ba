use iam_policy::{Arn, Principal, Request};
use karpenter_health_cluster::{NodeClass, Role, aws_names::service_of_host};
use serde_json::json;

use crate::{model::iam, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "NodeRolePermissionsMissing",
    area: Area::Nodes,
    page: Page {
        meaning: "EC2 may not assume the node role, or the role may not describe instances or pull the cluster's \
                  add-ons from ECR.",
        proof: "Its trust policy and its policies are evaluated, whatever they are called.",
        fix: "Trust `ec2.amazonaws.com`, and attach `AmazonEKSWorkerNodePolicy` and \
              `AmazonEC2ContainerRegistryPullOnly`.",
        example: pinned!("NodeRolePermissionsMissing"),
    },
    needs: needs![Cni, Classes, Pools, Roles],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| {
        let role = cx.role_of_class(class)?;
        let partition = Arn::parse(&role.arn).ok_or(Unknown::Blocked)?.partition;
        let cause = distrusts_ec2(role, &partition)?
            .map_or_else(|| lacks_actions(cx, class, role, &partition), |cause| Ok(Some(cause)))?;
        Ok(cause.map(|cause| {
            cause
                .seen(Kubernetes, format!("{} uses it", class.subject()))
                .causing([Effect::NodesCannotJoin(class.into())])
        }))
    })
}

fn distrusts_ec2(role: &Role, partition: &str) -> Known<Option<Cause>> {
    let assume = |service: &str| [Request::new("sts:AssumeRole", &role.arn).by(Principal::Service(service.into()))];
    let requests = assume("ec2.amazonaws.com");
    if partition == "aws-cn" && iam::trust_refusal(role, &assume("ec2.amazonaws.com.cn"))?.is_none() {
        return Ok(None);
    }
    Ok(iam::trust_refusal(role, &requests)?.map(|why| {
        let statement =
            json!({"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"});
        Cause::confirmed(
            Subject::Role(role.name.to_string()),
            format!("The node role {} does not trust EC2, so instances get no credentials.", role.name),
        )
        .seen(Iam, why)
        .fix(
            "Check that the class names the node role and not the controller's. If it does, let it trust \
             ec2.amazonaws.com:",
        )
        .run_if(iam::trust_remedy(role, statement, &requests).map(|remedy| remedy.trusted_by(role)))
    }))
}

fn lacks_actions(cx: &Context, class: &NodeClass, role: &Role, partition: &str) -> Known<Option<Cause>> {
    // A node asks EC2 for its own name, unless it is named after its instance.
    let mut requests =
        Vec::from_iter((!class.user_data.names_node_by_id).then(|| Request::new("ec2:DescribeInstances", "*")));
    let image = cx.k8s.cni.known()?.and_then(|cni| cni.image.split_once('/'));
    if let Some((registry, path)) = image.filter(|(registry, _)| service_of_host(registry) == Some("ecr.dkr")) {
        let (owner, name) =
            (registry.split('.').next().unwrap_or_default(), path.split([':', '@']).next().unwrap_or_default());
        let repository = format!("arn:{partition}:ecr:{}:{owner}:repository/{name}", cx.region());
        requests.push(Request::new("ecr:GetAuthorizationToken", "*"));
        requests.extend(
            ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"].map(|action| Request::new(action, &repository)),
        );
    }
    let refusals = iam::refused(role, requests)?;
    let actions: Vec<&String> = refusals.iter().map(|(request, _)| &request.action).collect();
    let policy_for = |action: &&String| {
        if action.starts_with("ecr:") { "AmazonEC2ContainerRegistryPullOnly" } else { "AmazonEKSWorkerNodePolicy" }
    };
    let attach = |policy| {
        AwsCall::new("iam", "attach-role-policy")
            .with("role-name", &role.name)
            .with("policy-arn", format!("arn:{partition}:iam::aws:policy/{policy}"))
    };
    let cause = Cause::confirmed(
        Subject::Role(role.name.to_string()),
        format!("The node role {} may not call {}.", role.name, list(&actions, 4)),
    )
    .seen_all(Iam, refusals.iter().map(|(_, why)| why))
    .fix("Attach what every EKS node needs:");
    Ok((!actions.is_empty())
        .then(|| distinct(actions.iter().map(policy_for)).into_iter().map(attach).fold(cause, Cause::run)))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.rewrite_policy(NODE_ROLE, "ecr:*", "ecr:List*");
    }

    #[test]
    fn it_cannot_pull() {
        check(|world| {
            fault(world);
            world.stick_claim("Initialized", "NodeNotReady", 20);
        })
        .proves(&RULE)
        .mentions(&["ecr:BatchGetImage", "NotReady"]);
    }

    #[test]
    fn it_does_not_trust_ec2() {
        check(|world| {
            let role = world.aws.roles.edit(NODE_ROLE);
            role.trust = role.trust.replace("ec2.", "eks.");
        })
        .proves(&RULE)
        .mentions(&["does not trust EC2"]);
    }

    #[test]
    fn pull_only_is_enough() {
        check(|world| {
            fault(world);
            world.attach(
                NODE_ROLE,
                json!({"Effect": "Allow", "Action": ["ecr:Get*", "ecr:BatchGetImage"], "Resource": "*"}),
            );
        })
        .is_quiet();
    }

    #[test]
    fn a_node_that_is_named_by_its_id_describes_no_instance() {
        let with = |user_data: &'static str| {
            check(move |world| {
                world.class().user_data = UserData::summarize(user_data);
                world.attach(NODE_ROLE, json!({"Effect": "Deny", "Action": "ec2:DescribeInstances", "Resource": "*"}));
            })
        };
        with("featureGates:\n  InstanceIdNodeName: true").is_quiet();
        with("featureGates:\n  InstanceIdNodeName: false").proves(&RULE);
    }
}
