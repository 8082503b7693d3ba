//! The least IAM policy that these reads need.

use karpenter_health_cluster::aws_names::partition_of;
use serde_json::{Value, json};

/// What is left out matches any.
#[derive(Default)]
pub struct PolicyScope {
    pub cluster: Option<String>,
    pub region: Option<String>,
    pub account: Option<String>,
}

/// The operator's, and the prices, which only commands read.
pub fn command_policy(scope: &PolicyScope) -> Value {
    let actions = ["ec2:DescribeCapacityReservations", "ec2:DescribeSpotPriceHistory", "pricing:GetProducts"];
    let mut policy = reader_policy(scope);
    // The Pricing API lies in another region.
    let prices = json!({"Sid": "PricesForCommands", "Effect": "Allow", "Action": actions, "Resource": ["*"]});
    policy["Statement"].as_array_mut().into_iter().for_each(|statements| statements.push(prices.clone()));
    policy
}

pub fn reader_policy(scope: &PolicyScope) -> Value {
    let [cluster, region, account] =
        [&scope.cluster, &scope.region, &scope.account].map(|part| part.as_deref().unwrap_or("*"));
    let partition = partition_of(region);
    let regional = |service: &str, resource: &str| format!("arn:{partition}:{service}:{region}:{account}:{resource}");
    let iam = |account: &str, kind: &str| format!("arn:{partition}:iam::{account}:{kind}/*");
    let allow = |sid: &str, actions: &[&str], resources: &[String]| json!({"Sid": sid, "Effect": "Allow", "Action": actions, "Resource": resources});

    let eks = [
        "eks:DescribeAccessEntry",
        "eks:DescribeCluster",
        "eks:DescribePodIdentityAssociation",
        "eks:ListAccessEntries",
        "eks:ListPodIdentityAssociations",
    ];
    let of_cluster = [
        format!("cluster/{cluster}"),
        format!("access-entry/{cluster}/*"),
        format!("podidentityassociation/{cluster}/*"),
    ];
    let roles = [
        "iam:GetInstanceProfile",
        "iam:GetOpenIDConnectProvider",
        "iam:GetPolicy",
        "iam:GetPolicyVersion",
        "iam:GetRole",
        "iam:GetRolePolicy",
        "iam:ListAttachedRolePolicies",
        "iam:ListRolePolicies",
    ];
    let of_iam = [
        iam(account, "role"),
        iam(account, "policy"),
        iam("aws", "policy"),
        iam(account, "instance-profile"),
        iam(account, "oidc-provider"),
    ];
    // AWS cannot limit these to a resource.
    let unscoped = [
        "ec2:DescribeImages",
        "ec2:DescribeInstanceTypeOfferings",
        "ec2:DescribeInstanceTypes",
        "ec2:DescribeInstances",
        "ec2:DescribeNatGateways",
        "ec2:DescribeNetworkAcls",
        "ec2:DescribeRouteTables",
        "ec2:DescribeSecurityGroups",
        "ec2:DescribeSubnets",
        "ec2:DescribeVpcEndpoints",
        "eks:ListClusters",
        "events:ListRuleNamesByTarget",
    ];
    let mut in_region = allow("Region", &unscoped, &["*".into()]);
    if scope.region.is_some() {
        in_region["Condition"] = json!({"StringEquals": {"aws:RequestedRegion": region}});
    }
    // A console may hold secrets, so only those of Karpenter's instances may be read.
    let mut consoles = allow("ConsolesOfNodes", &["ec2:GetConsoleOutput"], &[regional("ec2", "instance/*")]);
    consoles["Condition"] = json!({"Null": {"aws:ResourceTag/karpenter.sh/nodepool": "false"}});
    if scope.cluster.is_some() {
        consoles["Condition"]["StringEquals"] =
            json!({format!("aws:ResourceTag/kubernetes.io/cluster/{cluster}"): "owned"});
    }
    json!({"Version": "2012-10-17", "Statement": [
        allow("Cluster", &eks, &of_cluster.map(|resource| regional("eks", &resource))),
        allow("Roles", &roles, &of_iam),
        in_region,
        consoles,
        // A shared VPC's ARN has its owner's account.
        allow("VpcDns", &["ec2:DescribeVpcAttribute"], &[format!("arn:{partition}:ec2:{region}:*:vpc/*")]),
        allow("PublicAmiParameters", &["ssm:GetParameter"], &[format!("arn:{partition}:ssm:{region}::parameter/aws/service/*")]),
        allow("InterruptionQueue", &["sqs:GetQueueAttributes", "sqs:GetQueueUrl"], &[regional("sqs", "*")]),
    ]})
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs};

    use iam_policy::{Decision, Policy, Request, evaluate};

    use super::*;

    /// The SDK operations in this folder's source, as `service:operation` in lower case.
    fn calls_in_the_source() -> BTreeSet<String> {
        let files =
            fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/aws")).unwrap().map(|entry| entry.unwrap().path());
        let source: String =
            files.filter(|path| !path.ends_with("policy.rs")).map(|path| fs::read_to_string(path).unwrap()).collect();
        let source: String = source.split_whitespace().collect();
        let mut calls = BTreeSet::new();
        for service in ["ec2", "eks", "events", "iam", "pricing", "sqs", "ssm", "sts"] {
            let uses = [format!(".{service}."), format!("({service}.")];
            for after in uses.iter().flat_map(|client| source.split(client.as_str()).skip(1)) {
                calls.insert(format!("{service}:{}", after.split('(').next().unwrap().replace('_', "")));
            }
        }
        calls
    }

    #[test]
    fn it_holds_exactly_the_calls_that_the_collector_can_make() {
        let policy = command_policy(&PolicyScope::default());
        let actions = policy["Statement"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|statement| statement["Action"].as_array().unwrap());
        let mut granted: BTreeSet<String> = actions.map(|action| action.as_str().unwrap().to_lowercase()).collect();
        granted.insert("sts:getcalleridentity".into()); // It needs no permission.
        assert_eq!(granted, calls_in_the_source());
    }

    #[test]
    fn it_is_scoped_to_the_cluster() {
        let scope = PolicyScope {
            cluster: Some("demo".into()),
            region: Some("cn-north-1".into()),
            account: Some("111122223333".into()),
        };
        let policy = [Policy::parse("reader", &reader_policy(&scope).to_string()).unwrap()];
        let may_describe = |name| {
            let request =
                Request::new("eks:DescribeCluster", format!("arn:aws-cn:eks:cn-north-1:111122223333:cluster/{name}"));
            matches!(evaluate(&policy, &request), Decision::Allowed(_))
        };
        assert_eq!([may_describe("demo"), may_describe("prod")], [true, false]);
    }
}
