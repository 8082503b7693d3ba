//! Reads the symptoms out of one error's text, in either SDK's wording.

use std::sync::LazyLock;

use karpenter_health_cluster::{
    Subject,
    text::{self, distinct, regex},
};
use karpenter_health_releases::crds::GONE_IN_V1;
use regex::Regex;

use crate::{
    Activity, Denial, Detail, Sign, Symptom,
    denial::{bare_denial, named_denials},
    phrases, transport,
};

/// EC2's codes for an offering that it lacks just now. Karpenter tries another, so they refuse no launch for good.
const SHORTAGES: [&str; 7] = [
    "InsufficientInstanceCapacity",
    "InsufficientCapacity",
    "UnfulfillableCapacity",
    "ReservationCapacityExceeded",
    "SpotMaxPriceTooLow",
    "Unsupported",
    "InvalidFleetConfiguration",
];
/// The starts of EC2's codes for what passes by itself, or is IAM's doing.
const NO_REFUSALS: [&str; 9] = [
    "Internal",
    "Unavailable",
    "ServiceUnavailable",
    "Request",
    "InvalidLaunchTemplate",
    "DryRunOperation",
    "UnauthorizedOperation",
    "AccessDenied",
    "AuthFailure",
];

/// Of a longer error, the start and the end are searched. Its end is its cause.
const MAX_BYTES: usize = 16 << 10;

static MISSING_SERVICE: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"https://([^. /]+)\.([^. /]+)\.svc.*?(?:service "?[^ "]+"? not found|no service port)"#));
static UNALLOWED: LazyLock<Regex> = LazyLock::new(|| regex(r"(ec2:[A-Za-z]+) permission is not allowed"));
static FORBIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"User "?system:serviceaccount:[^ ]+ cannot ([a-z]+) resource "?([a-z0-9/]+)"? in API group "?([a-z0-9.]*)"#)
});
static EC2_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?:fleet error\(s\), |creating nodeclaim, |; |EC2: (?:RunInstances|CreateFleet|CreateLaunchTemplate),.*?api error )",
        r"(?<whole>(?<code>[A-Z][A-Za-z.]+): [^;(]*)",
    ))
});
static REGISTRY_ANSWER: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"not found|denied|40[13] (?:Forbidden|Unauthorized)|[Ss]tatus(?: code)?:? 40[13]|InvalidImageName")
});

/// `text` is on one line. It has no symptom if healthy installs log it, and an unrecognised one if nothing is known.
pub fn classify(text: &str) -> Vec<Symptom> {
    let text = &text::shorten(text, MAX_BYTES);
    let (phrases, is_harmless) = phrases::find(text);
    let mut symptoms: Vec<Symptom> = phrases.into_iter().map(|(sign, group)| of_phrase(sign, group, text)).collect();
    let has = |symptoms: &[Symptom], sign| symptoms.iter().any(|symptom| symptom.is(sign));
    let are_wrappers = |symptoms: &[Symptom]| symptoms.iter().all(|symptom| symptom.sign.is_wrapper());

    if has(&symptoms, Sign::PoolRefused) && GONE_IN_V1.iter().any(|field| text.contains(field)) {
        symptoms.retain(|symptom| !symptom.is(Sign::UnknownField));
    }
    let in_passing = take_passing(&mut symptoms, text);
    if has(&symptoms, Sign::ConversionFailed) {
        let service = MISSING_SERVICE.captures(text).map(|url| format!("{}/{}", &url[2], &url[1]));
        symptoms.extend(service.map(|service| Symptom::new(Sign::ConversionMisdirected, Detail::Name(service))));
    }
    if !has(&symptoms, Sign::ImagePull) {
        symptoms.extend(transport::failures(text));
    }
    symptoms.extend(named_denials(text));
    symptoms.extend(forbidden_request(text));
    if let Some(action) = UNALLOWED.captures(text).filter(|_| !has(&symptoms, Sign::Denied)) {
        let denial = Denial { action: Some(action[1].into()), ..Denial::default() };
        symptoms.push(Symptom::new(Sign::Denied, Detail::Denial(denial)));
    }
    if are_wrappers(&symptoms) {
        symptoms.extend(bare_denial(text).or_else(|| refusal_by_ec2(text)));
    }
    // GovCloud has no pricing endpoint, and says so as if the credentials were at fault.
    if has(&symptoms, Sign::PricingFailed) {
        let blames_nothing = Detail::Denial(Denial::default());
        symptoms.retain(|symptom| !symptom.is(Sign::CredentialsRejected) && symptom.detail != blames_nothing);
    }
    // The outermost wrappers go first, so that a wrapper inside them stays if it is all that there is.
    for outer in [|sign: Sign| sign == Sign::LaunchFailing, |sign| sign == Sign::PricingFailed, Sign::is_wrapper] {
        if !symptoms.iter().all(|symptom| outer(symptom.sign)) {
            symptoms.retain(|symptom| !outer(symptom.sign));
        }
    }
    if is_harmless && are_wrappers(&symptoms) {
        return Vec::from_iter(in_passing.filter(|_| symptoms.is_empty()));
    }
    if symptoms.is_empty()
        || in_passing.as_ref().is_some_and(|_| symptoms.iter().all(|other| other.is(Sign::PoolLimit)))
    {
        symptoms.extend(in_passing.filter(|passing| symptoms.is_empty() || !passing.is(Sign::PodUnschedulable)));
    }
    if symptoms.is_empty() {
        symptoms.push(Symptom { summary: text::shorten(text, 160), ..Symptom::bare(Sign::Unrecognised) });
    }
    distinct(symptoms)
        .into_iter()
        .map(|symptom| Symptom { activity: Activity::of(&symptom, text), ..symptom })
        .collect()
}

/// Takes out the symptoms that count only if pasted, and returns the most telling one. Karpenter lists an objection
/// for each pool, and the pool that got furthest is the one that the pod was meant for.
fn take_passing(symptoms: &mut Vec<Symptom>, text: &str) -> Option<Symptom> {
    let opts_out = text.contains("configured to not run on a Karpenter");
    let passing = symptoms.extract_if(.., |symptom| symptom.sign.counts_only_if_pasted());
    passing.min_by_key(|symptom| symptom.sign).filter(|_| !opts_out)
}

fn of_phrase(sign: Sign, group: Option<String>, text: &str) -> Symptom {
    match (sign, group) {
        (_, None) => Symptom::bare(sign),
        (Sign::ImagePull, Some(image)) => failed_pull(image, text),
        (
            Sign::ClaimRefused | Sign::ClassInvalid | Sign::LaunchRefused | Sign::PoolRefused | Sign::ClassRefused,
            Some(words),
        ) => refused(sign, &words),
        (sign, Some(words)) if sign.counts_only_if_pasted() => refused(sign, &words),
        (Sign::CniDenied, action) => Symptom::new(sign, Detail::Denial(Denial { action, ..Denial::default() })),
        (Sign::PoolLimit | Sign::PoolEmpty, Some(pool)) => {
            Symptom { subject: Subject::Pool(pool.clone()), ..Symptom::new(sign, Detail::Name(pool)) }
        }
        (_, Some(name)) => Symptom::new(sign, Detail::Name(name)),
    }
}

pub(super) fn failed_pull(image: String, error: &str) -> Symptom {
    Symptom::new(Sign::ImagePull, Detail::Image { name: image, is_refused: REGISTRY_ANSWER.is_match(error) })
}

fn refused(sign: Sign, words: &str) -> Symptom {
    Symptom::new(sign, Detail::Refusal(text::shorten(words.trim_end_matches([' ', '.']), 400)))
}

fn forbidden_request(text: &str) -> Option<Symptom> {
    let (_, [verb, resource, group]) = FORBIDDEN.captures(text)?.extract();
    let resource = if group.is_empty() { resource.into() } else { format!("{resource}.{group}") };
    Some(Symptom::new(Sign::Forbidden, Detail::Request { verb: verb.into(), resource }))
}

/// From 1.5 Karpenter stamps every empty fleet `UnfulfillableCapacity`, so only EC2's own codes say what happened.
fn refusal_by_ec2(text: &str) -> Option<Symptom> {
    if !["fleet error(s)", "aws-operation-name=CreateFleet", "operation error EC2"]
        .iter()
        .any(|mark| text.contains(mark))
    {
        return None;
    }
    let errors: Vec<_> = EC2_ERROR.captures_iter(text).collect();
    let is_shortage = errors.iter().any(|error| SHORTAGES.contains(&&error["code"]));
    let refusal = errors.iter().find(|error| !NO_REFUSALS.iter().any(|start| error["code"].starts_with(start)));
    refusal.filter(|_| !is_shortage).map(|error| refused(Sign::LaunchRefused, &error["whole"]))
}
