//! How AWS names its partitions, hosts and endpoint services.

use std::net::Ipv4Addr;

/// The start of a region's name, and its partition. Every other region is in `aws`.
const PARTITIONS: [(&str, &str); 7] = [
    ("cn-", "aws-cn"),
    ("us-gov-", "aws-us-gov"),
    ("eusc-", "aws-eusc"),
    ("us-iso-", "aws-iso"),
    ("us-isob-", "aws-iso-b"),
    ("eu-isoe-", "aws-iso-e"),
    ("us-isof-", "aws-iso-f"),
];

const DOMAINS: [&str; 12] = [
    ".amazonaws.com",
    ".amazonaws.com.cn",
    ".amazonaws.eu",
    ".api.aws",
    ".on.aws",
    ".api.amazonwebservices.com.cn",
    ".on.amazonwebservices.com.cn",
    ".api.amazonwebservices.eu",
    ".c2s.ic.gov",
    ".sc2s.sgov.gov",
    ".cloud.adc-e.uk",
    ".csp.hci.ic.gov",
];

pub fn partition_of(region: &str) -> &'static str {
    PARTITIONS.iter().find(|(start, _)| region.starts_with(start)).map_or("aws", |(_, partition)| partition)
}

/// The name by which a VPC endpoint for this service is created.
pub fn endpoint_service(region: &str, service: &str) -> String {
    let has_prefix = partition_of(region) == "aws-cn" && !["s3", "ssm"].contains(&service);
    match service {
        "iam" => "com.amazonaws.iam".into(),
        _ => format!("{}com.amazonaws.{region}.{service}", if has_prefix { "cn." } else { "" }),
    }
}

/// The labels before AWS's domain. None for a host that is not AWS's.
fn labels_of(host: &str) -> Option<Vec<&str>> {
    Some(DOMAINS.iter().find_map(|domain| host.strip_suffix(domain))?.split('.').collect())
}

/// The service's name as a VPC endpoint has it. None for a cluster's own API server.
pub fn service_of_host(host: &str) -> Option<&str> {
    let is_cluster_id = |label: &str| label.len() == 32 && label.bytes().all(|byte| byte.is_ascii_hexdigit());
    match labels_of(host)?.as_slice() {
        ["api", "ecr" | "ecr-fips", ..] | ["ecr" | "ecr-fips", ..] => Some("ecr.api"),
        [_, "dkr", "ecr" | "ecr-fips", ..] | [_, "dkr-ecr" | "dkr-ecr-fips", ..] => Some("ecr.dkr"),
        [_, "s3", ..] => Some("s3"),
        [_, "queue"] => Some("sqs"),
        [_, .., "eks"] => None,
        [first, ..] if is_cluster_id(first) => None,
        ["api", service, ..] | [service, ..] => Some(service.trim_end_matches("-fips")),
        [] => None,
    }
}

pub fn region_of_host(host: &str) -> Option<&str> {
    host.split('.').find(|label| label.matches('-').count() >= 2 && label.ends_with(|c: char| c.is_ascii_digit()))
}

pub fn is_private(address: Ipv4Addr) -> bool {
    // VPCs also use the carrier-grade NAT range.
    address.is_private() || matches!(address.octets(), [100, 64..=127, ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_known_in_each_of_its_forms() {
        for (host, service) in [
            ("602401143452.dkr.ecr-fips.us-east-1.amazonaws.com", Some("ecr.dkr")),
            ("602401143452.dkr-ecr.us-west-2.on.aws", Some("ecr.dkr")),
            ("ec2.eusc-de-east-1.amazonaws.eu", Some("ec2")),
            ("sts-fips.us-east-1.amazonaws.com", Some("sts")),
            ("0123456789ABCDEF0123456789ABCDEF.us-west-2.api.aws", None),
            ("proxy.internal", None),
        ] {
            assert_eq!(service_of_host(host), service, "{host}");
        }
    }

    #[test]
    fn partitions_and_their_prefixes() {
        assert_eq!(
            ["us-isob-east-1", "eusc-de-east-1", "eu-west-1"].map(partition_of),
            ["aws-iso-b", "aws-eusc", "aws"]
        );
        let in_china = ["ec2", "ssm"].map(|service| endpoint_service("cn-north-1", service));
        assert_eq!(in_china, ["cn.com.amazonaws.cn-north-1.ec2", "com.amazonaws.cn-north-1.ssm"]);
    }
}
