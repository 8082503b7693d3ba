//! A parsed policy, and whether each statement applies to a request.

use crate::condition::Condition;
use crate::principal::{self, Named};
use crate::template::Template;
use crate::truth::Truth;
use crate::wildcard::{self, Token};
use crate::{ParseError, Request, parse, resource};

/// An identity, trust, endpoint or resource policy, a permissions boundary or a session policy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Policy {
    name: String,
    pub(crate) statements: Vec<Statement>,
}

impl Policy {
    /// Parses plain JSON: decode what IAM returns percent-encoded first. `name` is only for messages.
    pub fn parse(name: &str, json: &str) -> Result<Policy, ParseError> {
        Ok(Policy { name: name.to_owned(), statements: parse::document(json)? })
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Allow,
    Deny,
}

/// An element that has a `Not` form.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Listing<T> {
    pub negated: bool,
    pub items: Vec<T>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Statement {
    pub sid: Option<String>,
    pub effect: Effect,
    /// In lower case.
    pub actions: Listing<Vec<Token>>,
    pub resources: Option<Listing<Template>>,
    pub principals: Option<Listing<Named>>,
    pub conditions: Vec<Condition>,
}

impl Statement {
    pub fn covers_action(&self, lowercase_action: &str) -> bool {
        self.actions.items.iter().any(|pattern| wildcard::matches(pattern, lowercase_action)) != self.actions.negated
    }

    pub fn covers_resource(&self, request: &Request) -> Truth<'_> {
        self.resources.as_ref().map_or(Truth::Yes, |listing| {
            let fits = listing.items.iter().map(|pattern| resource::matches(pattern, request));
            Truth::any(fits).negated_if(listing.negated)
        })
    }

    pub fn covers_principal(&self, request: &Request) -> Truth<'_> {
        self.principals.as_ref().map_or(Truth::Yes, |listing| principal::matches(listing, self.effect, request))
    }

    /// Everything but the action.
    pub fn applies_to(&self, request: &Request) -> Truth<'_> {
        let scope = [self.covers_principal(request), self.covers_resource(request)];
        Truth::all(scope.into_iter().chain(self.conditions.iter().map(|condition| condition.holds(request))))
    }
}
