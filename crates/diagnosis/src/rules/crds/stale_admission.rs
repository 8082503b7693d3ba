use crate::karpenter::releases;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "StaleAdmissionWebhook",
    area: Area::Crds,
    page: Page {
        meaning: "An old release's admission webhook still intercepts writes to Karpenter's resources, and nothing \
                  answers it. A Warning if it fails open.",
        proof: "A webhook configuration of Karpenter's names a Service that is gone, or this release serves no \
                admission webhook.",
        fix: "Delete the configuration. The CRDs validate by themselves.",
        example: "validation.webhook.karpenter.sh still intercepts writes, and Karpenter 1.14.1 does not answer it.",
    },
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let version = cx.version()?;
    let serves = releases::serves_admission(version, cx.controller()?.settings.disable_webhook);
    proof.each(cx.k8s.admission_webhooks.require()?, |webhook| {
        let service = webhook.service.key();
        let problem = match cx.k8s.services.known(&service)? {
            None => format!("its Service {service} is gone"),
            Some(_) if !serves => format!("Karpenter {version} does not answer it"),
            Some(_) => return Ok(None),
        };
        Ok(Some(
            Cause::confirmed(
                format!("{}/{}", webhook.kind, webhook.name),
                format!("{} still intercepts writes, and {problem}.", webhook.name),
            )
            .warning_if(webhook.fails_open)
            .seen(Kubernetes, format!("It calls {service} port {}", webhook.service.port))
            .fix("Delete it; the CRDs validate by themselves:")
            .run(sh!("kubectl delete {} {}", webhook.kind.to_lowercase(), webhook.name))
            .causing([Effect::Shows(Sign::AdmissionFailed), Effect::Stalls(None)]),
        ))
    })
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    let name = symptom.name().filter(|_| symptom.is(Sign::AdmissionFailed))?;
    let kind =
        if name.starts_with("defaulting") { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" };
    Some(
        Cause::likely(format!("{kind}/{name}"), format!("{name} intercepts writes, and nothing answers it."))
            .fix(
                "If the controller is down, fix that first. If it runs with its webhook off, as it does by default \
                 from 0.33, delete the leftover:",
            )
            .run(sh!("kubectl delete {} {}", kind.to_lowercase(), name))
            .causing([Effect::ShowsFor(Sign::AdmissionFailed, name.into())]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        let service = ServicePort { namespace: "kube-system".into(), name: "old".into(), port: 8443 };
        world.kubernetes.services.set(service.key(), Fact::Present(Service::default()));
        let (kind, name) = ("ValidatingWebhookConfiguration".into(), "validation.webhook.karpenter.sh".into());
        world.kubernetes.admission_webhooks.edit().push(AdmissionWebhook { kind, name, service, fails_open: false });
    }

    #[test]
    fn a_leftover_blocks_writes() {
        check(fault).proves(&RULE).mentions(&["kubectl delete validatingwebhookconfiguration"]);
    }

    #[test]
    fn a_release_that_serves_it() {
        check(|world| {
            world.run_version("0.32.10");
            *world.kubernetes.version.edit() = "1.28".parse().unwrap();
            world.class().ami_terms.clear();
            fault(world);
        })
        .is_quiet();
    }

    #[test]
    fn unread_webhooks_are_unknown() {
        check_without(Source::Kubernetes, fault).is_unknown();
    }
}
