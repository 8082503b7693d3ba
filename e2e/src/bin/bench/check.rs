//! `check` against `diagnose`, and on very large input.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use e2e::{Rig, World};
use serde_json::{Value, json};

use crate::cost::time;
use crate::sheet::{Sheet, Timings};

const SECONDS: Duration = Duration::from_secs(10);

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let rig = Rig::start(&World::default())?;
    // moto loads each service on its first call.
    rig.diagnose(&[])?;
    rig.aws.set_latency(Duration::from_millis(50))?;
    let check = |input: String| {
        let file = rig.folder().join("proposal");
        fs::write(&file, input)?;
        Timings::of(|| time(rig.product()?.args(["check", "-f"]).arg(&file), 0))
    };
    let mut class = rig.scene().node_class();
    class["spec"]["tags"] = json!({"owner": "shop"});
    let (baseline, timings) = (Timings::of(|| time(rig.product()?.arg("diagnose"), 0))?, check(class.to_string())?);
    sheet.note("diagnose, with 50 ms added to each AWS call", &baseline);
    sheet.note("check of an edited class", &timings);
    let ratio = timings.median().div_duration_f64(baseline.median());
    sheet.judge("which takes", format!("{ratio:.2} times as long"), "at most 1.5 times", ratio <= 1.5);

    let manifests = (0..5000).map(|number| Ok(format!("---\n{}", serde_saphyr::to_string(&deployment(number))?)));
    for (what, input) in [("5,000 Deployments", manifests.collect::<Result<_>>()?), ("a plan of 50 MB", plan())] {
        let timings = check(input)?;
        sheet.judge(what, &timings, "within 10 s", timings.slowest() <= SECONDS);
    }
    Ok(())
}

/// No two have the same needs.
fn deployment(number: usize) -> Value {
    let requests = json!({"cpu": "100m", "memory": format!("{}Mi", 64 + number)});
    let pod =
        json!({"containers": [{"name": "main", "image": "example.com/web:1", "resources": {"requests": requests}}]});
    let metadata = json!({"namespace": "apps", "name": format!("web-{number}")});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": pod}}})
}

/// It creates 20,000 policies, of a type that is judged, for roles that are not Karpenter's.
fn plan() -> String {
    let change = |number| {
        let after = json!({"role": format!("shop-{number}"), "name": "own", "policy": "x".repeat(2350)});
        let change = json!({"actions": ["create"], "after": after, "after_unknown": {"id": true}});
        json!({"address": format!("aws_iam_role_policy.shop[{number}]"), "type": "aws_iam_role_policy", "change": change})
    };
    json!({"format_version": "1.2", "resource_changes": Vec::from_iter((0..20_000).map(change))}).to_string()
}
