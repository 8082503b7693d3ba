use std::time::{Duration, Instant};

use iam_policy::{Request, wildcard_match};
use serde_json::json;

use crate::Outcome::{Allowed, CannotTell, NotAllowed};
use crate::{INSTANCE, launch, outcome};

const STREAM: &str = "arn:aws:logs:r:1:log-group:app:log-stream:one";

#[test]
fn resource_and_not_resource_are_opposites_where_they_can_be_told() {
    for (pattern, resource, fits) in [
        ("*", "*", Some(true)),
        ("arn:aws:ec2:*:*:*", "*", Some(false)),
        ("arn:*:ec2:us-*:*:instance/i-?", INSTANCE, Some(true)),
        ("arn:aws:ec2:*:*:*/*", INSTANCE, Some(true)),
        ("arn:aws:ec2:*:*:instance/I-1", INSTANCE, Some(false)),
        ("arn:aws:ec2:*::instance/*", INSTANCE, Some(false)),
        ("arn:aws:ec2:*", INSTANCE, Some(true)),
        ("arn:aws:ec2", INSTANCE, None),
        ("arn:aws:ec2:*:instance/*", INSTANCE, None),
        ("arn:aws:ec2:*:*:inst*", INSTANCE, None),
        ("arn:aws:sqs:*:*:karp*", "arn:aws:sqs:r:1:karpenter", Some(true)),
        ("arn:aws:s3:::prod-*/*", "arn:aws:s3:::prod-layers/a", Some(true)),
        ("arn:aws:logs:*:*:log-group:a*", STREAM, Some(true)),
        ("arn:aws:logs:*:*:log-group:*:one", STREAM, Some(true)),
        ("arn:aws:logs:*:*:log-group:a*e", STREAM, None),
        ("arn:aws:logs:*:*:log-group:app?log-stream:*", STREAM, None),
        ("arn:aws:ec2:*:*:instance/${id}", INSTANCE, Some(true)),
        ("arn:aws:ec2:*:*:instance/*${unset}", INSTANCE, Some(false)),
        ("arn:aws:ec2:*:*:instance/${unknown}", INSTANCE, None),
        ("arn:aws:ec2:*:*:volume/${unknown}", INSTANCE, Some(false)),
        ("arn:aws:ec2:*:${account}:instance/*", INSTANCE, None),
    ] {
        let request = Request::new("a:B", resource).with("id", "i-1").with("account", "111122223333").without("unset");
        let under = |element: &str| outcome(json!({"Effect": "Allow", "Action": "*", element: pattern}), &request);
        let expected = match fits {
            Some(true) => [Allowed, NotAllowed],
            Some(false) => [NotAllowed, Allowed],
            None => [CannotTell; 2],
        };
        assert_eq!(["Resource", "NotResource"].map(under), expected, "{pattern}");
    }
}

#[test]
fn actions_ignore_case_and_can_be_negated() {
    let under = |element: &str, pattern: &str| outcome(json!({"Effect": "Allow", element: pattern}), &launch());
    assert_eq!([under("Action", "EC2:run*"), under("Action", "ec2:Run")], [Allowed, NotAllowed]);
    assert_eq!([under("NotAction", "iam:*"), under("NotAction", "ec2:*")], [Allowed, NotAllowed]);
}

#[test]
fn patterns_built_to_backtrack_finish() {
    let started = Instant::now();
    let (stars, text) = ("a*".repeat(200), "a".repeat(2000));
    assert!(!wildcard_match(&format!("{stars}b"), &text));
    let statement = json!({"Effect": "Allow", "Action": "*", "Resource": format!("arn:p:s:r:1:t/{stars}b")});
    assert_eq!(outcome(statement, &Request::new("a:B", format!("arn:p:s:r:1:t/{text}:b"))), CannotTell);
    assert!(started.elapsed() < Duration::from_secs(10));
}
