use iam_policy::Arn;

fn arn(text: &str) -> Arn {
    Arn::parse(text).unwrap()
}

#[test]
fn keeps_colons_in_the_resource() {
    let text = "arn:aws-cn:logs:cn-north-1:1:log-group:a:*";
    assert_eq!((arn(text).partition.as_str(), arn(text).resource.as_str()), ("aws-cn", "log-group:a:*"));
    assert_eq!(arn(text).to_string(), text);
}

#[test]
fn refuses_what_is_not_an_arn() {
    for text in ["", "*", "role/a", "arn:aws:iam::1", "arn:aws:iam::1:", "arn::iam::1:r", "arn:aws:::1:r"] {
        assert_eq!(Arn::parse(text), None, "{text}");
    }
}

#[test]
fn reads_role_and_session_names() {
    for (resource, role, session) in [
        ("role/a/b/name", Some("name"), None),
        ("assumed-role/name/i-1", Some("name"), Some("i-1")),
        ("assumed-role/name", Some("name"), None),
        ("role/", None, None),
        ("user/name", None, None),
    ] {
        let arn = arn(&format!("arn:aws:iam::1:{resource}"));
        assert_eq!((arn.role_name(), arn.session_name()), (role, session), "{resource}");
    }
}

#[test]
fn a_role_is_the_same_whatever_its_path_case_or_session() {
    let role = arn("arn:aws:iam::1:role/team/Nodes");
    assert!(role.same_role(&arn("arn:aws:sts::1:assumed-role/nodes/i-1")));
    for other in ["arn:aws:iam::2:role/Nodes", "arn:aws-cn:iam::1:role/Nodes", "arn:aws:iam::1:user/Nodes"] {
        assert!(!role.same_role(&arn(other)), "{other}");
    }
}
