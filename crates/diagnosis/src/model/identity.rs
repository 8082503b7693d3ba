//! Which role the controller is meant to act as, and how it is to get it.

use karpenter_health_api::Source;
use karpenter_health_cluster::{Association, Credentials, Gap, Known, Role, Unknown};
use karpenter_health_releases::behaviour;

use super::{Context, Effect, iam};

pub const DEFAULT_AUDIENCE: &str = "sts.amazonaws.com";

#[derive(Clone, Copy)]
pub enum Binding<'a> {
    PodIdentity(&'a Association),
    Irsa { role_arn: &'a str, audience: &'a str },
}

impl<'a> Binding<'a> {
    /// The role whose trust policy admits the pod.
    pub fn first_role(self) -> &'a str {
        match self {
            Self::PodIdentity(association) => &association.role_arn,
            Self::Irsa { role_arn, .. } => role_arn,
        }
    }

    pub fn acting_role(self) -> &'a str {
        match self {
            Self::PodIdentity(association) => association.acting_role(),
            Self::Irsa { role_arn, .. } => role_arn,
        }
    }
}

impl<'a> Context<'a> {
    pub fn association_of(&self, account: &str) -> Known<Option<&'a Association>> {
        self.eks_cluster()?;
        self.aws.associations.known(account)
    }

    pub fn annotation_of(&self, account: &str) -> Known<Option<&'a str>> {
        Ok(self.k8s.service_accounts.known(account)?.and_then(|account| account.role_arn.as_deref()))
    }

    /// What a pod created now would be given. The webhook prefers an association to an annotation.
    pub fn offered_to(&self, account: &str) -> Known<Option<Binding<'a>>> {
        if let Some(association) = self.association_of(account)? {
            return Ok(Some(Binding::PodIdentity(association)));
        }
        Ok(self.annotation_of(account)?.map(|role_arn| Binding::Irsa { role_arn, audience: DEFAULT_AUDIENCE }))
    }

    /// An association that is meant for Karpenter, when its own ServiceAccount is offered nothing.
    pub fn stray_association(&self) -> Known<Option<&'a Association>> {
        let controller = self.controller()?;
        if self.offered_to(&controller.service_account_key())?.is_some() {
            return Ok(None);
        }
        let manages_karpenter =
            |role: &Role| role.policies.items().any(|document| document.json.contains("karpenter.sh/"));
        // A job that merely has Karpenter in its name must not be taken for it.
        let could_launch = |association: &Association| {
            let role = self.aws.roles.peek(association.acting_role());
            let fleet = iam_policy::Request::new("ec2:CreateFleet", "*");
            let refusal =
                role.and_then(|role| iam::permissions(role, None).ok()).map(|rights| rights.evaluate(&fleet).1);
            refusal != Some(iam_policy::Decision::NotAllowed(None))
        };
        let likeness = |association: &Association| {
            let account = association.service_account.as_str();
            let by_policy = self.aws.roles.peek(association.acting_role()).is_some_and(manages_karpenter);
            2 * u8::from(by_policy)
                + u8::from(account == "karpenter" || (account == controller.service_account && account != "default"))
                + u8::from(association.is_named_like_karpenter() && could_launch(association))
        };
        let others = self.aws.other_associations.require()?.iter();
        Ok(others.filter(|association| likeness(association) > 0).max_by_key(|association| likeness(association)))
    }

    /// The binding once any fault in handing it to the pod is fixed, so that the faults behind that one show too.
    pub fn binding(&self) -> Known<Binding<'a>> {
        let controller = self.controller()?;
        let account = controller.service_account_key();
        let credentials = karpenter_health_cluster::principal_pod(self.pods()?).map(|pod| &pod.credentials);
        match credentials {
            Some(Credentials::StaticKeys | Credentials::Other) => {
                let why = "The controller has credentials of its own, so its role is not known and was not judged";
                Err(Unknown::Gap(Gap::skipped(Source::Iam, why)))
            }
            Some(Credentials::Irsa { role_arn, audience }) => {
                let annotation = self.annotation_of(&account)?.filter(|_| !controller.own_credentials);
                Ok(Binding::Irsa { role_arn: annotation.unwrap_or(role_arn), audience })
            }
            _ => match self.offered_to(&account)? {
                Some(binding) => Ok(binding),
                None => self.stray_association()?.map(Binding::PodIdentity).ok_or(Unknown::Blocked),
            },
        }
    }

    /// The ARN of the role whose policies decide the controller's calls.
    pub fn acting_role(&self) -> Known<&'a str> {
        let second_hop = self.controller()?.settings.assume_role_arn.as_deref();
        match second_hop {
            Some(role) if behaviour::honours_assume_role_arn(self.version()?) => Ok(role),
            _ => Ok(self.binding()?.acting_role()),
        }
    }

    /// The role of the controller's node, for a pod that has no other.
    pub fn fallback_role(&self) -> Known<&'a Role> {
        self.role_of_node(self.node_of(self.principal_pod()?)?)
    }

    pub fn reaches_node_role(&self) -> Known<bool> {
        let pod = self.principal_pod()?;
        let node = self.node_of(pod)?;
        Ok(!node.is("fargate") && (pod.host_network || self.instance_of(node)?.pods_reach_metadata))
    }

    /// Whether the controller gets by on its node's role. Where that role cannot be read, its symptoms tell.
    pub fn works_on_node_role(&self) -> bool {
        let judged = || -> Known<bool> {
            let enough = |audit: iam::Audit| audit.refusals.iter().all(|refusal| !refusal.is_essential);
            Ok(self.reaches_node_role()? && enough(iam::Audit::of(self, self.fallback_role()?, None)?))
        };
        judged().unwrap_or_else(|_| self.has_ready_pod() && self.lasting_symptom_of(&Effect::ActsAsNode).is_none())
    }
}
