//! Replays what `make live-record` kept: snapshots of the real Karpenter, each with the verdict that is right for it.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use e2e::{
    Status,
    live::{
        Verdict,
        decisions::{self, Decisions, Tally},
        recording::{self, Step},
    },
    tools,
};
use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::{History, RULES, diagnose};

/// Each step, with its file and line.
fn steps() -> Result<Vec<(String, Step)>> {
    let mut steps = Vec::new();
    for release in fs::read_dir(recording::folder())? {
        for file in fs::read_dir(release?.path())? {
            let path = file?.path();
            let placed = |(line, step)| (format!("{}:{line}", path.display()), step);
            steps.extend((1..).zip(recording::read(&path)?).map(placed));
        }
    }
    Ok(steps)
}

#[test]
fn every_recorded_snapshot_gives_its_verdict() -> Result<()> {
    let mut wrong = Vec::new();
    for (place, step) in steps()? {
        let snapshot = Snapshot::from_json(step.snapshot.to_string().as_bytes())?;
        // No snapshot decides these two.
        if ["False/InvalidSpec", "Unknown/Suspended"].contains(&step.verdict.ready.as_str()) {
            continue;
        }
        let status = diagnose(&snapshot, &serde_json::from_value(step.spec)?, &History::default());
        let given = Verdict::of(&Status::from_json(serde_json::to_value(status)?)?);
        if given != step.verdict {
            wrong.push(format!("{place} gives {given:?}, not {:?}", step.verdict));
        }
    }
    assert_eq!(wrong, [""; 0]);
    Ok(())
}

#[test]
fn every_reason_is_recorded_or_else_listed_as_simulated() -> Result<()> {
    let verdicts = steps()?.into_iter().map(|(_, step)| step.verdict);
    let recorded = BTreeSet::from_iter(verdicts.flat_map(|verdict| verdict.errors.into_iter().chain(verdict.warnings)));
    let page = fs::read_to_string(tools::repository().join("docs/live-tests.md"))?;
    for reason in RULES.iter().map(|rule| rule.reason) {
        let is_listed = page.contains(&format!("\n| `{reason}` |"));
        assert_ne!(recorded.contains(reason), is_listed, "{reason} must be recorded or listed, and not both");
    }
    Ok(())
}

#[test]
fn the_models_predict_what_karpenter_was_recorded_deciding() -> Result<()> {
    let mut tally = Tally::default();
    for file in fs::read_dir(decisions::folder())? {
        serde_json::from_slice::<Decisions>(&fs::read(file?.path())?)?.compare(&mut tally)?;
    }
    assert!(tally.wrong.is_empty() && tally.yes.min(tally.no).min(tally.sizes) > 20, "{tally:#?}");
    assert!(tally.cannot_tell * 50 <= tally.yes + tally.no, "more than 2% are unknown: {tally:#?}");
    Ok(())
}
