//! The crate through its public interface, one module a topic.

mod arns;
mod conditions;
mod decisions;
mod parsing;
mod principals;
mod properties;
mod resources;

use iam_policy::{Decision, Policy, Request, evaluate};
use serde_json::{Value, json};

const INSTANCE: &str = "arn:aws:ec2:us-west-2:111122223333:instance/i-1";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Outcome {
    Allowed,
    Denied,
    NotAllowed,
    CannotTell,
}

impl From<&Decision> for Outcome {
    fn from(decision: &Decision) -> Self {
        match decision {
            Decision::Allowed(_) => Outcome::Allowed,
            Decision::Denied(_) => Outcome::Denied,
            Decision::NotAllowed(_) => Outcome::NotAllowed,
            Decision::CannotTell { .. } => Outcome::CannotTell,
        }
    }
}

fn policy(statements: Value) -> Policy {
    Policy::parse("P", &json!({"Version": "2012-10-17", "Statement": statements}).to_string()).unwrap()
}

fn launch() -> Request {
    Request::new("ec2:RunInstances", INSTANCE)
}

fn outcome(statements: Value, request: &Request) -> Outcome {
    Outcome::from(&evaluate(&[policy(statements)], request))
}

fn when(effect: &str, condition: Value) -> Value {
    json!({"Effect": effect, "Action": "*", "Resource": "*", "Condition": condition})
}
