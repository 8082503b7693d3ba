//! Reads the signs out of one error's text, in either SDK's wording.

use std::sync::LazyLock;

use regex::{
    Regex,
    bytes::{self, RegexBuilder, RegexSet, RegexSetBuilder},
};

use super::{
    Clue, Sign,
    denial::{bare_denial, named_denials},
    host::{service_of_host, timeout_on},
};
use crate::text::{distinct, regex};

#[derive(Debug, PartialEq)]
pub enum Reading {
    Signs(Vec<Clue>),
    /// Healthy installs log it.
    Harmless,
    Unrecognised,
}

/// Case is ignored. The first group that matches, if any, is what the clue names.
const PHRASES: &[(Sign, &str)] = &[
    (Sign::ImagePull, r#"(?:failed to pull(?: and unpack)?|back-off pulling) image "?([^\s"]*karpenter[^\s"]*)"#),
    (Sign::OutOfMemory, r"OOMKilled|runtime: out of memory"),
    (
        Sign::BadSettings,
        r"validating options|missing field, cluster-name|cluster endpoint URL is not valid|not a valid (?:cluster ?endpoint|CLUSTER_ENDPOINT)|Input parameter validation failed|parsing feature gates|flag provided but not defined|kubelet compatibility annotation",
    ),
    (Sign::ClusterNotFound, r"No cluster found for name: ([\w-]+)|Unable to find Cluster"),
    (Sign::KubernetesVersion, r"not compatible with (?:K8s|kubernetes) version"),
    (
        Sign::KindNotServed,
        r#"no matches for kind "?\w+"? in version "?(karpenter\.[\w./]+\w)|no matches for (karpenter\.[\w./]+\w), Resource|no matches for kind "?(?:NodeClaim|NodePool|EC2NodeClass)"#,
    ),
    (
        Sign::UnknownField,
        r#"(?:NodePool|EC2NodeClass|NodeClaim).*strict decoding error: unknown field|label domain "karpenter\.k8s\.aws" is restricted"#,
    ),
    (Sign::ClaimInvalid, r#"NodeClaim\.karpenter\.sh "?[\w.-]+"? is invalid.*(?:is restricted|Unsupported value)"#),
    (Sign::ConversionFailed, r"conversion webhook for karpenter"),
    (Sign::AdmissionFailed, r#"failed calling webhook "?([\w.-]*karpenter\.(?:sh|k8s\.aws))"#),
    (Sign::StoredVersionRefused, r"must appear in spec\.versions|convert CR from an invalid group/version: karpenter"),
    (Sign::NoCredentials, r"NoCredentialProviders|no EC2 IMDS role found"),
    (
        Sign::NoRegion,
        r"ec2imds: GetRegion|unable to determine region|get region from metadata server|metadata server's region API|Missing ?Region",
    ),
    (
        Sign::CredentialsRejected,
        r"validate the provided access credentials|security token included in the request is (?:invalid|expired)",
    ),
    (Sign::WebIdentityRefused, r"Not authorized to perform:? sts:AssumeRoleWithWebIdentity"),
    (Sign::NoOidcProvider, r"No OpenIDConnect provider found|Incorrect token audience"),
    (Sign::PodIdentityRefused, r"EKS does not have permissions to assume the associated role"),
    (Sign::NoAssociation, r"has no service account role association"),
    (Sign::AgentFailed, r"(?:169\.254\.170\.23|fd00:ec2::23).{0,120}(?:dial tcp|timeout|refused|deadline exceeded)"),
    (
        Sign::AuthCheckFailed,
        r"(RunInstances|CreateFleet|CreateLaunchTemplate)AuthCheckFailed|(?:unauthorized|n't authorized) to call (?:ec2:)?(\w+)",
    ),
    (Sign::SpotRoleRefused, r"ServiceLinkedRoleCreationNotPermitted|SpotSLRCreationFailed"),
    (
        Sign::PricingFailed,
        r"on-demand pricing|spot pricing|updating pricing|providers\.pricing|controller\.pricing|operation error Pricing",
    ),
    (
        Sign::NodeUnauthorized,
        r"(?:Unable to register node|Attempting to register node|Failed to contact API server).{0,200}Unauthorized",
    ),
    (Sign::CniDenied, r"failed to call (ec2:\w+) due to missing permissions|MissingIAMPermissions"),
    (Sign::CniDown, r#"failed to connect service "?:50051|cni plugin not initialized"#),
    (
        Sign::ProfileInvalid,
        r"Value \(([^)\s]+)\) for parameter iamInstanceProfile\.name is invalid|iamInstanceProfile\.name is invalid|InstanceProfileNameInvalid|Invalid IAM Instance Profile",
    ),
    (
        Sign::RoleNotFound,
        r"The role with name (\S+) cannot be found|value for roleName is invalid|at 'roleName' failed to satisfy",
    ),
    (Sign::KmsKey, r"Client\.InvalidKMSKey"),
    (Sign::NoSubnets, r"SubnetsNotFound|SubnetSelector did not match|no subnets (?:matched|exist given)"),
    (
        Sign::NoSecurityGroups,
        r"SecurityGroupsNotFound|SecurityGroupSelector did not match|no security groups (?:matched|exist given)",
    ),
    (
        Sign::NoImages,
        r"\bAMINotFound|UnsupportedAlias|AMISelector did not match|no amis exist given|InvalidAMIID\.(?:NotFound|Malformed)",
    ),
    (Sign::AliasUnresolved, r"failed to discover (?:any )?AMIs for alias"),
    (Sign::ClusterCidr, r"Failed to detect the cluster CIDR|ClusterCIDRResolutionFailed"),
    (Sign::ClassNotFound, r#"EC2NodeClass(?:es)?\.karpenter\.k8s\.aws "?([\w.-]+)"? not found"#),
    (
        Sign::ClassNotReady,
        r"no subnets found|no security groups found|NodeClassNotReady|node ?class (?:is )?not ready|Failed to resolve (?:AMIs|subnets|security groups|instance profile)|resolving node ?class readiness",
    ),
    (Sign::NoReadyPool, r"no (?:dynamic )?nodepools found|nodepool,? not ready"),
    (
        Sign::PoolLimit,
        r#"exceed limits for nodepool:? (?:"([\w.-]+)|\(NodePool=([\w.-]+))?|node limits have been exhausted"#,
    ),
    (Sign::PoolEmpty, r"requirements filtered out all(?:.*?NodePool=([\w.-]+))?|NoCompatibleInstanceTypes"),
    (Sign::CrossVpc, r"belong to different networks|SecurityGroupSubnetVPCMismatch"),
    (
        Sign::Quota,
        r"(VcpuLimitExceeded|MaxSpotInstanceCountExceeded|MaxFleetCountExceeded|InstanceLimitExceeded|SpotQuotaExceeded|FleetQuotaExceeded)",
    ),
    (Sign::SubnetFull, r"InsufficientFreeAddressesInSubnet(?:[^;]*?(subnet-[0-9a-f]+))?"),
    (
        Sign::NoCapacity,
        r"InsufficientInstanceCapacity|UnfulfillableCapacity|insufficient capacity|all requested instance types were unavailable|ReservationCapacityExceeded",
    ),
    (Sign::LaunchFailing, r"launching (?:nodeclaim|machine)|Could not launch node|creating fleet"),
    (Sign::QueueNotFound, r"NonExistentQueue|QueueDoesNotExist|specified queue does not exist"),
];

const HARMLESS: &str = concat!(
    r"TLS handshake error from \S+ (?:EOF|.*connection reset by peer)|the object has been modified|context canceled|",
    r"DryRunOperation|parsing message|ParameterNotFound|nonexistent offering|would breach limits|",
    r"could not schedule pod|incompatible with (?:nodepool|provisioner)|failed to assign an IP address|",
    r"configured to not run on a Karpenter|attempting to acquire leader lease",
);

static ANY_PHRASE: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = PHRASES.iter().map(|(_, pattern)| *pattern).chain([HARMLESS]);
    RegexSetBuilder::new(patterns).unicode(false).case_insensitive(true).build().expect("built-in patterns are valid")
});
/// Compiled one by one, and only for the few that name something and have matched.
static NAMES: [std::sync::OnceLock<bytes::Regex>; PHRASES.len()] =
    [const { std::sync::OnceLock::new() }; PHRASES.len()];
static DIAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r#"https://(?<host>[^/ ":]+)[^ ]* (?:dial tcp:? ?(?<address>\[[^ ]*\]|[^ :]*)(?::[0-9]+)?:? ?"#,
        r"(?:i/o timeout|connect: )|net/http: (?:TLS handshake timeout|request canceled)|context deadline exceeded)",
        r#"|Connect timeout on endpoint URL: "?https://(?<cli>[^/ ":]+)"#,
    ))
});
static LOOKUP: LazyLock<Regex> = LazyLock::new(|| regex(r"lookup (?<host>[^ :]+)(?: on [^ ]+)?:"));
static MISSING_SERVICE: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"https://([^. /]+)\.([^. /]+)\.svc.*?(?:service "?[^ "]+"? not found|no service port)"#));
static UNALLOWED: LazyLock<Regex> = LazyLock::new(|| regex(r"(ec2:[A-Za-z]+) permission is not allowed"));

/// `text` is on one line.
pub fn classify(text: &str) -> Reading {
    let matched = ANY_PHRASE.matches(text.as_bytes());
    let mut clues: Vec<Clue> =
        matched.iter().filter(|index| *index < PHRASES.len()).map(|index| phrase(index, text)).collect();
    let has = |clues: &[Clue], sign| clues.iter().any(|clue: &Clue| clue.sign == sign);

    if has(&clues, Sign::ConversionFailed) {
        let service = MISSING_SERVICE.captures(text).map(|url| format!("{}/{}", &url[2], &url[1]));
        clues.extend(service.map(|service| Clue::new(Sign::ConversionMisdirected, Some(&service))));
    }
    if !has(&clues, Sign::ImagePull) {
        clues.extend(network_failures(text));
    }
    clues.extend(named_denials(text));
    if let Some(action) = UNALLOWED.captures(text).filter(|_| !has(&clues, Sign::Denied)) {
        clues.push(Clue { denial: Some(Default::default()), ..Clue::new(Sign::Denied, Some(&action[1])) });
    }
    if clues.iter().all(|clue| clue.sign.is_wrapper()) {
        clues.extend(bare_denial(text));
    }
    // GovCloud has no pricing endpoint, and says so as if the credentials were at fault.
    if has(&clues, Sign::PricingFailed) {
        clues.retain(|clue| clue.sign != Sign::CredentialsRejected && *clue != bare_pricing());
    }
    // A failure to schedule or launch is the outermost wrapper of all.
    for outer in [|sign: Sign| sign == Sign::LaunchFailing, |sign| sign == Sign::PricingFailed, Sign::is_wrapper] {
        if !clues.iter().all(|clue| outer(clue.sign)) {
            clues.retain(|clue| !outer(clue.sign));
        }
    }
    match clues {
        clues if clues.iter().all(|clue| clue.sign.is_wrapper()) && matched.matched(PHRASES.len()) => Reading::Harmless,
        clues if clues.is_empty() => Reading::Unrecognised,
        clues => Reading::Signs(distinct(clues)),
    }
}

fn bare_pricing() -> Clue {
    Clue { denial: Some(Default::default()), ..Clue::new(Sign::Denied, None) }
}

fn phrase(index: usize, text: &str) -> Clue {
    let (sign, pattern) = PHRASES[index];
    let compile =
        || RegexBuilder::new(pattern).unicode(false).case_insensitive(true).build().expect("it is in the set");
    let groups = NAMES[index].get_or_init(compile).captures_iter(text.as_bytes());
    let name = groups.filter_map(|groups| groups.iter().skip(1).flatten().next()).next();
    Clue::new(sign, name.map(|name| String::from_utf8_lossy(name.as_bytes())).as_deref())
}

fn network_failures(text: &str) -> impl Iterator<Item = Clue> {
    let timeouts = DIAL.captures_iter(text).filter_map(|dial| {
        let host = dial.name("host").or(dial.name("cli"))?.as_str();
        Some((timeout_on(dial.name("address").map_or("", |address| address.as_str())), host))
    });
    let lookups =
        LOOKUP.captures_iter(text).filter_map(|lookup| Some((Sign::LookupFailed, lookup.name("host")?.as_str())));
    timeouts
        .chain(lookups)
        .filter(|(_, host)| service_of_host(host).is_some())
        .map(|(sign, host)| Clue::new(sign, Some(host)))
}
