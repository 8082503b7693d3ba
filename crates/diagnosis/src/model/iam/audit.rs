//! Runs the controller's requests through a role's policies.

use iam_policy::{Arn, Decision, Layer, Mismatch, Permissions, Request};
use karpenter_health_api::Source;

use super::{
    Grant, needed_calls, permissions,
    requests::{Ask, Launcher},
    why_refused,
};
use crate::{
    Gap, Known, Unknown,
    karpenter::{
        calls::{self, Loss},
        releases,
    },
    model::{Context, identity::Binding},
    snapshot::{Association, NodeClass, Role},
    symptom::Sign,
};

pub struct Audit<'a> {
    pub role: &'a Role,
    pub permissions: Permissions,
    pub refusals: Vec<Refusal>,
    pub allowed: Vec<Request>,
    /// Actions whose answer depends on a value that is not known.
    pub in_doubt: Vec<String>,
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
    pub fn of(cx: &Context, role: &'a Role, association: Option<&Association>) -> Known<Self> {
        let permissions = permissions(role, association.and_then(|association| association.session_policy.as_deref()))?;
        let mut audit = Self { role, permissions, refusals: Vec::new(), allowed: Vec::new(), in_doubt: Vec::new() };
        let arn = Arn::parse(&role.arn).ok_or(Unknown::Blocked)?;
        let panics_without_queue = releases::panics_without_its_queue(cx.version()?);
        for Ask { request, grant, loss } in asks(cx, &arn)? {
            let request = as_caller(cx, request, role, association).with("aws:PrincipalAccount", &arn.account);
            let (layer, decision) = audit.permissions.evaluate(&request);
            let Some(why) = why_refused(&request, layer, &decision) else {
                match decision {
                    Decision::CannotTell { .. } => audit.in_doubt.push(request.action),
                    _ => audit.allowed.push(request),
                }
                continue;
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
        let is_it = |request: &Request| request.action.eq_ignore_ascii_case(action);
        self.allowed.iter().any(is_it)
            && !self.refusals.iter().any(|refusal| is_it(&refusal.request))
            && !self.in_doubt.iter().any(|doubted| doubted.eq_ignore_ascii_case(action))
    }
}

fn asks(cx: &Context, role: &Arn) -> Known<Vec<Ask>> {
    let unnamed = |what| Unknown::Gap(Gap::failed(Source::Eks, format!("The {what} is not known; set it in the spec")));
    let cluster = cx.aws.cluster_name.as_deref().ok_or_else(|| unnamed("cluster's name"))?;
    let region = cx.aws.region.as_deref().ok_or_else(|| unnamed("region"))?;
    let (calls, version) = (needed_calls(cx)?, cx.version()?);
    let stand_in = NodeClass { name: "default".into(), ..NodeClass::default() };
    let classes = Some(cx.k8s.classes_in_use()).filter(|classes| !classes.is_empty()).unwrap_or(vec![&stand_in]);
    let all_pools = cx.pools().unwrap_or_default();
    let mut asks: Vec<Ask> = Vec::new();
    for class in classes {
        let mut pools: Vec<_> =
            all_pools.iter().filter(|pool| pool.class == class.name).map(|pool| Some(*pool)).collect();
        if pools.is_empty() {
            pools.push(None);
        }
        for pool in pools {
            let launcher = Launcher { cx, version, role, cluster, region, class, pool };
            asks.extend(calls.iter().flat_map(|call| launcher.asks(call)));
        }
    }
    asks.extend(unlisted_denials(cx, role));
    Ok(asks)
}

/// What the log says was denied to this role and the tables do not hold, as on a release newer than them.
fn unlisted_denials(cx: &Context, role: &Arn) -> Vec<Ask> {
    let denials = cx.symptoms.iter().filter(|symptom| symptom.lasting && symptom.is(Sign::Denied));
    let ask = |symptom: &crate::symptom::Symptom| {
        let (action, denial) = (symptom.name()?, symptom.denial()?);
        let is_ours = denial.role.as_deref().zip(role.role_name()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
        let resource = denial.resource.as_deref().unwrap_or("*");
        (is_ours && calls::find(action).is_none()).then(|| Ask {
            request: Request::new(action, resource),
            grant: Grant::new(action, resource),
            loss: if symptom.fatal { Loss::Start } else { Loss::Feature("a call seen in the log") },
        })
    };
    denials.filter_map(ask).collect()
}

fn as_caller(cx: &Context, request: Request, role: &Role, association: Option<&Association>) -> Request {
    let request = request.with("aws:PrincipalArn", &role.arn).with("aws:SecureTransport", "true");
    let tags = association.map(|association| super::trust::session_tags(cx, association)).unwrap_or_default();
    tags.into_iter().fold(request, |request, (key, value)| match value {
        Some(value) => request.with(format!("aws:PrincipalTag/{key}"), value),
        None => request.with_unknown_value(format!("aws:PrincipalTag/{key}")),
    })
}
