use karpenter_health_releases::calls::{self, Loss};

use crate::{
    model::{iam::RefusalKind, network::Reach},
    rules::{permissions::refusals::Refused, prelude::*},
};

pub const RULE: Rule = Rule {
    reason: "PricingUnavailable",
    area: Area::Network,
    page: Page {
        meaning: "Karpenter cannot refresh prices, and uses those built into its release. Nodes still launch, so this \
                  is always a Warning.",
        proof: "The role may not read prices, the subnet has no way to the pricing API, or the log says that \
                refreshing fails.",
        fix: "In a VPC with no way out, set `settings.isolatedVPC`. Otherwise grant the action.",
        example: pinned!("PricingUnavailable"),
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
        NetworkAcls
    ],
    prove: Some(prove),
    infer: Some(infer),
};

const ISOLATE: &str =
    "If the VPC has no way out, set the Helm value settings.isolatedVPC to true, which stops these calls.";

fn unavailable(why: &str) -> Cause {
    let denials = ["pricing:GetProducts", "ec2:DescribeSpotPriceHistory"].map(|action| Effect::Denies(action.into()));
    Cause::confirmed(
        Subject::AwsService("pricing".into()),
        format!("Prices cannot be refreshed, as {why}. Built-in prices are used, and nodes still launch."),
    )
    .warning()
    .causing([Effect::Unreachable("pricing".into()), Effect::Shows(Sign::PricingFailed)])
    .causing(denials)
}

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let paths = proof.paths(cx);
    // Where the way out is broken for everything, that is the finding.
    let is_wider =
        paths.iter().any(|path| matches!(path.reach, Reach::BrokenEgress(_)) && path.need.service != "pricing");
    if let Some(path) =
        paths.iter().find(|path| path.need.service == "pricing" && !matches!(path.reach, Reach::Open(_)) && !is_wider)
    {
        proof.add(unavailable("there is no way to the pricing API").seen(Ec2, path.describe()).fix(ISOLATE));
    }
    // Whether the role can be read is for the permission rules to say.
    if let Some(refused) = Refused::find(cx, proof, RefusalKind::Pricing).map_err(|_| Unknown::Undecidable)? {
        let cause = unavailable(&format!("{} is not allowed {}", refused.role(), refused.actions()))
            .seen_all(Iam, distinct(refused.refusals.iter().map(|refusal| &refusal.why)))
            .fix("Grant it, and see that no boundary or Deny refuses it:");
        proof.add(refused.granted(cx, cause));
    }
    Ok(())
}

fn is_about_prices(symptom: &Symptom) -> bool {
    let is_denied = symptom.is(Sign::Denied)
        && symptom.denied_action().and_then(calls::find).is_some_and(|call| call.without == Loss::Prices);
    is_denied || symptom.is(Sign::PricingFailed) || symptom.service() == Some("pricing")
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    let (why, fix) = match symptom.denial() {
        Some(_) => (
            "the call is denied",
            "Allow pricing:GetProducts and ec2:DescribeSpotPriceHistory. An organization policy that limits regions \
             often denies the first, which is served from another region.",
        ),
        None => ("the calls fail", ISOLATE),
    };
    let host = symptom.host().map(|host| Effect::Names(symptom.sign, host.into()));
    is_about_prices(symptom).then(|| unavailable(why).likely_if(true).beyond_state_if(true).fix(fix).causing(host))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.rewrite_policy(CONTROLLER_ROLE, "pricing:GetProducts", "pricing:List*");
    }

    #[test]
    fn it_is_never_an_outage() {
        check(fault).warns(&RULE).mentions(&["pricing:GetProducts"]);
        check(|world| {
            world.logs(&denial(
                AS_CONTROLLER,
                "pricing:GetProducts",
                "with an explicit deny in a service control policy",
            ))
        })
        .warns(&RULE);
        check(|world| world.logs(&format!("updating pricing, {}", timeout("api.pricing", "52.94.1.1"))))
            .warns(&RULE)
            .mentions(&["isolatedVPC"]);
    }

    #[test]
    fn an_isolated_vpc_asks_for_none() {
        check(|world| {
            fault(world);
            world.go_private(&[]);
        })
        .is_quiet();
    }
}
