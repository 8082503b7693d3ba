//! AWS's wording of a refusal: who was denied what, and by which kind of policy.

use std::sync::LazyLock;

use karpenter_health_cluster::text::regex;
use regex::Regex;

use crate::{Detail, Sign, Symptom};

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Denial {
    /// An old EC2 error and a claim's condition do not name it.
    pub action: Option<String>,
    pub role: Option<String>,
    pub session: Option<String>,
    pub resource: Option<String>,
    pub blocker: Blocker,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Blocker {
    /// "No identity-based policy allows": the action may be absent, or granted out of scope.
    NoAllow,
    OwnDeny,
    Boundary,
    Organization,
    Endpoint,
    ResourcePolicy,
    #[default]
    Unstated,
}

static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r#"(?:assumed-role/(?<role>[^/ ]+)/(?<session>[^ "]+)"? )?is not authorized to perform:? "#,
        r#"(?<action>[A-Za-z0-9-]+:[A-Za-z0-9]+)(?: on resource:? "?(?<resource>arn:[^ ",;]+))?"#,
    ))
});
static ENDING: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?:because no|(?<explicit>(?:with an explicit deny in|due to) (?:an?|the))) (?<kind>[A-Za-z -]+?) (?:policy|boundary)",
    )
});
static BARE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"UnauthorizedOperation|AccessDenied|You are not authorized|perform this operation due to"));
static OPERATION: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?:operation error (EC2|IAM|SSM|SQS|EKS|Pricing): |(?:using|call) (ec2)[.:])([A-Za-z0-9]+)")
});

const CNI_ACTIONS: [&str; 3] = ["NetworkInterface", "PrivateIpAddresses", "Ipv6Addresses"];

/// Karpenter's words for a call, where the older SDK does not name it.
const DOINGS: [(&str, &str); 6] = [
    ("receiving sqs messages", "sqs:ReceiveMessage"),
    ("fetching queue url", "sqs:GetQueueUrl"),
    ("getting ssm parameter", "ssm:GetParameter"),
    ("describing images", "ec2:DescribeImages"),
    ("describing subnets", "ec2:DescribeSubnets"),
    ("describing security groups", "ec2:DescribeSecurityGroups"),
];

fn sign_of(action: &str, text: &str) -> Sign {
    let is_of_cni = CNI_ACTIONS.iter().any(|mark| action.contains(mark)) || text.contains("ipamd");
    if is_of_cni { Sign::CniDenied } else { Sign::Denied }
}

impl Denial {
    /// A denial that says more is explained first, and may account for those that say less.
    pub fn vagueness(&self) -> impl Ord + use<> {
        (!self.is_node_role(), self.action.is_none(), self.role.is_none(), self.blocker != Blocker::Organization)
    }

    /// Only an instance profile names its sessions after the instance.
    pub fn is_node_role(&self) -> bool {
        self.session.as_deref().is_some_and(|session| {
            session.starts_with("i-") || session.to_ascii_lowercase().contains("instance") && session.starts_with('<')
        })
    }
}

pub fn named_denials(text: &str) -> Vec<Symptom> {
    let found: Vec<_> = DENIAL.captures_iter(text).collect();
    let starts = found.iter().skip(1).map(|next| next.get_match().start()).chain([text.len()]);
    let symptom = |(denial, end): (&regex::Captures, usize)| {
        let part = |name| denial.name(name).map(|part| part.as_str().trim_end_matches('.').to_owned());
        let action = &denial["action"];
        let sign = match action {
            "eks-auth:AssumeRoleForPodIdentity" => return Symptom::bare(Sign::AgentFailed),
            "iam:CreateServiceLinkedRole" => return Symptom::bare(Sign::SpotRoleRefused),
            "sts:AssumeRoleWithWebIdentity" => return Symptom::bare(Sign::WebIdentityRefused),
            _ => sign_of(action, text),
        };
        let blocker = blocker(&text[denial.get_match().end()..end]);
        let [action, role, session, resource] = ["action", "role", "session", "resource"].map(part);
        Symptom::new(sign, Detail::Denial(Denial { action, role, session, resource, blocker }))
    };
    found.iter().zip(starts).map(symptom).collect()
}

/// Older EC2 errors name neither the caller nor the action, though the SDK may name the call.
pub fn bare_denial(text: &str) -> Option<Symptom> {
    BARE.is_match(text).then(|| {
        let name = OPERATION.captures_iter(text).last().map(|call| {
            let (_, [service, operation]) = call.extract();
            format!("{}:{operation}", service.to_ascii_lowercase())
        });
        let name = name
            .or_else(|| DOINGS.iter().find(|(words, _)| text.contains(words)).map(|(_, action)| action.to_string()));
        let sign = sign_of(name.as_deref().unwrap_or_default(), text);
        Symptom::new(sign, Detail::Denial(Denial { action: name, blocker: blocker(text), ..Denial::default() }))
    })
}

fn blocker(text: &str) -> Blocker {
    let Some(ending) = ENDING.captures(text) else { return Blocker::Unstated };
    match &ending["kind"] {
        "identity-based" if ending.name("explicit").is_none() => Blocker::NoAllow,
        "identity-based" | "session" | "sessions" => Blocker::OwnDeny,
        "permissions" | "permission" => Blocker::Boundary,
        "service control" | "resource control" => Blocker::Organization,
        "VPC endpoint" => Blocker::Endpoint,
        _ => Blocker::ResourcePolicy,
    }
}
