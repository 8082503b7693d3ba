//! The phrases by which Karpenter, its SDK and Kubernetes give a sign away.

use std::sync::LazyLock;

use regex::bytes::{self, RegexBuilder, RegexSet, RegexSetBuilder};

use crate::Sign;

/// Case is ignored. The first group that matches, if any, becomes the symptom's detail.
const PHRASES: &[(Sign, &str)] = &[
    (Sign::ImagePull, r#"(?:failed to pull(?: and unpack)?|back-off pulling) image "?([^\s"]*karpenter[^\s"]*)"#),
    (Sign::OutOfMemory, r"OOMKilled|runtime: out of memory"),
    (
        Sign::BadSettings,
        r"validating options|validating cli flags / env vars(?:, invalid ((?-i:[A-Z][A-Z_]+))\b)?|missing field, cluster-name|cluster endpoint URL is not valid|not a valid (?:cluster ?endpoint|CLUSTER_ENDPOINT)|Input parameter validation failed|parsing feature gates|flag provided but not defined|kubelet compatibility annotation",
    ),
    (Sign::ClusterNotFound, r"No cluster found for name: ([\w-]+)"),
    (Sign::NoZonalShift, r"Unable to find Cluster|Cluster not found in Zonal Shift"),
    (Sign::Panic, r"(?:Observed a panic|panic: runtime error)(?:.*\(in (\w+)\))?"),
    (Sign::ProbeFailing, r"(?:Liveness|Readiness) probe failed"),
    (Sign::KubernetesVersion, r"not compatia?ble with (?:K8s|kubernetes) version"),
    (
        Sign::KindNotServed,
        r#"no matches for kind "?\w+"? in version "?(karpenter\.[\w./]+\w)|no matches for (karpenter\.[\w./]+\w), Resource|complete list of server APIs: (karpenter\.[\w./]+\w)|resource \[(karpenter\.[\w.]+/\w+)/\w+\] isn't valid for cluster|no matches for kind "?(?:NodeClaim|NodePool|EC2NodeClass)"#,
    ),
    (
        Sign::UnknownField,
        r#"(?:NodePool|EC2NodeClass|NodeClaim).*strict decoding error: unknown field|label domain "karpenter\.k8s\.aws" is restricted"#,
    ),
    (Sign::ClaimInvalid, r#"NodeClaim\.karpenter\.sh "?[\w.-]+"? is invalid.*(?:is restricted|Unsupported value)"#),
    (Sign::ConversionFailed, r"conversion webhook for karpenter(?:.*(server rejected our request))?"),
    (Sign::ConversionLeftOver, r"karpenter\.[\w.]+.? is invalid.*spec\.conversion\.strategy: Required value"),
    (Sign::AdmissionFailed, r#"failed calling webhook "?([\w.-]*karpenter\.(?:sh|k8s\.aws))"#),
    (Sign::StoredVersionRefused, r"must appear in spec\.versions"),
    (Sign::StoredVersionUnreadable, r"convert CR from an invalid group/version: karpenter"),
    (
        Sign::ClaimRefused,
        r#"creating node ?claim.*?((?:admission webhook|failed calling webhook|ValidatingAdmissionPolicy|exceeded quota).*)"#,
    ),
    (
        Sign::ClassInvalid,
        r"((?:TagValidationFailed|UserDataSizeLimitExceeded|PlacementGroup(?:NotFound|ResolutionFailed)|(?:Invalid|Unsupported)KubeletConfiguration|User data is limited to|validating tags,).*)",
    ),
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
        r"The role with name (\S+) cannot be found|NoSuchEntity: Role (\S+) not found|value for roleName is invalid|at 'roleName' failed to satisfy",
    ),
    (Sign::UserDataRefused, r"parsing custom user ?data|invalid UserData"),
    (Sign::NodeConfigUnhandled, r"Unhandled unknown content-type \(application/node\.eks\.aws\)"),
    (
        Sign::TaintMissing,
        r"UnregisteredTaintNotFound|missing required startup taint, karpenter\.sh/unregistered|unregistered taint must be present",
    ),
    (Sign::NoImageFits, r"no instance types satisfy requirements of amis"),
    (Sign::KmsKey, r"Client\.InvalidKMSKey"),
    (Sign::NoSubnets, r"SubnetsNotFound|SubnetSelector did not match|no subnets (?:matched|exist given)"),
    (
        Sign::NoSecurityGroups,
        r"SecurityGroupsNotFound|SecurityGroupSelector did not match|no security groups (?:matched|exist given)",
    ),
    (
        Sign::NoImages,
        r"\bAMINotFound|UnsupportedAlias|AMISelector did not match|no amis exist given|InvalidAMIID|AMIAuthorizationFailure|Not authorized for images",
    ),
    (Sign::AliasUnresolved, r"failed to discover (?:any )?AMIs for alias"),
    (Sign::ClusterCidr, r"Failed to detect the cluster CIDR|ClusterCIDRResolutionFailed"),
    (Sign::ClassNotFound, r#"EC2NodeClass(?:es)?\.karpenter\.k8s\.aws "?([\w.-]+)"? not found"#),
    (
        Sign::ClassNotReady,
        r"no subnets found|no security groups found|NodeClassNotReady|node ?class(?:Ref)? (?:is )?not ready|Failed to resolve (?:AMIs|subnets|security groups|instance profile)|resolving node ?class readiness",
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
    (Sign::LaunchRefused, r"((?:FreeTierIneligible|AccountPendingVerification): .*)"),
    (Sign::Throttled, r"RequestLimitExceeded"),
    (
        Sign::LaunchFailing,
        r"launching (?:nodeclaim|machine)|Could not launch node|creating fleet|LaunchTemplateNotFound",
    ),
    (Sign::SyncWaiting, r"waiting on sync for extended duration"),
    (
        Sign::RemovalFailing,
        r"removing termination finalizer(?:.*(spec is immutable))?|failed terminating (?:instances|nodes while executing)|failed to delete launch template",
    ),
    (Sign::NoPodAddress, r"failed to assign an IP address to container"),
    (
        Sign::PoolRefused,
        r#"(NodePool(?:\.karpenter\.sh)? "?[\w.-]+"? is invalid.*|ValidationError\(NodePool.*|NodePool in version \S+ cannot be handled.*|webhook\.karpenter\.sh"? denied the request.*)"#,
    ),
    (
        Sign::ClassRefused,
        r#"(EC2NodeClass(?:\.karpenter\.k8s\.aws)? "?[\w.-]+"? is invalid.*|ValidationError\(EC2NodeClass.*|EC2NodeClass in version \S+ cannot be handled.*|webhook\.karpenter\.k8s\.aws"? denied the request.*)"#,
    ),
    (
        Sign::PodIgnored,
        r"(?:ignoring pod|failed to schedule pod).*?((?:matchFields is not supported|(?:using )?label \S+ is (?:restricted|not allowed)|label domain \S+ is restricted|getting persistent volume|failed to validate pvc|must define a storage class|no valid values found|Dynamic Resource Allocation).*)",
    ),
    (
        Sign::PodTooLarge,
        r"(no instance type (?:satisfied resources|has enough resources|which had|met|has the required offering)[^;]*|minValues requirement is not met[^;]*)",
    ),
    (
        Sign::PodVolumeElsewhere,
        r"(incompatible volume requirements[^;]*|volume node affinity conflict|didn't match PersistentVolume's node affinity)",
    ),
    (Sign::PodCannotSpread, r"(unsatisfiable topology constraint for [^;(]*)"),
    (
        Sign::PodUnmatched,
        r#"(did not tolerate [^;]*|label "?[\w./-]+"? does not have known values[^;]*|incompatible requirements, [^;]*)"#,
    ),
    (Sign::PodUnschedulable, r"((?:could not|failed to) schedule pod.*|\d+/\d+ nodes are available.*)"),
    (Sign::BudgetInvalid, r"detected disruption budget errors|invalid cron"),
    (
        Sign::TerminationStuck,
        r"(\d+ pods are waiting to be evicted|violates a PDB|AwaitingVolumeDetachment|Awaiting deletion of bound volumeattachments.*|FailedDraining.*|node is (?:deleting or )?marked for deletion|Deletion ?Timestamp.*karpenter\.sh/termination)",
    ),
    (
        Sign::DisruptionBlocked,
        r#"DisruptionBlocked|(pdb (?:\S+ )?prevents pod evictions(?: \(\S+\))?|pod (?:\S+ )?has "?karpenter\.sh/do-not-(?:disrupt|evict)"? annotation(?: \(\S+\))?|blocked through the "?karpenter\.sh/do-not-disrupt"? annotation|eviction does not support multiple PDBs.*|PDB \S+ is blocking evictions|not all pods would schedule.*|node isn't initialized|nominated for a pending pod)"#,
    ),
    (Sign::BudgetSpent, r"No allowed disruptions"),
    (Sign::ClaimWithoutNode, r"does not have an associated node|doesn't contain both a node and a nodeclaim"),
    (
        Sign::NodeSilent,
        r"Kubelet stopped posting node status|NodeStatusUnknown|status is now: NodeNotReady|\.(?:compute|ec2)\.internal +NotReady",
    ),
    (
        Sign::NeverRegistered,
        r"Node not registered with cluster|terminating due to (?:registration ttl|timeout)|registration timeout",
    ),
    (Sign::QueueNotFound, r"NonExistentQueue|QueueDoesNotExist|specified queue does not exist"),
];

const HARMLESS: &str = concat!(
    r"TLS handshake error from \S+ (?:EOF|.*connection reset by peer)|the object has been modified|context canceled|",
    r"DryRunOperation|parsing (?:interruption )?message|ParameterNotFound|nonexistent offering|would breach limits|",
    r"could not schedule pod|incompatible with (?:nodepool|provisioner)|",
    r"configured to not run on a Karpenter|attempting to acquire leader lease|initially creating lea(?:se lock|der election record).*already exists|offering price unknown|",
    r"failed while checking on-demand fallback|please correct found invalid values|failed to find offering for instance|",
    r"received more instances than requested|failed parsing pod deletion cost|failed looking up pod eviction reason|",
    r"awaiting nodeoverlay evaluation|applying nodeoverlays, nodepool \S+ is awaiting evaluation",
);

static ANY_PHRASE: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = PHRASES.iter().map(|(_, pattern)| *pattern).chain([HARMLESS]);
    RegexSetBuilder::new(patterns).unicode(false).case_insensitive(true).build().expect("built-in patterns are valid")
});
/// Compiled one by one, and only for the few that name something and have matched.
static GROUPS: [std::sync::OnceLock<bytes::Regex>; PHRASES.len()] =
    [const { std::sync::OnceLock::new() }; PHRASES.len()];

/// The signs whose phrases are in the text, each with what its first group holds, and whether a harmless phrase is.
pub fn find(text: &str) -> (Vec<(Sign, Option<String>)>, bool) {
    let matched = ANY_PHRASE.matches(text.as_bytes());
    let signs = matched.iter().filter(|index| *index < PHRASES.len()).map(|index| {
        let (sign, pattern) = PHRASES[index];
        let compile =
            || RegexBuilder::new(pattern).unicode(false).case_insensitive(true).build().expect("it is in the set");
        let mut groups = GROUPS[index].get_or_init(compile).captures_iter(text.as_bytes());
        let first = groups.find_map(|groups| groups.iter().skip(1).flatten().next());
        (sign, first.map(|group| String::from_utf8_lossy(group.as_bytes()).into_owned()))
    });
    (signs.collect(), matched.matched(PHRASES.len()))
}
