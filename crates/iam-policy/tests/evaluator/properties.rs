use fastrand::Rng;
use iam_policy::{Policy, Request, evaluate, wildcard_match};
use serde_json::{Value, json};

use crate::Outcome::{self, Allowed, CannotTell, Denied, NotAllowed};
use crate::{launch, policy, when};

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn naive_match(pattern: &[char], text: &[char]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        (['*', rest @ ..], _) => (0..=text.len()).any(|skipped| naive_match(rest, &text[skipped..])),
        ([wanted, rest @ ..], [found, others @ ..]) => (*wanted == '?' || wanted == found) && naive_match(rest, others),
        (_, []) => false,
    }
}

#[test]
fn wildcards_agree_with_a_naive_matcher() {
    let mut rng = Rng::with_seed(1);
    let mut word = |alphabet: &[char]| (0..rng.usize(..8)).map(|_| pick(&mut rng, alphabet)).collect::<Vec<_>>();
    let mut matched = 0;
    for _ in 0..20_000 {
        let (pattern, text) = (word(&['a', 'é', '*', '*', '?']), word(&['a', 'a', 'é', '*']));
        let expected = naive_match(&pattern, &text);
        let (pattern, text) = (String::from_iter(pattern), String::from_iter(text));
        assert_eq!(wildcard_match(&pattern, &text), expected, "{pattern:?} on {text:?}");
        matched += usize::from(expected);
    }
    assert!((2000..18_000).contains(&matched), "{matched}");
}

const KEYS: [&str; 2] = ["a", "b"];

fn random_statements(rng: &mut Rng) -> Value {
    let statement = |rng: &mut Rng| {
        let operator = [
            pick(rng, &["", "", "ForAllValues:", "ForAnyValue:"]),
            pick(rng, &["StringEquals", "StringNotEquals", "StringLike", "StringNotLike", "NumericLessThan", "Null"]),
            pick(rng, &["", "", "IfExists"]),
        ];
        let wanted = pick(rng, &["1", "2", "*", "*", "?", "true", "false", "${b}", "x${a}", "${b, '1'}"]);
        let effect = pick(rng, &["Allow", "Allow", "Deny"]);
        let mut statement = when(effect, json!({operator.concat(): {pick(rng, &KEYS): wanted}}));
        let resources = ["*", "*", "arn:aws:ec2:*:*:instance/i-${a}", "arn:aws:ec2:*:*:volume/${b}"];
        statement["Resource"] = pick(rng, &resources).into();
        statement
    };
    (0..rng.usize(1..4)).map(|_| statement(rng)).collect()
}

#[test]
fn a_definite_answer_holds_for_any_value_of_an_unknown_key() {
    // The first leaves the key absent.
    let value_sets: [&[&str]; 6] = [&[], &["1"], &["2"], &["x1"], &[""], &["1", "2"]];
    let mut rng = Rng::with_seed(2);
    let mut allowed_or_denied = 0;
    for _ in 0..6000 {
        let statements = random_statements(&mut rng);
        let policies = [policy(statements.clone())];
        let decide = |request: &Request| Outcome::from(&evaluate(&policies, request));
        let a_is_present = rng.bool();
        let vague = decide(&if a_is_present { launch().with_unknown_value("a") } else { launch() });
        let consistent: &[Outcome] = match vague {
            CannotTell => continue,
            NotAllowed => &[NotAllowed, Denied],
            Allowed | Denied => &[vague],
        };
        allowed_or_denied += usize::from(vague != NotAllowed);
        for a in &value_sets[usize::from(a_is_present)..] {
            for b in value_sets {
                let informed = decide(&launch().with_values("a", a.to_vec()).with_values("b", b.to_vec()));
                // AWS leaves some uses of these two undocumented, which can blur an answer but not reverse it.
                let undocumented = [*a, b].iter().any(|set| matches!(set, [""] | [_, _]));
                let blurred = undocumented && matches!((vague, informed), (_, CannotTell) | (Denied, NotAllowed));
                assert!(consistent.contains(&informed) || blurred, "{vague:?} {statements} a={a:?} b={b:?}");
            }
        }
    }
    assert!(allowed_or_denied > 50, "{allowed_or_denied}");
}

#[test]
fn a_damaged_policy_is_parsed_or_refused_but_never_panics() {
    let scraps = ["", "\"", "{", "}", "[", "]", ":", ",", "${", "'", "*", "é", "\\u0000", "null", "1e999", "Not"];
    let mut rng = Rng::with_seed(3);
    let (mut parsed, mut refused) = (0, 0);
    for _ in 0..5000 {
        let mut json = json!({"Version": "2012-10-17", "Statement": random_statements(&mut rng)}).to_string();
        let start = rng.usize(..json.len());
        json.replace_range(start..json.len().min(start + rng.usize(..3)), pick(&mut rng, &scraps));
        match Policy::parse("P", &json) {
            Ok(policy) => {
                evaluate(&[policy], &launch().with("a", "1").without("b"));
                parsed += 1;
            }
            Err(_) => refused += 1,
        }
    }
    assert!(parsed > 500 && refused > 500, "{parsed} parsed, {refused} refused");
}
