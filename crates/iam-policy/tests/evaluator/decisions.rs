use iam_policy::{Decision, Layer, NearMiss, Permissions, Principal, Request, StatementRef, evaluate};
use serde_json::{Value, json};

use crate::Outcome::{self, Allowed, CannotTell, Denied, NotAllowed};
use crate::{launch, outcome, policy, when};

fn always(effect: &str) -> Value {
    when(effect, json!({}))
}

fn perhaps(effect: &str) -> Value {
    when(effect, json!({"StringEquals": {"aws:SourceVpce": "vpce-1"}}))
}

fn near_miss(statements: Value, request: &Request) -> NearMiss {
    match evaluate(&[policy(statements)], request) {
        Decision::NotAllowed(Some(miss)) => miss,
        other => panic!("no near miss in {other:?}"),
    }
}

#[test]
fn statements_combine_by_kleene_logic_in_either_order() {
    for (statements, expected) in [
        ([always("Allow"), always("Deny")], Denied),
        ([perhaps("Allow"), always("Deny")], Denied),
        ([always("Allow"), perhaps("Deny")], CannotTell),
        ([perhaps("Allow"), perhaps("Deny")], CannotTell),
        ([perhaps("Allow"), always("Allow")], Allowed),
        ([perhaps("Deny"), perhaps("Deny")], NotAllowed),
    ] {
        assert_eq!(outcome(json!(statements), &launch()), expected, "{statements:?}");
        assert_eq!(outcome(json!([statements[1], statements[0]]), &launch()), expected, "{statements:?}");
    }
}

#[test]
fn doubt_names_its_statement_and_key() {
    let statement = StatementRef { policy: "P".into(), index: 1, sid: None };
    assert_eq!(statement.to_string(), "statement 2 of policy P");
    assert_eq!(
        evaluate(&[policy(json!([always("Allow"), perhaps("Deny")]))], &launch()),
        Decision::CannotTell { statement, key: "aws:SourceVpce".into() }
    );
}

#[test]
fn there_is_no_near_miss_unless_an_allow_names_the_action() {
    let other_action = policy(json!({"Effect": "Allow", "Action": "ec2:Describe*", "Resource": "*"}));
    assert_eq!(evaluate(&[other_action], &launch()), Decision::NotAllowed(None));
}

#[test]
fn the_nearest_miss_goes_by_resource_then_by_failing_conditions() {
    let allow = |resource: &str, failing: Value| json!({"Effect": "Allow", "Action": "ec2:*", "Resource": resource, "Condition": {"StringEquals": failing}});
    let farthest_first = [
        allow("arn:aws:ec2:*:*:volume/*", json!({})),
        allow("arn:aws:ec2:eu-west-1:*:instance/*", json!({"a": "1"})),
        allow("arn:aws:ec2:*:*:instance/*", json!({"a": "1", "b": "1", "c": "1"})),
        allow("arn:aws:ec2:*:*:instance/*", json!({"a": "1", "b": "1"})),
    ];
    for nearest in 0..farthest_first.len() {
        assert_eq!(near_miss(json!(farthest_first[..=nearest]), &launch().without("*")).statement.index, nearest);
    }
}

#[test]
fn a_near_miss_gives_each_certain_failure_with_both_values() {
    let statement = json!({
        "Sid": "Scoped", "Effect": "Allow", "Action": "*", "NotResource": "*", "Principal": {"Service": "ec2"},
        "Condition": {"StringEquals": {"a": "${cluster}", "b": ["1", "2"], "unknown": "1"}},
    });
    let request = Request::new("a:B", "r").by(Principal::Service("pods".into()));
    assert_eq!(
        near_miss(statement, &request.with("cluster", "prod").with("a", "dev").without("b")).to_string(),
        "in statement Scoped of policy P, the resource must be anything but *, but is r; the principal must be ec2, \
         but is pods; a must satisfy StringEquals \"prod\", but is \"dev\"; b must satisfy StringEquals \"1\", \"2\", \
         but the request has no such key"
    );
}

#[test]
fn a_failed_null_is_put_in_plain_words() {
    let statement = when("Allow", json!({"Null": {"a": false, "b": true}}));
    let miss = near_miss(statement, &launch().without("a").with_unknown_value("b"));
    assert_eq!(
        miss.mismatches.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["a must be present, but the request has no such key", "b must be absent, but the request has that key"]
    );
}

#[test]
fn a_long_list_is_cut_but_keeps_the_pattern_of_the_right_type() {
    let mut resources: Vec<String> = (0..20).map(|n| format!("arn:aws:ec2:*:*:volume/{n}")).collect();
    resources.push("arn:aws:ec2:eu-west-1:*:instance/*".into());
    let miss = near_miss(json!({"Effect": "Allow", "Action": "*", "Resource": resources}), &launch());
    let text = miss.mismatches[0].to_string();
    assert!(text.starts_with("the resource must be arn:aws:ec2:eu-west-1") && text.contains("or 13 more"), "{text}");
}

#[test]
fn the_most_certain_refusal_names_the_layer() {
    let nothing = || json!([]);
    for ([identity, boundary, session], expected) in [
        ([always("Allow"), always("Allow"), always("Allow")], (Layer::Identity, Allowed)),
        ([nothing(), nothing(), always("Deny")], (Layer::Session, Denied)),
        ([nothing(), nothing(), always("Allow")], (Layer::Identity, NotAllowed)),
        ([perhaps("Allow"), nothing(), nothing()], (Layer::Boundary, NotAllowed)),
        ([always("Allow"), always("Allow"), perhaps("Allow")], (Layer::Session, CannotTell)),
    ] {
        let permissions = Permissions {
            identity: vec![policy(identity)],
            boundary: Some(policy(boundary)),
            session: Some(policy(session)),
        };
        let (layer, decision) = permissions.evaluate(&launch());
        assert_eq!((layer, Outcome::from(&decision)), expected);
    }
    assert_eq!(Permissions::default().evaluate(&launch()), (Layer::Identity, Decision::NotAllowed(None)));
}
