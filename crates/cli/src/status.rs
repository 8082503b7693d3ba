//! `karpenter-health status`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use jiff::{SignedDuration, Timestamp};
use karpenter_health_api::{KarpenterHealth, KarpenterHealthSpec, KarpenterHealthStatus};
use karpenter_health_cluster::text::list;
use karpenter_health_collect::innermost_cause;
use karpenter_health_diagnosis::make_fit_to_show;
use karpenter_health_operator::parse_leniently;
use karpenter_health_report::Checked;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
};

use crate::{
    arguments::{ClusterFlags, Status},
    fleet::{self, Verdicts},
};

const READ_TIME: Duration = Duration::from_secs(10);
/// The same as the alert for stale checks waits.
const LEAST_SHELF_LIFE: Duration = Duration::from_secs(15 * 60);

pub fn run(flags: &ClusterFlags, arguments: &Status) -> Result<Verdicts> {
    fleet::of_clusters(flags, arguments.reporting.all_contexts, |target| {
        let objects = target.read(async |client| {
            let all = Api::<DynamicObject>::all_with(client, &ApiResource::erase::<KarpenterHealth>(&()));
            match tokio::time::timeout(READ_TIME, all.list(&ListParams::default()))
                .await
                .context("the cluster did not answer")?
            {
                Ok(listed) => Ok(listed.items),
                Err(kube::Error::Api(refusal)) if refusal.code == 404 => {
                    bail!("the operator is not installed here; `karpenter-health diagnose` needs none")
                }
                Err(error) => bail!("cannot list the KarpenterHealth objects: {}", innermost_cause(&error)),
            }
        })?;
        verdict_of(parse_leniently(choose(&objects, arguments.name.as_deref())?).0, Timestamp::now())
    })
}

fn choose<'a>(objects: &'a [DynamicObject], name: Option<&str>) -> Result<&'a DynamicObject> {
    let wanted = name.unwrap_or("default");
    let chosen = objects.iter().find(|object| object.name_any() == wanted || (name.is_none() && objects.len() == 1));
    chosen.ok_or_else(|| match objects {
        [] => anyhow!("there is no KarpenterHealth; create one, or run `karpenter-health diagnose`"),
        _ => anyhow!(
            "there is no KarpenterHealth {wanted}; name one of {}",
            list(objects.iter().map(ResourceExt::name_any), 6)
        ),
    })
}

/// An operator that has stopped leaves its last verdict behind, which must not pass for health.
fn verdict_of(object: KarpenterHealth, now: Timestamp) -> Result<Checked> {
    let mut status = object.status.unwrap_or_default();
    let age = status.last_check_time.as_ref().map(|time| now.duration_since(time.0).max(SignedDuration::ZERO));
    let is_paused = object.spec.suspend || status.condition("Stalled").is_some();
    if status.condition("Ready").is_none() {
        doubt(&mut status, "The operator has given no verdict yet.")?;
    } else if status.observed_generation != object.metadata.generation {
        doubt(&mut status, "The operator has not judged the present spec yet.")?;
    } else if !is_paused && age.is_some_and(|age| is_overdue(&object.spec, age)) {
        doubt(&mut status, "The operator has stopped checking, and what follows is its last verdict.")?;
    }
    make_fit_to_show(&mut status);
    Ok(Checked { status, age })
}

pub fn is_overdue(spec: &KarpenterHealthSpec, age: SignedDuration) -> bool {
    age.unsigned_abs() > LEAST_SHELF_LIFE.max(3 * spec.interval())
}

fn doubt(status: &mut KarpenterHealthStatus, why: &str) -> Result<()> {
    let since = format!("{:.0}", Timestamp::now());
    let ready = serde_json::json!({"type": "Ready", "status": "Unknown", "reason": "OutOfDate", "message": why, "lastTransitionTime": since});
    status.conditions.retain(|condition| condition.type_ != "Ready");
    status.conditions.insert(0, serde_json::from_value(ready)?);
    Ok(())
}

#[test]
fn a_verdict_that_nobody_renews_is_unknown() {
    use karpenter_health_diagnosis::{History, diagnose};
    use karpenter_health_fixture::{ago, healthy};
    let status = Some(diagnose(&healthy(), &Default::default(), &History::default()));
    let object = KarpenterHealth { status, ..KarpenterHealth::new("default", Default::default()) };
    let ready = |minutes: i64| verdict_of(object.clone(), ago(-minutes)).unwrap().status.conditions.remove(0).status;
    assert_eq!([ready(14), ready(16)], ["True", "Unknown"]);
}
