use crate::model::network::Reach;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "VpcEndpointPrivateDnsDisabled",
    area: Area::Network,
    page: Page {
        meaning: "The endpoint exists, but the service's name does not resolve to it, so calls go to a public \
            address that the subnet cannot reach.",
        proof: "Private DNS, or one of the VPC's two DNS attributes, is off; there is no route out; and something \
            fails for it. A private hosted zone can stand in, so state alone proves nothing.",
        fix: "Turn private DNS on.",
        example: "The sts endpoint vpce-1 exists, but the service's name does not resolve to it.",
    },
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let unnamed = super::gather(cx.paths(proof), |path| match path.reach {
        Reach::NoPrivateDns(endpoint) => Some((&path.need.service, endpoint)),
        _ => None,
    });
    for ((service, endpoint), paths) in unnamed {
        let named = cx.shows(&Effect::Unreachable(service.clone())).filter(|symptom| !symptom.is(Sign::PrivateTimeout));
        let effects: Vec<Effect> = paths.iter().flat_map(|path| path.effects()).collect();
        let unspoken = [cx.silent_crash(), cx.seen(Sign::Unregistered), cx.seen(Sign::ImagePull)].into_iter().flatten();
        let Some(symptom) =
            named.or(unspoken.into_iter().find(|symptom| effects.iter().any(|effect| effect.explains(symptom))))
        else {
            proof.unknowns.push(Unknown::Undecidable);
            continue;
        };
        let message = format!(
            "The {} endpoint {} exists, but the service's name does not resolve to it.",
            endpoint.service_name, endpoint.id
        );
        let cause =
            super::cut(format!("VpcEndpoint/{service}"), message, &paths).likely_if(named.is_none()).shown_by(symptom);
        proof.add(if endpoint.private_dns {
            cause.fix(format!("Turn on enableDnsSupport and enableDnsHostnames for {}.", paths[0].client.subnet.vpc))
        } else {
            cause.fix("Turn private DNS on; a second endpoint is not needed:").run(regional!(
                cx,
                "aws ec2 modify-vpc-endpoint --vpc-endpoint-id {} --private-dns-enabled",
                endpoint.id
            ))
        });
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn unnamed(world: &mut Snapshot) {
        world.go_private(&[]);
        world.endpoint("sqs").private_dns = false;
    }

    pub fn fault(world: &mut Snapshot) {
        unnamed(world);
        world.logs(&timeout("sqs", "52.94.1.1"));
    }

    #[test]
    fn calls_go_to_a_public_address() {
        check(fault).proves(&RULE).mentions(&["modify-vpc-endpoint"]);
    }

    #[test]
    fn a_hosted_zone_may_stand_in() {
        check(unnamed).is_quiet();
    }

    #[test]
    fn unread_endpoints_are_unknown() {
        check_without(Source::Ec2, unnamed).is_unknown();
    }
}
