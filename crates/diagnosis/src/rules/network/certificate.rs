use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "CertificateUntrusted",
    area: Area::Network,
    page: Page {
        meaning: "The controller does not trust the certificate that it is shown for an AWS host, as behind a \
            proxy or firewall that opens TLS.",
        proof: "It exits with an `x509` error for an AWS host, or keeps logging one.",
        fix: "Exempt AWS's hosts from inspection, or mount the inspecting authority's certificate and name it \
            in `AWS_CA_BUNDLE`.",
        example: pinned!("CertificateUntrusted"),
    },
    needs: needs![Logs],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let host = symptom.host().filter(|_| symptom.is(Sign::CertificateUntrusted))?;
    let message = format!("The controller does not trust the certificate that it is shown for {host}.");
    Some(
        super::logged_cut(symptom, cx.deployment_subject(), message)
            .edit(
                "Exempt AWS's hosts from TLS inspection. Otherwise mount a bundle that also holds the inspecting \
                 authority, with the Helm values extraVolumes and controller.extraVolumeMounts, and name it in \
                 AWS_CA_BUNDLE.",
            )
            .causing([Effect::Shows(Sign::CertificateUntrusted), Effect::CutOff]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn untrusted(host: &str) -> String {
        format!(
            r#"Post "https://{host}/": tls: failed to verify certificate: x509: certificate signed by unknown authority"#
        )
    }

    pub fn fault(world: &mut Snapshot) {
        world.crash(Some(&untrusted("sts.us-west-2.amazonaws.com")));
    }

    #[test]
    fn a_proxy_opens_tls() {
        check(fault).suspects(&RULE).mentions(&["AWS_CA_BUNDLE", "crash-looping"]);
    }

    #[test]
    fn a_webhooks_certificate_is_not_awss() {
        check(|world| world.logs(&untrusted("policy.kyverno.svc"))).lacks(&RULE);
    }
}
