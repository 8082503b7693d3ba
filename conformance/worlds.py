"""Broken clusters and working look-alikes, for the acceptance runner's `--cases`.

Each has the symptom of the public report named beside it: `aws#N` is aws/karpenter-provider-aws, and `core#N` is
kubernetes-sigs/karpenter. Where a report settles no cause, the case picks one that fits. The log lines are written
for these cases, and the verdicts are model-labelled.
"""

from aws import ACCOUNT, REGION
from case import api_error, case, denied, no_credentials, unreachable
from world import CONTROLLER, NODE, SYSTEM, allow, log_line, mapping, policy, role_arn

POD = "eks-demo-karpenter--0b1c2d3e-1111-2222-3333-444455556666"
BY_SCP = "with an explicit deny in a service control policy"
NO_ALIAS = "getting amis, getting AMI queries, failed to discover any AMIs for alias"


def refused_launch(action, resource, ending=""):
    text = denied(CONTROLLER, POD, action, f"arn:aws:ec2:{REGION}:{ACCOUNT}:{resource}/*", ending)
    return f"launching nodeclaim, creating instance, with fleet error(s), UnauthorizedOperation: {text}"


def statements(w):
    return w.roles[CONTROLLER].custom["Statement"]


@case("ControllerPolicyScopeMismatch", mentions=("spot-instances-request",))
def own_spot_requests_cannot_be_tagged(w):  # core#1713
    w.capacity_types = ["spot"]
    for statement in statements(w):
        if "CreateTags" in str(statement["Action"]) and isinstance(statement["Resource"], list):
            statement["Resource"] = [arn for arn in statement["Resource"] if "spot-instances" not in arn]
    w.logs(refused_launch("ec2:CreateTags", "spot-instances-request"), "nodeclaim.lifecycle")


@case("InterruptionQueueNotFound")
def own_the_guide_names_a_queue_that_was_never_made(w):  # core#1799
    w.use_version("1.2.1", "v1.14.1", "policies/v1.2.8")
    w.queue = None
    w.crashes(
        "panic: AWS.SimpleQueueService.NonExistentQueue: The specified queue does not exist.\n\ngoroutine 1 [running]:"
    )


@case("PermissionsBoundaryDenies", mentions=("eks:DescribeCluster",))
def own_a_boundary_behind_the_cluster_cidr(w):  # aws#7719
    w.env["CLUSTER_ENDPOINT"] = f"https://0123456789ABCDEF0123456789ABCDEF.gr7.{REGION}.eks.amazonaws.com"
    w.roles[CONTROLLER].boundary = policy(allow(["ec2:*", "iam:*", "ssm:*", "sqs:*", "pricing:*"]))
    w.class_conditions = {"ValidationSucceeded": ("False", "ClusterCIDRResolutionFailed")}
    w.logs("failed to detect the cluster CIDR")


@case("NodeRoleNotAuthorized", mentions=("system:nodes",))
def own_a_mapping_without_groups(w):  # aws#6973
    w.auth_mode, w.claim = "CONFIG_MAP", "unregistered"
    w.aws_auth.append({key: value for key, value in mapping(role_arn(NODE)).items() if key != "groups"})


@case("ClusterEndpointMismatch")
def own_the_url_of_the_cluster_before_it_was_recreated(w):  # aws#7558
    w.env["CLUSTER_ENDPOINT"] = f"https://FEDCBA9876543210FEDCBA9876543210.gr7.{REGION}.eks.amazonaws.com"
    w.claim = "unregistered"


@case("DnsBootstrapDeadlock")
def own_coredns_is_gone_with_its_node(w):  # core#1890
    w.use_irsa()
    w.dns_ready = False
    lookup = f"lookup sts.{REGION}.amazonaws.com on 172.20.0.10:53: read: connection refused"
    w.crashes(no_credentials(f'request send failed, Post "https://sts.{REGION}.amazonaws.com/": dial tcp: {lookup}'))


@case("VpcEndpointMissing", mentions=("instanceProfile",))
def own_spec_role_in_a_private_cluster(w):  # aws#5155
    w.go_private()
    w.node_class["role"] = w.node_class.pop("instanceProfile")
    w.claim, w.class_conditions = None, {"InstanceProfileReady": ("Unknown", "AwaitingReconciliation")}
    w.logs(
        "creating instance profile, " + unreachable("IAM: GetInstanceProfile", "iam.amazonaws.com", " 44.216.184.2:443")
    )


@case("NodeRoleNotAuthorized", "NodeRolePermissionsMissing", "CniPermissionsMissing", "PassRoleDenied")
def own_the_class_names_the_controllers_role(w):  # aws#5594
    w.node_class["role"], w.claim = CONTROLLER, None
    w.logs("incompatible with nodepool, no instance type satisfied resources", "provisioner")


@case("ControllerPolicyScopeMismatch", mentions=("us-east-1", REGION))
def own_reads_are_allowed_in_another_region(w):  # core#2992
    for statement in statements(w):
        if "ec2:DescribeSubnets" in statement["Action"]:
            statement["Condition"] = {"StringEquals": {"aws:RequestedRegion": "us-east-1"}}
    w.claim, w.class_conditions = None, {"SubnetsReady": ("Unknown", "AwaitingReconciliation")}
    w.logs("no subnets found", "disruption")


@case("Undetermined", mentions=("PodIdentityAgentUnavailable",))
def own_probes_fail_and_nothing_is_logged(w):  # aws#7256
    w.pods, w.claim = "crashing", None
    w.log.append((1, log_line("DEBUG", "discovered karpenter version")))


@case(warnings=("VpcEndpointMissing",))
def own_quiet_profile_clean_up_in_an_isolated_vpc(w):  # aws#8609
    w.go_private()
    w.use_version("1.7.2", "v1.14.1", "policies/v1.7.6")
    error = unreachable("IAM: ListInstanceProfiles", "iam.amazonaws.com", " 44.216.184.2:443")
    w.logs(f"listing instance profiles, {error}", "instanceprofile.garbagecollection")


@case(warnings=("OrganizationPolicyDenies",))
def own_quiet_scp_denials_beside_a_launch(w):  # aws#7370
    w.claim = "starting"
    w.logs(refused_launch("ec2:RunInstances", "instance", BY_SCP), "nodeclaim.lifecycle")


@case(silent=True)
def own_quiet_tls_handshake_noise(w):  # aws#4738
    w.log += [(m, log_line("ERROR", "http: TLS handshake error from 10.0.1.7:39802: EOF\n")) for m in (9, 5, 1, 0.2)]


@case(warnings=("PricingUnavailable",))
def own_quiet_prices_are_denied(w):  # aws#2145
    w.roles[CONTROLLER].custom = policy(*[s for s in statements(w) if "pricing" not in str(s["Action"])])
    error = api_error(
        "Pricing: GetProducts", "AccessDeniedException", denied(CONTROLLER, POD, "pricing:GetProducts"), 400
    )
    w.logs(f"updating pricing, {error}", "providers.pricing")


@case()
def own_quiet_alias_errors_beside_a_ready_class(w):  # aws#8985
    w.node_class["amiSelectorTerms"] = [{"alias": "al2023@v20250228"}]
    w.logs(f"{NO_ALIAS} (alias=al2023@v20250228)")


@case(warnings=("InterruptionQueueNotFound",))
def own_quiet_a_wrong_queue_on_a_release_that_keeps_running(w):  # core#2490
    w.env["INTERRUPTION_QUEUE"] = "demo-events"
    w.logs(
        "creating sqs provider, "
        + api_error("SQS: GetQueueUrl", "AWS.SimpleQueueService.NonExistentQueue", "No such queue.", 400),
        "interruption",
    )


@case(warnings=("ControllerUnschedulable",))
def own_quiet_the_second_replica_is_pending(w):  # aws#7256
    w.pods = "one-pending"


@case(silent=True)
def own_quiet_a_claim_has_no_node_yet(w):  # aws#7917
    w.claim = "starting"


@case(silent=True)
def own_quiet_a_controller_role_named_like_a_node_role(w):  # core#1713
    w.use_irsa()
    w.roles["KarpenterNodeRole-ctl"] = w.roles.pop(CONTROLLER)
    w.annotation = role_arn("KarpenterNodeRole-ctl")


@case(silent=True)
def own_quiet_nodes_share_the_node_groups_role(w):  # aws#5039
    w.auth_mode, w.node_class["role"] = "CONFIG_MAP", SYSTEM
    w.roles[CONTROLLER].inline = policy(allow("iam:PassRole", role_arn(SYSTEM)))
