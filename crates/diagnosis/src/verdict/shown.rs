//! The last step of all text on its way out: secrets are redacted, and control characters are taken out.

use karpenter_health_api::{Finding, KarpenterHealthStatus};
use karpenter_health_cluster::text;

/// Names are not redacted, since a generated one can look like a secret.
fn as_name(name: &mut String) {
    *name = text::one_line(name);
}

fn as_prose(prose: &mut String) {
    *prose = text::quote(prose, 2000);
}

/// A command must stay as it is to work. Its arguments are names, which were quoted for the shell.
fn as_commands(fix: &mut String) {
    *fix = Vec::from_iter(fix.lines().map(text::printable)).join("\n");
}

pub(super) fn clean(finding: &mut Finding) {
    let Finding {
        reason,
        subject,
        help,
        pools,
        target_version,
        message,
        explains,
        evidence,
        changed,
        fix,
        namespaces,
        ..
    } = finding;
    [reason, subject, help].into_iter().chain(pools).chain(namespaces).chain(target_version).for_each(as_name);
    [message]
        .into_iter()
        .chain(explains)
        .chain(changed.iter_mut().map(|changed| &mut changed.message))
        .for_each(as_prose);
    for seen in evidence {
        as_name(&mut seen.source);
        as_prose(&mut seen.detail);
    }
    as_commands(fix);
}

/// For a status that was read back from a cluster, where anybody may have written it.
pub fn make_fit_to_show(status: &mut KarpenterHealthStatus) {
    status.findings.iter_mut().for_each(clean);
    status.repeat_the_first_fix();
    for step in &mut status.upgrade_steps {
        step.pace.iter_mut().chain([&mut step.title]).for_each(as_prose);
        as_commands(&mut step.fix);
    }
    status.conditions.iter_mut().flat_map(|it| [&mut it.reason, &mut it.message]).for_each(as_prose);
    status.unchecked.iter_mut().flat_map(|it| [&mut it.source, &mut it.message]).for_each(as_prose);
    status.operator.iter_mut().flat_map(|it| &mut it.warning).for_each(as_prose);
    status.pools.iter_mut().flat_map(|it| it.reason.iter_mut().chain([&mut it.name])).for_each(as_name);
    for it in &mut status.resolved {
        [&mut it.reason, &mut it.subject].into_iter().chain(&mut it.pools).for_each(as_name);
        it.proof.iter_mut().chain([&mut it.message]).for_each(as_prose);
    }
    if let Some(it) = &mut status.karpenter {
        let optional = [
            &mut it.version,
            &mut it.known_up_to,
            &mut it.identity,
            &mut it.cluster_name,
            &mut it.region,
            &mut it.account,
        ];
        optional.into_iter().flatten().chain([&mut it.namespace, &mut it.name]).for_each(as_name);
    }
}
