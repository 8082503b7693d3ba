use karpenter_health_api::{Step, Target};
use karpenter_health_cluster::{AccessEntry, NodeClass, Os};
use serde_json::json;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeRoleNotAuthorized",
    area: Area::Nodes,
    page: Page {
        meaning: "The cluster does not accept the node role, so instances launch and never become nodes. The \
                  controller logs nothing.",
        proof: "The access entry and the `aws-auth` mapping, as the cluster's authentication mode counts them: \
                absent, of the wrong type, written with a path, or shadowed by an entry.",
        fix: "Create an access entry of type `EC2_LINUX`, or in `CONFIG_MAP` mode a mapping without the role's path.",
        example: pinned!("NodeRoleNotAuthorized"),
    },
    needs: needs![AwsAuth, Classes, Pools, Cluster, AccessEntries, Roles],
    prove: Some(prove),
    infer: Some(infer),
};

const WINDOWS_GROUP: &str = "eks:kube-proxy-windows";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| judge(cx, class))
}

fn judge(cx: &Context, class: &NodeClass) -> Known<Option<Cause>> {
    let (mode, name, home) =
        (cx.eks_cluster()?.authentication_mode.as_str(), cx.role_name_of_class(class)?, cx.arn_in_own_account()?);
    let role = match cx.aws.roles.known(name) {
        Ok(None) => return Err(Unknown::Blocked),
        role => role.ok().flatten(),
    };
    let pathless = format!("arn:{}:iam::{}:role/{name}", home.partition, home.account);
    let arn = role.map_or(&pathless, |role| &role.arn);
    let entry = if mode == "CONFIG_MAP" { None } else { cx.aws.access_entries.known(&name.to_lowercase())? };
    let never_joins = cx
        .lasting_symptom_of(&Effect::NodesCannotJoin(class.into()))
        .is_some_and(|symptom| symptom.is(Sign::Unregistered));
    let is_windows = class.family() == Some(Os::Windows);
    let is_for_nodes = |entry: &AccessEntry| entry.r#type.starts_with("EC2");

    let (source, problem, is_certain) = match entry {
        Some(entry) if !is_for_nodes(entry) => (
            Eks,
            format!(
                "has an access entry of type {}, which cannot be a node and hides any aws-auth mapping",
                entry.r#type
            ),
            true,
        ),
        Some(entry) if is_windows && entry.r#type != "EC2_WINDOWS" => {
            (Eks, format!("has an access entry of type {}, and Windows nodes need EC2_WINDOWS", entry.r#type), true)
        }
        Some(entry) if never_joins && role.is_some_and(|role| role.created > entry.created) => {
            (Eks, "was recreated after its access entry, which is tied to the old role".into(), false)
        }
        Some(_) => return Ok(None),
        None if mode == "API" => (Eks, "has no access entry, and in API mode aws-auth is ignored".into(), true),
        None => match unmapped(cx, &pathless, name, never_joins, is_windows)? {
            Some(why) if mode == "CONFIG_MAP" => (Kubernetes, why, true),
            Some(why) => (Kubernetes, format!("has no access entry, and {why}"), true),
            None => return Ok(None),
        },
    };
    let cause =
        Cause::confirmed(Subject::Role(name.into()), format!("Nodes cannot join: their role {name} {problem}."))
            // A role that cannot be read may not exist at all.
            .likely_if(!is_certain || role.is_none())
            .seen(Eks, format!("The authentication mode of {} is {mode}", cx.cluster_name()))
            .seen(source, format!("{name}, the role of {}, {problem}", class.subject()))
            .causing([Effect::NodesCannotJoin(class.into())]);
    if mode == "CONFIG_MAP" {
        return Ok(Some(
            cause
                .fix("Map it in kube-system/aws-auth, without the role's path:")
                .run(map_role(cx, &pathless, is_windows)),
        ));
    }
    let kind = if is_windows { "EC2_WINDOWS" } else { "EC2_LINUX" };
    Ok(Some(
        cause
            .fix(if entry.is_some() {
                "An entry's type and role cannot be changed, so replace it:"
            } else {
                "Create the entry:"
            })
            .run_if(entry.map(|entry| {
                AwsCall::new("eks", "delete-access-entry")
                    .with("cluster-name", cx.cluster_name())
                    .with("principal-arn", &entry.principal_arn)
                    .in_region(cx.known_region())
            }))
            .run(
                AwsCall::new("eks", "create-access-entry")
                    .with("cluster-name", cx.cluster_name())
                    .with("principal-arn", arn)
                    .with("type", kind)
                    .in_region(cx.known_region()),
            ),
    ))
}

/// One good mapping is enough, whatever stands beside it.
fn unmapped(cx: &Context, arn: &str, name: &str, never_joins: bool, is_windows: bool) -> Known<Option<String>> {
    let Some(auth) = cx.k8s.aws_auth.known()? else { return Ok(Some("is not mapped, as there is no aws-auth".into())) };
    if let Some(error) = &auth.error {
        return Ok(Some(format!("is not mapped, as mapRoles in aws-auth does not parse ({error})")));
    }
    let mut problem = "is not in aws-auth".to_owned();
    for mapping in auth
        .roles
        .iter()
        .filter(|mapping| mapping.rolearn.rsplit('/').next().is_some_and(|last| last.eq_ignore_ascii_case(name)))
    {
        let has = |group: &str| mapping.groups.iter().any(|listed| listed == group);
        problem = if !mapping.rolearn.eq_ignore_ascii_case(arn) {
            format!("is in aws-auth as {}, which must be {arn}, without a path", mapping.rolearn)
        } else if !has("system:nodes") || (never_joins && !has("system:bootstrappers")) {
            "is in aws-auth without both groups system:bootstrappers and system:nodes".into()
        } else if is_windows && !has(WINDOWS_GROUP) {
            format!("is in aws-auth without the group {WINDOWS_GROUP}, which Windows nodes need")
        } else if !mapping.username.starts_with("system:node:{{") {
            format!("is in aws-auth with the username {}, not system:node:{{{{EC2PrivateDNSName}}}}", mapping.username)
        } else {
            return Ok(None);
        };
    }
    Ok(Some(problem))
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::NodeUnauthorized).then(|| {
        Cause::likely(
            Subject::Role("node".into()),
            "The API server refuses the kubelet: the node role has no access entry or aws-auth mapping that counts.",
        )
        .fix(
            "In API mode only an access entry of type EC2_LINUX counts. In aws-auth, the role's ARN must have no path.",
        )
        .run(regional!(cx, "aws eks list-access-entries --cluster-name {}", cx.cluster_name()))
        .causing([Effect::NodesCannotJoin(Subject::Unnamed)])
    })
}

fn map_role(cx: &Context, arn: &str, is_windows: bool) -> Step {
    let (username, windows) = ("system:node:{{EC2PrivateDNSName}}", is_windows.then_some(WINDOWS_GROUP));
    let groups = Vec::from_iter(["system:bootstrappers", "system:nodes"].into_iter().chain(windows));
    let create =
        sh!("eksctl create iamidentitymapping --cluster {} --arn {} --username {}", cx.cluster_name(), arn, username);
    let create = groups.iter().fold(create, |create, group| create.with("--group", [group]));
    create
        .with("--region", cx.known_region())
        .declared_as(Target::MapRoles, json!([{"rolearn": arn, "username": username, "groups": groups}]))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.aws.access_entries.set(NODE_ROLE.to_lowercase(), Fact::Absent);
    }

    fn map(world: &mut Snapshot, rolearn: String) {
        let groups = vec!["system:bootstrappers".into(), "system:nodes".into()];
        world.kubernetes.aws_auth.edit().roles.push(RoleMapping {
            rolearn,
            username: "system:node:{{EC2PrivateDNSName}}".into(),
            groups,
        });
    }

    #[test]
    fn api_mode_ignores_aws_auth() {
        check(|world| {
            fault(world);
            map(world, role_arn(NODE_ROLE));
            world.aws.cluster.edit().authentication_mode = "API".into();
            world.launch_without_joining();
        })
        .proves(&RULE)
        .mentions(&["ignored", "--type EC2_LINUX", "has not joined"]);
    }

    #[test]
    fn a_standard_entry_shadows_the_mapping() {
        check(|world| {
            map(world, role_arn(NODE_ROLE));
            world.aws.access_entries.edit(&NODE_ROLE.to_lowercase()).r#type = "STANDARD".into();
        })
        .proves(&RULE)
        .mentions(&["delete-access-entry"]);
    }

    #[test]
    fn a_mapping_with_a_path_needs_a_good_one_beside_it() {
        let with_path = |world: &mut Snapshot| {
            fault(world);
            map(world, role_arn(&format!("eks/{NODE_ROLE}")));
        };
        check(with_path).proves(&RULE).mentions(&["without a path"]);
        check(|world| {
            with_path(world);
            map(world, role_arn(&NODE_ROLE.to_lowercase()));
        })
        .is_quiet();
    }

    #[test]
    fn windows_nodes_need_their_own_type_of_entry() {
        check(|world| {
            world.use_windows();
            world.aws.access_entries.edit(&NODE_ROLE.to_lowercase()).r#type = "EC2_LINUX".into();
        })
        .proves(&RULE)
        .mentions(&["--type EC2_WINDOWS"]);
    }
}
