use karpenter_health_releases::{behaviour, crds};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "StaleAdmissionWebhook",
    area: Area::Crds,
    page: Page {
        meaning: "An old release's admission webhook still intercepts writes to Karpenter's resources, and nothing \
                  answers it. A Warning if it fails open, or matches no API version that is served.",
        proof: "A webhook configuration of Karpenter's names a Service that is gone, or this release serves no \
                admission webhook.",
        fix: "Delete the configuration. The CRDs validate by themselves.",
        example: pinned!("StaleAdmissionWebhook"),
    },
    needs: needs![Webhooks, Services],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let version = cx.version()?;
    let serves = behaviour::serves_admission(version, cx.controller()?.settings.disable_webhook);
    proof.each(cx.k8s.admission_webhooks.require()?, |webhook| {
        let service = webhook.service.key();
        let problem = match cx.k8s.services.known(&service)? {
            None => format!("its Service {service} is gone"),
            Some(_) if !serves => format!("Karpenter {version} does not answer it"),
            Some(_) => return Ok(None),
        };
        let is_served = |api: &String| {
            let serves = |name: &&str| cx.k8s.crds.peek(name).is_none_or(|crd| crd.served.contains(api));
            api == "*" || crds::MAIN.iter().any(serves)
        };
        let is_called = webhook.api_versions.as_ref().is_none_or(|apis| apis.iter().any(is_served));
        let state = if is_called { "still intercepts writes" } else { "is left over" };
        Ok(Some(
            Cause::confirmed(
                subject(webhook.kind.starts_with("Mutating"), &webhook.name),
                format!("{} {state}, and {problem}.", webhook.name),
            )
            .warning_if(webhook.fails_open || !is_called)
            .seen(Kubernetes, format!("It calls {service} port {}", webhook.service.port))
            .fix("Delete it; the CRDs validate by themselves:")
            .run(sh!("kubectl delete {} {}", webhook.kind.to_lowercase(), webhook.name))
            .causing([Effect::Shows(Sign::AdmissionFailed), Effect::Stalls(Subject::Unnamed)]),
        ))
    })
}

fn subject(is_mutating: bool, name: &str) -> Subject {
    if is_mutating { Subject::MutatingWebhook(name.into()) } else { Subject::ValidatingWebhook(name.into()) }
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    let name = symptom.name().filter(|_| symptom.is(Sign::AdmissionFailed))?;
    let is_mutating = name.starts_with("defaulting");
    let kind = if is_mutating { "mutatingwebhookconfiguration" } else { "validatingwebhookconfiguration" };
    Some(
        Cause::likely(subject(is_mutating, name), format!("{name} intercepts writes, and nothing answers it."))
            .fix(
                "If the controller is down, fix that first. If it runs with its webhook off, as it does by default \
                 from 0.33, delete the leftover:",
            )
            .run(sh!("kubectl delete {} {}", kind, name))
            .causing([Effect::Names(Sign::AdmissionFailed, name.into())]),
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
        world.kubernetes.admission_webhooks.edit().push(AdmissionWebhook { kind, name, service, ..Default::default() });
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
            world.aws.images.edit().clear();
            fault(world);
        })
        .is_quiet();
    }

    #[test]
    fn one_that_matches_no_served_version_blocks_nothing() {
        check(|world| {
            fault(world);
            world.kubernetes.admission_webhooks.edit()[0].api_versions = Some(vec!["v1beta1".into()]);
        })
        .warns(&RULE);
    }
}
