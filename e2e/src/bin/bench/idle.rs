//! What the operator asks for while a healthy cluster stands still, and on its next read of AWS.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::{Rig, World, product::HISTORIES, wait};
use serde_json::json;

use crate::sheet::Sheet;

/// Well inside the default interval, whatever its jitter.
const IDLE: Duration = Duration::from_secs(120);

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let rig = Rig::start(&World::default())?;
    let operator = rig.watch(json!({}))?;
    rig.wait_for_ready("True")?;
    // A new operator begins the history, with one page and its roster of claims.
    wait::until_true("the history", || Ok(rig.cluster.get(HISTORIES)?["items"][1].is_object()))?;
    let first_read = rig.aws.calls()?;
    // The status can be read a moment before its write is in the audit log.
    sleep(Duration::from_secs(1));
    rig.aws.forget_calls()?;
    rig.cluster.forget_requests()?;

    sleep(IDLE);
    let calls = rig.aws.calls()?.len();
    sheet.judge("AWS calls in two idle minutes", calls, "none", calls == 0);
    let (lease, other): (Vec<_>, Vec<_>) =
        rig.cluster.requests()?.into_iter().partition(|request| request.uri.contains("/leases/karpenter-health"));
    let writes = other.iter().filter(|request| request.is_write()).count();
    sheet.judge("writes other than to its Lease", writes, "none", writes == 0);
    sheet.note("other requests", format!("{} for its Lease, {} reads", lease.len(), other.len() - writes));
    sheet.judge_memory("peak memory", operator.process.peak_memory_kib()?);

    rig.reconcile()?;
    let next_read = rig.aws.calls()?;
    ensure!(!next_read.is_empty(), "AWS was not read again on request");
    let [first, next] =
        [first_read, next_read].map(|calls| calls.iter().filter(|call| call.name == "iam:GetPolicyVersion").count());
    sheet.judge("policy documents fetched", format!("{first}, then {next}"), "none the second time", next == 0);
    Ok(())
}
