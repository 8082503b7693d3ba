"""How far each running instance gets on its way to being a Ready node."""

import base64

from .. import ACCOUNT, REGION
from ..account import Account
from ..protocol import Json
from .compute import Compute
from .hosts import is_reachable
from .iam import Iam, Permission, Session

INTERFACE = f"arn:aws:ec2:{REGION}:{ACCOUNT}:network-interface/new"
CNI_REPOSITORY = f"arn:aws:ecr:{REGION}:{ACCOUNT}:repository/amazon-k8s-cni"
TO_START_THE_CNI = [
    Permission("ecr:GetAuthorizationToken"),
    Permission("ecr:BatchGetImage", CNI_REPOSITORY),
    Permission("ec2:DescribeNetworkInterfaces"),
    Permission("ec2:CreateNetworkInterface", INTERFACE),
    Permission("ec2:AttachNetworkInterface", INTERFACE),
    Permission("ec2:AssignPrivateIpAddresses", INTERFACE),
]


def machines(account: Account, compute: Compute, iam: Iam) -> list[Json]:
    """The shape of each is `Machine` in the Rust rig, which also asks whether the cluster accepts the role."""
    network = account.wanted["network"]
    has_registry = all(is_reachable(service, network) for service in ("ecr.api", "ecr.dkr", "s3"))
    of_role: dict[str, tuple[bool, bool]] = {}
    found = []
    for instance in (each for each in compute.instances.values() if each["State"]["Name"] == "running"):
        role = account.role_in_profile(instance["IamInstanceProfile"]["Arn"].rpartition("/")[2]) or ""
        if role not in of_role:
            of_role[role] = _rights(iam, role)
        may_boot, may_run_cni = of_role[role]
        found.append(
            {
                "id": instance["InstanceId"],
                "address": instance["PrivateIpAddress"],
                "zone": instance["Placement"]["AvailabilityZone"],
                "role": role,
                "reaches_api_server": may_boot and _finds_the_cluster(account, compute, instance),
                # The node group's nodes pulled their images long ago.
                "cni_works": may_run_cni and (has_registry or instance["InstanceId"] not in compute.launched_with),
            }
        )
    return found


def _rights(iam: Iam, role: str) -> tuple[bool, bool]:
    """Whether the role lets the kubelet start, and whether it lets the CNI."""
    session = Session(role, "instance")
    has_credentials = iam.trusts(role, "ec2.amazonaws.com", "sts:AssumeRole")
    may_boot = has_credentials and not iam.refusal(session, Permission("ec2:DescribeInstances"))
    return may_boot, not any(iam.refusal(session, each) for each in TO_START_THE_CNI)


def _finds_the_cluster(account: Account, compute: Compute, instance: Json) -> bool:
    data = compute.launched_with.get(instance["InstanceId"], {})
    user_data = base64.b64decode(data.get("UserData", "")).decode()
    # The only image is AL2023, which reads a NodeConfig and nothing else.
    is_configured = "kind: NodeConfig" in user_data and account.wanted["eks"]["endpoint"] in user_data
    is_admitted = account.ids["security_group"] in [group["GroupId"] for group in instance["SecurityGroups"]]
    hangs = account.wanted["launches"]["boot_hangs"]
    has_metadata = data.get("MetadataOptions", {}).get("HttpEndpoint") != "disabled"
    boots = has_metadata and is_configured and not hangs
    return boots and is_admitted and is_reachable("ec2", account.wanted["network"])
