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

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let code = symptom.name().filter(|_| symptom.is(Sign::Quota))?;
    let quota = match code.to_ascii_lowercase() {
        code if code.contains("spot") => {
            "\"All Standard Spot Instance Requests\" (L-34B43A08), or that of the instance family"
        }
        code if code.contains("fleet") => "EC2 Fleet requests",
        _ => "\"Running On-Demand Standard instances\" (L-1216C47A), or that of the instance family",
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
}
