use karpenter_health_api::{AwsCall, Command, Step, Target};
use serde_json::{Value, json};

use crate::{Line, Reader};

fn declared(step: impl Into<Step>) -> String {
    Reader { wants_declarations: true, context: None }.text(&[step.into()])
}

#[test]
fn commands_name_their_context_and_prose_is_left_alone() {
    let commands =
        ["kubectl get pods", "helm list", "aws sts get-caller-identity"].map(|it| Command::of(it, &[]).into());
    let steps = [&[Step::say("kubectl shows it:")], &commands[..]].concat();
    assert_eq!(
        Reader { context: Some("a b".into()), wants_declarations: false }.text(&steps),
        "kubectl shows it:\n  kubectl --context 'a b' get pods\n  helm --kube-context 'a b' list\n  aws sts get-caller-identity"
    );
}

#[test]
fn a_quote_in_a_policy_does_not_end_its_argument() {
    let policy = json!({"Version": "2012-10-17", "Statement": [{"Resource": "it's $(here)"}]});
    let call = AwsCall::new("iam", "put-role-policy").with("policy-document", &policy);
    let [Line::Code(spread)] = &Reader::default().lines(&[call.into()])[..] else { panic!("it is one command") };
    assert_eq!((spread.matches('\'').count(), spread.lines().count()), (2, 3));
    assert_eq!(serde_json::from_str::<Value>(&shlex::split(spread).unwrap().pop().unwrap()).unwrap(), policy);
}

#[test]
fn a_name_does_not_become_an_expression_in_hcl() {
    let hcl = declared(AwsCall::new("iam", "attach-role-policy").with("role-name", r#"${file("x")}"#));
    assert!(
        hcl.contains(r#""$${file(\"x\")}""#) && hcl.contains(r#"resource "aws_iam_role_policy_attachment""#),
        "{hcl}"
    );
}

#[test]
fn a_stored_step_cannot_smuggle_syntax_into_a_command() {
    let call = AwsCall::new("ec2;reboot", "$(a)").with_kept("b c", "d\";e").kept_as("f;g");
    assert_eq!(Reader::default().text(&[call.into()]), r#"  f_g=$(aws 'ec2;reboot' '$(a)' '--b c' "$d__e")"#);
}

#[test]
fn a_kubernetes_edit_becomes_yaml_and_a_restart_stays() {
    let scale = Command::of("kubectl scale deployment {} --replicas=2", &[&"b"]);
    assert!(
        declared(scale.declared_as(Target::HelmValues, json!({"replicas": 2}))).ends_with("release:\n  replicas: 2")
    );
    assert_eq!(declared(Command::of("kubectl rollout restart", &[])), "  kubectl rollout restart");
}
