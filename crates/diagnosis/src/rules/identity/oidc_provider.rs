use crate::{model::identity::Binding, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "IrsaOidcProviderMissing",
    area: Area::Identity,
    page: Page {
        meaning: "IAM has no OIDC provider for this cluster's issuer and the token's audience. A cluster always has \
                  an issuer; the provider must be created.",
        proof: "The provider does not exist in the role's account, or lacks the audience.",
        fix: "Create the provider, or add the audience to it.",
        example: pinned!("IrsaOidcProviderMissing"),
    },
    needs: needs![Pods, ServiceAccounts, Cluster, Associations, OidcProviders],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Binding::Irsa { role_arn, audience } = cx.binding()? else { return Ok(()) };
    let cluster = cx.eks_cluster()?;
    let (issuer, provider) =
        cluster.issuer.as_ref().zip(cluster.oidc_provider_for(role_arn)).ok_or(Unknown::Undecidable)?;
    let subject = Subject::OidcProvider(issuer.into());
    let cause = match cx.aws.oidc_providers.known(&provider)? {
        None => Cause::confirmed(subject, format!("IAM has no OIDC provider for {issuer}."))
            .seen(Iam, format!("{provider} does not exist"))
            .fix("Create it:")
            .run(
                AwsCall::new("iam", "create-open-id-connect-provider")
                    .with("url", format!("https://{issuer}"))
                    .with("client-id-list", audience),
            ),
        Some(audiences) if !audiences.iter().any(|known| known == audience) => {
            Cause::confirmed(subject, format!("The cluster's OIDC provider lacks the audience {audience}."))
                .seen(Iam, format!("{provider} has the audiences [{}]", audiences.join(", ")))
                .fix("Add it:")
                .run(
                    AwsCall::new("iam", "add-client-id-to-open-id-connect-provider")
                        .with("open-id-connect-provider-arn", provider)
                        .with("client-id", audience),
                )
        }
        Some(_) => return Ok(()),
    };
    proof.add(cause.seen(Eks, format!("The cluster's issuer is {issuer}")).causing([Effect::NoCredentials]));
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::NoOidcProvider).then(|| {
        Cause::likely(
            Subject::OidcProvider("cluster".into()),
            "The role's account has no OIDC provider for this cluster's issuer and audience.",
        )
        .fix(
            "First check that the annotation names a role in the cluster's own account. Then compare the issuer with \
             the providers:",
        )
        .run(regional!(
            cx,
            "aws eks describe-cluster --name {} --query cluster.identity.oidc.issuer",
            cx.cluster_name()
        ))
        .run(sh!("aws iam list-open-id-connect-providers"))
        .causing([Effect::NoCredentials])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn remove_provider(world: &mut Snapshot) {
        world.aws.oidc_providers.0.values_mut().for_each(|provider| *provider = Fact::Absent);
    }

    pub fn fault(world: &mut Snapshot) {
        world.use_irsa();
        remove_provider(world);
    }

    #[test]
    fn there_is_no_provider() {
        check(fault).proves(&RULE).mentions(&[ISSUER, "create-open-id-connect-provider"]);
    }

    #[test]
    fn pod_identity_needs_none() {
        check(remove_provider).is_quiet();
    }
}
