//! Input: an ARN, and optionally a second one on the next line.
#![no_main]

use iam_policy::{Arn, wildcard_match};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, other_text) = input.split_once('\n').unwrap_or((input, input));
    let Some(arn) = Arn::parse(text) else { return };
    assert_eq!(arn.to_string(), text);
    assert!(wildcard_match(text, text));
    assert_eq!(arn.same_role(&arn), arn.role_name().is_some());
    assert!(arn.role_name().is_none_or(|name| !name.is_empty() && !name.contains('/')));
    assert!(arn.session_name().is_none_or(|name| !name.is_empty() && text.ends_with(name)));

    if let Some(other) = Arn::parse(other_text) {
        assert_eq!(arn.same_role(&other), other.same_role(&arn));
    }
});
