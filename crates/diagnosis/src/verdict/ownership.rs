//! Says who would undo a fix that is made by hand.

use karpenter_health_api::{AwsCall, Step, Target};
use karpenter_health_cluster::Subject;

use crate::{cause::Cause, model::Context};

pub fn warning(cx: &Context, cause: &Cause) -> Option<Step> {
    let targets = Vec::from_iter(
        cause
            .steps
            .iter()
            .filter_map(|step| if let Step::Kubernetes { target, .. } = step { Some(target) } else { None }),
    );
    let is_edited = cause.edits_subject || !targets.is_empty();
    let of_controller = || (cx.deployment_subject().to_string(), cx.controller().ok().and_then(|it| it.owner.as_ref()));
    let (object, owner) = match &cause.subject {
        _ if targets.contains(&&Target::MapRoles) => {
            ("aws-auth".into(), cx.k8s.aws_auth.peek().and_then(|map| map.owner.as_ref()))
        }
        _ if targets.contains(&&Target::HelmValues) => of_controller(),
        Subject::Class(name) if is_edited => {
            (cause.subject.to_string(), cx.k8s.class_named(name).and_then(|class| class.owner.as_ref()))
        }
        Subject::Pool(_) if is_edited => {
            (cause.subject.to_string(), cx.pools_behind(&cause.subject).first().and_then(|pool| pool.owner.as_ref()))
        }
        subject if is_edited && *subject == cx.deployment_subject() => of_controller(),
        _ => (String::new(), None),
    };
    if let Some(owner) = owner {
        let text = format!("{owner} owns {object}, and will revert a direct edit. Make the change there.");
        return Some(Step::say(karpenter_health_cluster::text::quote(&text, 700)));
    }
    // Terraform leaves alone what it did not make.
    let edits = |call: &AwsCall| !call.operation.starts_with("create-") || call.operation == "create-tags";
    let edits_aws = |step: &Step| matches!(step, Step::Aws { calls } if calls.first().is_some_and(edits));
    let text = "If Terraform manages this, its next apply may revert it: see --fix-as terraform.";
    cause.steps.iter().any(edits_aws).then(|| Step::Caution { text: text.into() })
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_owner_is_named_only_if_there_is_one() {
        let fix = |owner| {
            check(|world| (world.controller().replicas, world.controller().owner) = (0, owner)).0.findings.remove(0).fix
        };
        let flux = Owner { tool: "Flux".into(), object: Some("HelmRelease karpenter".into()), ..Owner::default() };
        assert!(
            fix(Some(flux))
                .contains("Flux (HelmRelease karpenter) owns Deployment/kube-system/karpenter, and will revert")
        );
        assert!(!fix(None).contains("revert"));
    }
}
