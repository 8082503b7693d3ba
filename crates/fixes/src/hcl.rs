//! A call that changes AWS, as the HCL that would.

use karpenter_health_api::{Argument, AwsCall};
use serde_json::{Value, json};

use crate::policy::laid_out;

/// Each operation that makes a resource, its type, and the attribute that each of its options becomes.
type Creation = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const CREATIONS: [Creation; 12] = [
    ("put-rule", "aws_cloudwatch_event_rule", &[("name", "name"), ("event-pattern", "event_pattern")]),
    (
        "put-role-policy",
        "aws_iam_role_policy",
        &[("role-name", "role"), ("policy-name", "name"), ("policy-document", "policy")],
    ),
    ("update-assume-role-policy", "aws_iam_role", &[("role-name", "name"), ("policy-document", "assume_role_policy")]),
    ("attach-role-policy", "aws_iam_role_policy_attachment", &[("role-name", "role"), ("policy-arn", "policy_arn")]),
    (
        "create-open-id-connect-provider",
        "aws_iam_openid_connect_provider",
        &[("url", "url"), ("client-id-list", "client_id_list")],
    ),
    ("create-service-linked-role", "aws_iam_service_linked_role", &[("aws-service-name", "aws_service_name")]),
    (
        "create-pod-identity-association",
        "aws_eks_pod_identity_association",
        &[
            ("service-account", "service_account"),
            ("namespace", "namespace"),
            ("cluster-name", "cluster_name"),
            ("role-arn", "role_arn"),
            ("target-role-arn", "target_role_arn"),
            ("disable-session-tags", "disable_session_tags"),
            ("policy", "policy"),
        ],
    ),
    (
        "create-access-entry",
        "aws_eks_access_entry",
        &[("principal-arn", "principal_arn"), ("cluster-name", "cluster_name"), ("type", "type")],
    ),
    ("create-addon", "aws_eks_addon", &[("addon-name", "addon_name"), ("cluster-name", "cluster_name")]),
    (
        "create-security-group",
        "aws_security_group",
        &[("group-name", "name"), ("description", "description"), ("vpc-id", "vpc_id")],
    ),
    (
        "authorize-security-group-ingress",
        "aws_vpc_security_group_ingress_rule",
        &[
            ("group-id", "security_group_id"),
            ("cidr", "cidr_ipv4"),
            ("source-group", "referenced_security_group_id"),
            ("protocol", "ip_protocol"),
            ("port", "from_port"),
            ("port", "to_port"),
        ],
    ),
    (
        "create-vpc-endpoint",
        "aws_vpc_endpoint",
        &[
            ("service-name", "service_name"),
            ("vpc-id", "vpc_id"),
            ("vpc-endpoint-type", "vpc_endpoint_type"),
            ("private-dns-enabled", "private_dns_enabled"),
            ("subnet-ids", "subnet_ids"),
            ("security-group-ids", "security_group_ids"),
            ("route-table-ids", "route_table_ids"),
        ],
    ),
];

pub fn of(call: &AwsCall) -> Option<String> {
    let operation = call.operation.as_str();
    let Some((_, kind, flags)) = CREATIONS.iter().find(|(name, ..)| *name == operation) else {
        return edit_of(call);
    };
    let stated = Vec::from_iter(flags.iter().filter(|(flag, _)| call.values(flag).is_some()));
    let width = stated.iter().map(|(_, attribute)| attribute.len()).max()?;
    let attributes = stated.iter().map(|(flag, attribute)| {
        format!("  {attribute:<width$} = {}\n", expression(attribute, call.values(flag).unwrap_or_default()))
    });
    // The first two attributes tell two resources of one type apart. Other commands refer to a group by its first.
    let named_by = stated
        .iter()
        .take(if *kind == "aws_security_group" { 1 } else { 2 })
        .filter(|(flag, _)| !["policy-document", "event-pattern"].contains(flag));
    let name = label(&Vec::from_iter(named_by.filter_map(|(flag, _)| call.value(flag)?.rsplit(':').next())).join("_"));
    let note = if *kind == "aws_iam_role" { "# Set this in the resource that the role already has.\n" } else { "" };
    Some(format!("{note}resource \"{kind}\" \"{name}\" {{\n{}}}", attributes.collect::<String>()))
}

/// Mostly what belongs in a resource that exists already, whose other attributes are not known.
fn edit_of(call: &AwsCall) -> Option<String> {
    let set = |kind: &str, flag: &str, change: String| {
        Some(karpenter_health_cluster::text::printable(&format!("# In the {kind} for {}: {change}", call.value(flag)?)))
    };
    match call.operation.as_str() {
        "modify-vpc-endpoint" => set("aws_vpc_endpoint", "vpc-endpoint-id", "private_dns_enabled = true".into()),
        "modify-vpc-attribute" => {
            let (option, _) = call.options.iter().find(|(option, _)| option.starts_with("enable-"))?;
            set("aws_vpc", "vpc-id", format!("{} = true", option.replace('-', "_")))
        }
        "add-client-id-to-open-id-connect-provider" => set(
            "aws_iam_openid_connect_provider",
            "open-id-connect-provider-arn",
            format!("add {} to client_id_list", quoted(call.value("client-id")?)),
        ),
        "create-tags" => {
            let tags: Value = serde_json::from_str(call.value("tags")?).ok()?;
            let pairs = tags
                .as_array()?
                .iter()
                .map(|tag| Some(format!("{} = {}", quoted(tag["Key"].as_str()?), quoted(tag["Value"].as_str()?))));
            Some(format!(
                "# In the tags of each aws_subnet or aws_security_group that nodes should use: {}",
                pairs.collect::<Option<Vec<_>>>()?.join(", ")
            ))
        }
        "put-targets" => {
            let (rule, targets) = (label(call.value("rule")?), call.value("targets")?);
            let arn = quoted(serde_json::from_str::<Value>(targets).ok()?[0]["Arn"].as_str()?);
            Some(format!(
                "resource \"aws_cloudwatch_event_target\" \"{rule}\" {{\n  rule = aws_cloudwatch_event_rule.{rule}.name\n  arn  = {arn}\n}}"
            ))
        }
        "delete-access-entry" => set("aws_eks_access_entry", "principal-arn", "remove the resource".into()),
        "delete-pod-identity-association" => {
            set("aws_eks_pod_identity_association", "association-id", "remove the resource".into())
        }
        _ => None,
    }
}

fn expression(attribute: &str, values: &[Argument]) -> String {
    // The only thing that a fix keeps for a later call is a new group, under the group's name.
    let one = |value: &Argument| match value {
        Argument::Kept { kept } => format!("aws_security_group.{}.id", label(kept)),
        Argument::Word(text) | Argument::Stamp { stamped_key: text } => quoted(text),
    };
    match values {
        [] => "true".into(),
        [Argument::Word(json)] if let Some(policy) = laid_out(json).filter(|_| attribute.ends_with("policy")) => {
            format!("jsonencode({})", literal(&policy).replace('\n', "\n  "))
        }
        [Argument::Word(port)] if attribute.ends_with("_port") && port.parse::<u16>().is_ok() => port.clone(),
        _ if attribute.ends_with("_ids") || attribute.ends_with("_list") => {
            format!("[{}]", Vec::from_iter(values.iter().map(one)).join(", "))
        }
        [value, ..] => one(value),
    }
}

fn label(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let label = Vec::from_iter(words).join("_").to_lowercase();
    if label.starts_with(|c: char| c.is_ascii_alphabetic()) { label } else { format!("fix_{label}") }
}

fn quoted(text: &str) -> String {
    literal(&json!(text).to_string())
}

/// JSON is HCL, but for the two sequences that begin a template in a string.
fn literal(json: &str) -> String {
    json.replace("${", "$${").replace("%{", "%%{")
}
