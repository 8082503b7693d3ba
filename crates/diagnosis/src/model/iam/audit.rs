//! Runs the controller's requests through a role's policies.

use std::collections::BTreeSet;

use iam_policy::{Decision, Layer, Mismatch, Permissions, Request};

use super::{Grant, asks::asks, permissions, requests::Ask, why_refused};
use crate::{
    Known, Unknown,
    karpenter::{
        calls::{Loss, service_of},
        releases,
    },
    model::{Context, identity::Binding},
    snapshot::{Association, Role},
};

/// It keeps only the distinct refusals: a hundred pools make thousands of requests.
pub struct Audit<'a> {
    pub role: &'a Role,
    association: Option<&'a Association>,
    pub permissions: Permissions,
    pub refusals: Vec<Refusal>,
    allowed: BTreeSet<String>,
    /// Actions whose answer depends on a value that is not known.
    pub in_doubt: BTreeSet<String>,
}

pub struct Refusal {
    pub request: Request,
    pub grant: Grant,
    pub loss: Loss,
    /// Karpenter cannot work without it.
    pub is_essential: bool,
    pub fault: Fault,
    pub why: String,
    pub mismatches: Vec<Mismatch>,
}

/// Which finding a refusal belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Missing,
    OutOfScope,
    PassRole,
    Denied,
    Boundary,
    Pricing,
}

impl<'a> Context<'a> {
    /// Of the role that the controller is meant to have. Never of its node's, which nobody should be told to widen.
    pub fn audit(&self) -> Known<&Audit<'a>> {
        let audit = self.audit.get_or_init(|| {
            // Under a wrong cluster name every scoped request fails, for that one reason.
            if self.real_name().is_some() || self.aws.cluster.is_absent() {
                return Err(Unknown::Blocked);
            }
            let role = self.acting_role()?;
            let association = match self.binding()? {
                Binding::PodIdentity(association) if association.acting_role() == role => Some(association),
                _ => None,
            };
            Audit::of(self, self.aws.roles.require(role)?, association)
        });
        audit.as_ref().map_err(Clone::clone)
    }
}

impl<'a> Audit<'a> {
    pub fn of(cx: &Context, role: &'a Role, association: Option<&'a Association>) -> Known<Self> {
        let permissions = permissions(role, association.and_then(|association| association.session_policy.as_deref()))?;
        let mut audit = Self {
            role,
            association,
            permissions,
            refusals: Vec::new(),
            allowed: BTreeSet::new(),
            in_doubt: BTreeSet::new(),
        };
        let panics_without_queue = releases::panics_without_its_queue(cx.version()?);
        for Ask { request, grant, loss, is_dry_run } in asks(cx, role, association, |_| true)?.filter(Ask::matters) {
            let (layer, decision) = audit.permissions.evaluate(&request);
            let Some(why) = why_refused(&request, layer, &decision) else {
                match decision {
                    Decision::CannotTell { .. } => audit.in_doubt.insert(request.action),
                    _ => audit.allowed.insert(request.action),
                };
                continue;
            };
            let is_same = |known: &Refusal| {
                known.grant == grant && known.request.resource == request.resource && (is_dry_run || known.why == why)
            };
            if audit.refusals.iter().any(is_same) {
                continue;
            }
            let why = if is_dry_run {
                format!("{why}, in Karpenter's dry run, whose karpenter.sh/nodepool tag is empty")
            } else {
                why
            };
            let is_essential = matches!(loss, Loss::Start | Loss::Nodes)
                || (request.action == "sqs:GetQueueUrl" && panics_without_queue);
            let (fault, mismatches) = match (layer, decision) {
                (Layer::Boundary, _) => (Fault::Boundary, Vec::new()),
                (Layer::Identity, Decision::NotAllowed(None)) => (Fault::Missing, Vec::new()),
                (Layer::Identity, Decision::NotAllowed(Some(miss))) => (Fault::OutOfScope, miss.mismatches),
                _ => (Fault::Denied, Vec::new()),
            };
            audit.refusals.push(Refusal { request, grant, loss, is_essential, fault, why, mismatches });
        }
        audit.set_apart();
        Ok(audit)
    }

    /// Prices and `iam:PassRole` have reasons of their own, unless they are part of a wider fault.
    fn set_apart(&mut self) {
        let passes = |refusal: &Refusal| refusal.request.action == "iam:PassRole";
        let wider: Vec<&Refusal> =
            self.refusals.iter().filter(|refusal| refusal.is_essential && !passes(refusal)).collect();
        let faults: Vec<Fault> = wider.iter().map(|refusal| refusal.fault).collect();
        let for_another_cluster = wider.iter().any(|refusal| refusal.why.contains("kubernetes.io/cluster/"));
        for refusal in &mut self.refusals {
            let is_part = faults.contains(&refusal.fault);
            refusal.fault = match refusal.fault {
                _ if refusal.loss == Loss::Prices && !is_part => Fault::Pricing,
                Fault::Missing if passes(refusal) && !is_part => Fault::PassRole,
                Fault::OutOfScope if passes(refusal) && !for_another_cluster => Fault::PassRole,
                fault => fault,
            };
        }
    }

    pub fn refused(&self, fault: Fault) -> Vec<&Refusal> {
        let mut refusals: Vec<&Refusal> = self.refusals.iter().filter(|refusal| refusal.fault == fault).collect();
        refusals.sort_by_key(|refusal| !refusal.is_essential);
        refusals
    }

    pub fn allows(&self, action: &str) -> bool {
        let is_it = |known: &String| known.eq_ignore_ascii_case(action);
        self.allowed.iter().any(is_it)
            && !self.in_doubt.iter().any(is_it)
            && !self.refusals.iter().any(|refusal| is_it(&refusal.request.action))
    }

    /// The requests to one service that the role's own policies allow.
    pub fn allowed_requests(&self, cx: &'a Context, service: &'a str) -> Known<impl Iterator<Item = Request>> {
        let asks = asks(cx, self.role, self.association, move |action| service_of(action) == service)?;
        let is_allowed = |request: &Request| matches!(self.permissions.evaluate(request).1, Decision::Allowed(_));
        Ok(asks.filter(Ask::matters).map(|ask| ask.request).filter(is_allowed))
    }
}
