use iam_policy::{MAX_POLICY_BYTES, ParseError, Policy};

fn error(json: &str) -> String {
    Policy::parse("P", json).unwrap_err().to_string()
}

#[test]
fn a_malformed_document_names_the_cause() {
    for (json, cause) in [
        ("%7B%7D", "expected value at line 1 column 1"),
        (r#"{"Statement": []} x"#, "trailing characters"),
        ("[]", "it is not an object"),
        ("{}", "it has no Statement"),
        (r#"{"Version": "2012", "Statement": []}"#, r#"Version is "2012""#),
        (r#"{"Statement": [], "Statement": []}"#, r#"the key "Statement" is repeated"#),
    ] {
        assert!(error(json).contains(cause), "{json}: {}", error(json));
    }
}

#[test]
fn a_malformed_statement_names_its_place_and_the_cause() {
    for (members, cause) in [
        (r#""Sid": "A""#, "it has neither Action nor NotAction"),
        (r#""Action": "*", "NotAction": "*""#, "it has both Action and NotAction"),
        (r#""NotAction": []"#, "NotAction is empty"),
        (r#""Action": [["*"]]"#, "Action holds something other than a string"),
        (r#""Action": "*", "Conditions": {}"#, r#"it has the unknown element "Conditions""#),
        (r#""Action": "*", "Principal": "me""#, "Principal is not an object"),
        (r#""Action": "*", "Principal": {"Role": "a"}"#, r#"Principal has the unknown type "Role""#),
        (r#""Action": "*", "Condition": {"Bool": true}"#, r#"the operator "Bool" is not an object"#),
    ] {
        let json =
            format!(r#"{{"Statement": [{{"Effect": "Deny", "Action": "*"}}, {{"Effect": "Allow", {members}}}]}}"#);
        assert_eq!(error(&json), format!("statement 2 is malformed: {cause}"));
    }
}

#[test]
fn an_error_stays_one_short_line() {
    let message = error(&format!(r#"{{"Statement": {{"Effect": "{}"}}}}"#, r"é\n".repeat(10_000)));
    assert!(message.contains("not Allow or Deny") && message.len() < 300 && !message.contains('\n'), "{message}");
}

#[test]
fn size_and_nesting_are_limited() {
    let empty = r#"{"Statement": []}"#;
    let largest = format!("{empty}{}", " ".repeat(MAX_POLICY_BYTES - empty.len()));
    assert_eq!(Policy::parse("P", &largest).unwrap().name(), "P");
    assert_eq!(Policy::parse("P", &format!("{largest} ")), Err(ParseError::TooLarge { bytes: MAX_POLICY_BYTES + 1 }));
    assert!(error(&"[".repeat(100_000)).contains("nested more than 16 levels"));
}
