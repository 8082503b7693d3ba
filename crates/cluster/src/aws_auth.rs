//! The `mapRoles` of `aws-auth`, read as leniently as the authenticator reads it.

use serde_json::{Map, Value};

use crate::{Owner, Written, data, text};

data! {
    pub struct AwsAuth {
        pub roles: Vec<RoleMapping>,
        /// A syntax error, which loses every mapping.
        pub error: Option<String>,
        pub written: Option<Written>,
        pub owner: Option<Owner>,
    }

    pub struct RoleMapping {
        pub rolearn: String,
        pub username: String,
        pub groups: Vec<String>,
    }
}

/// Thousands of roles can share a list of groups within this, and an alias bomb cannot fill the memory.
const MAX_ALIASED_EVENTS: usize = 100_000;

type Entry = Map<String, Value>;

impl AwsAuth {
    pub fn parse(map_roles: &str) -> Self {
        let options = serde_saphyr::options! {
            // Go's parser lets the last of two equal keys win.
            duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
            // A generator writes one anchor for a list of groups, and an alias for each team that shares it.
            budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_EVENTS },
        };
        match serde_saphyr::from_multiple_with_options::<Vec<Option<Entry>>>(map_roles, options) {
            Ok(documents) => {
                let entries = documents.into_iter().next().into_iter().flatten().flatten();
                Self { roles: entries.map(|entry| RoleMapping::of(&entry)).collect(), ..Self::default() }
            }
            Err(error) => {
                let first_line = error.to_string().lines().next().map(|line| text::quote(line, 200));
                Self { error: first_line.or_else(|| Some("invalid YAML".into())), ..Self::default() }
            }
        }
    }
}

impl RoleMapping {
    fn of(entry: &Entry) -> Self {
        let field = |name: &str| entry.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        let plain = |value: Option<&Value>| text::plain(value.and_then(Value::as_str).unwrap_or_default(), 700);
        let groups = field("groups").and_then(Value::as_array).into_iter().flatten();
        Self {
            rolearn: plain(field("rolearn")),
            username: plain(field("username")),
            groups: groups.map(|group| plain(Some(group))).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aws_auth_as_people_write_it() {
        for text in [
            "- rolearn: arn:aws:iam::1:role/a\n  username: system:node:{{EC2PrivateDNSName}}\n  groups:\n  - \
             system:nodes\n",
            "- \"rolearn\": \"arn:aws:iam::1:role/a\"\r\n  \"groups\": [\"system:nodes\"]\r\n- rolearn: b\r\n  \
             groups:\r\n",
            r#"[{"rolearn": "arn:aws:iam::1:role/a", "groups": ["system:nodes"]}]"#,
        ] {
            let auth = AwsAuth::parse(text);
            assert_eq!(auth.error, None, "{text}");
            assert_eq!(auth.roles[0].rolearn, "arn:aws:iam::1:role/a");
            assert_eq!(auth.roles[0].groups, ["system:nodes"]);
        }
        assert_eq!(AwsAuth::parse(""), AwsAuth::default());
    }

    #[test]
    fn aws_auth_as_a_generator_writes_it() {
        let teams = "- {RoleARN: team, Groups: *shared}\n".repeat(120);
        let auth = AwsAuth::parse(&format!("---\n- {{rolearn: a, groups: &shared [dev]}}\n{teams}---\n"));
        assert_eq!((auth.error, auth.roles.len()), (None, 121));
        assert_eq!((auth.roles[120].rolearn.as_str(), &auth.roles[120].groups[..]), ("team", &["dev".into()][..]));
    }

    #[test]
    fn a_syntax_error_loses_every_mapping() {
        let auth = AwsAuth::parse("- rolearn: a\n- rolearn: b\n username: [\n");
        assert!(auth.roles.is_empty() && auth.error.is_some());
    }
}
