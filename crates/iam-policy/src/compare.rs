//! Compares one value of a request with one value of a policy.

use std::cmp::Ordering;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipnet::IpNet;
use jiff::Timestamp;

use crate::Request;
use crate::operator::Comparison;
use crate::resource::ARN_COLONS;
use crate::template::Template;
use crate::truth::Truth;
use crate::wildcard::{self, COLON, Token};

/// A value that is not of the operator's type cannot be told, and is blamed on `key`.
pub(crate) fn compare<'a>(
    comparison: Comparison,
    actual: &str,
    wanted: &'a Template,
    key: &'a str,
    request: &Request,
) -> Truth<'a> {
    let text = wanted.source.as_str();
    let may_fit = |widest: &[Token]| wildcard::matches(widest, actual);
    let characters = |exact: &[Token]| exact.iter().map(|token| token.as_char()).collect::<String>();
    let answer = match comparison {
        Comparison::StringEquals => {
            return wanted.expand(request).test(|exact| (characters(exact) == actual).into(), may_fit);
        }
        Comparison::StringEqualsIgnoreCase => {
            let equal = |exact: &[Token]| (characters(exact).to_lowercase() == actual.to_lowercase()).into();
            return wanted.expand(request).test(equal, |_| true);
        }
        Comparison::StringLike => return wanted.expand(request).test(|exact| may_fit(exact).into(), may_fit),
        Comparison::Arn => {
            return wanted.expand(request).test(|exact| Truth::known(arn_like(actual, exact), key), |_| true);
        }
        Comparison::Numeric(passing) => order_numbers(actual, text).map(|order| passing.contains(&order)),
        Comparison::Date(passing) => both(instant, actual, text).map(|(a, b)| passing.contains(&a.cmp(&b))),
        Comparison::Bool => both(boolean, actual, text).map(|(a, b)| a == b),
        Comparison::Binary => both(|text| STANDARD.decode(text).ok(), actual, text).map(|(a, b)| a == b),
        Comparison::IpAddress => in_network(actual, text),
    };
    Truth::known(answer, key)
}

fn both<T>(parse: impl Fn(&str) -> Option<T>, actual: &str, wanted: &str) -> Option<(T, T)> {
    parse(actual).zip(parse(wanted))
}

fn arn_like(actual: &str, pattern: &[Token]) -> Option<bool> {
    let fields: Vec<&str> = actual.splitn(ARN_COLONS + 1, ':').collect();
    let patterns: Vec<&[Token]> = pattern.splitn(ARN_COLONS + 1, |token| *token == COLON).collect();
    (fields.len() > ARN_COLONS && patterns.len() > ARN_COLONS)
        .then(|| patterns.iter().zip(fields).all(|(pattern, field)| wildcard::matches(pattern, field)))
}

fn order_numbers(actual: &str, wanted: &str) -> Option<Ordering> {
    // Integers first: a float would round long ones together.
    if let Some((actual, wanted)) = both(|text| text.parse::<i128>().ok(), actual, wanted) {
        return Some(actual.cmp(&wanted));
    }
    let (actual, wanted) = both(|text| text.parse::<f64>().ok().filter(|number| number.is_finite()), actual, wanted)?;
    actual.partial_cmp(&wanted)
}

/// Epoch seconds, or a W3C date: a month, a day, or a time with its offset.
fn instant(text: &str) -> Option<Timestamp> {
    match (text.parse::<i64>(), text.len()) {
        // A year, or a second in 1970.
        (Ok(_), 4) => None,
        (Ok(seconds), _) => Timestamp::from_second(seconds).ok(),
        (_, 7) => format!("{text}-01T00:00:00Z").parse().ok(),
        (_, 10) => format!("{text}T00:00:00Z").parse().ok(),
        _ => text.parse().ok(),
    }
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

fn in_network(actual: &str, network: &str) -> Option<bool> {
    let network = network.parse::<IpNet>().ok().or_else(|| network.parse::<IpAddr>().ok().map(IpNet::from))?;
    Some(network.contains(&actual.parse::<IpAddr>().ok()?))
}
