//! Plans, each with the attributes that the AWS provider gives its resource.

use karpenter_health_fixture::*;

use crate::*;

/// A null is the side on which the resource does not exist.
pub fn change(kind: &str, before: Value, after: Value) -> Value {
    let action = if before.is_null() {
        "create"
    } else if after.is_null() {
        "delete"
    } else {
        "update"
    };
    json!({"address": format!("{kind}.it"), "type": kind, "change": {"actions": [action], "before": before, "after": after}})
}

pub fn update(kind: &str, before: Value, patch: Value) -> Value {
    let mut after = before.clone();
    json_patch::merge(&mut after, &patch);
    change(kind, before, after)
}

pub fn delete(kind: &str, before: Value) -> Value {
    change(kind, before, Value::Null)
}

fn marked(mut change: Value, marks: &str, attribute: &str) -> Value {
    change["change"][marks] = json!({attribute: true});
    change
}

pub fn plan_for(world: Snapshot, changes: &[Value]) -> Outcome {
    check_text(world, &json!({"format_version": "1.2", "planned_values": {}, "resource_changes": changes}).to_string())
}

pub fn plan(change: Value) -> Outcome {
    plan_for(cluster(), &[change])
}

fn policy(effect: &str, action: &str) -> String {
    json!({"Version": "2012-10-17", "Statement": [{"Sid": "PLANTED", "Effect": effect, "Action": action, "Resource": "*"}]}).to_string()
}

fn inline(policy: impl Into<Value>) -> Value {
    change(
        "aws_iam_role_policy",
        Value::Null,
        json!({"role": "karpenter-controller", "name": "extra", "policy": policy.into()}),
    )
}

fn private() -> Snapshot {
    let mut world = cluster();
    world.go_private(&[]);
    world
}

#[test]
fn roles_and_their_policies() {
    let (arn, role) = (format!("arn:aws:iam::{ACCOUNT}:policy/main"), "karpenter-controller");
    let trust = cluster().aws.roles.edit(CONTROLLER_ROLE).trust.clone();
    let own = json!({"name": role, "assume_role_policy": trust});
    let attachment = json!({"role": role, "policy_arn": arn});
    for (change, reason) in [
        (inline(policy("Deny", "ec2:CreateFleet")), "ControllerPolicyDenies"),
        (delete("aws_iam_role_policy_attachment", attachment), "ControllerActionMissing"),
        (
            update("aws_iam_role", own.clone(), json!({"assume_role_policy": trust.replace("pods.eks", "ec2")})),
            "PodIdentityTrustInvalid",
        ),
        (delete("aws_iam_role", own.clone()), "ControllerRoleNotFound"),
    ] {
        assert_eq!(plan(change).added[0].reason, reason);
    }
    adds(&plan(inline(policy("Deny", "s3:*"))), &[]);
    adds(&plan(update("aws_iam_role", own, json!({"description": "new"}))), &[]);
    adds(&plan(delete("aws_iam_role", json!({"name": "shop"}))), &[]);
}

#[test]
fn a_boundary_that_the_same_plan_creates() {
    let own =
        json!({"name": "karpenter-controller", "assume_role_policy": cluster().aws.roles.edit(CONTROLLER_ROLE).trust});
    let bound =
        update("aws_iam_role", own, json!({"permissions_boundary": format!("arn:aws:iam::{ACCOUNT}:policy/fence")}));
    let fence =
        |action| change("aws_iam_policy", Value::Null, json!({"name": "fence", "policy": policy("Allow", action)}));
    assert_eq!(plan_for(cluster(), &[bound.clone(), fence("s3:*")]).added[0].reason, "PermissionsBoundaryDenies");
    adds(&plan_for(cluster(), &[bound.clone(), fence("*")]), &[]);
    leaves_unjudged(&plan(bound), "policy/fence");
}

#[test]
fn associations_and_access_entries_of_this_cluster_alone() {
    for (cluster, expected) in
        [("demo", [&["PodIdentityAssociationMismatch"][..], &["NodeRoleNotAuthorized"]]), ("staging", [&[], &[]])]
    {
        let association = json!({"cluster_name": cluster, "namespace": "kube-system", "service_account": "karpenter", "role_arn": CONTROLLER_ROLE});
        adds(
            &plan(update("aws_eks_pod_identity_association", association, json!({"namespace": "karpenter"}))),
            expected[0],
        );
        let entry = json!({"cluster_name": cluster, "principal_arn": role_arn(NODE_ROLE), "type": "EC2_LINUX"});
        adds(&plan(delete("aws_eks_access_entry", entry)), expected[1]);
    }
}

#[test]
fn an_authentication_mode_that_stops_reading_aws_auth() {
    let mode = |mode| json!({"name": "demo", "access_config": [{"authentication_mode": mode}]});
    let (mut world, to_api) = (cluster(), change("aws_eks_cluster", mode("API_AND_CONFIG_MAP"), mode("API")));
    adds(&plan(to_api.clone()), &[]);
    world.aws.access_entries.set(NODE_ROLE.to_lowercase(), Fact::Absent);
    let mapping = json!([{"rolearn": role_arn(NODE_ROLE), "username": "system:node:{{EC2PrivateDNSName}}", "groups": ["system:bootstrappers", "system:nodes"]}]);
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "kube-system", "name": "aws-auth"}, "data": {"mapRoles": mapping.to_string()}});
    let (objects, spec) = (proposal(&map.to_string()), Default::default());
    let mapped = Draft::new(world, &objects, &spec, Facts::default()).after;
    adds(&plan_for(mapped, &[to_api]), &["NodeRoleNotAuthorized"]);
}

#[test]
fn routes_endpoints_and_rules() {
    let endpoint = |service: &str| json!({"id": format!("vpce-{service}"), "vpc_id": "vpc-1", "service_name": format!("com.amazonaws.us-west-2.{service}")});
    adds(&plan_for(private(), &[delete("aws_vpc_endpoint", endpoint("ssm"))]), &["VpcEndpointMissing"]);
    adds(&plan_for(private(), &[delete("aws_vpc_endpoint", endpoint("logs"))]), &[]);
    assert_eq!(plan(delete("aws_nat_gateway", json!({"id": "nat-1"}))).added[0].reason, "EgressRouteBroken");
    let route = json!({"route_table_id": "rtb-1", "destination_cidr_block": "0.0.0.0/0", "nat_gateway_id": "nat-1"});
    assert!(!plan(delete("aws_route", route)).added.is_empty());
    let rule = |port: u16| {
        let rule = json!({"security_group_id": "sg-1", "type": "ingress", "protocol": "tcp", "from_port": port, "to_port": port, "self": true});
        plan(delete("aws_security_group_rule", rule))
    };
    adds(&rule(443), &["ClusterApiUnreachable"]);
    adds(&rule(22), &[]);
}

#[test]
fn tags_by_which_a_class_selects() {
    let subnet = json!({"id": "subnet-1", "tags": {"karpenter.sh/discovery": "demo"}});
    let tagged = |tags| plan(update("aws_subnet", subnet.clone(), json!({"tags": tags})));
    adds(&tagged(json!({"karpenter.sh/discovery": null})), &["SubnetSelectorMatchesNothing"]);
    adds(&tagged(json!({"owner": "shop"})), &[]);
    let tag = json!({"resource_id": "sg-1", "key": "karpenter.sh/discovery", "value": "demo"});
    adds(&plan(delete("aws_ec2_tag", tag)), &["SecurityGroupSelectorMatchesNothing"]);
}

#[test]
fn the_queue_and_its_rules() {
    adds(&plan(delete("aws_sqs_queue", json!({"name": "demo"}))), &["InterruptionQueueNotFound"]);
    adds(&plan(delete("aws_sqs_queue", json!({"name": "orders"}))), &[]);
    let rule =
        update("aws_cloudwatch_event_rule", json!({"name": "spot", "state": "ENABLED"}), json!({"state": "DISABLED"}));
    adds(&plan(rule), &["InterruptionEventsUndelivered"]);
}

#[test]
fn manifests_inside_a_plan() {
    let broken = pool(json!({"template": {"spec": {"nodeClassRef": {"name": "retired"}}}}));
    adds(&plan(change("kubernetes_manifest", Value::Null, json!({"manifest": broken}))), &["NodeClassNotFound"]);
    let deleted = plan(delete("kubectl_manifest", json!({"yaml_body": pool(json!({})).to_string()})));
    assert_eq!((deleted.replaced[0].nodes, deleted.replaced[0].why.as_str()), (12, "The pool is deleted"));
}

#[test]
fn what_cannot_be_known_is_never_a_pass() {
    leaves_unjudged(&plan(marked(inline(Value::Null), "after_unknown", "policy")), "known only after apply");
    let release = |name| plan(change("helm_release", Value::Null, json!({"name": name, "chart": name})));
    leaves_unjudged(&release("karpenter"), "helm template");
    adds(&release("ingress-nginx"), &[]);
}

#[test]
fn a_sensitive_value_is_judged_and_not_shown() {
    let deny = inline(policy("Deny", "ec2:CreateFleet"));
    assert!(json!(plan(deny.clone())).to_string().contains("PLANTED"));
    let outcome = plan(marked(deny, "after_sensitive", "policy"));
    adds(&outcome, &["ControllerPolicyDenies"]);
    assert!(!json!(outcome).to_string().contains("PLANTED"), "{outcome:#?}");
}

fn replace(kind: &str, values: Value, actions: [&str; 2]) -> Value {
    let mut change = change(kind, values.clone(), values);
    change["change"]["actions"] = json!(actions);
    change
}

#[test]
fn a_pool_that_is_destroyed_and_made_again_loses_every_node() {
    let body = json!({"yaml_body": pool(json!({})).to_string()});
    let outcome = plan(replace("kubectl_manifest", body.clone(), ["delete", "create"]));
    assert_eq!((outcome.replaced[0].nodes, &*outcome.replaced[0].why), (12, "The pool is destroyed and made again"));
    assert!(plan(update("kubectl_manifest", body, json!({"wait": true}))).replaced.is_empty());
}

#[test]
fn a_manifest_that_is_only_applied_stays_when_its_resource_goes() {
    let outcome =
        plan(delete("kubectl_manifest", json!({"yaml_body": pool(json!({})).to_string(), "apply_only": true})));
    assert!(outcome.replaced.is_empty(), "{outcome:#?}");
}

#[test]
fn an_attachment_that_may_be_destroyed_last_is_unjudged() {
    let kind = "aws_iam_role_policy_attachment";
    let values = json!({"role": "karpenter-controller", "policy_arn": format!("arn:aws:iam::{ACCOUNT}:policy/main")});
    let mut renamed = change(kind, Value::Null, values.clone());
    renamed["address"] = json!(format!("{kind}.new"));
    let is_doubted = |outcome: Outcome| outcome.unjudged.iter().any(|it| it.message.contains("moved block"));
    assert!(is_doubted(plan_for(cluster(), &[delete(kind, values.clone()), renamed])));
    assert!(is_doubted(plan(replace(kind, values.clone(), ["create", "delete"]))));
    assert!(!is_doubted(plan(replace(kind, values, ["delete", "create"]))));
}

#[test]
fn a_deferred_change_is_unjudged_if_it_may_matter() {
    let deferred = |change: Value| {
        let plan =
            json!({"format_version": "1.2", "complete": false, "deferred_changes": [{"resource_change": change}]});
        check_text(cluster(), &plan.to_string())
    };
    leaves_unjudged(&deferred(delete("kubernetes_manifest", json!({"manifest": pool(json!({}))}))), "defers");
    adds(&deferred(delete("aws_s3_bucket", json!({"bucket": "invoices"}))), &[]);
}

#[test]
fn the_clusters_own_groups_are_unjudged() {
    let cluster = json!({"name": "demo", "vpc_config": [{"security_group_ids": ["sg-1"]}]});
    let outcome = plan(update("aws_eks_cluster", cluster, json!({"vpc_config": [{"security_group_ids": ["sg-2"]}]})));
    leaves_unjudged(&outcome, "security groups");
}

#[test]
fn a_namesake_in_another_region_or_account_is_not_the_queue() {
    for home in [format!("eu-west-1:{ACCOUNT}"), "us-west-2:999999999999".into()] {
        adds(&plan(delete("aws_sqs_queue", json!({"name": "demo", "arn": format!("arn:aws:sqs:{home}:demo")}))), &[]);
    }
    let own = json!({"name": "demo", "arn": format!("arn:aws:sqs:us-west-2:{ACCOUNT}:demo")});
    adds(&plan(delete("aws_sqs_queue", own)), &["InterruptionQueueNotFound"]);
}

#[test]
fn a_rule_that_is_enabled_by_its_state_is_on() {
    let off = json!({"name": "spot", "state": "DISABLED", "is_enabled": false});
    adds(&plan(update("aws_cloudwatch_event_rule", off, json!({"state": "ENABLED"}))), &[]);
}

#[test]
fn a_resource_that_owns_only_the_users_of_aws_auth_leaves_its_roles() {
    let users = json!({"metadata": [{"name": "aws-auth", "namespace": "kube-system"}], "data": {"mapUsers": "[]"}});
    let outcome = plan(update("kubernetes_config_map_v1_data", users, json!({"data": {"mapUsers": "[{}]"}})));
    assert!(outcome.judged.is_empty() && outcome.passed_over == 1, "{outcome:#?}");
}

#[test]
fn running_pods_keep_irsa_when_a_plan_moves_to_pod_identity() {
    let for_pod_identity = cluster().aws.roles.edit(CONTROLLER_ROLE).trust.clone();
    let mut world = cluster();
    world.use_irsa();
    let role =
        json!({"name": "karpenter-controller", "assume_role_policy": world.aws.roles.edit(CONTROLLER_ROLE).trust});
    let association = json!({
        "cluster_name": "demo",
        "namespace": "kube-system",
        "service_account": "karpenter",
        "role_arn": CONTROLLER_ROLE,
    });
    let changes = [
        update("aws_iam_role", role, json!({"assume_role_policy": for_pod_identity})),
        change("aws_eks_pod_identity_association", Value::Null, association),
    ];
    adds(&plan_for(world, &changes), &["IrsaTrustMismatch"]);
}

#[test]
fn resources_that_own_one_part_of_the_network_are_judged() {
    let mut private = cluster();
    private.go_private(&[]);
    let dns = |on: bool| {
        update(
            "aws_vpc_endpoint_private_dns",
            json!({"vpc_endpoint_id": "vpce-ec2", "private_dns_enabled": !on}),
            json!({"private_dns_enabled": on}),
        )
    };
    adds(&plan_for(private.clone(), &[dns(false)]), &["VpcEndpointPrivateDnsDisabled"]);
    adds(&plan_for(private, &[dns(true)]), &[]);

    let rules = |egress| {
        change(
            "aws_vpc_security_group_rules_exclusive",
            Value::Null,
            json!({"security_group_id": "sg-1", "ingress_rule_ids": [], "egress_rule_ids": egress}),
        )
    };
    assert!(!plan(rules(json!([]))).added.is_empty());
    assert!(plan(rules(json!(["sgr-1"]))).unjudged[0].message.contains("their ids are not read"));

    let main = |table| {
        plan(change(
            "aws_main_route_table_association",
            Value::Null,
            json!({"vpc_id": "vpc-1", "route_table_id": table}),
        ))
    };
    adds(&main("rtb-1"), &[]);
    assert!(!main("rtb-public").added.is_empty());
    leaves_unjudged(&main("rtb-new"), "is not known");
}
