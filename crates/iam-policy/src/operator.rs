//! The names of condition operators.

use std::cmp::Ordering::{self, Equal, Greater, Less};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Null,
    Compare(Comparator),
    Unrecognized,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Comparator {
    pub quantifier: Option<Quantifier>,
    pub comparison: Comparison,
    pub negated: bool,
    pub if_exists: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quantifier {
    ForAllValues,
    ForAnyValue,
}

/// `Numeric` and `Date` hold the orderings of the request's value against the policy's that pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    StringEquals,
    StringEqualsIgnoreCase,
    StringLike,
    Arn,
    Numeric(&'static [Ordering]),
    Date(&'static [Ordering]),
    Bool,
    Binary,
    IpAddress,
}

impl Operator {
    pub fn parse(name: &str) -> Operator {
        if name == "Null" { Operator::Null } else { comparator(name).map_or(Operator::Unrecognized, Operator::Compare) }
    }
}

fn comparator(name: &str) -> Option<Comparator> {
    let (quantifier, name) = match name.split_once(':') {
        Some(("ForAllValues", name)) => (Some(Quantifier::ForAllValues), name),
        Some(("ForAnyValue", name)) => (Some(Quantifier::ForAnyValue), name),
        _ => (None, name),
    };
    let base = name.strip_suffix("IfExists").unwrap_or(name);
    let comparison = match base {
        "StringEquals" | "StringNotEquals" => Comparison::StringEquals,
        "StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase" => Comparison::StringEqualsIgnoreCase,
        "StringLike" | "StringNotLike" => Comparison::StringLike,
        "ArnEquals" | "ArnLike" | "ArnNotEquals" | "ArnNotLike" => Comparison::Arn,
        "Bool" => Comparison::Bool,
        "BinaryEquals" => Comparison::Binary,
        "IpAddress" | "NotIpAddress" => Comparison::IpAddress,
        _ => match base.strip_prefix("Numeric") {
            Some(relation) => Comparison::Numeric(passing_orderings(relation)?),
            None => Comparison::Date(passing_orderings(base.strip_prefix("Date")?)?),
        },
    };
    Some(Comparator { quantifier, comparison, negated: base.contains("Not"), if_exists: base != name })
}

fn passing_orderings(relation: &str) -> Option<&'static [Ordering]> {
    match relation {
        "Equals" | "NotEquals" => Some(&[Equal]),
        "LessThan" => Some(&[Less]),
        "LessThanEquals" => Some(&[Less, Equal]),
        "GreaterThan" => Some(&[Greater]),
        "GreaterThanEquals" => Some(&[Greater, Equal]),
        _ => None,
    }
}
