//! An answer for somebody who may read only the pod's namespace.

use karpenter_health_api::Confidence;
use karpenter_health_cluster::{
    Gap, Member, Subject,
    time::{minutes, within},
};

use super::{Answer, Verdict};
use crate::{Rule, model::Context};

/// The operator renews its Event sooner than this.
const SHELF_LIFE_MINUTES: i64 = 60;

/// From the operator's Event and Karpenter's own. `gap` is what kept the pools from being judged.
pub fn from_events(cx: &Context, subject: &Subject, member: Member, gap: &Gap) -> Option<Answer> {
    let unread = format!("The NodePools were not judged, as {}.", gap.message.split(';').next().unwrap_or_default());
    let is_current = |time| member.pod.waiting_since().is_some() && within(time, cx.now, minutes(SHELF_LIFE_MINUTES));
    // A place that Karpenter has found since outdates the operator's word.
    let nominated = cx.k8s.nominations.get(&member.pod.name).map(|nomination| nomination.time);
    let notice = cx
        .snapshot
        .past
        .notice
        .as_ref()
        .filter(|it| is_current(it.time) && nominated.is_none_or(|time| time <= it.time));
    let refusal = cx.k8s.refusals.peek(&member.pod.name).filter(|it| is_current(it.time));
    let answer = match (notice, refusal) {
        (Some(notice), _) => {
            let message = format!("The operator said at {:.0}: {} {unread}", notice.time, notice.message);
            Answer { reason: Rule::named(&notice.reason).map(|rule| rule.reason), ..Answer::new(subject, Verdict::Unschedulable, message) }
        }
        (None, Some(refusal)) => Answer::new(subject, Verdict::Unschedulable, format!("Karpenter refuses it: {}. {unread}", refusal.words))
            .fixed_by("Karpenter names only each pool's first objection. Whoever may read the NodePools gets them all from this command."),
        (None, None) => return None,
    };
    Some(Answer { confidence: Some(Confidence::Likely), ..answer })
}
