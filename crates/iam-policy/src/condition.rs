//! One operator on one key: missing keys, `IfExists`, negation and the set forms.

use crate::Mismatch;
use crate::compare::{boolean, compare};
use crate::operator::{Comparator, Comparison, Operator, Quantifier};
use crate::request::{Key, Lookup, Request};
use crate::template::Template;
use crate::truth::Truth;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Condition {
    pub operator_name: String,
    pub operator: Operator,
    pub key: Key,
    pub values: Vec<Template>,
}

impl Condition {
    pub fn holds(&self, request: &Request) -> Truth<'_> {
        self.holds_given(request.lookup(&self.key), request)
    }

    pub fn mismatch(&self, request: &Request) -> Mismatch {
        Mismatch::Condition {
            operator: self.operator_name.clone(),
            key: self.key.name.clone(),
            allowed: self.values.iter().map(|value| value.describe(request)).collect(),
            actual: match request.lookup(&self.key) {
                Lookup::Values(values) => Some(values.to_vec()),
                Lookup::Present | Lookup::Unknown => Some(Vec::new()),
                Lookup::Absent => None,
            },
        }
    }

    fn holds_given(&self, lookup: Lookup<'_>, request: &Request) -> Truth<'_> {
        match (self.operator, lookup) {
            (Operator::Unrecognized, _) => self.unknown(),
            (_, Lookup::Unknown) => {
                let if_absent = self.holds_given(Lookup::Absent, request);
                if_absent.if_agreed(self.holds_given(Lookup::Present, request), &self.key.name)
            }
            (Operator::Null, _) => Truth::any(self.values.iter().map(|value| {
                let wants_absent = boolean(&value.source);
                Truth::known(wants_absent.map(|wanted| wanted == (lookup == Lookup::Absent)), &self.key.name)
            })),
            (Operator::Compare(comparator), Lookup::Absent) => self.holds_when_absent(comparator),
            (Operator::Compare(comparator), Lookup::Present) => self.holds_whatever_the_value(comparator),
            (Operator::Compare(comparator), Lookup::Values(values)) => self.holds_for(values, comparator, request),
        }
    }

    fn holds_when_absent(&self, comparator: Comparator) -> Truth<'_> {
        match comparator.quantifier {
            Some(Quantifier::ForAllValues) => Truth::Yes,
            // `ForAnyValue` says no, `IfExists` says yes, and AWS does not say which wins.
            Some(Quantifier::ForAnyValue) if comparator.if_exists => self.unknown(),
            Some(Quantifier::ForAnyValue) => Truth::No,
            None => (comparator.if_exists || comparator.negated).into(),
        }
    }

    fn holds_whatever_the_value(&self, comparator: Comparator) -> Truth<'_> {
        let fits_anything = |value: &Template| !value.source.is_empty() && value.source.chars().all(|c| c == '*');
        if comparator.comparison == Comparison::StringLike && self.values.iter().any(fits_anything) {
            (!comparator.negated).into()
        } else {
            self.unknown()
        }
    }

    fn holds_for(&self, values: &[String], comparator: Comparator, request: &Request) -> Truth<'_> {
        let key = self.key.name.as_str();
        let passes = values.iter().map(|actual| {
            let fits = self.values.iter().map(|wanted| compare(comparator.comparison, actual, wanted, key, request));
            Truth::any(fits).negated_if(comparator.negated)
        });
        let holds = match comparator.quantifier {
            Some(Quantifier::ForAllValues) => Truth::all(passes),
            Some(Quantifier::ForAnyValue) | None => Truth::any(passes),
        };
        match (comparator.quantifier, values) {
            // Several values without a set form are not documented, but no reading passes if none of them does.
            (None, [_, _, ..]) => holds.if_agreed(Truth::No, key),
            // AWS has documented a lone empty string as an empty set.
            (Some(_), [only]) if only.is_empty() => holds.if_agreed(self.holds_when_absent(comparator), key),
            _ => holds,
        }
    }

    fn unknown(&self) -> Truth<'_> {
        Truth::Unknown(&self.key.name)
    }
}
