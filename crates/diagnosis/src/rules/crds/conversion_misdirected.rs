use karpenter_health_api::Target;
use karpenter_health_cluster::{Crd, ServicePort};
use karpenter_health_releases::{behaviour, crds};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ConversionWebhookMisdirected",
    area: Area::Crds,
    page: Page {
        meaning: "A CRD sends conversions to a Service that does not exist or does not serve them. Reads at the \
                  storage version still work; any other version fails, and so does garbage collection. A Warning \
                  where the CRD has only one version.",
        proof: "The CRD's `spec.conversion` against the Service, its ports, and whether this release runs the webhook.",
        fix: "The main chart's CRDs always name `kube-system/karpenter`. Use the `karpenter-crd` chart, which takes \
              the name and namespace as values. From 1.1 there is no webhook, so the CRDs must name none.",
        example: pinned!("ConversionWebhookMisdirected"),
    },
    needs: needs![Crds, Services],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let (controller, version) = (cx.controller()?, cx.version()?);
    proof.each(crds::MAIN, |name| {
        let Some(crd @ Crd { conversion: Some(target), .. }) = cx.k8s.crds.known(name)? else { return Ok(None) };
        let Some(problem) = problem(cx, target)? else { return Ok(None) };
        let cause = Cause::confirmed(
            Subject::Service(target.key().to_string()),
            format!("The CRDs send conversions to {}, {problem}.", target.key()),
        )
        // With one version served and stored, nothing is ever converted.
        .warning_if(crd.served.iter().chain(&crd.stored).all(|version| *version == crd.storage))
        .seen(Kubernetes, format!("{name} converts through {} port {}", target.key(), target.port))
        .seen(Kubernetes, format!("Karpenter {version} is {}", controller.subject()))
        .causing([Sign::ConversionMisdirected, Sign::ConversionFailed].map(Effect::Shows))
        .causing([Effect::CannotStart]);
        let (patch, advice) = if behaviour::has_dropped_v1beta1(version) {
            (
                serde_json::json!({"strategy": "None", "webhook": null}),
                "Upgrade the CRDs with the karpenter-crd chart. Once no v1beta1 object is stored, this does the same \
                 for now:"
                    .into(),
            )
        } else if !behaviour::serves_conversions(version, controller.settings.disable_webhook) {
            return Ok(Some(cause.edit(
                "Set the Helm value webhook.enabled to true, or install CRDs without conversion (the karpenter-crd \
                 chart with webhook.enabled=false).",
            )));
        } else {
            let service = serde_json::json!({"namespace": controller.namespace, "name": controller.name});
            let values = format!(
                "webhook.serviceName={} and webhook.serviceNamespace={}",
                controller.name, controller.namespace
            );
            (
                serde_json::json!({"webhook": {"clientConfig": {"service": service}}}),
                format!("Install the karpenter-crd chart with {values}. For now:"),
            )
        };
        let [pools, claims, classes] = crds::MAIN;
        let patch = serde_json::json!({"spec": {"conversion": patch}});
        let command = sh!("kubectl patch crd {} {} {} --type=merge -p {}", pools, claims, classes, patch);
        let target = Target::Objects { kind: "crd".into(), names: crds::MAIN.map(String::from).into() };
        Ok(Some(cause.fix(advice).run(command.declared_as(target, patch))))
    })
}

fn problem(cx: &Context, target: &ServicePort) -> Known<Option<String>> {
    let (controller, version) = (cx.controller()?, cx.version()?);
    let Some(service) = cx.k8s.services.known(&target.key())? else { return Ok(Some("which does not exist".into())) };
    let is_karpenters = target.namespace == controller.namespace
        && !service.selector.is_empty()
        && service.selector.iter().all(|(key, value)| controller.pod_labels.get(key) == Some(value));
    Ok(if is_karpenters && !behaviour::serves_conversions(version, controller.settings.disable_webhook) {
        Some(format!("but Karpenter {version} serves none here"))
    } else {
        (!service.ports.contains(&target.port)).then(|| format!("which has no port {}", target.port))
    })
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    if symptom.is(Sign::ConversionLeftOver) {
        let why = "A CRD cannot be upgraded, as an earlier release left its conversion webhook in it.";
        return Some(
            Cause::likely(Subject::Crd("unnamed".into()), why)
                .edit("Once every object is stored as v1, take spec.conversion out of each of Karpenter's CRDs, and upgrade again.")
                .causing([Effect::like(symptom)]),
        );
    }
    let service = symptom.name().filter(|_| symptom.is(Sign::ConversionMisdirected))?;
    Some(
        Cause::likely(
            Subject::Service(service.into()),
            format!("The CRDs send conversions to {service}, which does not serve them."),
        )
        .fix(
            "Compare that with Karpenter's own Service. Install the karpenter-crd chart with webhook.serviceName and \
             webhook.serviceNamespace set to it; from 1.1 the CRDs must name no webhook.",
        )
        .causing([
            Effect::Shows(Sign::ConversionMisdirected),
            Effect::Shows(Sign::ConversionFailed),
            Effect::CannotStart,
        ]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.crd().served.push("v1beta1".into());
        world.crd().conversion =
            Some(ServicePort { namespace: "kube-system".into(), name: "karpenter".into(), port: 8443 });
        world.kubernetes.services.set("kube-system/karpenter", Fact::Absent);
    }

    fn served(world: &mut Snapshot) {
        fault(world);
        let selector = world.controller().pod_labels.clone();
        world.kubernetes.services.set("kube-system/karpenter", Fact::Present(Service { ports: vec![8443], selector }));
    }

    #[test]
    fn the_service_does_not_exist() {
        check(|world| {
            world.run_version("1.0.2");
            fault(world);
        })
        .proves(&RULE)
        .mentions(&["webhook.serviceNamespace"]);
    }

    #[test]
    fn a_webhook_left_behind_points_at_nothing() {
        check(served).proves(&RULE).mentions(&["serves none"]);
    }

    #[test]
    fn a_webhook_that_is_served() {
        check(|world| {
            world.run_version("1.0.8");
            served(world);
        })
        .is_quiet();
    }

    #[test]
    fn with_one_version_nothing_is_converted() {
        check(|world| {
            fault(world);
            world.crd().served.truncate(1);
        })
        .warns(&RULE);
    }

    #[test]
    fn a_refused_upgrade_names_the_webhook_that_was_left() {
        let refusal =
            |crd: &str| paste(format!("Error: \"{crd}\" is invalid: [spec.conversion.strategy: Required value]"));
        refusal("nodepools.karpenter.sh").suspects(&RULE).mentions(&["spec.conversion"]);
        refusal("issuers.cert-manager.io").lacks(&RULE);
    }
}
