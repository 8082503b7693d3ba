use iam_policy::{Decision, Policy, Request, evaluate};
use serde_json::{Value, json};

use crate::Outcome::{self, Allowed, CannotTell, NotAllowed};
use crate::{INSTANCE, launch, outcome, when};

fn test(operator: &str, wanted: &Value, request: &Request) -> Outcome {
    outcome(when("Allow", json!({operator: {"k": wanted}})), request)
}

#[test]
fn each_operator_tells_a_fitting_value_from_another() {
    for (operator, wanted, fitting, other) in [
        ("StringEquals", json!(["a*", "b"]), "a*", "ab"),
        ("StringEquals", json!(true), "true", "True"),
        ("StringNotEquals", json!(["a", "b"]), "A", "b"),
        ("StringEqualsIgnoreCase", json!("Ab"), "aB", "a"),
        ("StringNotEqualsIgnoreCase", json!("Ab"), "a", "aB"),
        ("StringLike", json!("a?c*"), "abc:d", "Abc"),
        ("StringNotLike", json!("a*"), "b", "ab"),
        ("StringLikeIfExists", json!("a*"), "ab", "b"),
        ("ArnEquals", json!("arn:aws:ec2:*:*:instance/*"), INSTANCE, "arn:aws:ec2:r:1:x:instance/i"),
        ("ArnNotLike", json!("arn:aws:ec2:*:*:*"), "arn:aws:eks:r:1:c", INSTANCE),
        ("NumericEquals", json!(10), "10.0", "1"),
        ("NumericNotEquals", json!("9007199254740993"), "9007199254740992", "9007199254740993"),
        ("NumericLessThan", json!(10), "9", "10"),
        ("NumericLessThanEquals", json!(1.5), "1.5", "2"),
        ("NumericGreaterThan", json!(-1), "0", "-1"),
        ("NumericGreaterThanEquals", json!("2"), "2", "1"),
        ("DateEquals", json!(1_735_689_600), "2025-01-01T01:00:00+01:00", "2025-01-01T01:00:00Z"),
        ("DateLessThan", json!("2025-01"), "1735689599", "2025-01-01"),
        ("Bool", json!(false), "false", "true"),
        ("BinaryEquals", json!("YQ=="), "YQ==", "Yg=="),
        ("IpAddress", json!("0.0.0.0/0"), "203.0.113.7", "2001:db8::1"),
        ("NotIpAddress", json!(["203.0.113.7", "2001:DB8::/32"]), "203.0.113.8", "2001:db8::1"),
    ] {
        assert_eq!(test(operator, &wanted, &launch().with("K", fitting)), Allowed, "{operator} {fitting}");
        assert_eq!(test(operator, &wanted, &launch().with("K", other)), NotAllowed, "{operator} {other}");
    }
}

#[test]
fn absent_present_and_unknown_keys_differ() {
    for (operator, wanted, expected) in [
        ("StringEquals", "a", [NotAllowed, CannotTell, CannotTell]),
        ("StringEquals", "*", [NotAllowed, CannotTell, CannotTell]),
        ("StringNotEquals", "a", [Allowed, CannotTell, CannotTell]),
        ("StringEqualsIfExists", "a", [Allowed, CannotTell, CannotTell]),
        ("StringLike", "*", [NotAllowed, Allowed, CannotTell]),
        ("StringNotLike", "*", [Allowed, NotAllowed, CannotTell]),
        ("StringLikeIfExists", "*", [Allowed, Allowed, Allowed]),
        ("Null", "true", [Allowed, NotAllowed, CannotTell]),
        ("Null", "false", [NotAllowed, Allowed, CannotTell]),
        ("ForAllValues:StringEquals", "a", [Allowed, CannotTell, CannotTell]),
        ("ForAnyValue:StringNotEquals", "a", [NotAllowed, CannotTell, CannotTell]),
        ("ForAnyValue:StringEqualsIfExists", "a", [CannotTell; 3]),
        ("NullIfExists", "true", [CannotTell; 3]),
        ("StringRhymesWith", "a", [CannotTell; 3]),
    ] {
        let requests = [launch().without("k"), launch().with_unknown_value("k"), launch()];
        assert_eq!(requests.map(|request| test(operator, &json!(wanted), &request)), expected, "{operator} {wanted}");
    }
}

#[test]
fn without_covers_only_unset_keys_that_fit_it() {
    let request = launch().with("aws:RequestTag/a", "1").without("AWS:requesttag/*").without("aws:Source");
    let is_absent = |key: &str| outcome(when("Allow", json!({"Null": {key: true}})), &request);
    let keys = ["aws:RequestTag/a", "aws:RequestTag/b", "aws:Source", "aws:SourceVpce"];
    assert_eq!(keys.map(is_absent), [NotAllowed, Allowed, Allowed, CannotTell]);
}

#[test]
fn set_forms_quantify_over_the_requests_values() {
    for (operator, values, expected) in [
        ("ForAllValues:StringEquals", &["a", "b"][..], Allowed),
        ("ForAllValues:StringEquals", &["a", "c"], NotAllowed),
        ("ForAllValues:StringEquals", &[], Allowed),
        ("ForAllValues:StringEquals", &[""], CannotTell),
        ("ForAllValues:StringNotEquals", &["a", "c"], NotAllowed),
        ("ForAnyValue:StringEquals", &["c", "a"], Allowed),
        ("ForAnyValue:StringEquals", &[], NotAllowed),
        ("ForAnyValue:StringNotEquals", &["a", "c"], Allowed),
        ("StringEquals", &["a", "c"], CannotTell),
        ("StringEquals", &["c", "d"], NotAllowed),
    ] {
        let request = launch().with_values("k", values.iter().copied());
        assert_eq!(test(operator, &json!(["a", "b"]), &request), expected, "{operator} {values:?}");
    }
}

#[test]
fn a_value_of_the_wrong_type_cannot_be_told() {
    for (operator, wanted, actual) in [
        ("NumericEquals", "NaN", "1"),
        ("DateLessThan", "2025", "2024-01-01"),
        ("Bool", "yes", "true"),
        ("BinaryEquals", "!", "YQ=="),
        ("NotIpAddress", "10.0.0.0/33", "10.0.0.1"),
        ("ArnLike", "*", INSTANCE),
        ("ArnNotLike", INSTANCE, "i-1"),
        ("Null", "maybe", "a"),
    ] {
        assert_eq!(test(operator, &json!(wanted), &launch().with("k", actual)), CannotTell, "{operator}");
    }
}

#[test]
fn variables_are_filled_in_literally() {
    let request = launch().with("team", "a").with("star", "*").without("unset");
    for (operator, wanted, actual, expected) in [
        ("StringEquals", "x-${TEAM}", "x-a", Allowed),
        ("StringEquals", "${team, 'b'}", "b", NotAllowed),
        ("StringEquals", "${unset, 'b, c'}", "b, c", Allowed),
        ("StringEquals", "${unset}", "", NotAllowed),
        ("StringNotEquals", "${unset}", "", Allowed),
        ("StringLike", "${star}", "a", NotAllowed),
        ("StringLike", "${*}${?}${$}", "*?$", Allowed),
        ("StringLike", "${*}", "a", NotAllowed),
        ("StringLike", "x-${unknown}", "x-a", CannotTell),
        ("StringLike", "x-${unknown}", "y-a", NotAllowed),
        ("StringLike", "${team", "a", CannotTell),
    ] {
        assert_eq!(test(operator, &json!(wanted), &request.clone().with("k", actual)), expected, "{operator} {wanted}");
    }
}

#[test]
fn variables_are_plain_text_without_the_2012_version() {
    let document = json!({"Statement": when("Allow", json!({"StringEquals": {"k": "${v}"}}))});
    let policies = [Policy::parse("P", &document.to_string()).unwrap()];
    let decide = |value| evaluate(&policies, &launch().with("v", "a").with("k", value));
    assert!(matches!([decide("${v}"), decide("a")], [Decision::Allowed(_), Decision::NotAllowed(_)]));
}
