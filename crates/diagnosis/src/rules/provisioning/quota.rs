use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "Ec2QuotaExceeded",
    area: Area::Provisioning,
    page: Page {
        meaning: "Launches hit an EC2 quota of the account. Karpenter reports it as a lack of capacity. A Warning \
                  once a later launch has succeeded.",
        proof: "A fleet error in the log or an Event names a quota.",
        fix: "Request a higher quota, or free some of it.",
        example: pinned!("Ec2QuotaExceeded"),
    },
    needs: needs![Logs],
    prove: None,
    infer: Some(infer),
};

/// The starts of its types' names, its name in Service Quotas, and the codes of its on-demand and Spot quotas.
type Family = (&'static [&'static str], &'static str, &'static str, &'static str);

const STANDARD: Family = (&[], "Standard", "L-1216C47A", "L-34B43A08");
/// The first two have GPUs.
const ACCELERATED: [Family; 4] = [
    (&["g", "vt"], "G and VT", "L-DB2E81BA", "L-3819A6DF"),
    (&["p"], "P", "L-417A185B", "L-7212CCBC"),
    (&["inf"], "Inf", "L-1945791B", "L-B5D1601B"),
    (&["trn"], "Trn", "L-2C3B7624", "L-6B0D517C"),
];

/// The families with quotas of their own that the symptom's pools, or the pods that wait for them, are confined to.
fn families_of(cx: &Context, symptom: &Symptom) -> Vec<&'static Family> {
    let pools = cx.pools_behind(&symptom.subject);
    let requirements = || pools.iter().flat_map(|pool| &pool.requirements);
    let names_types = |key: &str| ["/instance-type", "-family", "-category"].iter().any(|end| key.ends_with(end));
    let types = requirements().filter(|it| it.operator == "In" && names_types(&it.key)).flat_map(|it| &it.values);
    let family = |name: &String| ACCELERATED.iter().find(|(starts, ..)| starts.iter().any(|it| name.starts_with(it)));
    let named: Vec<&Family> = types.map(family).collect::<Option<_>>().unwrap_or_default();
    let waiting = cx.waiting_pods().iter().filter(|waiting| pools.iter().any(|pool| waiting.waits_for(pool)));
    let wants_gpus = requirements().any(|it| it.key.contains("/instance-gpu-") && it.operator == "In")
        || waiting.map(|it| it.first.needs()).any(|needs| needs.requests.get("nvidia.com/gpu") > 0);
    if named.is_empty() && wants_gpus { ACCELERATED[..2].iter().collect() } else { distinct(named) }
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let code = symptom.name().filter(|_| symptom.is(Sign::Quota))?;
    let (is_spot, families) = (code.to_ascii_lowercase().contains("spot"), families_of(cx, symptom));
    let named = |(_, name, on_demand, spot): &&Family| match is_spot {
        true => format!("\"All {name} Spot Instance Requests\" ({spot})"),
        false => format!("\"Running On-Demand {name} instances\" ({on_demand})"),
    };
    let quota = match families.as_slice() {
        _ if code.to_ascii_lowercase().contains("fleet") => "EC2 Fleet requests".into(),
        [] => format!("{}, or that of the instance family", named(&&STANDARD)),
        known => Vec::from_iter(known.iter().map(named)).join(" or "),
    };
    Some(
        Cause::likely(
            Subject::Quota("ec2".into()),
            format!("Launches hit the account's quota in {}: {code}.", cx.region()),
        )
        .warning_if(cx.is_outdone(symptom))
        .fix(format!(
            "In Service Quotas, raise {quota}. Waiting or adding instance types will not help: EC2 has the \
                 capacity."
        ))
        .causing([Sign::Quota, Sign::NoCapacity].map(|sign| Effect::ShowsFor(sign, symptom.subject.clone())))
        .causing([Effect::Stalls(symptom.subject.clone())]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    const FLEET: &str =
        "insufficient capacity, with fleet error(s), VcpuLimitExceeded: You have requested more vCPU capacity";

    pub fn fault(world: &mut Snapshot) {
        world.logs(FLEET);
    }

    #[test]
    fn it_is_not_a_lack_of_capacity() {
        check(|world| {
            fault(world);
            world.leave_pod_pending();
        })
        .suspects(&RULE)
        .mentions(&["L-1216C47A"]);
    }

    #[test]
    fn an_old_error_has_expired() {
        check(|world| world.logged(FLEET, 16)).is_quiet();
    }

    #[test]
    fn a_gpu_pool_is_sent_to_its_own_quota() {
        let checked = check(|world| {
            fault(world);
            world.pool().requirements.push(Requirement::one_of("karpenter.k8s.aws/instance-family", ["g5", "g6"]));
        });
        assert!(!checked.suspects(&RULE).mentions(&["L-DB2E81BA"]).0.findings[0].fix.contains("Standard"));
    }
}
