//! The node labels that Karpenter knows without being told of them.

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
/// A label like any other, until Karpenter 1.16 sets it by itself.
pub const GPU_PRESENT: &str = "nvidia.com/gpu.present";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const ARCHITECTURE: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const ON_DEMAND: &str = "on-demand";
pub const SPOT: &str = "spot";
pub const RESERVED: &str = "reserved";
pub const POOL: &str = "karpenter.sh/nodepool";
pub const CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub const INSTANCE_PREFIX: &str = "karpenter.k8s.aws/instance-";

/// What follows the prefix in the labels that the catalogue holds, or that a type's name gives.
const OF_THE_CATALOGUE: [&str; 21] = [
    "accelerator-count",
    "accelerator-manufacturer",
    "accelerator-name",
    "capability-flex",
    "category",
    "cpu",
    "cpu-manufacturer",
    "cpu-sustained-clock-speed-mhz",
    "ebs-bandwidth",
    "encryption-in-transit-supported",
    "family",
    "generation",
    "gpu-count",
    "gpu-manufacturer",
    "gpu-memory",
    "gpu-name",
    "hypervisor",
    "local-nvme",
    "memory",
    "size",
    "tenancy",
];

/// Their values come from tables inside Karpenter, or from AWS resources that the model is not given.
const HIDDEN: [&str; 8] = [
    "karpenter.k8s.aws/capacity-reservation-id",
    "karpenter.k8s.aws/capacity-reservation-interruptible",
    "karpenter.k8s.aws/capacity-reservation-type",
    "karpenter.k8s.aws/instance-network-bandwidth",
    "karpenter.k8s.aws/placement-group-id",
    "karpenter.k8s.aws/placement-group-partition",
    "node.kubernetes.io/windows-build",
    ZONE_ID,
];

pub fn is_hidden(key: &str) -> bool {
    HIDDEN.contains(&key)
}

/// Karpenter's manual lists [`CLASS`] too, and no release has it.
pub fn is_well_known(key: &str) -> bool {
    [ZONE, REGION, ARCHITECTURE, OS, INSTANCE_TYPE, CAPACITY_TYPE, POOL].contains(&key)
        || key.strip_prefix(INSTANCE_PREFIX).is_some_and(|name| OF_THE_CATALOGUE.contains(&name))
        || is_hidden(key)
}

/// Karpenter reads each older name of a label as the stable one.
pub fn stable(key: &str) -> &str {
    match key {
        "failure-domain.beta.kubernetes.io/zone" | "topology.ebs.csi.aws.com/zone" => ZONE,
        "failure-domain.beta.kubernetes.io/region" => REGION,
        "beta.kubernetes.io/arch" => ARCHITECTURE,
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        _ => key,
    }
}

/// Those that follow from an instance type.
pub fn of_types() -> impl Iterator<Item = String> {
    let prefixed = OF_THE_CATALOGUE.iter().map(|name| format!("{INSTANCE_PREFIX}{name}"));
    prefixed.chain([INSTANCE_TYPE.into(), ARCHITECTURE.into()])
}
