//! Conditions and request contexts, drawn from small pools so that they often meet.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::{chance, one_or_many, pick, several, shuffle_case};

type Pool = &'static [&'static str];

/// Operators of one type, the keys of that type, and values for the request and for the policy.
struct Family {
    operators: Pool,
    keys: Pool,
    actual: Pool,
    wanted: Pool,
}

pub const VARIABLES: Pool = &[
    "${aws:PrincipalTag/team}",
    "${aws:principaltag/TEAM}",
    "${aws:PrincipalTag/stage, 'prod'}",
    "${aws:PrincipalTag/stage, 'dev'}",
    "${*}",
];
const MULTIVALUED_KEYS: Pool = &["aws:TagKeys", "aws:CalledVia"];
const TAGGING_KEYS: Pool = &["aws:TagKeys", "aws:RequestTag/karpenter.sh/nodepool"];

const STRINGS: Family = Family {
    operators: &[
        "StringEquals",
        "StringNotEquals",
        "StringEqualsIgnoreCase",
        "StringNotEqualsIgnoreCase",
        "StringLike",
        "StringNotLike",
    ],
    keys: &["aws:PrincipalTag/team", "aws:PrincipalTag/stage", "aws:RequestTag/karpenter.sh/nodepool", "aws:UserAgent"],
    actual: &["prod", "prod", "prod", "Prod", "dev", "dev", "prod-1", "a.b", "a+b"],
    wanted: &[
        "prod", "prod", "PROD", "dev", "dev", "prod-1", "*", "prod*", "?rod", "*o*-?", "d?", "a.b", "a+b", "prod${*}",
        "de${?}", "${$}",
    ],
};

/// Epoch seconds and `/0` networks are left out, as the simulator misreads both.
const FAMILIES: &[Family] = &[
    STRINGS,
    Family {
        operators: &["ArnEquals", "ArnLike", "ArnNotEquals", "ArnNotLike"],
        keys: &["aws:SourceArn"],
        actual: &[
            "arn:aws:eks:us-west-2:111122223333:cluster/prod",
            "arn:aws:eks:eu-west-1:444455556666:cluster/dev",
            "arn:aws:logs:us-west-2:111122223333:log-group:prod:cluster/prod",
        ],
        wanted: &[
            "arn:aws:eks:us-west-2:111122223333:cluster/prod",
            "arn:aws:eks:us-west-2:111122223333:cluster/PROD",
            "arn:aws:eks:*:*:cluster/*",
            "arn:*:*:us-west-?:*:*",
            "arn:aws:*:*:*:cluster/prod",
            "arn:aws:logs:*:*:log-group:*",
            "arn:aws:eks::111122223333:*",
            "arn:aws:eks:*:*:cluster/${aws:PrincipalTag/team}",
        ],
    },
    Family {
        operators: &[
            "NumericEquals",
            "NumericNotEquals",
            "NumericLessThan",
            "NumericLessThanEquals",
            "NumericGreaterThan",
            "NumericGreaterThanEquals",
        ],
        keys: &["aws:MultiFactorAuthAge"],
        actual: &["0", "9", "10", "3600"],
        wanted: &["-1", "0", "9", "9.5", "10", "10.0", "3600"],
    },
    Family {
        operators: &[
            "DateEquals",
            "DateNotEquals",
            "DateLessThan",
            "DateLessThanEquals",
            "DateGreaterThan",
            "DateGreaterThanEquals",
        ],
        keys: &["aws:CurrentTime", "aws:TokenIssueTime"],
        actual: &["2024-12-31T23:59:59Z", "2025-01-01T00:00:00Z", "2025-06-01T12:00:00Z"],
        wanted: &[
            "2025-01-01T00:00:00Z",
            "2025-01-01T01:00:00+01:00",
            "2025-01-01",
            "2025-06",
            "2025-06-01T12:00Z",
            "2024-12-31T23:59:59.5Z",
        ],
    },
    Family {
        operators: &["IpAddress", "NotIpAddress"],
        keys: &["aws:SourceIp"],
        actual: &["203.0.113.7", "203.0.113.200", "198.51.100.1", "2001:db8::1"],
        wanted: &["203.0.113.0/24", "203.0.113.128/25", "203.0.113.7", "192.0.0.0/4", "2001:DB8::/32", "2001:db9::/32"],
    },
    Family {
        operators: &["Bool"],
        keys: &["aws:SecureTransport", "aws:ViaAWSService"],
        actual: &["true", "false"],
        wanted: &["true", "false"],
    },
    Family {
        operators: &["BinaryEquals"],
        keys: &["aws:PrincipalTag/blob"],
        actual: &["YQ==", "Yg=="],
        wanted: &["YQ==", "Yg==", "Yw=="],
    },
];

pub fn context(rng: &mut Rng, takes_tags: bool) -> Map<String, Value> {
    let mut context = Map::new();
    for family in FAMILIES {
        for &key in family.keys {
            context.insert(key.to_owned(), pick(rng, family.actual).into());
        }
    }
    for &key in MULTIVALUED_KEYS {
        context.insert(key.to_owned(), several(rng, 3, |rng| pick(rng, STRINGS.actual)).into());
    }
    let absent: Vec<String> = context.keys().filter(|_| chance(rng, 20)).cloned().collect();
    context.retain(|key, _| !absent.contains(key) && (takes_tags || !TAGGING_KEYS.contains(&key.as_str())));
    context
}

/// A `Condition` element.
pub fn block(rng: &mut Rng) -> Value {
    let mut block = json!({});
    for (operator, test) in several(rng, 3, condition) {
        for (key, values) in test {
            block[&operator][key] = values;
        }
    }
    block
}

/// An operator, and one key with its values.
pub fn condition(rng: &mut Rng) -> (String, Map<String, Value>) {
    let operators: Vec<(&Family, &str)> =
        FAMILIES.iter().flat_map(|family| family.operators.iter().map(move |name| (family, *name))).collect();
    let (family, name) = if chance(rng, 25) { (&STRINGS, pick(rng, STRINGS.operators)) } else { pick(rng, &operators) };
    let quantifier = pick(rng, &["", "", "ForAllValues:", "ForAnyValue:"]);
    let is_string = name.starts_with("String");
    let keys = if is_string && !quantifier.is_empty() && chance(rng, 80) { MULTIVALUED_KEYS } else { family.keys };
    let key = pick(rng, keys);
    let key = shuffle_case(rng, key);
    if chance(rng, 5) {
        let absent = pick(rng, &["true", "false"]);
        return ("Null".to_owned(), Map::from_iter([(key, maybe_unquoted(rng, absent))]));
    }
    let values = one_or_many(rng, 3, |rng| {
        let pool = if is_string && chance(rng, 20) { VARIABLES } else { family.wanted };
        let value = pick(rng, pool);
        maybe_unquoted(rng, value)
    });
    let suffix = if chance(rng, 30) { "IfExists" } else { "" };
    (format!("{quantifier}{name}{suffix}"), Map::from_iter([(key, values)]))
}

fn maybe_unquoted(rng: &mut Rng, text: &str) -> Value {
    serde_json::from_str(text).ok().filter(|_| chance(rng, 30)).unwrap_or_else(|| text.into())
}
