//! Permission policies whose actions and resources fit a call, or nearly do.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{chance, conditions, one_or_many, pick, shuffle_case};

pub struct Call {
    pub action: &'static str,
    pub resource: &'static str,
    /// The simulator drops the tag keys of a call that cannot have them.
    pub takes_tags: bool,
}

const fn call(action: &'static str, resource: &'static str, takes_tags: bool) -> Call {
    Call { action, resource, takes_tags }
}

pub const CALLS: &[Call] = &[
    call("ec2:RunInstances", "arn:aws:ec2:us-west-2:111122223333:instance/prod", true),
    call("ec2:CreateTags", "arn:aws:ec2:us-west-2:111122223333:launch-template/dev", true),
    call("ec2:TerminateInstances", "arn:aws:ec2:eu-west-1:111122223333:instance/dev", false),
    call("ec2:DescribeImages", "*", false),
    call("iam:PassRole", "arn:aws:iam::111122223333:role/nodes/prod", false),
    call("iam:CreateInstanceProfile", "arn:aws:iam::111122223333:instance-profile/prod", true),
    call("sqs:ReceiveMessage", "arn:aws:sqs:us-west-2:111122223333:prod", false),
    call("ssm:GetParameter", "arn:aws:ssm:us-west-2:111122223333:parameter/eks/prod/image.id", false),
    call("eks:DescribeCluster", "arn:aws:eks:us-west-2:111122223333:cluster/prod", false),
    call("logs:PutLogEvents", "arn:aws:logs:us-west-2:111122223333:log-group:prod:log-stream:dev", false),
];

pub fn policy(rng: &mut Rng, call: &Call) -> Value {
    let version = if chance(rng, 99) { "2012-10-17" } else { "2008-10-17" };
    json!({"Version": version, "Statement": one_or_many(rng, 4, |rng| statement(rng, call))})
}

fn statement(rng: &mut Rng, call: &Call) -> Value {
    let mut statement = json!({"Effect": if chance(rng, 12) { "Deny" } else { "Allow" }});
    let element = if chance(rng, 15) { "NotAction" } else { "Action" };
    statement[element] = one_or_many(rng, 3, |rng| action_pattern(rng, call));
    let element = if chance(rng, 15) { "NotResource" } else { "Resource" };
    statement[element] = one_or_many(rng, 3, |rng| resource_pattern(rng, call));
    if chance(rng, 40) {
        statement["Condition"] = conditions::block(rng);
    }
    statement
}

fn mostly<'a>(rng: &mut Rng, call: &'a Call) -> &'a Call {
    if chance(rng, 75) { call } else { &CALLS[rng.u32(..CALLS.len() as u32) as usize] }
}

fn action_pattern(rng: &mut Rng, call: &Call) -> String {
    match mostly(rng, call).action.split_once(':') {
        Some((service, name)) if chance(rng, 92) => {
            let pattern = format!("{service}:{}", blur(rng, name));
            shuffle_case(rng, &pattern)
        }
        _ => "*".to_owned(),
    }
}

fn resource_pattern(rng: &mut Rng, call: &Call) -> String {
    let fields: Vec<&str> = mostly(rng, call).resource.splitn(6, ':').collect();
    let [_, partition, service, region, account, name] = fields[..] else { return "*".to_owned() };
    if chance(rng, 15) {
        return "*".to_owned();
    }
    let partition = pick(rng, &[partition, partition, partition, partition, partition, "*", "*", "aws-cn"]);
    let region = pick(rng, &[region, region, region, region, "*", "*", "*", "us-*", "us-west-?", ""]);
    let account = pick(rng, &[account, account, account, account, "*", "*", "*", "444455556666"]);
    let name = match rng.u32(..10) {
        0 => name.replace(pick(rng, &["prod", "dev"]), pick(rng, conditions::VARIABLES)),
        1 => name.replace("prod", "Prod"),
        2 => "*".to_owned(),
        _ if chance(rng, 3) => blur(rng, name),
        _ => {
            let (kind, id) = name.split_at(name.find(['/', ':']).map_or(0, |separator| separator + 1));
            format!("{kind}{}", blur(rng, id))
        }
    };
    format!("arn:{partition}:{service}:{region}:{account}:{name}")
}

/// Puts a wildcard into ASCII text, or cuts the text short so that it no longer fits.
fn blur(rng: &mut Rng, text: &str) -> String {
    let start = rng.u32(..text.len() as u32) as usize;
    let end = rng.u32(start as u32..=text.len() as u32) as usize;
    match rng.u32(..10) {
        0 => "*".to_owned(),
        1..3 => format!("{}*", &text[..start]),
        3 => format!("{}*{}", &text[..start], &text[end..]),
        4 => format!("{}?{}", &text[..start], &text[start + 1..]),
        5 => format!("{text}{}", pick(rng, &["*", "?"])),
        6 => text[..=start].to_owned(),
        _ => text.to_owned(),
    }
}
