pub mod certificate;
pub mod dns_deadlock;
pub mod dns_failed;
pub mod egress_broken;
pub mod endpoint_blocked;
pub mod endpoint_missing;
pub mod endpoint_policy;
pub mod endpoint_private_dns;
pub mod pricing;
pub mod proxy;
pub mod vpc_dns;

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

fn cut(subject: Subject, message: String, paths: &[&Path]) -> Cause {
    Cause::confirmed(subject, message)
        .warning_if(!paths.iter().any(|path| path.need.is_essential))
        .seen_all(Ec2, distinct(paths.iter().map(|path| path.describe())))
        .causing(distinct(paths.iter().flat_map(|path| path.effects())))
}

/// A failure to reach a service that only the log shows.
fn logged_cut(symptom: &Symptom, subject: Subject, message: String) -> Cause {
    Cause::likely(subject, message)
        .warning_if(!symptom.fatal && symptom.activity == Some(Activity::ProfileCleanUp))
        .causing(symptom.service().map(|service| Effect::Unreachable(service.into())))
        .causing([Effect::Stalls(Subject::Unnamed)])
}

/// Completes a cause that keeps a service's name from leading to its endpoint. Another resolver or a private hosted
/// zone can stand in, so it takes a failure as well.
fn unnamed(cx: &Context, subject: Subject, message: String, paths: &[&Path]) -> Known<Cause> {
    let effects: Vec<Effect> = paths.iter().flat_map(|path| path.effects()).collect();
    let lookups = cx.symptoms.iter().filter(|symptom| symptom.lasting && symptom.is(Sign::LookupFailed));
    let is_cut = |symptom: &&Symptom| paths.iter().any(|path| symptom.service() == Some(&path.need.service));
    let timeout = paths.iter().find_map(|path| cx.lasting_symptom_of(&Effect::Unreachable(path.need.service.clone())));
    let named = timeout.filter(|symptom| !symptom.is(Sign::PrivateTimeout)).or(lookups.clone().find(is_cut));
    let unspoken = [cx.silent_crash(), cx.lasting_symptom(Sign::Unregistered), cx.lasting_symptom(Sign::ImagePull)];
    let follows = |symptom: &&Symptom| effects.iter().any(|effect| effect.explains(cx, symptom));
    let symptom = named.or(unspoken.into_iter().flatten().find(follows)).ok_or_else(|| {
        Unknown::out_of_sight(Ec2, format!("whether another resolver or a hosted zone stands in for {subject}"))
    })?;
    let hosts =
        lookups.filter(is_cut).filter_map(Symptom::host).map(|host| Effect::Names(Sign::LookupFailed, host.into()));
    Ok(cut(subject, message, paths).likely_if(named.is_none()).shown_by(symptom).causing(hosts))
}
