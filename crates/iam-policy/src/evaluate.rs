//! Combines statements into a decision, and finds the nearest miss.

use crate::condition::Condition;
use crate::decision::list;
use crate::policy::{Effect, Listing, Statement};
use crate::truth::Truth;
use crate::{Decision, Mismatch, NearMiss, Policy, Request, StatementRef, resource};

/// Judges a request by policies that add up: a role's identity policies, or one trust, endpoint or queue policy.
///
/// A statement without `Resource` covers every resource, and one without `Principal` covers every caller.
pub fn evaluate(policies: &[Policy], request: &Request) -> Decision {
    let action = request.action.to_lowercase();
    let (mut allow, mut possible_allow, mut possible_deny) = (None, None, None);
    let mut misses = Vec::new();
    for candidate in policies.iter().flat_map(Candidate::all_of).filter(|it| it.statement.covers_action(&action)) {
        match (candidate.statement.effect, candidate.statement.applies_to(request)) {
            (Effect::Deny, Truth::Yes) => return Decision::Denied(candidate.reference()),
            (Effect::Deny, Truth::Unknown(key)) => possible_deny = possible_deny.or(Some((candidate, key))),
            (Effect::Deny, Truth::No) => {}
            (Effect::Allow, Truth::Yes) => allow = allow.or(Some(candidate)),
            (Effect::Allow, Truth::Unknown(key)) => possible_allow = possible_allow.or(Some((candidate, key))),
            (Effect::Allow, Truth::No) => misses.push(candidate),
        }
    }
    match (allow, possible_allow, possible_deny) {
        (Some(allow), _, None) => Decision::Allowed(allow.reference()),
        (Some(_), _, Some((doubtful, key))) | (None, Some((doubtful, key)), _) => {
            Decision::CannotTell { statement: doubtful.reference(), key: key.to_owned() }
        }
        (None, None, _) => {
            let nearest = misses.into_iter().min_by_key(|miss| miss.distance(request));
            Decision::NotAllowed(nearest.map(|miss| miss.near_miss(request)))
        }
    }
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    policy: &'a Policy,
    index: usize,
    statement: &'a Statement,
}

/// Fields and variants are in order of precedence; less is nearer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    resource: ResourceFit,
    wrong_principal: bool,
    failing_conditions: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ResourceFit {
    Fits,
    SameType,
    Unrelated,
}

impl<'a> Candidate<'a> {
    fn all_of(policy: &'a Policy) -> impl Iterator<Item = Candidate<'a>> {
        policy.statements.iter().enumerate().map(move |(index, statement)| Candidate { policy, index, statement })
    }

    fn reference(self) -> StatementRef {
        StatementRef { policy: self.policy.name().to_owned(), index: self.index, sid: self.statement.sid.clone() }
    }

    fn failing_conditions(self, request: &Request) -> impl Iterator<Item = &'a Condition> {
        self.statement.conditions.iter().filter(|condition| condition.holds(request) == Truth::No)
    }

    fn distance(self, request: &Request) -> Distance {
        let mut patterns = self.statement.resources.iter().flat_map(|listing| &listing.items);
        let resource = if self.statement.covers_resource(request) != Truth::No {
            ResourceFit::Fits
        } else if patterns.any(|pattern| resource::same_type(&pattern.source, &request.resource)) {
            ResourceFit::SameType
        } else {
            ResourceFit::Unrelated
        };
        Distance {
            resource,
            wrong_principal: self.statement.covers_principal(request) == Truth::No,
            failing_conditions: self.failing_conditions(request).count(),
        }
    }

    fn near_miss(self, request: &Request) -> NearMiss {
        let mut mismatches = Vec::new();
        if let (Some(listing), Truth::No) = (&self.statement.resources, self.statement.covers_resource(request)) {
            let mut allowed = describe(listing, |pattern| pattern.describe(request));
            // Messages cut long lists, so the pattern that was meant to fit goes first.
            allowed.sort_by_key(|pattern| !resource::same_type(pattern, &request.resource));
            mismatches.push(Mismatch::Resource { allowed, actual: request.resource.clone() });
        }
        if let (Some(listing), Some(caller)) = (&self.statement.principals, &request.principal)
            && self.statement.covers_principal(request) == Truth::No
        {
            let allowed = describe(listing, |named| named.name().to_owned());
            mismatches.push(Mismatch::Principal { allowed, actual: caller.name().to_owned() });
        }
        mismatches.extend(self.failing_conditions(request).map(|condition| condition.mismatch(request)));
        NearMiss { statement: self.reference(), mismatches }
    }
}

fn describe<T>(listing: &Listing<T>, name: impl Fn(&T) -> String) -> Vec<String> {
    let names: Vec<String> = listing.items.iter().map(name).collect();
    if listing.negated { vec![format!("anything but {}", list(&names, " or "))] } else { names }
}
