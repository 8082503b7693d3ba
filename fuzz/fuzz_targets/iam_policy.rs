//! Input: a policy, after two lines that give the request's resource and the value of its keys.
#![no_main]

use iam_policy::{Decision, Policy, Principal, Request, evaluate};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.splitn(3, '\n');
    let (Some(resource), Some(value), Some(json)) = (lines.next(), lines.next(), lines.next()) else { return };
    let policies = match Policy::parse("fuzzed", json) {
        Ok(policy) => [policy],
        Err(error) => {
            let message = error.to_string();
            assert!(message.len() < 1024 && !message.contains('\n'), "not one short line: {message}");
            return;
        }
    };

    let vague = Request::new("sts:AssumeRole", resource);
    let vague_decision = evaluate(&policies, &vague);
    for informed in [
        vague.clone().without("*").by(Principal::Service(value.to_owned())),
        vague.clone().with_unknown_value("k").by(Principal::Federated(value.to_owned())),
        vague.clone().with("k", value).with("v", resource).by(Principal::Role(value.to_owned())),
        vague.clone().with_values("k", value.split(',')).without("v"),
    ] {
        let decision = evaluate(&policies, &informed);
        let answers = permits(&vague_decision).zip(permits(&decision));
        assert!(answers.is_none_or(|(before, after)| before == after), "{vague_decision:?} became {decision:?}");
        if let Decision::NotAllowed(Some(miss)) = decision {
            assert!(!miss.mismatches.is_empty(), "{miss} gives no cause");
            assert!(miss.to_string().contains("policy fuzzed"));
        }
    }
});

fn permits(decision: &Decision) -> Option<bool> {
    match decision {
        Decision::Allowed(_) => Some(true),
        Decision::Denied(_) | Decision::NotAllowed(_) => Some(false),
        Decision::CannotTell { .. } => None,
    }
}
