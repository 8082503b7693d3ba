//! Which cause explains which symptom. This is the only place that says so.

use karpenter_health_cluster::{Subject, aws_names::service_of_host};
use karpenter_health_releases::{
    calls::{self, Loss},
    defects::PANICS_WITHOUT_THE_CLUSTER,
};
use karpenter_health_symptoms::{Detail, Sign, Symptom};

use super::Context;

/// What a cause breaks. It is narrow on purpose, so that a cause cannot swallow an unrelated failure. An effect with
/// a subject explains a symptom only within that subject's scope, and [`Subject::Unnamed`] is the whole cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// This sign, wherever it shows.
    Shows(Sign),
    ShowsFor(Sign, Subject),
    /// This sign, where its detail has this host or other name.
    Names(Sign, String),
    /// The controller is not running, so nothing is reconciled.
    ControllerDown,
    /// It exits or hangs as it starts.
    CannotStart,
    NoCredentials,
    /// Its calls are made as the node's role.
    ActsAsNode,
    /// Its calls are made as this role, which is not the intended one.
    ActsAs(String),
    Denies(String),
    DeniesFor(String, Subject),
    /// Kubernetes forbids it this verb on this resource.
    Forbids(String, String),
    /// The controller cannot reach this service.
    Unreachable(String),
    /// None of the controller's calls reaches AWS.
    CutOff,
    NoDns,
    /// Images cannot be pulled: from anywhere, or from private ECR alone.
    PullsFail {
        anywhere: bool,
    },
    /// No node can be launched.
    Stalls(Subject),
    NodesCannotJoin(Subject),
    /// Nodes join, but their network does not come up.
    NoPodNetwork(Subject),
}

impl Effect {
    /// This symptom, and others with its sign and its subject.
    pub fn like(symptom: &Symptom) -> Self {
        Self::ShowsFor(symptom.sign, symptom.subject.clone())
    }

    /// Whose nodes it costs, if it costs any.
    pub fn scope(&self) -> Option<&Subject> {
        match self {
            Self::ShowsFor(_, scope)
            | Self::DeniesFor(_, scope)
            | Self::Stalls(scope)
            | Self::NodesCannotJoin(scope)
            | Self::NoPodNetwork(scope) => Some(scope),
            Self::ControllerDown
            | Self::CannotStart
            | Self::NoCredentials
            | Self::ActsAsNode
            | Self::CutOff
            | Self::NoDns => Some(&Subject::Unnamed),
            _ => None,
        }
    }

    pub fn explains(&self, cx: &Context, symptom: &Symptom) -> bool {
        self.gives(symptom) && self.scope().is_none_or(|scope| cx.is_within(symptom, scope))
    }

    fn gives(&self, symptom: &Symptom) -> bool {
        use Sign::*;
        let sign = symptom.sign;
        let lacks_the_cluster = sign == Panic && symptom.name() == Some(PANICS_WITHOUT_THE_CLUSTER);
        // Karpenter reports these without the AWS error behind them.
        let hides_an_aws_error =
            matches!(sign, AliasUnresolved | ClusterCidr | AuthCheckFailed | PricingFailed) || lacks_the_cluster;
        match self {
            Self::Shows(shown) | Self::ShowsFor(shown, _) => sign == *shown,
            Self::Names(shown, name) => sign == *shown && symptom.detail.named().is_none_or(|named| named == name),
            Self::ControllerDown => {
                sign.is_stall()
                    || matches!(sign, NoLeader | Unregistered | NodeNotReady | Uninitialized | ConversionFailed)
            }
            Self::CannotStart => {
                // Last words of no known kind may be this cause's. A panic is a bug's.
                (sign == Unrecognised && symptom.fatal)
                    || matches!(sign, CrashLoop | ControllerUnready | ProbeFailing | NoLeader | ConversionFailed)
                    || sign.is_stall()
            }
            Self::NoCredentials => sign.is_about_credentials() || Self::CutOff.gives(symptom),
            Self::ActsAsNode => {
                symptom
                    .denial()
                    .is_some_and(|denial| sign == Denied && (denial.is_node_role() || denial.role.is_none()))
                    || matches!(sign, NoCredentials | NoRegion | NoAssociation)
                    || Self::CutOff.gives(symptom)
            }
            Self::ActsAs(role) => symptom
                .denial()
                .and_then(|denial| denial.role.as_ref())
                .is_some_and(|denied| denied.eq_ignore_ascii_case(role)),
            Self::Denies(action) | Self::DeniesFor(action, _) => match (sign, symptom.denied_action()) {
                (Denied, Some(denied)) => {
                    // A launch is refused in its own name for the role it may not pass, or the tags it may not set.
                    let implied = is_launch(denied)
                        && is_launch(action)
                        && symptom.denial().is_some_and(|denial| denial.role.is_none());
                    denied.eq_ignore_ascii_case(action) || implied
                }
                (Denied, None) => action.starts_with("ec2:") || action == "iam:PassRole",
                (AuthCheckFailed, _) => is_launch(action),
                (AliasUnresolved, _) => action == "ssm:GetParameter",
                (Panic, _) => lacks_the_cluster && action == "eks:DescribeCluster",
                (ClusterCidr, _) => action == "eks:DescribeCluster",
                (PricingFailed, _) => calls::find(action).is_some_and(|call| call.without == Loss::Prices),
                (QueueNotFound, _) => action == "sqs:GetQueueUrl",
                (ProfileInvalid, _) => action == "iam:AddRoleToInstanceProfile",
                (NoZonalShift, _) => action == "arc-zonal-shift:GetManagedResource",
                _ => false,
            },
            Self::Forbids(verb, resource) => {
                symptom.detail == Detail::Request { verb: verb.clone(), resource: resource.clone() }
            }
            Self::Unreachable(service) => match sign {
                AliasUnresolved => service == "ssm",
                Panic => lacks_the_cluster && service == "eks",
                ClusterCidr => service == "eks",
                PricingFailed => service == "pricing",
                AgentFailed | NoCredentials => service == "eks-auth",
                _ => sign.is_timeout() && symptom.service() == Some(service),
            },
            Self::CutOff => hides_an_aws_error || Self::CannotStart.gives(symptom),
            Self::NoDns => matches!(sign, LookupFailed | DnsDown | Timeout) || Self::CutOff.gives(symptom),
            Self::PullsFail { anywhere } => match &symptom.detail {
                Detail::Image { name, is_refused: false } => {
                    *anywhere || name.split('/').next().and_then(service_of_host) == Some("ecr.dkr")
                }
                _ => false,
            },
            Self::Stalls(_) => sign.is_stall(),
            Self::NodesCannotJoin(_) => {
                matches!(sign, Unregistered | NodeNotReady | NodeUnauthorized | BootCutOff | PodsPending)
            }
            Self::NoPodNetwork(scope) => {
                matches!(sign, CniDenied | CniDown | NodeNotReady | PodsPending)
                    || (symptom.detail == Detail::AwaitsNetwork && *scope == Subject::Unnamed)
            }
        }
    }
}

fn is_launch(action: &str) -> bool {
    ["ec2:RunInstances", "ec2:CreateFleet", "ec2:CreateLaunchTemplate", "ec2:CreateTags", "iam:PassRole"]
        .contains(&action)
}
