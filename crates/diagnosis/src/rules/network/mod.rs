pub mod dns_deadlock;
pub mod dns_failed;
pub mod egress_broken;
pub mod endpoint_blocked;
pub mod endpoint_missing;
pub mod endpoint_policy;
pub mod endpoint_private_dns;
pub mod pricing;

use super::prelude::*;
use crate::model::network::Path;

/// Paths that fail alike, gathered by `key` in the order found. Prices have a reason of their own.
fn gather<'a, 'b, K: PartialEq>(
    paths: &'a [Path<'b>],
    key: impl Fn(&'a Path<'b>) -> Option<K>,
) -> Vec<(K, Vec<&'a Path<'b>>)> {
    let mut groups: Vec<(K, Vec<&Path>)> = Vec::new();
    for path in paths.iter().filter(|path| path.need.service != "pricing") {
        let Some(key) = key(path) else { continue };
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, alike)) => alike.push(path),
            None => groups.push((key, vec![path])),
        }
    }
    groups
}

fn cut(subject: String, message: String, paths: &[&Path]) -> Cause {
    Cause::confirmed(subject, message)
        .warning_if(!paths.iter().any(|path| path.need.is_essential))
        .seen_all(Ec2, distinct(paths.iter().map(|path| path.describe())))
        .causing(paths.iter().flat_map(|path| path.effects()))
}

/// A failure to reach a service that only the log shows.
fn logged_cut(symptom: &Symptom, subject: String, message: String) -> Cause {
    let is_clean_up =
        symptom.quote.contains("ListInstanceProfiles") || symptom.quote.contains("instanceprofile.garbagecollection");
    Cause::likely(subject, message)
        .warning_if(!symptom.fatal && is_clean_up)
        .causing(symptom.service().map(|service| Effect::Unreachable(service.into())))
        .causing([Effect::Stalls(None)])
}
