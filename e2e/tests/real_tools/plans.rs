//! Plans that the real OpenTofu makes against the rig, judged by `check`.

use anyhow::{Context, Result};
use e2e::world::{ACCOUNT, CLUSTER, CONTROLLER_ROLE, NODE_ROLE, REGION, SYSTEM_ROLE, role_arn};
use e2e::{Rig, World, process, tools};
use serde_json::Value;

use crate::isolated_rig;
use crate::tofu::Tofu;

fn check(rig: &Rig, plan: &str) -> Result<(i32, Value)> {
    let output = process::run_with_input(rig.product()?.args(["check", "-f", "-", "-o", "json"]), plan)?;
    Ok((output.code, serde_json::from_str(&output.stdout).with_context(|| format!("{output:#?}"))?))
}

/// Imports the resource, and has `check` judge the plan that leads from there to `after`.
#[track_caller]
fn refuses(rig: &Rig, kind: &str, id: &str, after: &str, reason: &str) -> Result<()> {
    let tofu = Tofu::init(rig, &format!("resource \"{kind}\" \"it\" {{}}"))?;
    tofu.run(&["import", &format!("{kind}.it"), id])?;
    tofu.write(after)?;
    let (code, outcome) = check(rig, &tofu.plan()?)?;
    assert_eq!((code, outcome["added"][0]["reason"].as_str()), (1, Some(reason)), "{outcome:#}");
    Ok(())
}

fn ask_aws(rig: &Rig, command: &str) -> Result<String> {
    let mut aws = rig.command(tools::tool("aws")?);
    Ok(process::run(aws.args(command.split(' ')).arg("--output=text"))?.success()?.trim().into())
}

#[test]
fn an_association_moves_to_another_namespace() -> Result<()> {
    let rig = isolated_rig(&World::default())?;
    let list = "eks list-pod-identity-associations --cluster-name demo --service-account karpenter";
    let id = ask_aws(&rig, &format!("{list} --query associations[0].associationId"))?;
    let moved = format!(
        r#"resource "aws_eks_pod_identity_association" "it" {{
          cluster_name    = "{CLUSTER}"
          namespace       = "karpenter"
          service_account = "karpenter"
          role_arn        = "{}"
        }}"#,
        role_arn(CONTROLLER_ROLE)
    );
    refuses(
        &rig,
        "aws_eks_pod_identity_association",
        &format!("{CLUSTER},{id}"),
        &moved,
        "PodIdentityAssociationMismatch",
    )
}

#[test]
fn the_cnis_policy_or_the_nodes_access_entry_is_left_off() -> Result<()> {
    let rig = isolated_rig(&World::default())?;
    let attachment = format!("{SYSTEM_ROLE}/arn:aws:iam::{ACCOUNT}:policy/{SYSTEM_ROLE}-cni");
    refuses(&rig, "aws_iam_role_policy_attachment", &attachment, "", "CniPermissionsMissing")?;
    refuses(&rig, "aws_eks_access_entry", &format!("{CLUSTER}:{}", role_arn(NODE_ROLE)), "", "NodeRoleNotAuthorized")
}

#[test]
fn a_private_cluster_loses_an_endpoint() -> Result<()> {
    let rig = isolated_rig(&World::default().with(World::go_private))?;
    let of_sts = format!("VpcEndpoints[?ServiceName=='com.amazonaws.{REGION}.sts'].VpcEndpointId");
    let id = ask_aws(&rig, &format!("ec2 describe-vpc-endpoints --query {of_sts}"))?;
    refuses(&rig, "aws_vpc_endpoint", &id, "", "VpcEndpointMissing")
}

#[test]
fn a_value_known_only_after_apply_is_unjudged_and_a_sensitive_one_is_not_shown() -> Result<()> {
    let rig = isolated_rig(&World::default())?;
    let policy = |resource: &str| {
        let statement = format!(r#"{{ Sid = "PLANTED", Effect = "Deny", Action = "ec2:*", Resource = {resource} }}"#);
        format!(
            r#"resource "aws_sns_topic" "new" {{}}
            resource "aws_iam_role_policy" "it" {{
              name   = "guard"
              role   = "{CONTROLLER_ROLE}"
              policy = sensitive(jsonencode({{ Version = "2012-10-17", Statement = [{statement}] }}))
            }}"#
        )
    };
    let tofu = Tofu::init(&rig, &policy("aws_sns_topic.new.arn"))?;
    let (code, outcome) = check(&rig, &tofu.plan()?)?;
    assert_eq!((code, outcome["unjudged"][0]["subject"].as_str()), (3, Some("aws_iam_role_policy.it")), "{outcome:#}");

    tofu.write(&policy("\"*\""))?;
    let (code, outcome) = check(&rig, &tofu.plan()?)?;
    assert_eq!((code, outcome["added"][0]["reason"].as_str()), (1, Some("ControllerPolicyDenies")), "{outcome:#}");
    assert!(!outcome.to_string().contains("PLANTED"), "{outcome:#}");
    Ok(())
}

#[test]
fn the_module_plans_the_policy_that_the_binary_prints_and_passes_the_check() -> Result<()> {
    let rig = isolated_rig(&World::default())?;
    let source = tools::repository().join("terraform");
    let tofu =
        Tofu::init(&rig, &format!("module \"health\" {{\n source = {source:?}\n cluster_name = \"{CLUSTER}\"\n}}"))?;
    let plan = tofu.plan()?;
    let changes: Vec<Value> = serde_json::from_value(serde_json::from_str::<Value>(&plan)?["resource_changes"].take())?;
    let planned = |kind: &str, attribute: &str| {
        let change = changes.iter().find(|change| change["type"] == kind);
        change.and_then(|change| change["change"]["after"][attribute].as_str()).unwrap_or_default()
    };
    let printed =
        rig.run(&["iam-policy", "--operator", "--cluster-name", CLUSTER, "--region", REGION, "--account", ACCOUNT])?;
    let policy: Value = serde_json::from_str(planned("aws_iam_role_policy", "policy"))?;
    assert_eq!(policy, serde_json::from_str::<Value>(&printed.success()?)?);
    assert_eq!(planned("aws_eks_pod_identity_association", "service_account"), "karpenter-health");
    tofu.write(&format!(
        "module \"health\" {{\n source = {source:?}\n cluster_name = \"{CLUSTER}\"\n identity = \"IRSA\"\n}}"
    ))?;
    let for_irsa = serde_json::from_str::<Value>(&tofu.plan()?)?["resource_changes"].to_string();
    assert!(
        for_irsa.contains(":oidc-provider/oidc.eks.") && !for_irsa.contains("pod_identity_association"),
        "{for_irsa}"
    );
    let (code, outcome) = check(&rig, &plan)?;
    assert_eq!(code, 0, "{outcome:#}");
    Ok(())
}
