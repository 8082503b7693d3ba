//! What an AWS host name and a dialled address say.

use std::net::Ipv4Addr;

use super::Sign;

/// The service's name as a VPC endpoint has it.
pub fn service_of_host(host: &str) -> Option<&str> {
    let suffixes = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws", ".api.amazonwebservices.com.cn"];
    let labels: Vec<&str> = suffixes.iter().find_map(|suffix| host.strip_suffix(suffix))?.split('.').collect();
    match labels.as_slice() {
        ["api", "ecr", ..] => Some("ecr.api"),
        [_, "dkr", "ecr", ..] => Some("ecr.dkr"),
        [_, "s3", ..] => Some("s3"),
        [_, "queue"] => Some("sqs"),
        // The cluster's own API server.
        [_, .., "eks"] => None,
        ["api", service, ..] | [service, ..] => Some(service.trim_end_matches("-fips")),
        [] => None,
    }
}

pub fn region_of_host(host: &str) -> Option<&str> {
    host.split('.').find(|label| label.matches('-').count() >= 2 && label.ends_with(|c: char| c.is_ascii_digit()))
}

/// People mask addresses, as in `10.0.x.x` or `<ip>`, so only the leading octets are read.
pub fn timeout_on(address: &str) -> Sign {
    let mut octets = address.split('.').map(|octet| octet.parse::<u8>().ok());
    let (Some(first), second) = (octets.next().flatten(), octets.next().flatten()) else {
        return if address.is_empty() || address.starts_with('[') { Sign::Timeout } else { Sign::PublicTimeout };
    };
    let masked = if first == 192 { 168 } else { 16 };
    if is_private(Ipv4Addr::new(first, second.unwrap_or(masked), 0, 0)) {
        Sign::PrivateTimeout
    } else {
        Sign::PublicTimeout
    }
}

pub fn is_private(address: Ipv4Addr) -> bool {
    // VPCs also use the carrier-grade NAT range.
    address.is_private() || matches!(address.octets(), [100, 64..=127, ..])
}
