use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ProxyUnreachable",
    area: Area::Network,
    page: Page {
        meaning: "The controller sends its AWS calls through a proxy, and the proxy does not answer or refuses \
            them. The errors often read as a lack of credentials.",
        proof: "The controller exits with a `proxyconnect` error or a proxy's refusal, or keeps logging one. The \
            proxy itself cannot be read.",
        fix: "Repair the proxy or the way to it, or correct `HTTPS_PROXY`. Hosts that have a VPC endpoint can \
            go into `NO_PROXY`.",
        example: pinned!("ProxyUnreachable"),
    },
    needs: needs![Logs],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::ProxyFailed).then(|| {
        let (message, fix) = match symptom.name() {
            Some(proxy) => (
                format!("The controller cannot reach its proxy at {proxy}."),
                "Check that the proxy runs, that HTTPS_PROXY names it, and that its security group admits the controller.",
            ),
            None => (
                "The controller's proxy refuses its calls to AWS.".into(),
                "Let the proxy pass the host in the error, and check the credentials in HTTPS_PROXY.",
            ),
        };
        super::logged_cut(symptom, cx.deployment_subject(), message)
            .fix(fix)
            .fix("A service that has a VPC endpoint can bypass the proxy: add its host to NO_PROXY.")
            .causing([Effect::Shows(Sign::ProxyFailed), Effect::CutOff])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn through_proxy(service: &str, error: &str) -> String {
        format!(r#"request send failed, Post "https://{service}.us-west-2.amazonaws.com/": {error}"#)
    }

    pub fn fault(world: &mut Snapshot) {
        world.controller().settings.redirected = true;
        world.crash(Some(&through_proxy("ec2", "proxyconnect tcp: dial tcp 10.9.0.5:3128: i/o timeout")));
    }

    #[test]
    fn it_is_down_or_refuses() {
        check(fault).suspects(&RULE).mentions(&["proxy at 10.9.0.5:3128", "crash-looping"]);
        paste(through_proxy("sts", "Proxy Authentication Required")).suspects(&RULE).mentions(&["refuses"]);
    }

    #[test]
    fn a_proxy_that_lacks_only_the_pricing_host_costs_only_prices() {
        check(|world| world.logs(&through_proxy("api.pricing", "Forbidden")))
            .warns(&crate::rules::network::pricing::RULE);
    }
}
