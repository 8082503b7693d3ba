//! Keeps a status small, and says what was left out.

use std::collections::{BTreeMap, BTreeSet};

use karpenter_health_api::{Finding, KarpenterHealthStatus, Step, Unchecked};
use karpenter_health_fixes::Reader;

const MAX_FINDINGS: usize = 50;
const MAX_EVIDENCE: usize = 10;
const MAX_POOLS: usize = 20;
const MAX_UNCHECKED: usize = 20;
const MAX_FIX_BYTES: usize = 12_000;
/// The rest of a status is bounded by 70 KB.
const FINDINGS_BYTES: usize = 95_000;

/// The first finding of each reason is given room before the second of any, so that a crowd hides no other fault.
pub fn apply(status: &mut KarpenterHealthStatus, findings: &[Finding]) {
    let mut kinds = BTreeSet::new();
    let (first, further): (Vec<_>, Vec<_>) = findings.iter().enumerate().partition(|(_, finding)| {
        !finding.ignored && kinds.insert((&finding.reason, finding.severity, &finding.target_version))
    });
    let (mut listed, mut bytes) = (BTreeMap::new(), 0);
    for (place, finding) in first.into_iter().chain(further).take(MAX_FINDINGS) {
        let mut finding = finding.clone();
        trim(&mut finding);
        super::shown::clean(&mut finding);
        bytes += serde_json::to_vec(&finding).map_or(0, |json| json.len());
        if bytes > FINDINGS_BYTES {
            break;
        }
        listed.insert(place, finding);
    }
    status.omitted_findings = left_out(findings.len(), listed.len());
    status.findings = listed.into_values().collect();

    if status.unchecked.len() > MAX_UNCHECKED {
        let mut sources = Vec::new();
        let total = status.unchecked.len();
        // Each source keeps its first two, so that none disappears.
        status.unchecked.retain(|gap| {
            sources.push(gap.source.clone());
            sources.iter().filter(|source| **source == gap.source).count() <= 2
        });
        let message = format!("{} more reads failed", total - status.unchecked.len());
        status.unchecked.push(Unchecked { source: sources.pop().unwrap_or_default(), message });
    }
}

fn trim(finding: &mut Finding) {
    finding.omitted_evidence = left_out(finding.evidence.len(), MAX_EVIDENCE).or(finding.omitted_evidence);
    finding.evidence.truncate(MAX_EVIDENCE);
    if let Some(more) = left_out(finding.explains.len(), MAX_EVIDENCE) {
        finding.explains.truncate(MAX_EVIDENCE - 1);
        finding.explains.push(format!("and {} more", more + 1));
    }
    if finding.pools.len() > MAX_POOLS {
        finding.message += &format!(" It reaches {} NodePools, of which {MAX_POOLS} are listed.", finding.pools.len());
        finding.pools.truncate(MAX_POOLS);
    }
    // Half a command is worse than none.
    if finding.fix.len() > MAX_FIX_BYTES {
        let is_too_long =
            |step: &&mut Step| Reader::default().text(std::slice::from_ref(step)).len() > MAX_FIX_BYTES / 4;
        finding
            .steps
            .iter_mut()
            .filter(is_too_long)
            .for_each(|step| *step = Step::say("(The command is too long to show.)"));
        Reader::default().rewrite(std::slice::from_mut(finding));
    }
}

fn left_out(total: usize, kept: usize) -> Option<i32> {
    i32::try_from(total.saturating_sub(kept)).ok().filter(|count| *count > 0)
}
