use iam_policy::{Principal, Request};
use serde_json::{Value, json};

use crate::Outcome::{Allowed, CannotTell, Denied, NotAllowed};
use crate::outcome;

const ROLE: &str = "arn:aws:iam::1:role/team/karpenter";
const SESSION: &str = "arn:aws:sts::1:assumed-role/karpenter/pod";
const PODS: &str = "pods.eks.amazonaws.com";
const PROVIDER: &str = "arn:aws:iam::1:oidc-provider/oidc.example/id/A";

fn assume() -> Request {
    Request::new("sts:AssumeRole", "arn:aws:iam::2:role/target")
}

fn trust(principal: &Value) -> Value {
    json!({"Effect": "Allow", "Action": "*", "Principal": principal})
}

#[test]
fn a_principal_matches_by_type_and_name() {
    let role = || Principal::Role(ROLE.into());
    let session = || Principal::Role(SESSION.into());
    let service = || Principal::Service(PODS.into());
    let provider = || Principal::Federated(PROVIDER.into());
    for (named, caller, expected) in [
        (json!("*"), service(), Allowed),
        (json!({"Service": ["ec2.amazonaws.com", PODS]}), service(), Allowed),
        (json!({"Service": "eks.amazonaws.com"}), service(), NotAllowed),
        (json!({"Federated": PODS}), service(), NotAllowed),
        (json!({"AWS": "*"}), service(), CannotTell),
        (json!({"Federated": PROVIDER}), provider(), Allowed),
        (json!({"AWS": "1"}), provider(), NotAllowed),
        (json!({"AWS": "*"}), role(), Allowed),
        (json!({"AWS": "1"}), role(), Allowed),
        (json!({"AWS": "arn:aws:iam::1:root"}), session(), Allowed),
        (json!({"AWS": ["2", "arn:aws-cn:iam::1:root", "arn:aws:iam::1:role/*", "AROAEXAMPLE"]}), role(), NotAllowed),
        (json!({"AWS": ROLE}), session(), Allowed),
        (json!({"AWS": SESSION}), role(), CannotTell),
        (json!({"AWS": "arn:aws:sts::1:assumed-role/karpenter/other"}), session(), NotAllowed),
    ] {
        assert_eq!(outcome(trust(&named), &assume().by(caller.clone())), expected, "{named} {caller:?}");
    }
}

#[test]
fn a_queue_open_to_every_account_is_open_to_services() {
    let send =
        Request::new("sqs:SendMessage", "arn:aws:sqs:r:1:q").by(Principal::Service("events.amazonaws.com".into()));
    assert_eq!(outcome(trust(&json!({"AWS": "*"})), &send), Allowed);
}

#[test]
fn a_request_without_a_principal_cannot_be_told() {
    assert_eq!(outcome(trust(&json!({"Service": PODS})), &assume()), CannotTell);
}

#[test]
fn not_principal_surely_spares_only_a_caller_listed_in_full() {
    for (spared, expected) in [
        (json!(["1", ROLE, SESSION]), Allowed),
        (json!(["1", ROLE]), CannotTell),
        (json!([ROLE, SESSION]), CannotTell),
        (json!("arn:aws:iam::1:role/other"), Denied),
    ] {
        let statements =
            json!([trust(&json!("*")), {"Effect": "Deny", "Action": "*", "NotPrincipal": {"AWS": spared}}]);
        assert_eq!(outcome(statements, &assume().by(Principal::Role(SESSION.into()))), expected, "{spared}");
    }
}
