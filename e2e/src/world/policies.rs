//! Small IAM policies that grant what Karpenter, its nodes and the CNI need.

use serde_json::{Value, json};

use super::{ACCOUNT, CLUSTER, ISSUER, NODE_ROLE, REGION, role_arn};

pub fn document(statements: impl IntoIterator<Item = Value>) -> Value {
    json!({"Version": "2012-10-17", "Statement": Vec::from_iter(statements)})
}

/// A statement that allows `actions`, which are separated by white space.
pub fn allow(actions: &str, resource: &str) -> Value {
    json!({"Effect": "Allow", "Action": Vec::from_iter(actions.split_whitespace()), "Resource": resource})
}

fn only_if(key: &str, value: &str, mut statement: Value) -> Value {
    statement["Condition"] = json!({"StringEquals": {key: value}});
    statement
}

/// Launching and ending instances, scoped by the cluster's ownership tag.
pub fn controller_launch() -> Value {
    let ec2 = |resource: &str| format!("arn:aws:ec2:{REGION}:*:{resource}");
    let tagged =
        |kind: &str, statement| only_if(&format!("aws:{kind}Tag/kubernetes.io/cluster/{CLUSTER}"), "owned", statement);
    let launch = "ec2:CreateFleet ec2:RunInstances";
    let mut use_inputs = allow(launch, "");
    use_inputs["Resource"] =
        ["capacity-reservation", "image", "placement-group", "security-group", "snapshot", "subnet"]
            .map(|kind| ec2(&format!("{kind}/*")))
            .into();
    document([
        use_inputs,
        tagged("Request", allow(&format!("{launch} ec2:CreateLaunchTemplate ec2:CreateTags"), &ec2("*"))),
        tagged("Resource", allow(&format!("{launch} ec2:DeleteLaunchTemplate"), &ec2("launch-template/*"))),
        tagged("Resource", allow("ec2:CreateTags ec2:TerminateInstances", &ec2("instance/*"))),
        allow("iam:PassRole", &role_arn(NODE_ROLE)),
    ])
}

/// The controller's reads, instance profiles and interruption queue.
pub fn controller_support() -> Value {
    let reads = "ec2:DescribeAvailabilityZones ec2:DescribeCapacityReservations ec2:DescribeImages
        ec2:DescribeInstances ec2:DescribeInstanceStatus ec2:DescribeInstanceTypeOfferings ec2:DescribeInstanceTypes
        ec2:DescribeLaunchTemplates ec2:DescribePlacementGroups ec2:DescribeSecurityGroups
        ec2:DescribeSpotPriceHistory ec2:DescribeSubnets iam:ListInstanceProfiles pricing:GetProducts";
    let profiles = "iam:AddRoleToInstanceProfile iam:CreateInstanceProfile iam:DeleteInstanceProfile
        iam:GetInstanceProfile iam:RemoveRoleFromInstanceProfile iam:TagInstanceProfile";
    let queue = "sqs:DeleteMessage sqs:GetQueueUrl sqs:ReceiveMessage";
    document([
        allow(reads, "*"),
        allow(profiles, &format!("arn:aws:iam::{ACCOUNT}:instance-profile/*")),
        allow(queue, &format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{CLUSTER}")),
        allow("ssm:GetParameter", &format!("arn:aws:ssm:{REGION}::parameter/aws/service/*")),
        allow("eks:DescribeCluster", &format!("arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{CLUSTER}")),
    ])
}

/// Joining the cluster, pulling images and serving Pod Identity.
pub fn worker() -> Value {
    let actions = "ec2:DescribeInstances ec2:DescribeInstanceTypes ec2:DescribeRouteTables ec2:DescribeSecurityGroups
        ec2:DescribeSubnets ec2:DescribeVolumes ec2:DescribeVpcs ecr:BatchCheckLayerAvailability ecr:BatchGetImage
        ecr:GetAuthorizationToken ecr:GetDownloadUrlForLayer eks:DescribeCluster eks-auth:AssumeRoleForPodIdentity";
    document([allow(actions, "*")])
}

pub fn cni() -> Value {
    let actions = "ec2:AssignPrivateIpAddresses ec2:AttachNetworkInterface ec2:CreateNetworkInterface
        ec2:DeleteNetworkInterface ec2:DescribeInstances ec2:DescribeInstanceTypes ec2:DescribeNetworkInterfaces
        ec2:DescribeSubnets ec2:DescribeTags ec2:DetachNetworkInterface ec2:ModifyNetworkInterfaceAttribute
        ec2:UnassignPrivateIpAddresses";
    document([allow(actions, "*"), allow("ec2:CreateTags", "arn:aws:ec2:*:*:network-interface/*")])
}

pub fn service_trust(service: &str) -> Value {
    document([json!({"Effect": "Allow", "Principal": {"Service": service}, "Action": ["sts:AssumeRole"]})])
}

pub fn pod_identity_trust() -> Value {
    let mut trust = service_trust("pods.eks.amazonaws.com");
    trust["Statement"][0]["Action"] = json!(["sts:AssumeRole", "sts:TagSession"]);
    trust
}

pub fn irsa_trust(namespace: &str, service_account: &str) -> Value {
    document([json!({
        "Effect": "Allow",
        "Principal": {"Federated": format!("arn:aws:iam::{ACCOUNT}:oidc-provider/{ISSUER}")},
        "Action": "sts:AssumeRoleWithWebIdentity",
        "Condition": {"StringEquals": {
            format!("{ISSUER}:aud"): "sts.amazonaws.com",
            format!("{ISSUER}:sub"): format!("system:serviceaccount:{namespace}:{service_account}"),
        }},
    })])
}
