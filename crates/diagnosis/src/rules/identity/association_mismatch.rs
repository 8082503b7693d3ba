use karpenter_health_cluster::Credentials;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "PodIdentityAssociationMismatch",
    area: Area::Identity,
    page: Page {
        meaning: "A Pod Identity association that is meant for Karpenter names another ServiceAccount or namespace, \
                  so the pods get no identity. Helm names the ServiceAccount after the release, so renaming a release \
                  causes this. A Warning while the node's role happens to allow everything.",
        proof: "The pods' ServiceAccount has no association or annotation, and another association has Karpenter's \
                name, or a role with Karpenter's policy.",
        fix: "Rename one side to match the other, and restart. Do not widen the node's role.",
        example: pinned!("PodIdentityAssociationMismatch"),
    },
    needs: needs![Pods, ServiceAccounts, Cluster, Associations, OtherAssociations],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let (controller, pod) = (cx.controller()?, cx.principal_pod()?);
    if !matches!(pod.credentials, Credentials::NodeRole | Credentials::PodIdentity)
        || cx.node_of(pod).is_ok_and(|node| node.is("fargate"))
    {
        return Ok(());
    }
    let Some(stray) = cx.stray_association()? else { return Ok(()) };
    let account = controller.service_account_key();
    let rename = if stray.namespace == controller.namespace {
        format!(
            "Or rename the ServiceAccount instead: set the Helm value serviceAccount.name to {}.",
            stray.service_account
        )
    } else {
        format!(
            "Or install the release in {}, with the Helm value serviceAccount.name set to {}.",
            stray.namespace, stray.service_account
        )
    };
    let cause = Cause::confirmed(
        Subject::ServiceAccount(account.clone()),
        format!("The association is for {}, but the pods run as {account}.", stray.service_account_key()),
    )
    .seen(
        Eks,
        format!(
            "Association {} binds {} to {}; none binds {account}",
            stray.id,
            stray.service_account_key(),
            stray.role_arn
        ),
    )
    .seen_all(
        Kubernetes,
        controller
            .helm_release
            .iter()
            .map(|release| format!("Helm release {release} runs as ServiceAccount {account}")),
    )
    .fix(format!("Associate {account} with the role, and restart:"))
    // Without its target role or its session policy, the new association could have wider rights than the old.
    .run(
        super::associate(cx, controller, &stray.role_arn)
            .with_all("target-role-arn", &stray.target_role_arn)
            .with_switch("disable-session-tags", stray.session_tags_disabled)
            .with_all("policy", &stray.session_policy),
    )
    .run(restart(cx))
    .fix(rename);
    proof.add(super::without_identity(cx, pod, cause));
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        let stray = world.association().clone();
        world.aws.other_associations.edit().push(stray);
        world.controller().service_account = "karpenter-prod".into();
        world.pod().credentials = Credentials::NodeRole;
        world.aws.associations.set("kube-system/karpenter-prod", Fact::Absent);
        world.kubernetes.service_accounts.set("kube-system/karpenter-prod", Fact::Present(ServiceAccount::default()));
    }

    #[test]
    fn a_renamed_release() {
        check(|world| {
            fault(world);
            world.logs(&denial(AS_NODE, "ssm:GetParameter", NO_ALLOW));
        })
        .proves(&RULE)
        .mentions(&[
            "kube-system/karpenter-prod",
            "Do not widen the node's role system-nodes",
            "ssm:GetParameter denied",
        ]);
    }

    #[test]
    fn the_new_association_is_as_narrow_as_the_old() {
        check(|world| {
            (world.association().session_tags_disabled, world.association().session_policy) =
                (true, Some(r#"{"Statement":[{"Effect":"Allow","Action":"*","Resource":"*"}]}"#.into()));
            fault(world);
        })
        .mentions(&["--disable-session-tags --policy '{"]);
    }

    #[test]
    fn a_widened_node_role_hides_it() {
        check(|world| {
            fault(world);
            world.attach(SYSTEM_ROLE, json!({"Effect": "Allow", "Action": "*", "Resource": "*"}));
        })
        .warns(&RULE);
    }

    #[test]
    fn a_leftover_association_beside_the_right_one() {
        check(|world| {
            let old = Association { namespace: "karpenter".into(), ..world.association().clone() };
            world.aws.other_associations.edit().push(old);
        })
        .is_quiet();
    }

    #[test]
    fn a_job_named_after_karpenter_is_not_it() {
        check(|world| {
            fault(world);
            world.aws.other_associations.edit()[0].service_account = "karpenter-reports".into();
            world.rewrite_policy(CONTROLLER_ROLE, "ec2:CreateFleet", "s3:PutObject");
        })
        .proves(&crate::rules::identity::missing::RULE);
    }
}
