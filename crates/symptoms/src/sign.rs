use crate::Area;

macro_rules! signs {
    ($($(#[$doc:meta])* $name:ident: $area:ident, $words:literal;)+) => {
        /// A kind of symptom.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Sign { $($(#[$doc])* $name),+ }

        impl Sign {
            /// Where it shows, which need not be where its cause is.
            pub fn area(self) -> Area {
                match self { $(Self::$name => Area::$area),+ }
            }

            pub fn words(self) -> &'static str {
                match self { $(Self::$name => $words),+ }
            }
        }
    };
}

// Each sign comes before those that may follow from it. Symptoms are explained in this order, so that the deepest one
// names the cause and takes the rest with it.
signs! {
    CniDenied: Nodes, "the VPC CNI is denied";
    DnsDown: Network, "cluster DNS has no ready pod";
    /// Names the proxy, where the error does.
    ProxyFailed: Network, "the proxy does not pass calls on";
    CertificateUntrusted: Network, "a certificate is not trusted";
    PublicTimeout: Network, "calls to a public address time out";
    PrivateTimeout: Network, "calls to a private address time out";
    LookupFailed: Network, "a name cannot be resolved";
    Timeout: Network, "calls time out";

    ImagePull: Controller, "the image cannot be pulled";
    ControllerPending: Controller, "a controller replica is Pending";
    OutOfMemory: Controller, "the controller ran out of memory";
    BadSettings: Controller, "the controller refuses its settings";
    /// Names the cluster.
    ClusterNotFound: Controller, "EKS knows no such cluster";
    NoZonalShift: Controller, "the cluster is not set up for zonal shift";
    KubernetesVersion: Controller, "the Kubernetes version is refused";
    Forbidden: Controller, "Kubernetes forbids a request";

    /// Names the API version.
    KindNotServed: Crds, "an API is not served";
    UnknownField: Crds, "a field is unknown to its CRD";
    ClaimInvalid: Crds, "the NodeClaim CRD refuses Karpenter's claims";
    /// Names the Service, as `namespace/name`.
    ConversionMisdirected: Crds, "the conversion webhook's Service is missing";
    ConversionLeftOver: Crds, "a CRD upgrade was refused over a conversion webhook";
    StoredVersionRefused: Crds, "a CRD upgrade was refused over stored versions";
    StoredVersionUnreadable: Crds, "stored objects cannot be read";
    /// Names the webhook.
    AdmissionFailed: Crds, "an admission webhook fails";
    ConversionFailed: Crds, "the conversion webhook fails";

    NoAssociation: Identity, "EKS finds no association for the pod";
    AgentFailed: Identity, "the Pod Identity agent gives no credentials";
    PodIdentityRefused: Identity, "EKS may not assume the associated role";
    NoOidcProvider: Identity, "STS finds no OIDC provider for the token";
    WebIdentityRefused: Identity, "sts:AssumeRoleWithWebIdentity is refused";
    NoCredentials: Identity, "the controller finds no AWS credentials";
    NoRegion: Identity, "the controller cannot find its region";
    CredentialsRejected: Identity, "AWS rejects the controller's credentials";

    Denied: Permissions, "a call is denied";
    SpotRoleRefused: Permissions, "the Spot service-linked role cannot be created";
    /// Names the call that was tried.
    AuthCheckFailed: Permissions, "Karpenter's launch dry run is refused";

    NoLeader: Controller, "no replica leads";
    /// Names the function.
    Panic: Controller, "the controller panics";

    UserDataRefused: Nodes, "Karpenter cannot parse a class's user data";
    NodeConfigUnhandled: Nodes, "cloud-init does not know a NodeConfig";
    TaintMissing: Nodes, "a node has joined without the taint karpenter.sh/unregistered";
    /// Each of these two has the meaning of the console's words.
    BootMisconfigured: Nodes, "a node's console shows that its boot failed";
    BootCutOff: Nodes, "a node's console shows that its calls to AWS fail";
    /// Names the role.
    RoleNotFound: Nodes, "IAM finds no such role";
    /// Names the profile.
    ProfileInvalid: Nodes, "EC2 refuses the instance profile";
    KmsKey: Nodes, "instances die over their volume's key";
    NodeUnauthorized: Nodes, "the API server refuses a kubelet";
    CniDown: Nodes, "the VPC CNI is not up";
    /// Names Karpenter's reason.
    Uninitialized: Nodes, "a node does not initialize";
    /// Names Karpenter's reason.
    RegistrationHeld: Nodes, "Karpenter does not register a node that has joined";
    Unregistered: Nodes, "a launched node has not joined";
    NodeNotReady: Nodes, "a node stays NotReady";

    /// Names the class.
    ClassNotFound: Provisioning, "an EC2NodeClass is not found";
    ClassInvalid: Provisioning, "an EC2NodeClass is invalid";
    NoSubnets: Provisioning, "no subnet is selected";
    NoSecurityGroups: Provisioning, "no security group is selected";
    CrossVpc: Provisioning, "a launch mixes two VPCs";
    NoImages: Provisioning, "no image is selected";
    NoImageFits: Provisioning, "no image suits the instance types";
    AliasUnresolved: Provisioning, "the AMI alias does not resolve";
    ClusterCidr: Provisioning, "the cluster CIDR cannot be detected";
    ClaimRefused: Provisioning, "new NodeClaims are refused";
    /// Names EC2's code.
    Quota: Provisioning, "launches hit an EC2 quota";
    /// Names the subnet.
    SubnetFull: Provisioning, "a subnet has no free address";
    LaunchRefused: Provisioning, "EC2 refuses launches";
    Throttled: Provisioning, "EC2 throttles the controller";
    NoCapacity: Provisioning, "EC2 has no capacity";
    /// Names the pool, as does the next.
    PoolEmpty: Provisioning, "a NodePool admits no instance type";
    PoolLimit: Provisioning, "pods exceed a NodePool's limits";
    LaunchFailing: Provisioning, "launches keep failing";
    ClassNotReady: Provisioning, "an EC2NodeClass is not ready";
    PoolNotReady: Provisioning, "a NodePool is not ready";
    NoReadyPool: Provisioning, "no NodePool is ready";
    /// Names the condition.
    UnknownCondition: Provisioning, "a condition of no known kind fails";

    NoPodAddress: Nodes, "pods get no address";
    PoolRefused: Provisioning, "the API server refuses a NodePool";
    ClassRefused: Provisioning, "the API server refuses an EC2NodeClass";
    /// Each of these six has Karpenter's words.
    PodIgnored: Scheduling, "Karpenter ignores a pod";
    PodTooLarge: Scheduling, "no instance type holds a pod";
    PodVolumeElsewhere: Scheduling, "no pool reaches a pod's volume";
    PodCannotSpread: Scheduling, "a pod's spread or affinity cannot be met";
    PodUnmatched: Scheduling, "no pool matches a pod";
    PodUnschedulable: Scheduling, "a pod cannot be scheduled";
    BudgetInvalid: Disruption, "a disruption budget does not parse";
    /// It has Karpenter's words.
    TerminationStuck: Disruption, "a node's termination waits";
    BudgetSpent: Disruption, "a budget allows no disruption";
    ClaimWithoutNode: Disruption, "a claim has no node";
    /// It has Karpenter's words, where they are of a known kind.
    DisruptionBlocked: Disruption, "a node cannot be disrupted";
    NodeSilent: Nodes, "a node has stopped reporting";
    NeverRegistered: Nodes, "a launched node did not join in time";

    QueueNotFound: Interruption, "the interruption queue is not found";
    PricingFailed: Network, "prices cannot be refreshed";
    RemovalFailing: Nodes, "the removal of a node keeps failing";
    Unrecognised: Controller, "an error of no known kind";
    ProbeFailing: Controller, "the controller fails its probes";
    CrashLoop: Controller, "the controller is crash-looping";
    ControllerUnready: Controller, "the controller is not ready";

    PodsPending: Provisioning, "pods wait for a node";
    ClaimUnlaunched: Provisioning, "a NodeClaim is never launched";
    SyncWaiting: Provisioning, "Karpenter waits for its view of the cluster to sync";
}

impl Sign {
    pub fn is_timeout(self) -> bool {
        matches!(self, Self::PublicTimeout | Self::PrivateTimeout | Self::Timeout)
    }

    pub fn is_network(self) -> bool {
        self.is_timeout() || self == Self::LookupFailed
    }

    pub fn is_on_a_console(self) -> bool {
        matches!(self, Self::BootMisconfigured | Self::BootCutOff)
    }

    pub fn is_about_credentials(self) -> bool {
        self.area() == Area::Identity
    }

    /// Karpenter's outer wording, which says nothing once the same line gives the error inside it.
    pub fn is_wrapper(self) -> bool {
        use Sign::*;
        matches!(
            self,
            NoCredentials
                | PricingFailed
                | AliasUnresolved
                | ClusterCidr
                | AuthCheckFailed
                | ClassNotReady
                | NoCapacity
                | LaunchFailing
                | ConversionFailed
                | CniDown
                | ClaimRefused
                | PoolRefused
                | ClassRefused
                | RemovalFailing
                | NoZonalShift
        )
    }

    /// It follows from almost any fault that stops provisioning.
    pub fn is_stall(self) -> bool {
        use Sign::*;
        matches!(self, ClassNotReady | PoolNotReady | NoReadyPool | PoolLimit | PoolEmpty | LaunchFailing)
            || self.says_only_that_nothing_happens()
    }

    /// These are explained last, after even the symptoms that have no known cause.
    pub fn says_only_that_nothing_happens(self) -> bool {
        self >= Self::PodsPending
    }

    /// Healthy clusters say these in passing, and only somebody's pasting them shows that they last.
    pub fn counts_only_if_pasted(self) -> bool {
        self.area().is_advisory() || matches!(self, Self::NodeSilent | Self::NeverRegistered)
    }

    /// One line proves it. The others also occur as blips in healthy installs, and have to recur.
    pub fn counts_at_once(self) -> bool {
        use Sign::*;
        matches!(
            self,
            Denied
                | Forbidden
                | SpotRoleRefused
                | Quota
                | SubnetFull
                | CrossVpc
                | QueueNotFound
                | BadSettings
                | ClusterNotFound
                | NoZonalShift
                | CniDenied
                | StoredVersionRefused
                | StoredVersionUnreadable
                | ClaimInvalid
                | ClaimRefused
                | ClassInvalid
                | UserDataRefused
                | NoImageFits
                | LaunchRefused
                | ConversionMisdirected
                | PricingFailed
                | KubernetesVersion
        )
    }
}
