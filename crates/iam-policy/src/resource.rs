//! Matching of one `Resource` pattern.

use crate::Request;
use crate::template::Template;
use crate::truth::Truth;
use crate::wildcard::{self, COLON, Token, wildcard_match};

pub(crate) const ARN_COLONS: usize = 5;
const ELEMENT: &str = "Resource";

pub(crate) fn matches<'a>(pattern: &'a Template, request: &Request) -> Truth<'a> {
    let resource = request.resource.as_str();
    let fits = pattern
        .expand(request)
        .test(|exact| matches_expanded(exact, resource), |widest| matches_expanded(widest, resource) != Truth::No);
    // AWS documents variables only after the fifth colon, yet accepts policies that have them earlier.
    let has_early_variable = pattern.colons_before_variable().is_some_and(|colons| colons < ARN_COLONS);
    if has_early_variable && fits == Truth::Yes { Truth::Unknown(ELEMENT) } else { fits }
}

fn matches_expanded(pattern: &[Token], resource: &str) -> Truth<'static> {
    let as_written = matches_as_written(pattern, resource);
    if as_written == Truth::Yes && blurs_resource_type(pattern, resource) {
        return Truth::Unknown(ELEMENT);
    }
    let missing_fields = ARN_COLONS.saturating_sub(count_colons(pattern));
    if missing_fields == 0 || !pattern.contains(&COLON) {
        return as_written;
    }
    // A pattern that is short of fields may also be read as completed with `:*`.
    let completed = [pattern, &[COLON, Token::AnyRun].repeat(missing_fields)].concat();
    as_written.if_agreed(matches_as_written(&completed, resource), ELEMENT)
}

/// AWS forbids a wildcard inside a resource type, as in `u*` for `user/`, without saying what one then matches.
fn blurs_resource_type(pattern: &[Token], resource: &str) -> bool {
    let Some(last_field) = pattern.splitn(ARN_COLONS + 1, |token| *token == COLON).nth(ARN_COLONS) else {
        return false;
    };
    let written_type = last_field.split(|token| matches!(token, Token::Literal('/' | ':'))).next().unwrap_or_default();
    written_type != [Token::AnyRun]
        && written_type.iter().any(|token| !matches!(token, Token::Literal(_)))
        // What precedes the slash in an S3 object's ARN is a bucket's name.
        && service_and_type(resource).is_some_and(|(service, kind)| service != "s3" && !kind.is_empty())
}

/// A `*` that ends a field may run across colons. Whether other wildcards may is not documented.
fn matches_as_written(pattern: &[Token], resource: &str) -> Truth<'static> {
    if !wildcard::matches(pattern, resource) {
        return Truth::No;
    }
    let no_colon_to_cross = count_colons(pattern) == resource.matches(':').count();
    if pattern == [Token::AnyRun] || no_colon_to_cross || matches_within_fields(pattern, resource) {
        Truth::Yes
    } else {
        Truth::Unknown(ELEMENT)
    }
}

fn matches_within_fields(pattern: &[Token], resource: &str) -> bool {
    let text: Vec<char> = resource.chars().collect();
    // fits[n]: the tokens so far fit the first n characters.
    let mut fits = vec![false; text.len() + 1];
    fits[0] = true;
    for (position, &token) in pattern.iter().enumerate() {
        if token == Token::AnyRun {
            let ends_field = pattern.get(position + 1).is_none_or(|next| *next == COLON);
            for (n, &character) in text.iter().enumerate() {
                fits[n + 1] |= fits[n] && (ends_field || character != ':');
            }
        } else {
            for (n, &character) in text.iter().enumerate().rev() {
                let accepted = token == Token::Literal(character) || (token == Token::AnyOne && character != ':');
                fits[n + 1] = fits[n] && accepted;
            }
            fits[0] = false;
        }
    }
    fits[text.len()]
}

fn count_colons(pattern: &[Token]) -> usize {
    pattern.iter().filter(|token| **token == COLON).count()
}

/// Whether the pattern is for this kind of resource, whatever its partition, region, account and name.
pub(crate) fn same_type(pattern: &str, resource: &str) -> bool {
    service_and_type(pattern).zip(service_and_type(resource)).is_some_and(|(wanted, found)| {
        wildcard_match(wanted.0, found.0) && (found.1.is_empty() || wildcard_match(wanted.1, found.1))
    })
}

/// The type is empty where a service has only one, as for a queue.
fn service_and_type(arn: &str) -> Option<(&str, &str)> {
    let mut fields = arn.splitn(ARN_COLONS + 1, ':');
    let (service, resource) = (fields.nth(2)?, fields.nth(2)?);
    let bare_type = if resource == "*" { "*" } else { "" };
    Some((service, resource.split_once(['/', ':']).map_or(bare_type, |(kind, _)| kind)))
}
