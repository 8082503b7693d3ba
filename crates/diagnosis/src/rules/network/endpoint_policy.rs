use iam_policy::{Layer, Policy, Principal, evaluate};
use karpenter_health_releases::calls::{self, Loss};
use karpenter_health_symptoms::Blocker;

use crate::{
    model::{iam, identity::Binding, network::Reach},
    rules::{permissions::refusals::Logged, prelude::*},
};

pub const RULE: Rule = Rule {
    reason: "VpcEndpointPolicyDenies",
    area: Area::Network,
    page: Page {
        meaning: "The policy of a VPC endpoint refuses one of the controller's calls. The error reads like an IAM \
                  denial, but the role is not at fault.",
        proof: "The controller's requests are evaluated against the policy of the endpoint that they pass through, or \
                AWS's denial names that policy.",
        fix: "Allow the controller's role in the endpoint's policy.",
        example: pinned!("VpcEndpointPolicyDenies"),
    },
    needs: needs![
        Version,
        Pods,
        Nodes,
        Classes,
        Pools,
        Cluster,
        Associations,
        Roles,
        Instances,
        Subnets,
        SecurityGroups,
        RouteTables,
        Endpoints,
        NatGateways,
        NetworkAcls,
        VpcDns
    ],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let used = super::gather(proof.paths(cx), |path| match path.reach {
        Reach::Open(Some(endpoint)) if path.client.class.is_none() => {
            Some((&path.need.service, endpoint, endpoint.policy.as_ref()?))
        }
        _ => None,
    });
    proof.each(used, |((service, endpoint, json), _)| {
        let policy = [iam::parse(&endpoint.id, json, Ec2)?];
        if service == "sts" {
            return refuses_the_token(cx, &endpoint.id, &policy);
        }
        let audit = cx.audit()?;
        let requests = audit.allowed_requests(cx, service)?.filter(|request| request.action != "iam:PassRole");
        let refused = distinct(requests.filter_map(|request| {
            let request = request.by(Principal::Role(audit.role.arn.clone()));
            let why = iam::why_refused(&request, Layer::Identity, &evaluate(&policy, &request))?;
            Some((request.action, why.replace("identity-based policy", "statement")))
        }));
        let actions = distinct(refused.iter().map(|(action, _)| action));
        let is_essential = |action: &&String| {
            calls::find(action).is_some_and(|call| matches!(call.without, Loss::Start | Loss::Nodes))
        };
        Ok((!actions.is_empty()).then(|| {
            Cause::confirmed(
                Subject::Endpoint(service.into()),
                format!("The policy of the {service} endpoint {} refuses {}.", endpoint.id, list(&actions, 4)),
            )
            .warning_if(!actions.iter().any(is_essential))
            .seen_all(Ec2, distinct(refused.iter().map(|(_, why)| why)))
            .fix(format!(
                "Allow {} these actions in the endpoint's policy. Changing the role will not help.",
                audit.role.arn
            ))
            .causing(actions.iter().map(|action| Effect::Denies(action.to_string())))
            .causing([Effect::CannotStart])
        }))
    })
}

/// STS words this exactly as it does a trust policy's refusal.
fn refuses_the_token(cx: &Context, endpoint: &str, policy: &[Policy]) -> Known<Option<Cause>> {
    let Binding::Irsa { role_arn, audience } = cx.binding()? else { return Ok(None) };
    let request =
        iam::irsa_request(cx, cx.aws.roles.require(role_arn)?, &cx.controller()?.service_account_key(), audience)?;
    Ok(iam::why_refused(&request, Layer::Identity, &evaluate(policy, &request)).map(|why| {
        Cause::confirmed(
            Subject::Endpoint("sts".into()),
            format!("The policy of the sts endpoint {endpoint} refuses {}.", request.action),
        )
        .seen(Ec2, why.replace("identity-based policy", "statement"))
        .fix(format!(
            "Allow that action on {role_arn} to the principal *, as the call is not signed. The role's trust policy \
             is not at fault."
        ))
        .causing([Effect::NoCredentials])
    }))
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let logged = Logged::by(symptom, &[Blocker::Endpoint]).filter(|_| symptom.denied_action().is_some())?;
    let service = calls::service_of(logged.action);
    let cause = logged.cause(cx, format!("The policy of the {service} endpoint refuses {}.", logged.action));
    // A condition may have been in doubt, or the endpoint may be in another VPC.
    let cause = cause.beyond_state_if(symptom.is_ongoing(cx.now));
    Some(
        Cause { subject: Subject::Endpoint(service.into()), ..cause }.fix(format!(
            "Allow {} this action in the endpoint's policy. Changing the role will not help.",
            logged.role()
        )),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn restrict(world: &mut Snapshot, action: &str) {
        world.go_private(&[]);
        world.endpoint("ec2").policy = Some(
            json!({"Statement": {"Effect": "Allow", "Principal": "*", "Action": action, "Resource": "*"}}).to_string(),
        );
    }

    pub fn fault(world: &mut Snapshot) {
        restrict(world, "ec2:Describe*");
    }

    #[test]
    fn it_allows_only_reads() {
        check(fault).proves(&RULE).mentions(&["vpce-ec2", "ec2:CreateFleet"]);
    }

    #[test]
    fn it_refuses_the_request_for_credentials() {
        check(|world| {
            restrict(world, "ec2:*");
            world.use_irsa();
            world.endpoint("sts").policy = world.endpoint("ec2").policy.clone();
            world.crash(Some("AccessDenied: Not authorized to perform sts:AssumeRoleWithWebIdentity"));
        })
        .proves(&RULE);
    }

    #[test]
    fn it_allows_the_service() {
        check(|world| restrict(world, "ec2:*")).is_quiet();
    }

    #[test]
    fn without_ec2_the_denial_tells() {
        check_without(Source::Ec2, fault).is_unknown();
        check_without(Source::Ec2, |world| {
            world.logs(&denial(AS_CONTROLLER, "ec2:CreateFleet", "because no VPC endpoint policy allows it"))
        })
        .suspects(&RULE);
    }
}
