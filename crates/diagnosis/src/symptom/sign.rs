use crate::Area;

macro_rules! signs {
    ($($(#[$doc:meta])* $name:ident: $area:ident, $words:literal;)+) => {
        /// A kind of symptom.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

signs! {
    CrashLoop: Controller, "the controller is crash-looping";
    ControllerUnready: Controller, "the controller is not ready";
    ControllerPending: Controller, "a controller replica is Pending";
    /// Names the image.
    ImagePull: Controller, "the image cannot be pulled";
    OutOfMemory: Controller, "the controller ran out of memory";
    BadSettings: Controller, "the controller refuses its settings";
    /// Names the cluster.
    ClusterNotFound: Controller, "EKS knows no such cluster";
    KubernetesVersion: Controller, "the Kubernetes version is refused";
    Unrecognised: Controller, "an error of no known kind";

    /// Names the API version.
    KindNotServed: Crds, "an API is not served";
    UnknownField: Crds, "a field is unknown to its CRD";
    ClaimInvalid: Crds, "the NodeClaim CRD refuses Karpenter's claims";
    /// Names the Service, as `namespace/name`.
    ConversionMisdirected: Crds, "the conversion webhook's Service is missing";
    ConversionFailed: Crds, "the conversion webhook fails";
    /// Names the webhook.
    AdmissionFailed: Crds, "an admission webhook fails";
    StoredVersionRefused: Crds, "a CRD upgrade was refused over stored versions";

    NoCredentials: Identity, "the controller finds no AWS credentials";
    NoRegion: Identity, "the controller cannot find its region";
    CredentialsRejected: Identity, "AWS rejects the controller's credentials";
    WebIdentityRefused: Identity, "sts:AssumeRoleWithWebIdentity is refused";
    NoOidcProvider: Identity, "STS finds no OIDC provider for the token";
    PodIdentityRefused: Identity, "EKS may not assume the associated role";
    NoAssociation: Identity, "EKS finds no association for the pod";
    AgentFailed: Identity, "the Pod Identity agent gives no credentials";

    /// Names the action, unless an old EC2 error hides it.
    Denied: Permissions, "a call is denied";
    /// Names the call that was tried.
    AuthCheckFailed: Permissions, "Karpenter's launch dry run is refused";
    SpotRoleRefused: Permissions, "the Spot service-linked role cannot be created";

    /// Names the host, as do the next three.
    PublicTimeout: Network, "calls to a public address time out";
    PrivateTimeout: Network, "calls to a private address time out";
    Timeout: Network, "calls time out";
    LookupFailed: Network, "a name cannot be resolved";
    DnsDown: Network, "cluster DNS has no ready pod";
    PricingFailed: Network, "prices cannot be refreshed";

    Unregistered: Nodes, "a launched node has not joined";
    NodeNotReady: Nodes, "a node stays NotReady";
    /// Names Karpenter's reason.
    Uninitialized: Nodes, "a node does not initialize";
    NodeUnauthorized: Nodes, "the API server refuses a kubelet";
    /// Names the action.
    CniDenied: Nodes, "the VPC CNI is denied";
    CniDown: Nodes, "the VPC CNI is not up";
    /// Names the profile.
    ProfileInvalid: Nodes, "EC2 refuses the instance profile";
    /// Names the role.
    RoleNotFound: Nodes, "IAM finds no such role";
    KmsKey: Nodes, "instances die over their volume's key";

    NoSubnets: Provisioning, "no subnet is selected";
    NoSecurityGroups: Provisioning, "no security group is selected";
    NoImages: Provisioning, "no image is selected";
    AliasUnresolved: Provisioning, "the AMI alias does not resolve";
    ClusterCidr: Provisioning, "the cluster CIDR cannot be detected";
    ClassNotReady: Provisioning, "an EC2NodeClass is not ready";
    /// Names the class.
    ClassNotFound: Provisioning, "an EC2NodeClass is not found";
    NoReadyPool: Provisioning, "no NodePool is ready";
    /// Names the pool, as does the next.
    PoolLimit: Provisioning, "pods exceed a NodePool's limits";
    PoolEmpty: Provisioning, "a NodePool admits no instance type";
    CrossVpc: Provisioning, "a launch mixes two VPCs";
    /// Names EC2's code.
    Quota: Provisioning, "launches hit an EC2 quota";
    /// Names the subnet.
    SubnetFull: Provisioning, "a subnet has no free address";
    NoCapacity: Provisioning, "EC2 has no capacity";
    LaunchFailing: Provisioning, "launches keep failing";
    PodsPending: Provisioning, "pods wait for a node";

    QueueNotFound: Interruption, "the interruption queue is not found";
}

impl Sign {
    pub fn is_timeout(self) -> bool {
        matches!(self, Self::PublicTimeout | Self::PrivateTimeout | Self::Timeout)
    }

    pub fn is_network(self) -> bool {
        self.is_timeout() || self == Self::LookupFailed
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
        )
    }

    /// Follows from almost any fault that stops provisioning.
    pub fn is_stall(self) -> bool {
        use Sign::*;
        matches!(self, ClassNotReady | NoReadyPool | PoolLimit | PoolEmpty | LaunchFailing | PodsPending)
    }

    /// One line proves it. The others also occur as blips in healthy installs, and have to recur.
    pub fn counts_at_once(self) -> bool {
        use Sign::*;
        matches!(
            self,
            Denied
                | SpotRoleRefused
                | Quota
                | SubnetFull
                | CrossVpc
                | QueueNotFound
                | BadSettings
                | ClusterNotFound
                | CniDenied
                | StoredVersionRefused
                | ClaimInvalid
                | ConversionMisdirected
                | PricingFailed
                | KubernetesVersion
        )
    }
}
