//! The least policy that allows refused requests, shown only once the evaluator agrees.

use std::collections::{BTreeMap, BTreeSet};

use iam_policy::{Decision, Policy, Request, evaluate};
use karpenter_health_api::AwsCall;
use karpenter_health_cluster::Role;
use serde_json::{Value, json};

type Conditions = BTreeMap<&'static str, BTreeMap<String, Vec<String>>>;
type Names<'a> = BTreeSet<&'a str>;

#[derive(Clone, PartialEq)]
pub struct Grant {
    action: String,
    resource: String,
    conditions: Conditions,
}

impl Grant {
    pub fn new(action: &str, resource: &str) -> Self {
        Self { action: action.into(), resource: resource.into(), conditions: Conditions::new() }
    }

    pub fn when<'a>(mut self, operator: &'static str, key: &str, values: impl IntoIterator<Item = &'a str>) -> Self {
        self.conditions.entry(operator).or_default().insert(key.into(), values.into_iter().map(Into::into).collect());
        self
    }
}

/// A policy document, as JSON.
pub struct Remedy(pub String);

impl Remedy {
    pub fn allowing<'a>(asks: impl IntoIterator<Item = (&'a Request, &'a Grant)>) -> Option<Self> {
        let (requests, grants): (Vec<&Request>, Vec<&Grant>) = asks.into_iter().unzip();
        let mut resources: BTreeMap<(&Conditions, &str), Names> = BTreeMap::new();
        for grant in grants {
            resources.entry((&grant.conditions, &grant.action)).or_default().insert(&grant.resource);
        }
        let mut actions: BTreeMap<(&Conditions, Names), Names> = BTreeMap::new();
        for ((conditions, action), resources) in resources {
            actions.entry((conditions, resources)).or_default().insert(action);
        }
        let statements = actions.into_iter().map(|((conditions, resources), actions)| {
            let mut statement = json!({"Effect": "Allow", "Action": actions, "Resource": resources});
            if !conditions.is_empty() {
                statement["Condition"] = json!(conditions);
            }
            statement
        });
        Self::checked(statements.collect(), &requests)
    }

    pub(super) fn checked(statements: Vec<Value>, requests: &[&Request]) -> Option<Self> {
        let json = json!({"Version": "2012-10-17", "Statement": statements}).to_string();
        let policy = [Policy::parse("fix", &json).ok()?];
        requests.iter().all(|request| matches!(evaluate(&policy, request), Decision::Allowed(_))).then_some(Self(json))
    }

    /// `put-role-policy` overwrites, so the name is one that neither the role nor another fix has.
    pub fn put_on(&self, role: &Role, purpose: &str) -> AwsCall {
        let taken = |name: &String| role.policies.items().any(|policy| policy.name == *name);
        let checksum = self.0.bytes().fold(0_u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
        let names = (0..).map(|attempt| format!("karpenter-{purpose}-{:08x}", checksum.wrapping_add(attempt)));
        let name = names.into_iter().find(|name| !taken(name)).unwrap_or_default();
        AwsCall::new("iam", "put-role-policy")
            .with("role-name", &role.name)
            .with("policy-name", name)
            .with("policy-document", &self.0)
    }

    pub fn trusted_by(&self, role: &Role) -> AwsCall {
        AwsCall::new("iam", "update-assume-role-policy").with("role-name", &role.name).with("policy-document", &self.0)
    }
}
