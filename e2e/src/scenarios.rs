//! The failures from the public reports that the product began with, as worlds.

use crate::world::{CONTROLLER_ROLE, Claim, Crds, Identity, NODE_ROLE, PodState, SYSTEM_ROLE, World, log, role_arn};

const ASSUME_ROLE: &str = "STS: AssumeRoleWithWebIdentity";

/// The worlds of `examples/snapshots`, by file name.
pub fn examples() -> [(&'static str, World); 4] {
    [
        ("healthy", World::default()),
        ("renamed-release", renamed_release()),
        ("private-cluster", missing_endpoints()),
        ("node-not-joining", ignored_aws_auth()),
    ]
}

/// The release is `karpenter-prod` in `karpenter`, but the association is for `kube-system/karpenter`.
/// The pods fall back to the node's role, and log that it is not authorized.
pub fn renamed_release() -> World {
    World::default().with(|world| {
        rename_release(world);
        world.node_class_problems.insert("AMIsReady", ("Unknown", "AwaitingReconciliation"));
        for (doing, operation, code, action) in [
            ("getting amis, describing images", "EC2: DescribeImages", "UnauthorizedOperation", "ec2:DescribeImages"),
            ("getting instance profile", "IAM: GetInstanceProfile", "AccessDenied", "iam:GetInstanceProfile"),
        ] {
            let refusal = log::refused(operation, 403, code, &log::not_authorized(&log::node_session(), action));
            world.keep_logging(&log::reconciler_error("nodeclass", &format!("{doing}, {refusal}")));
        }
    })
}

/// [`renamed_release`] as it was reported: on 0.37, which the rig's Kubernetes is too new for.
pub fn renamed_release_of_0_37() -> World {
    World::default().with(|world| {
        rename_release(world);
        world.controller.version = "0.37.0".into();
        world.controller.env.remove("INTERRUPTION_QUEUE");
        world.crds = Crds::V1Beta1;
        world.node_class_problems.insert("Ready", ("False", "NodeClassNotReady"));
        for (controller, doing, code, action) in [
            ("nodeclass.status", "getting amis, describing images", "UnauthorizedOperation", "ec2:DescribeImages"),
            ("nodeclass.status", "getting instance profile", "AccessDenied", "iam:GetInstanceProfile"),
            ("providers.pricing", "retreiving on-demand pricing data", "AccessDeniedException", "pricing:GetProducts"),
        ] {
            let refusal = log::refused_before_1_1(403, code, &log::not_authorized(&log::node_session(), action));
            world.keep_logging(&log::reconciler_error(controller, &format!("{doing}, {refusal}")));
        }
    })
}

fn rename_release(world: &mut World) {
    world.controller.namespace = "karpenter".into();
    world.controller.release = "karpenter-prod".into();
    world.controller.identity = Identity::NodeRole;
    world.claim = Claim::Absent;
}

/// [`renamed_release`] once the association names the real ServiceAccount and the pods were replaced.
pub fn renamed_release_fixed() -> World {
    renamed_release().with(|world| {
        world.account.eks.associations.retain(|association| association.role_arn != role_arn(CONTROLLER_ROLE));
        world.associate_controller();
        world.controller.rollout += 1;
        world.controller.identity = Identity::PodIdentity;
        world.controller.log.clear();
        world.node_class_problems.clear();
    })
}

/// The ServiceAccount's role ARN was copied from a cluster in another account.
pub fn role_of_another_account() -> World {
    World::default().with(|world| {
        world.use_irsa();
        world.annotate_role(format!("arn:aws:iam::777788889999:role/{CONTROLLER_ROLE}"));
        let message = "No OpenIDConnect provider found in your account";
        let refusal = log::refused(ASSUME_ROLE, 400, "InvalidIdentityToken", message);
        world.crash_with(&log::no_credentials_at_start(&refusal));
    })
}

/// The role was made again under another suffix, and the annotation kept the old name.
pub fn recreated_role() -> World {
    World::default().with(|world| {
        world.use_irsa();
        world.annotate_role(role_arn(&format!("{CONTROLLER_ROLE}-20250314")));
        let message = "Not authorized to perform sts:AssumeRoleWithWebIdentity";
        world.crash_with(&log::no_credentials_at_start(&log::refused(ASSUME_ROLE, 403, "AccessDenied", message)));
    })
}

/// The node role is in `aws-auth` alone, which this cluster's authentication mode does not read.
pub fn ignored_aws_auth() -> World {
    World::default().with(|world| {
        world.account.eks.authentication_mode = "API";
        world.account.eks.access_entries.remove(&role_arn(NODE_ROLE));
        world.aws_auth.push(role_arn(NODE_ROLE));
        world.claim = Claim::Unregistered;
    })
}

/// A private cluster lacks the endpoints of STS and SSM. Only STS has shown in the log so far.
pub fn missing_endpoints() -> World {
    World::default().with(|world| {
        world.go_private();
        world.account.network.endpoints.retain(|service, _| !["ssm", "sts"].contains(service));
        world.crash_with(&log::no_credentials_at_start(&log::timed_out(ASSUME_ROLE, "sts")));
    })
}

/// A private cluster tries to pull the controller from public ECR.
pub fn public_image() -> World {
    World::default().with(|world| {
        world.go_private();
        world.controller.registry = "public.ecr.aws".into();
        world.controller.pods.fill(PodState::ImagePullBackOff);
        world.claim = Claim::Absent;
    })
}

/// The node group's role lacks the CNI's permissions, so no node is Ready and Karpenter cannot be placed.
pub fn cni_without_permissions() -> World {
    World::default().with(|world| {
        world.role(SYSTEM_ROLE).attached.remove("cni");
        world.cni_ready = false;
        world.controller.pods.fill(PodState::Unschedulable);
        world.claim = Claim::Absent;
    })
}

/// Karpenter 1.0 runs in `karpenter`, but its CRDs send conversions to `kube-system`.
pub fn misdirected_webhook() -> World {
    World::default().with(|world| {
        world.controller.version = "1.0.2".into();
        world.controller.namespace = "karpenter".into();
        world.associate_controller();
        world.crds = Crds::Converting;
    })
}

/// Helm upgraded the controller to v1 and, as ever, left the CRDs as they were.
pub fn crds_left_behind() -> World {
    World::default().with(|world| {
        world.crds = Crds::V1Beta1;
        let error = r#"no matches for kind "NodeClaim" in version "karpenter.sh/v1""#;
        world.crash_with(&log::line("ERROR", "failed to setup nodeclaim provider id indexer", &[("error", error)]));
    })
}
