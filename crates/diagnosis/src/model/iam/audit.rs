//! Runs the controller's requests through a role's policies.

use std::collections::BTreeSet;

use iam_policy::{Decision, Layer, Mismatch, Permissions, Principal, Request, evaluate};
use karpenter_health_api::Source;
use karpenter_health_cluster::{Association, Known, Role, Subject, Unknown};
use karpenter_health_releases::{
    behaviour,
    calls::{Loss, service_of},
};

use super::{Grant, asks::asks, parse, permissions, requests::Ask, why_refused};
use crate::model::{Context, identity::Binding};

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
    pub kind: RefusalKind,
    pub why: String,
    pub mismatches: Vec<Mismatch>,
    /// The classes whose requests it meets.
    pub scopes: BTreeSet<Subject>,
}

/// Which finding a refusal belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefusalKind {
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
            if self.true_cluster_name().is_some() || self.aws.cluster.is_absent() {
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
        let panics_without_queue = behaviour::panics_without_its_queue(cx.version()?);
        for Ask { request, grant, loss, is_dry_run, scope } in
            asks(cx, role, association, |_| true)?.filter(Ask::matters)
        {
            let (layer, decision) = audit.permissions.evaluate(&request);
            let is_granted_by_queue = matches!((layer, &decision), (Layer::Identity, Decision::NotAllowed(_)))
                && queue_grants(cx, role, &request);
            let Some(why) = why_refused(&request, layer, &decision).filter(|_| !is_granted_by_queue) else {
                match decision {
                    Decision::CannotTell { .. } => audit.in_doubt.insert(request.action),
                    _ => audit.allowed.insert(request.action),
                };
                continue;
            };
            let is_same = |known: &&mut Refusal| {
                known.grant == grant && known.request.resource == request.resource && (is_dry_run || known.why == why)
            };
            if let Some(known) = audit.refusals.iter_mut().find(is_same) {
                // A class that has resolved does without what a new one cannot.
                if loss == Loss::Nodes && !known.is_essential {
                    (known.loss, known.is_essential, known.scopes) = (loss, true, BTreeSet::new());
                }
                known.scopes.extend((loss == known.loss).then_some(scope));
                continue;
            }
            let why = if is_dry_run {
                format!("{why}, in Karpenter's dry run, whose karpenter.sh/nodepool tag is empty")
            } else {
                why
            };
            let is_essential = matches!(loss, Loss::Start | Loss::Nodes)
                || (request.action == "sqs:GetQueueUrl" && panics_without_queue);
            let (kind, mismatches) = match (layer, decision) {
                (Layer::Boundary, _) => (RefusalKind::Boundary, Vec::new()),
                (Layer::Identity, Decision::NotAllowed(None)) => (RefusalKind::Missing, Vec::new()),
                (Layer::Identity, Decision::NotAllowed(Some(miss))) => (RefusalKind::OutOfScope, miss.mismatches),
                _ => (RefusalKind::Denied, Vec::new()),
            };
            audit.refusals.push(Refusal {
                request,
                grant,
                loss,
                is_essential,
                kind,
                why,
                mismatches,
                scopes: [scope].into(),
            });
        }
        audit.set_apart();
        Ok(audit)
    }

    /// Prices and `iam:PassRole` have reasons of their own, unless they are part of a wider fault.
    fn set_apart(&mut self) {
        let passes = |refusal: &Refusal| refusal.request.action == "iam:PassRole";
        let wider: Vec<&Refusal> =
            self.refusals.iter().filter(|refusal| refusal.is_essential && !passes(refusal)).collect();
        let kinds: Vec<RefusalKind> = wider.iter().map(|refusal| refusal.kind).collect();
        let for_another_cluster = wider.iter().any(|refusal| refusal.why.contains("kubernetes.io/cluster/"));
        for refusal in &mut self.refusals {
            let is_part = kinds.contains(&refusal.kind);
            refusal.kind = match refusal.kind {
                _ if refusal.loss == Loss::Prices && !is_part => RefusalKind::Pricing,
                RefusalKind::Missing if passes(refusal) && !is_part => RefusalKind::PassRole,
                RefusalKind::OutOfScope if passes(refusal) && !for_another_cluster => RefusalKind::PassRole,
                kind => kind,
            };
        }
    }

    pub fn refused(&self, kind: RefusalKind) -> Vec<&Refusal> {
        let mut refusals: Vec<&Refusal> = self.refusals.iter().filter(|refusal| refusal.kind == kind).collect();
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

/// Within an account, a queue's policy that names the role is enough by itself.
fn queue_grants(cx: &Context, role: &Role, request: &Request) -> bool {
    let queue = cx.aws.queue.peek().filter(|queue| queue.arn == request.resource);
    let naming_it = queue.and_then(|queue| queue.policy.as_ref()).filter(|json| json.contains(&role.arn));
    naming_it.and_then(|json| parse("of the queue", json, Source::Sqs).ok()).is_some_and(|policy| {
        matches!(evaluate(&[policy], &request.clone().by(Principal::Role(role.arn.clone()))), Decision::Allowed(_))
    })
}
