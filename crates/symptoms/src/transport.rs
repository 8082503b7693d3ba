//! Failures to reach an AWS host, in the words of Go's HTTP client.

use std::{net::Ipv4Addr, sync::LazyLock};

use karpenter_health_cluster::{
    aws_names::{is_private, service_of_host},
    text::regex,
};
use regex::Regex;

use crate::{Detail, Sign, Symptom};

static CALL: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r#"https://(?<host>[^/ ":]+)[^ ]* (?:dial tcp:? ?(?<address>\[[^ ]*\]|[^ :]*)(?::[0-9]+)?:? ?"#,
        r"(?:i/o timeout|connect: )|net/http: (?:TLS handshake timeout|request canceled)|context deadline exceeded",
        r"|(?<proxied>proxyconnect tcp:(?: dial tcp:? (?:lookup )?(?<proxy>[^ ]*[^ :]))?",
        r"|Forbidden|Proxy Authentication Required|Bad Gateway|Service Unavailable)",
        r"|(?<untrusted>tls: failed to verify certificate|x509: ))",
        r#"|Connect timeout on endpoint URL: "?https://(?<cli>[^/ ":]+)"#,
    ))
});
static LOOKUP: LazyLock<Regex> =
    LazyLock::new(|| regex(r"lookup (?<host>[^ :]+)(?: on [^ ]+)?:(?<no_record> no such host)?"));

pub fn failures(text: &str) -> impl Iterator<Item = Symptom> {
    let calls = CALL.captures_iter(text).filter_map(|call| {
        let part = |name| call.name(name).map(|part| part.as_str());
        let host = part("host").or(part("cli"))?;
        let (is_proxied, is_untrusted) = (part("proxied").is_some(), part("untrusted").is_some());
        Some(match service_of_host(host)? {
            // A proxy often has a list of hosts on which only this one is lacking.
            "pricing" if is_proxied || is_untrusted => Symptom::bare(Sign::PricingFailed),
            _ if is_proxied => {
                Symptom::new(Sign::ProxyFailed, part("proxy").map_or(Detail::None, |proxy| Detail::Name(proxy.into())))
            }
            _ if is_untrusted => about_host(Sign::CertificateUntrusted, host, false),
            _ => about_host(timeout_on(part("address").unwrap_or_default()), host, false),
        })
    });
    let lookups = LOOKUP.captures_iter(text).filter(|lookup| service_of_host(&lookup["host"]).is_some());
    calls.chain(
        lookups.map(|lookup| about_host(Sign::LookupFailed, &lookup["host"], lookup.name("no_record").is_some())),
    )
}

fn about_host(sign: Sign, host: &str, has_no_record: bool) -> Symptom {
    Symptom::new(sign, Detail::Host { name: host.into(), has_no_record })
}

/// People mask addresses, as in `10.0.x.x` or `<ip>`, so only the leading octets are read.
fn timeout_on(address: &str) -> Sign {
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
