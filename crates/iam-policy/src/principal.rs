//! Matching of `Principal` and `NotPrincipal`.

use crate::policy::{Effect, Listing};
use crate::truth::Truth;
use crate::{Arn, Request};

const ELEMENT: &str = "Principal";

/// Who makes a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Principal {
    /// Such as `pods.eks.amazonaws.com`.
    Service(String),
    /// An identity provider's ARN.
    Federated(String),
    /// The ARN of a role or of its session. Its account's root ARN or bare id, and `*`, also match it.
    Role(String),
}

impl Principal {
    pub fn name(&self) -> &str {
        let (Principal::Service(name) | Principal::Federated(name) | Principal::Role(name)) = self;
        name
    }
}

/// One principal as a policy names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Named {
    Everyone,
    Aws(String),
    Service(String),
    Federated(String),
    CanonicalUser(String),
}

impl Named {
    pub fn name(&self) -> &str {
        match self {
            Named::Everyone => "*",
            Named::Aws(name) | Named::Service(name) | Named::Federated(name) | Named::CanonicalUser(name) => name,
        }
    }

    fn matches(&self, caller: &Principal, action: &str) -> Truth<'static> {
        match (self, caller) {
            (Named::Everyone, _) => Truth::Yes,
            (Named::Aws(name), Principal::Role(arn)) if name == "*" || name == arn => Truth::Yes,
            (Named::Aws(name), Principal::Role(arn)) => matches_role(name, arn),
            // `{"AWS": "*"}` opens a queue or a bucket to all. It is not documented to open a role to services.
            (Named::Aws(name), _) if name == "*" => {
                let assumes_role = action.get(..4).is_some_and(|service| service.eq_ignore_ascii_case("sts:"));
                if assumes_role { Truth::Unknown(ELEMENT) } else { Truth::Yes }
            }
            (Named::Service(name), Principal::Service(caller))
            | (Named::Federated(name), Principal::Federated(caller)) => (name == caller).into(),
            // An opaque spelling of some account.
            (Named::CanonicalUser(_), Principal::Role(_)) => Truth::Unknown(ELEMENT),
            _ => Truth::No,
        }
    }
}

pub(crate) fn matches(listing: &Listing<Named>, effect: Effect, request: &Request) -> Truth<'static> {
    let Some(caller) = &request.principal else { return Truth::Unknown(ELEMENT) };
    let listed = Truth::any(listing.items.iter().map(|named| named.matches(caller, &request.action)));
    if let (true, Effect::Deny, Truth::Yes, Principal::Role(arn)) = (listing.negated, effect, listed, caller)
        && !exempts_every_identity(&listing.items, arn)
    {
        return Truth::Unknown("NotPrincipal");
    }
    listed.negated_if(listing.negated)
}

fn matches_role(name: &str, caller: &str) -> Truth<'static> {
    let Some(caller) = Arn::parse(caller) else { return Truth::Unknown(ELEMENT) };
    if names_account(name, &caller) {
        return Truth::Yes;
    }
    let Some(named) = Arn::parse(name).filter(|named| named.same_role(&caller)) else { return Truth::No };
    match (named.session_name(), caller.session_name()) {
        (None, _) => Truth::Yes,
        (Some(_), None) => Truth::Unknown(ELEMENT),
        (Some(wanted), Some(found)) => (wanted == found).into(),
    }
}

fn names_account(name: &str, caller: &Arn) -> bool {
    name == caller.account || name == format!("arn:{}:iam::{}:root", caller.partition, caller.account)
}

/// AWS may test a caller's account, role and session in turn, so a Deny surely spares it only if all are listed.
fn exempts_every_identity(listed: &[Named], caller: &str) -> bool {
    let lists = |test: &dyn Fn(&str) -> bool| listed.iter().map(Named::name).any(test);
    let lists_all_of = |arn: Arn| {
        lists(&|name| names_account(name, &arn))
            && lists(&|name| Arn::parse(name).is_some_and(|role| role.same_role(&arn) && role.session_name().is_none()))
            && (arn.session_name().is_none() || lists(&|name| name == caller))
    };
    lists(&|name| name == "*") || Arn::parse(caller).is_some_and(lists_all_of)
}
