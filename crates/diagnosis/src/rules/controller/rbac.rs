use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ControllerRbacDenied",
    area: Area::Controller,
    page: Page {
        meaning: "Kubernetes forbids a request of the controller's, usually because its image is newer than its \
            chart's roles. A Warning where only a side feature is lost, such as Events or evictions.",
        proof: "The API server's refusal in the controller's log, which names the verb and the resource.",
        fix: "Upgrade the whole chart rather than only the image, and check that its bindings name the \
            controller's ServiceAccount.",
        example: pinned!("ControllerRbacDenied"),
    },
    needs: needs![Logs],
    prove: None,
    infer: Some(infer),
};

/// No launch needs a write to these.
const SIDE_RESOURCES: [&str; 4] = ["events", "pods", "pods/eviction", "configmaps"];

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let Detail::Request { verb, resource } = &symptom.detail else { return None };
    // The controller does nothing until each of its caches has filled.
    let fills_a_cache = ["list", "watch"].contains(&verb.as_str());
    let is_side = resource == "services" || SIDE_RESOURCES.contains(&resource.trim_end_matches(".events.k8s.io"));
    let is_working = !symptom.fatal && ((is_side && !fills_a_cache) || cx.is_outdone(symptom));
    let account = cx.controller().map_or("karpenter".into(), |controller| controller.service_account_key());
    Some(
        Cause::likely(
            Subject::ServiceAccount(account),
            format!("Kubernetes forbids the controller to {verb} {resource}."),
        )
        .warning_if(is_working)
        .fix(
            "Upgrade Karpenter's chart to the release of its image, since the chart holds its roles. Check that \
                 their bindings name this ServiceAccount and its namespace.",
        )
        .causing((!is_working).then_some(Effect::CannotStart))
        .causing([Effect::Forbids(verb.clone(), resource.clone())]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn forbid(world: &mut Snapshot, verb: &str, resource: &str, group: &str) {
        world.logs(&format!(
            r#"{resource} is forbidden: User "system:serviceaccount:kube-system:karpenter" cannot {verb} resource "{resource}" in API group "{group}""#
        ));
    }

    pub fn fault(world: &mut Snapshot) {
        forbid(world, "list", "volumeattachments", "storage.k8s.io");
    }

    #[test]
    fn a_cache_cannot_fill() {
        check(fault).suspects(&RULE).mentions(&["list volumeattachments.storage.k8s.io"]);
    }

    #[test]
    fn it_is_why_nobody_leads() {
        check(|world| {
            forbid(world, "update", "leases", "coordination.k8s.io");
            world.kubernetes.lease.edit().renewed = ago(60);
        })
        .suspects(&RULE)
        .mentions(&["no replica leads"]);
    }

    #[test]
    fn events_are_a_side_feature_and_hide_nothing_else() {
        let events = |world: &mut Snapshot| forbid(world, "create", "events", "");
        check(events).warns(&RULE);
        check(|world| {
            events(world);
            fault(world);
        })
        .suspects(&RULE);
    }
}
