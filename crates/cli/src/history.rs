//! `karpenter-health history`.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use karpenter_health_api::{KarpenterHealth, KarpenterHealthSpec};
use karpenter_health_cluster::Fact;
use karpenter_health_collect::read_record;
use karpenter_health_diagnosis::make_fit_to_show;
use karpenter_health_history::{Filter, Gap, Source, Timeline, endings_in};
use karpenter_health_operator::parse_leniently;
use kube::api::{Api, ApiResource, DynamicObject};

use crate::{arguments::History, cluster::Target, status};

const READ_TIME: Duration = Duration::from_secs(10);

pub fn run(target: &Target, arguments: &History) -> Result<Timeline> {
    let (filter, until) =
        (Filter { pools: arguments.node_pools.clone(), namespace: arguments.namespace.clone() }, Timestamp::now());
    let mut timeline = Timeline { since: until.checked_sub(arguments.since)?, until, ..Timeline::default() };
    target.read(async |client| {
        match read_record(&client).await {
            Fact::Present(record) if record.whole_since.is_some() => {
                (timeline.source, timeline.whole_since) = (Source::Record, record.whole_since);
                timeline.gaps = record.gaps.into_iter().filter(|gap| gap.to >= timeline.since).collect();
                timeline.add_endings(record.endings, &filter);
            }
            unread => {
                timeline.unchecked.extend(unread.gap().map(|gap| gap.message.clone()));
                add_what_is_left(target, &client, &mut timeline, &filter).await;
            }
        }
        add_findings(client, &mut timeline, &filter).await;
        Ok(())
    })?;
    Ok(timeline)
}

async fn add_what_is_left(target: &Target, client: &kube::Client, timeline: &mut Timeline, filter: &Filter) {
    let collector = target.collector(client.clone());
    let spec = KarpenterHealthSpec::default();
    collector.find_logs(&spec).await;
    match collector.read_traces(&spec).await {
        Fact::Present(traces) => {
            let mut endings = endings_in(traces.iter());
            // Each ending has Events on its claim too, and a Node without a claim may not be Karpenter's.
            endings.retain(|ending| ending.node.claim.is_some());
            timeline.source = Source::Traces;
            timeline.add_endings(endings, filter);
        }
        unread => timeline.unchecked.extend(unread.gap().map(|gap| gap.message.clone())),
    }
}

async fn add_findings(client: kube::Client, timeline: &mut Timeline, filter: &Filter) {
    let all = Api::<DynamicObject>::all_with(client, &ApiResource::erase::<KarpenterHealth>(&()));
    let checks = match tokio::time::timeout(READ_TIME, all.list(&Default::default())).await {
        Ok(Ok(listed)) => listed.items,
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => return,
        _ => {
            return timeline
                .unchecked
                .push("The KarpenterHealth objects could not be listed, so no finding is shown.".into());
        }
    };
    let checks = Vec::from_iter(checks.iter().map(|object| parse_leniently(object).0));
    let last_check = |it: &KarpenterHealth| Some(it.status.as_ref()?.last_check_time.as_ref()?.0);
    let is_overdue = |it: &KarpenterHealth| {
        last_check(it).is_none_or(|last| status::is_overdue(&it.spec, timeline.until.duration_since(last)))
    };
    if let Some(from) = checks.iter().filter_map(last_check).max().filter(|_| checks.iter().all(is_overdue)) {
        timeline.gaps.push(Gap {
            from,
            to: timeline.until,
            why: "The operator has written no check, and may not be running".into(),
        });
    }
    for mut status in checks.into_iter().filter_map(|object| object.status) {
        make_fit_to_show(&mut status);
        timeline.add_findings(&status, filter);
    }
}
