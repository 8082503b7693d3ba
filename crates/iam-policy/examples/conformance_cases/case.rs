//! The three families of case.

use fastrand::Rng;
use iam_policy::{Decision, ParseError, Permissions, Policy, Principal, Request};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::statements::{self, CALLS, Call};
use crate::{chance, conditions, one_or_many, pick, several};

const SESSION: &str = "arn:aws:sts::111122223333:assumed-role/karpenter/pod";
const ASSUMED_ROLE: &str = "arn:aws:iam::111122223333:role/target";
/// In another account than the role it assumes, so that only the trust policy can let it in.
const FOREIGN_ROLE: &str = "arn:aws:iam::444455556666:role/karpenter";
const SERVICES: &[&str] = &["pods.eks.amazonaws.com", "ec2.amazonaws.com", "eks.amazonaws.com"];
const PROVIDERS: &[&str] =
    &["arn:aws:iam::111122223333:oidc-provider/one.example", "arn:aws:iam::111122223333:oidc-provider/two.example"];
const AWS_PRINCIPALS: &[&str] = &[
    FOREIGN_ROLE,
    "444455556666",
    "arn:aws:iam::444455556666:root",
    "arn:aws:iam::444455556666:role/other",
    "arn:aws:iam::111122223333:role/karpenter",
    "111122223333",
    "arn:aws:iam::777788889999:root",
    "*",
];

#[derive(Default, Serialize)]
pub struct Case {
    family: &'static str,
    /// Set where this operator alone decides the case.
    operator: Option<String>,
    principal: &'static str,
    action: &'static str,
    resource: &'static str,
    context: Map<String, Value>,
    identity: Vec<Value>,
    boundary: Option<Value>,
    session: Option<Value>,
    trust: Option<Value>,
}

impl Case {
    pub fn single_condition(rng: &mut Rng) -> Case {
        let (operator, test) = conditions::condition(rng);
        let statement = json!({"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": {&operator: test}});
        Case {
            family: "condition",
            operator: Some(operator),
            identity: vec![json!({"Version": "2012-10-17", "Statement": statement})],
            ..Case::calling(rng, &CALLS[0])
        }
    }

    pub fn layered(rng: &mut Rng) -> Case {
        let call = &CALLS[rng.u32(..CALLS.len() as u32) as usize];
        Case {
            family: "layers",
            identity: several(rng, 2, |rng| statements::policy(rng, call)),
            boundary: chance(rng, 40).then(|| statements::policy(rng, call)),
            session: chance(rng, 40).then(|| statements::policy(rng, call)),
            ..Case::calling(rng, call)
        }
    }

    pub fn trust(rng: &mut Rng) -> Case {
        let (principal, action) = pick(
            rng,
            &[
                (SERVICES[0], "sts:AssumeRole"),
                (SERVICES[0], "sts:TagSession"),
                (FOREIGN_ROLE, "sts:AssumeRole"),
                (PROVIDERS[0], "sts:AssumeRoleWithWebIdentity"),
            ],
        );
        Case {
            family: "trust",
            principal,
            action,
            resource: ASSUMED_ROLE,
            context: conditions::context(rng, false),
            identity: Vec::from_iter((principal == FOREIGN_ROLE).then(allow_all)),
            trust: Some(json!({"Version": "2012-10-17", "Statement": one_or_many(rng, 4, trust_statement)})),
            ..Case::default()
        }
    }

    fn calling(rng: &mut Rng, call: &Call) -> Case {
        Case {
            principal: SESSION,
            action: call.action,
            resource: call.resource,
            context: conditions::context(rng, call.takes_tags),
            ..Case::default()
        }
    }

    /// The deciding layer, and the outcome in the simulator's words.
    pub fn verdict(&self) -> Result<(String, &'static str), ParseError> {
        let (layer, decision) = if let Some(trust) = &self.trust {
            ("trust policy".to_owned(), iam_policy::evaluate(&[parse(trust)?], &self.request()))
        } else {
            let permissions = Permissions {
                identity: self.identity.iter().map(parse).collect::<Result<_, _>>()?,
                boundary: self.boundary.as_ref().map(parse).transpose()?,
                session: self.session.as_ref().map(parse).transpose()?,
            };
            let (layer, decision) = permissions.evaluate(&self.request());
            (layer.to_string(), decision)
        };
        let outcome = match decision {
            Decision::Allowed(_) => "Allowed",
            Decision::Denied(_) => "ExplicitlyDenied",
            Decision::NotAllowed(_) if self.deny_is_in_doubt()? => "DeniedEitherWay",
            Decision::NotAllowed(_) => "ImplicitlyDenied",
            Decision::CannotTell { .. } => "CannotTell",
        };
        Ok((layer, outcome))
    }

    /// `NotAllowed` hides a Deny that only may apply, which the simulator can take for an explicit denial.
    fn deny_is_in_doubt(&self) -> Result<bool, ParseError> {
        let allow_all = [allow_all()];
        let documents = self.identity.iter().chain(&self.boundary).chain(&self.session).chain(&self.trust);
        let policies: Vec<Policy> = documents.chain(&allow_all).map(parse).collect::<Result<_, _>>()?;
        Ok(matches!(iam_policy::evaluate(&policies, &self.request()), Decision::CannotTell { .. }))
    }

    /// The simulator has no unknown keys, so every key that is not set is absent.
    fn request(&self) -> Request {
        let principal = match self.principal.to_owned() {
            name if SERVICES.contains(&self.principal) => Principal::Service(name),
            name if PROVIDERS.contains(&self.principal) => Principal::Federated(name),
            name => Principal::Role(name),
        };
        let request = Request::new(self.action, self.resource).by(principal).without("*");
        self.context.iter().fold(request, |request, (key, value)| match value {
            Value::Array(values) => request.with_values(key, values.iter().filter_map(Value::as_str)),
            single => request.with_values(key, single.as_str()),
        })
    }
}

fn parse(json: &Value) -> Result<Policy, ParseError> {
    Policy::parse("generated", &json.to_string())
}

fn allow_all() -> Value {
    json!({"Version": "2012-10-17", "Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}})
}

fn trust_statement(rng: &mut Rng) -> Value {
    let actions = ["sts:AssumeRole", "sts:TagSession", "sts:AssumeRoleWithWebIdentity", "sts:Assume*", "sts:*"];
    let denies = chance(rng, 25);
    let mut principal = json!({});
    for _ in 0..rng.u32(1..=3) {
        let (kind, names) = pick(rng, &[("Service", SERVICES), ("Federated", PROVIDERS), ("AWS", AWS_PRINCIPALS)]);
        principal[kind] = one_or_many(rng, 2, |rng| pick(rng, names));
    }
    let mut statement = json!({
        "Effect": if denies { "Deny" } else { "Allow" },
        "Action": one_or_many(rng, 3, |rng| pick(rng, &actions)),
        "Principal": principal,
    });
    if chance(rng, 30) {
        statement["Condition"] = conditions::block(rng);
    }
    statement
}
