//! Says who would undo a fix that is made by hand.

use karpenter_health_cluster::Subject;

use crate::{cause::Cause, model::Context};

const AWS_EDITS: [&str; 7] = ["add-", "attach-", "authorize-", "delete-", "modify-", "put-", "update-"];

pub fn warning(cx: &Context, cause: &Cause) -> Option<String> {
    let commands = Vec::from_iter(cause.fix.iter().filter_map(|line| line.strip_prefix("  ")));
    let runs = |words: &str| commands.iter().any(|command| command.contains(words));
    let names_a_field =
        cause.fix.iter().any(|line| line.contains("spec") || line.contains("Helm value")) || runs(" patch ");
    let (object, owner) = match &cause.subject {
        _ if runs("iamidentitymapping") => {
            ("aws-auth".into(), cx.k8s.aws_auth.peek().and_then(|map| map.owner.as_ref()))
        }
        _ if runs(" set env ") => {
            (cx.deployment_subject().to_string(), cx.controller().ok().and_then(|controller| controller.owner.as_ref()))
        }
        Subject::Class(name) if names_a_field => {
            (cause.subject.to_string(), cx.k8s.class_named(name).and_then(|class| class.owner.as_ref()))
        }
        Subject::Pool(_) if names_a_field => {
            (cause.subject.to_string(), cx.pools_behind(&cause.subject).first().and_then(|pool| pool.owner.as_ref()))
        }
        Subject::Deployment(_) if cause.subject == cx.deployment_subject() && (names_a_field || runs(" scale ")) => {
            (cause.subject.to_string(), cx.controller().ok().and_then(|controller| controller.owner.as_ref()))
        }
        _ => (String::new(), None),
    };
    if let Some(owner) = owner {
        return Some(karpenter_health_cluster::text::quote(
            &format!("{owner} owns {object}, and will revert a direct edit. Make the change there."),
            700,
        ));
    }
    let edits_aws = |command: &&str| {
        let operation = command.strip_prefix("aws ").and_then(|rest| rest.split(' ').nth(1));
        operation.is_some_and(|name| name == "create-tags" || AWS_EDITS.iter().any(|start| name.starts_with(start)))
    };
    commands
        .iter()
        .any(edits_aws)
        .then(|| "If Terraform manages this, its next apply may revert it: see --fix-as terraform.".into())
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_owner_is_named_only_if_there_is_one() {
        let fix = |owner| {
            check(|world| (world.controller().replicas, world.controller().owner) = (0, owner)).0.findings.remove(0).fix
        };
        let flux = Owner { tool: "Flux".into(), object: Some("HelmRelease karpenter".into()) };
        assert!(
            fix(Some(flux))
                .contains("Flux (HelmRelease karpenter) owns Deployment/kube-system/karpenter, and will revert")
        );
        assert!(!fix(None).contains("revert"));
    }
}
