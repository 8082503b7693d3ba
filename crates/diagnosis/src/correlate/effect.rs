//! Which cause explains which symptom. This is the only place that says so.

use crate::{
    karpenter::calls::{self, Loss},
    symptom::{Sign, Symptom, service_of_host},
};

/// What a cause breaks. It is narrow on purpose, so that a cause cannot swallow an unrelated failure.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Exactly this sign.
    Shows(Sign),
    /// This sign, for this class, pool or other name alone.
    ShowsFor(Sign, String),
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
    /// The controller cannot reach this service.
    Unreachable(String),
    NoDns,
    /// Images cannot be pulled: from anywhere, or from private ECR alone.
    PullsFail {
        anywhere: bool,
    },
    /// No node can be launched: from this class, or from any.
    Stalls(Option<String>),
    NodesCannotJoin(Option<String>),
    /// Nodes join, but their network does not come up.
    NoPodNetwork,
}

impl Effect {
    pub fn explains(&self, symptom: &Symptom) -> bool {
        use Sign::*;
        let sign = symptom.clue.sign;
        let of_class = |class: &Option<String>| class.is_none() || symptom.class.is_none() || *class == symptom.class;
        // Karpenter reports these without the AWS error behind them.
        let hides_an_aws_error = matches!(sign, AliasUnresolved | ClusterCidr | AuthCheckFailed | PricingFailed);
        match self {
            Self::Shows(shown) => sign == *shown,
            Self::ShowsFor(shown, name) => {
                sign == *shown && symptom.class.as_deref().or(symptom.name()).is_none_or(|named| named == name)
            }
            Self::ControllerDown => {
                sign.is_stall() || matches!(sign, Unregistered | NodeNotReady | Uninitialized | ConversionFailed)
            }
            Self::CannotStart => {
                // Last words of no known kind may be this cause's, unless they are a bug's.
                let unknown_exit = sign == Unrecognised && symptom.fatal && !symptom.quote.contains("runtime error");
                unknown_exit || matches!(sign, CrashLoop | ControllerUnready | ConversionFailed) || sign.is_stall()
            }
            Self::NoCredentials => {
                sign.is_about_credentials() || hides_an_aws_error || Self::CannotStart.explains(symptom)
            }
            Self::ActsAsNode => {
                symptom
                    .denial()
                    .is_some_and(|denial| sign == Denied && (denial.is_node_role() || denial.role.is_none()))
                    || matches!(sign, NoCredentials | NoRegion | NoAssociation)
                    || hides_an_aws_error
                    || Self::CannotStart.explains(symptom)
            }
            Self::ActsAs(role) => symptom
                .denial()
                .and_then(|denial| denial.role.as_ref())
                .is_some_and(|denied| denied.eq_ignore_ascii_case(role)),
            Self::Denies(action) => match (sign, symptom.name()) {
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
                (ClusterCidr, _) => action == "eks:DescribeCluster",
                (PricingFailed, _) => calls::find(action).is_some_and(|call| call.without == Loss::Prices),
                (QueueNotFound, _) => action == "sqs:GetQueueUrl",
                (ProfileInvalid, _) => action == "iam:AddRoleToInstanceProfile",
                _ => false,
            },
            Self::Unreachable(service) => match sign {
                AliasUnresolved => service == "ssm",
                ClusterCidr => service == "eks",
                PricingFailed => service == "pricing",
                AgentFailed | NoCredentials => service == "eks-auth",
                _ => sign.is_timeout() && symptom.service() == Some(service),
            },
            Self::NoDns => {
                matches!(sign, LookupFailed | DnsDown | Timeout)
                    || hides_an_aws_error
                    || Self::CannotStart.explains(symptom)
            }
            Self::PullsFail { anywhere } => {
                let registry = symptom.name().and_then(|image| image.split('/').next()).and_then(service_of_host);
                let refused = ["not found", "403", "401", "denied"].iter().any(|answer| symptom.quote.contains(answer));
                sign == ImagePull && !refused && (*anywhere || registry == Some("ecr.dkr"))
            }
            Self::Stalls(class) => sign.is_stall() && of_class(class),
            Self::NodesCannotJoin(class) => {
                matches!(sign, Unregistered | NodeNotReady | NodeUnauthorized | PodsPending) && of_class(class)
            }
            Self::NoPodNetwork => {
                matches!(sign, CniDenied | CniDown | NodeNotReady | PodsPending)
                    || (matches!(sign, ControllerPending | ControllerUnready | DnsDown)
                        && waits_for_the_network(symptom))
            }
        }
    }
}

fn is_launch(action: &str) -> bool {
    ["ec2:RunInstances", "ec2:CreateFleet", "ec2:CreateLaunchTemplate", "ec2:CreateTags", "iam:PassRole"]
        .contains(&action)
}

fn waits_for_the_network(symptom: &Symptom) -> bool {
    ["not-ready", "ContainerCreating"].iter().any(|mark| symptom.quote.contains(mark))
}
