//! The grammar of a policy document.

use crate::condition::Condition;
use crate::json::{Json, excerpt};
use crate::operator::Operator;
use crate::policy::{Effect, Listing, Statement};
use crate::principal::Named;
use crate::request::Key;
use crate::template::Template;
use crate::wildcard;

/// The largest document that is parsed. IAM's API accepts a quarter of this.
pub const MAX_POLICY_BYTES: usize = 512 * 1024;

/// The longest operator name. Each key under an operator holds a copy of it.
const MAX_OPERATOR_BYTES: usize = 128;

const DOCUMENT_ELEMENTS: &[&str] = &["Version", "Id", "Statement"];
const STATEMENT_ELEMENTS: &[&str] =
    &["Sid", "Effect", "Principal", "NotPrincipal", "Action", "NotAction", "Resource", "NotResource", "Condition"];

/// Why a document is not a policy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("the policy is {bytes} bytes long, over the limit of {MAX_POLICY_BYTES}")]
    TooLarge { bytes: usize },
    #[error("the policy's JSON is unusable: {0}")]
    Json(String),
    #[error("the policy is malformed: {0}")]
    Document(String),
    /// `index` counts from 0, and the message from 1.
    #[error("statement {} is malformed: {cause}", index + 1)]
    Statement { index: usize, cause: String },
}

type Members = [(String, Json)];
/// The error is a cause, for the caller to place.
type Parsed<T> = Result<T, String>;

pub(crate) fn document(text: &str) -> Result<Vec<Statement>, ParseError> {
    if text.len() > MAX_POLICY_BYTES {
        return Err(ParseError::TooLarge { bytes: text.len() });
    }
    let json = Json::parse(text).map_err(|error| ParseError::Json(error.to_string()))?;
    let members = elements(&json, DOCUMENT_ELEMENTS).map_err(ParseError::Document)?;
    let has_variables = version_has_variables(members).map_err(ParseError::Document)?;
    let statements = required(members, "Statement").map_err(ParseError::Document)?.one_or_many();
    let parse = |(index, json)| statement(json, has_variables).map_err(|cause| ParseError::Statement { index, cause });
    statements.iter().enumerate().map(parse).collect()
}

fn version_has_variables(members: &Members) -> Parsed<bool> {
    match optional(members, "Version").map(|json| text(json, "Version")).transpose()? {
        Some("2012-10-17") => Ok(true),
        Some("2008-10-17") | None => Ok(false),
        Some(other) => Err(format!("Version is {}, not 2012-10-17 or 2008-10-17", excerpt(other))),
    }
}

fn statement(json: &Json, has_variables: bool) -> Parsed<Statement> {
    let members = elements(json, STATEMENT_ELEMENTS)?;
    let sid = optional(members, "Sid").map(|json| text(json, "Sid")).transpose()?;
    let effect = match text(required(members, "Effect")?, "Effect")? {
        "Allow" => Effect::Allow,
        "Deny" => Effect::Deny,
        other => return Err(format!("Effect is {}, not Allow or Deny", excerpt(other))),
    };
    let action = |pattern: &str| wildcard::tokens(&pattern.to_lowercase()).collect();
    let template = |source: &str| Template::parse(source, has_variables);
    Ok(Statement {
        sid: sid.filter(|sid| !sid.is_empty()).map(str::to_owned),
        effect,
        actions: listing(members, "Action", |json, name| texts(json, name, action))?
            .ok_or("it has neither Action nor NotAction")?,
        resources: listing(members, "Resource", |json, name| texts(json, name, template))?,
        principals: listing(members, "Principal", principals)?,
        conditions: optional(members, "Condition").map_or(Ok(Vec::new()), |json| conditions(json, template))?,
    })
}

fn listing<T>(
    members: &Members,
    name: &str,
    items: impl Fn(&Json, &str) -> Parsed<Vec<T>>,
) -> Parsed<Option<Listing<T>>> {
    let negated_name = format!("Not{name}");
    match (optional(members, name), optional(members, &negated_name)) {
        (None, None) => Ok(None),
        (Some(json), None) => Ok(Some(Listing { negated: false, items: items(json, name)? })),
        (None, Some(json)) => match items(json, &negated_name)? {
            items if items.is_empty() => Err(format!("{negated_name} is empty")),
            items => Ok(Some(Listing { negated: true, items })),
        },
        (Some(_), Some(_)) => Err(format!("it has both {name} and {negated_name}")),
    }
}

fn principals(json: &Json, element: &str) -> Parsed<Vec<Named>> {
    if matches!(json, Json::Text(text) if text == "*") {
        return Ok(vec![Named::Everyone]);
    }
    let mut all = Vec::new();
    for (kind, names) in object(json, element)? {
        let named = match kind.as_str() {
            "AWS" => Named::Aws,
            "Service" => Named::Service,
            "Federated" => Named::Federated,
            "CanonicalUser" => Named::CanonicalUser,
            other => return Err(format!("{element} has the unknown type {}", excerpt(other))),
        };
        all.extend(texts(names, element, |name| named(name.to_owned()))?);
    }
    Ok(all)
}

fn conditions(json: &Json, template: impl Fn(&str) -> Template) -> Parsed<Vec<Condition>> {
    let mut all = Vec::new();
    for (operator_name, keys) in object(json, "Condition")? {
        let label = format!("the operator {}", excerpt(operator_name));
        if operator_name.len() > MAX_OPERATOR_BYTES {
            return Err(format!("{label} is longer than {MAX_OPERATOR_BYTES} bytes"));
        }
        let operator = Operator::parse(operator_name);
        for (key, values) in object(keys, &label)? {
            let values = texts(values, &format!("the condition on {}", excerpt(key)), &template)?;
            all.push(Condition { operator_name: operator_name.clone(), operator, key: Key::new(key), values });
        }
    }
    Ok(all)
}

/// An element that is not understood could narrow the statement, so it cannot be skipped.
fn elements<'a>(json: &'a Json, known: &[&str]) -> Parsed<&'a Members> {
    let members = object(json, "it")?;
    match members.iter().find(|(name, _)| !known.contains(&name.as_str())) {
        Some((name, _)) => Err(format!("it has the unknown element {}", excerpt(name))),
        None => Ok(members),
    }
}

fn optional<'a>(members: &'a Members, name: &str) -> Option<&'a Json> {
    members.iter().find(|(found, _)| found == name).map(|(_, json)| json)
}

fn required<'a>(members: &'a Members, name: &str) -> Parsed<&'a Json> {
    optional(members, name).ok_or_else(|| format!("it has no {name}"))
}

fn object<'a>(json: &'a Json, label: &str) -> Parsed<&'a Members> {
    match json {
        Json::Object(members) => Ok(members),
        _ => Err(format!("{label} is not an object")),
    }
}

fn text<'a>(json: &'a Json, label: &str) -> Parsed<&'a str> {
    match json {
        Json::Text(text) => Ok(text),
        _ => Err(format!("{label} holds something other than a string")),
    }
}

fn texts<T>(json: &Json, label: &str, convert: impl Fn(&str) -> T) -> Parsed<Vec<T>> {
    json.one_or_many().iter().map(|item| text(item, label).map(&convert)).collect()
}
