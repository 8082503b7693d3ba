//! A finding's fix, fitted to its reader: for their context, in their form, and laid out to be reviewed.

mod kubernetes;
mod terraform;

use karpenter_health_api::Finding;
use karpenter_health_cluster::text::word;
use serde_json::Value;

use crate::arguments::FixAs;

/// Each program that acts on the current context, and its flag for another.
const CONTEXT_FLAGS: [(&str, &str); 3] =
    [("kubectl", "--context"), ("helm", "--kube-context"), ("karpenter-health", "--context")];

pub fn rewrite(findings: &mut [Finding], form: FixAs, context: Option<&str>) {
    for finding in findings {
        if form == FixAs::Terraform {
            finding.fix = declared(&finding.fix);
        }
        finding.fix = in_context(&finding.fix, context);
    }
}

/// A pasted command must act on the cluster that was diagnosed, whichever is current by then.
pub fn in_context(fix: &str, context: Option<&str>) -> String {
    let aimed = |line: &str| {
        let (program, rest) = line.strip_prefix("  ")?.split_once(' ')?;
        let (_, flag) = CONTEXT_FLAGS.iter().find(|(name, _)| *name == program)?;
        Some(format!("  {program} {flag} {} {rest}", word(context?)))
    };
    Vec::from_iter(fix.lines().map(|line| aimed(line).unwrap_or(line.into()))).join("\n")
}

/// Commands that change something become what Git would hold. Those that only look or restart stay.
fn declared(fix: &str) -> String {
    let of_command = |line: &str| {
        let words = shlex::split(line.strip_prefix("  ")?)?;
        let parts = words
            .split(|word| word == "&&")
            .map(|words| terraform::of(&Command(words)).or_else(|| kubernetes::of(&Command(words))));
        Some(textwrap::indent(parts.collect::<Option<Vec<_>>>()?.join("\n").trim_end(), "  "))
    };
    let lines = fix.lines().filter(|line| !line.contains("--fix-as terraform"));
    Vec::from_iter(lines.map(|line| of_command(line).unwrap_or(line.into()))).join("\n")
}

/// The words of one command.
struct Command<'w>(&'w [String]);

impl Command<'_> {
    fn has(&self, word: &str) -> bool {
        self.0.iter().any(|own| own == word)
    }

    /// The words after a flag, up to the next flag.
    fn values(&self, flag: &str) -> Vec<&str> {
        self.0
            .iter()
            .skip_while(|word| *word != flag)
            .skip(1)
            .take_while(|word| !word.starts_with("--"))
            .map(String::as_str)
            .collect()
    }

    fn value(&self, flag: &str) -> Option<&str> {
        self.values(flag).first().copied()
    }
}

/// A command whose policy is still one single-quoted argument, with a line for each field of each statement.
pub fn with_policy_spread_out(line: &str) -> String {
    let spread = || {
        let (command, quoted) = line.split_once(" --policy-document ").filter(|_| line.starts_with("  "))?;
        let [json] = <[String; 1]>::try_from(shlex::split(quoted)?).ok()?;
        Some(format!(
            "{command} --policy-document '{}'",
            laid_out(&serde_json::from_str(&json).ok()?)?.replace('\'', "\\u0027")
        ))
    };
    spread().unwrap_or(line.into())
}

fn laid_out(policy: &Value) -> Option<String> {
    let statement = |statement: &Value| {
        let mut fields = Vec::from_iter(statement.as_object()?);
        fields.sort_by_key(|(name, _)| {
            ["Sid", "Effect", "Principal", "Action", "Resource"]
                .iter()
                .position(|first| first == name)
                .unwrap_or(usize::MAX)
        });
        Some(format!(
            "  {{{}}}",
            Vec::from_iter(fields.into_iter().map(|(name, value)| format!("{}: {value}", Value::from(name.as_str()))))
                .join(",\n   ")
        ))
    };
    let statements = policy["Statement"].as_array()?.iter().map(statement).collect::<Option<Vec<_>>>()?;
    Some(format!("{{\"Version\": {}, \"Statement\": [\n{}\n]}}", policy.get("Version")?, statements.join(",\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_name_their_context_and_prose_is_left_alone() {
        let fix = in_context(
            "kubectl shows it:\n  kubectl get pods\n  helm list\n  aws sts get-caller-identity",
            Some("a b"),
        );
        assert_eq!(
            fix,
            "kubectl shows it:\n  kubectl --context 'a b' get pods\n  helm --kube-context 'a b' list\n  aws sts get-caller-identity"
        );
    }

    #[test]
    fn a_quote_in_a_policy_does_not_end_its_argument() {
        let policy = serde_json::json!({"Version": "2012-10-17", "Statement": [{"Resource": "it's $(here)"}]});
        let spread = with_policy_spread_out(&format!(
            "  aws iam put-role-policy --policy-document {}",
            word(&policy.to_string())
        ));
        assert_eq!(spread.matches('\'').count(), 2);
        assert_eq!(serde_json::from_str::<Value>(&shlex::split(&spread).unwrap().pop().unwrap()).unwrap(), policy);
    }

    #[test]
    fn a_name_does_not_become_an_expression_in_hcl() {
        let hcl = declared(
            "  aws iam attach-role-policy --role-name '${file(\"x\")}' --policy-arn arn:aws:iam::aws:policy/A",
        );
        assert!(
            hcl.contains(r#""$${file(\"x\")}""#) && hcl.contains(r#"resource "aws_iam_role_policy_attachment""#),
            "{hcl}"
        );
    }

    #[test]
    fn a_kubernetes_edit_becomes_a_helm_value_or_yaml_and_a_restart_stays() {
        assert!(declared("  kubectl -n a scale deployment b --replicas=2").ends_with("\n  replicas: 2"));
        assert!(
            declared(r#"  kubectl patch ec2nodeclass b --type=merge -p '{"spec":{"role":"c"}}'"#)
                .ends_with("\n  spec:\n    role: c")
        );
        assert!(
            declared("  kubectl -n a set env deployment b CLUSTER_NAME=c").ends_with("settings:\n    clusterName: c")
        );
        assert!(
            declared("  kubectl -n a set env deployment b FEATURE_GATES=NodeRepair=true,StaticCapacity=true")
                .ends_with("featureGates:\n      staticCapacity: true")
        );
        assert!(
            declared("  kubectl -n a annotate serviceaccount b --overwrite eks.amazonaws.com/role-arn=c")
                .ends_with("serviceAccount:\n    annotations:\n      eks.amazonaws.com/role-arn: c")
        );
        assert_eq!(
            declared("  kubectl -n a rollout restart deployment b"),
            "  kubectl -n a rollout restart deployment b"
        );
    }
}
