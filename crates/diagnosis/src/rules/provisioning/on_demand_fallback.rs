use karpenter_health_api::Source::Logs;
use karpenter_health_cluster::{
    LogEntry,
    time::{minutes, within},
};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "OnDemandFallback",
    area: Area::Provisioning,
    page: Page {
        meaning: "A pool allows Spot, and Karpenter bought on-demand because none of the few types that it had to offer \
            was to be had as Spot. Nodes come, and cost more. It is a Warning.",
        proof: "Within the last hour Karpenter has logged `failed while checking on-demand fallback`, which it does \
            when it asks for on-demand with fewer than five types although Spot is allowed.",
        fix: "Let the pool and its pods accept more instance types and zones.",
        example: pinned!("OnDemandFallback"),
    },
    needs: needs![Logs],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    if let Some(gap) = cx.snapshot.logs.gaps().next() {
        return Err(Unknown::Gap(gap.clone()));
    }
    let is_recent = |time| cx.is_pasted() || within(time, cx.now, minutes(60));
    let is_it = |entry: &&LogEntry| entry.text.contains("on-demand fallback") && is_recent(entry.last_seen);
    let mut by_pool = std::collections::BTreeMap::new();
    for entry in cx.snapshot.logs.present().flatten().filter(is_it) {
        let named =
            entry.last_seen_about.iter().filter(|(_, time)| is_recent(*time)).map(|(subject, _)| subject.clone());
        by_pool.extend(
            named.chain(entry.last_seen_about.is_empty().then_some(Subject::Unnamed)).map(|subject| (subject, entry)),
        );
    }
    proof.each(by_pool, |(subject, entry)| {
        let message = "Karpenter bought on-demand where Spot is allowed, as none of the few types that it could offer was to be had as Spot.";
        let cause = Cause::confirmed(subject, message).warning().seen(Logs, &entry.text);
        Ok(Some(cause.edit("Let the pool and its pods accept more instance types and zones. Consolidation moves such a node to Spot once there is some.")))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    const WORDS: &str = "failed while checking on-demand fallback: at least 5 instance types are recommended when flexible to spot but requesting on-demand";

    pub fn fault(world: &mut Snapshot) {
        world.logged(WORDS, 2);
    }

    #[test]
    fn only_while_the_line_is_recent() {
        check(fault).warns(&RULE);
        check(|world| world.logged(WORDS, 90)).is_quiet();
    }
}
