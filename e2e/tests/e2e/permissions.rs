//! The different causes behind "not authorized", told apart before anything has logged them.

use anyhow::Result;
use e2e::world::policies::{allow, controller_launch, document};
use e2e::world::{CONTROLLER_ROLE, NODE_ROLE, log, role_arn};
use serde_json::json;

use crate::expect::{self, diagnosis_of};

const AREA: &str = "PermissionsReady";

#[test]
fn an_action_that_no_statement_grants() -> Result<()> {
    let status = diagnosis_of(|world| world.role(CONTROLLER_ROLE).revoke("ec2:CreateFleet"))?;
    let finding = expect::only_cause(&status, AREA, "ControllerActionMissing", &[CONTROLLER_ROLE]);
    assert!(finding.fix.contains("ec2:CreateFleet"), "{}", finding.fix);
    Ok(())
}

#[test]
fn a_policy_scoped_to_another_clusters_tag() -> Result<()> {
    let copied = controller_launch().to_string().replace("cluster/demo", "cluster/staging");
    let copied = serde_json::from_str(&copied)?;
    let status = diagnosis_of(|world| world.role(CONTROLLER_ROLE).attached.extend([("launch", copied)]))?;
    expect::only_cause(&status, AREA, "ControllerPolicyScopeMismatch", &["kubernetes.io/cluster/staging"]);
    Ok(())
}

#[test]
fn a_node_role_that_may_not_be_passed() -> Result<()> {
    let status = diagnosis_of(|world| {
        let role = world.role(CONTROLLER_ROLE);
        role.revoke("iam:PassRole");
        role.inline.insert("pass-role", document([allow("iam:PassRole", &role_arn("former-nodes"))]));
        world.node_class_problems.insert("ValidationSucceeded", ("False", "RunInstancesAuthCheckFailed"));
    })?;
    let finding = expect::only_cause(&status, AREA, "PassRoleDenied", &[&role_arn(NODE_ROLE)]);
    assert!(finding.explains.iter().any(|symptom| symptom.contains("RunInstances")), "{finding:#?}");
    Ok(())
}

#[test]
fn an_explicit_deny() -> Result<()> {
    let deny = json!({"Sid": "Freeze", "Effect": "Deny", "Action": "ec2:Create*", "Resource": "*"});
    let status = diagnosis_of(|world| world.role(CONTROLLER_ROLE).inline.extend([("guard", document([deny]))]))?;
    expect::only_cause(&status, AREA, "ControllerPolicyDenies", &["Freeze"]);
    Ok(())
}

#[test]
fn a_boundary_that_leaves_out_a_service() -> Result<()> {
    let boundary = document([allow("eks:* iam:* pricing:* sqs:* ssm:*", "*")]);
    let status = diagnosis_of(|world| world.role(CONTROLLER_ROLE).boundary = Some(boundary))?;
    expect::only_cause(&status, AREA, "PermissionsBoundaryDenies", &["ec2:"]);
    Ok(())
}

#[test]
fn a_service_control_policy_known_only_from_the_log() -> Result<()> {
    let denial = format!(
        "User: {} is not authorized to perform: ec2:CreateFleet with an explicit deny in a service control policy",
        log::controller_session()
    );
    let refusal = log::refused("EC2: CreateFleet", 403, "UnauthorizedOperation", &denial);
    let status = diagnosis_of(|world| world.keep_logging(&log::reconciler_error("nodeclaim.lifecycle", &refusal)))?;
    expect::only_cause(&status, AREA, "OrganizationPolicyDenies", &["ec2:CreateFleet"]);
    Ok(())
}
