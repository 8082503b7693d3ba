//! Pod Identity associations, access entries, add-ons and the cluster's own settings.

use karpenter_health_api::Source::Eks;
use karpenter_health_cluster::{AccessEntry, Association, CNI_ACCOUNT, Fact};

use super::{Kind, Planner, State};
use crate::Draft;

const ASSOCIATION: &str = "aws_eks_pod_identity_association";
const OF_AN_ASSOCIATION: &[&str] =
    &["cluster_name", "namespace", "service_account", "role_arn", "target_role_arn", "policy", "disable_session_tags"];

/// These decide whether nodes reach the cluster's API.
const PLACEMENT: [&str; 2] = ["vpc_config/0/security_group_ids", "vpc_config/0/subnet_ids"];

pub const KINDS: &[Kind] = &[
    Kind {
        types: &["aws_eks_cluster"],
        attributes: &[
            "version",
            "access_config/0/authentication_mode",
            "vpc_config/0/endpoint_private_access",
            "vpc_config/0/endpoint_public_access",
            "vpc_config/0/public_access_cidrs",
            PLACEMENT[0],
            PLACEMENT[1],
        ],
        apply: cluster,
    },
    Kind { types: &[ASSOCIATION], attributes: OF_AN_ASSOCIATION, apply: association },
    Kind { types: &["aws_eks_access_entry"], attributes: &["principal_arn", "type"], apply: access_entry },
    Kind {
        types: &["aws_eks_addon"],
        attributes: &["addon_version", "service_account_role_arn", "pod_identity_association", "configuration_values"],
        apply: add_on,
    },
];

impl Draft<'_> {
    /// A name that is not known yet may be this cluster's.
    pub(super) fn is_of_this_cluster(&self, state: State, attribute: &str) -> bool {
        state.text(attribute).is_none_or(|name| self.after.aws.cluster_name.as_deref().is_none_or(|own| own == name))
    }

    fn karpenters_accounts(&self) -> Vec<String> {
        let own = self.after.kubernetes.controller.peek().map(|controller| controller.service_account_key());
        own.into_iter().chain([CNI_ACCOUNT.into()]).collect()
    }

    /// Those that the plans newly bind to Karpenter or to the CNI, or put into a class's instance profile.
    pub(crate) fn roles_in_plans(&self) -> Vec<String> {
        let classes = self.after.kubernetes.classes_in_use();
        let named = |state: State| match state.change.kind() {
            ASSOCIATION
                if self.is_of_this_cluster(state, "cluster_name") && self.is_about_karpenter(&described(state)) =>
            {
                Vec::from_iter(
                    ["role_arn", "target_role_arn"].into_iter().filter_map(|name| state.text(name).map(String::from)),
                )
            }
            "aws_iam_instance_profile"
                if classes.iter().any(|class| class.instance_profile.as_deref() == state.text("name")) =>
            {
                Vec::from_iter(state.text("role").map(String::from))
            }
            _ => Vec::new(),
        };
        self.resource_changes().into_iter().filter_map(|change| change.new_state()).flat_map(named).collect()
    }

    /// One for another ServiceAccount counts if it may be meant for Karpenter's.
    fn is_about_karpenter(&self, association: &Association) -> bool {
        let is_known_role = self.before.aws.associations.present().any(|known| known.role_arn == association.role_arn);
        self.karpenters_accounts().contains(&association.service_account_key())
            || association.is_named_like_karpenter()
            || is_known_role
    }
}

fn described(state: State) -> Association {
    let text = |name| state.text(name).map(String::from);
    Association {
        id: text("association_id").unwrap_or(state.address().into()),
        namespace: text("namespace").unwrap_or_default(),
        service_account: text("service_account").unwrap_or_default(),
        role_arn: text("role_arn").unwrap_or_default(),
        target_role_arn: text("target_role_arn"),
        external_id: text("external_id"),
        session_policy: text("policy"),
        session_tags_disabled: *state.get("disable_session_tags") == true,
        ..Association::default()
    }
}

fn association(planner: &mut Planner, state: State) -> bool {
    let (new, accounts) = (described(state), planner.draft.karpenters_accounts());
    let (key, unnamed) =
        (new.service_account_key(), state.first_unknown(&["cluster_name", "namespace", "service_account"]));
    let may_be_its = unnamed.is_some_and(|name| name != "cluster_name")
        && (new.service_account.is_empty() || accounts.iter().any(|it| it.ends_with(&key)));
    if !planner.draft.is_of_this_cluster(state, "cluster_name")
        || !(planner.draft.is_about_karpenter(&new) || may_be_its)
    {
        return false;
    }
    let aws = planner.aws();
    if aws.other_associations == Fact::NotRead {
        aws.other_associations = Fact::Present(Vec::new());
    }
    if let Fact::Present(others) = &mut aws.other_associations {
        others.retain(|other| other.service_account_key() != key);
    }
    let unknown = state
        .first_unknown(OF_AN_ASSOCIATION)
        .or(new.target_role_arn.as_ref().and(state.first_unknown(&["external_id"])));
    let fact = match unknown {
        _ if !state.is_new => Fact::Absent,
        Some(attribute) => planner.unknown(state, attribute, Eks),
        None => Fact::Present(new.clone()),
    };
    let aws = planner.aws();
    for role in [&new.role_arn].into_iter().chain(&new.target_role_arn).filter(|_| fact.peek().is_some()) {
        aws.roles
            .0
            .entry(role.clone())
            .or_insert_with(|| crate::offline::lacking(karpenter_health_api::Source::Iam, &format!("The role {role}")));
    }
    match (&mut aws.other_associations, fact) {
        (_, fact) if accounts.contains(&key) => aws.associations.set(key, fact),
        (_, unknown @ Fact::Unreadable(_)) if may_be_its => aws.associations.set(&accounts[0], unknown),
        (Fact::Present(others), Fact::Present(new)) => others.push(new),
        _ => {}
    }
    true
}

fn access_entry(planner: &mut Planner, state: State) -> bool {
    if !planner.draft.is_of_this_cluster(state, "cluster_name") {
        return false;
    }
    let kind = state.text("type").unwrap_or("STANDARD");
    let Some(principal) = state.text("principal_arn") else {
        let is_for_nodes = kind.starts_with("EC2");
        if is_for_nodes {
            let unknown: Fact<AccessEntry> = planner.unknown(state, "principal_arn", Eks);
            planner
                .aws()
                .access_entries
                .0
                .values_mut()
                .filter(|entry| entry.is_absent())
                .for_each(|entry| *entry = unknown.clone());
        }
        return is_for_nodes;
    };
    let role = principal.rsplit('/').next().unwrap_or_default().to_lowercase();
    if !planner.aws().access_entries.0.contains_key(&role) {
        return false;
    }
    let entry = match state.first_unknown(&["cluster_name", "type"]) {
        _ if !state.is_new => Fact::Absent,
        Some(attribute) => planner.unknown(state, attribute, Eks),
        None => Fact::Present(AccessEntry {
            principal_arn: principal.into(),
            r#type: kind.into(),
            created: planner.draft.before.taken_at,
        }),
    };
    planner.aws().access_entries.set(role, entry);
    true
}

fn cluster(planner: &mut Planner, state: State) -> bool {
    if state.text("name").is_none() || !planner.draft.is_of_this_cluster(state, "name") {
        return false;
    }
    const MODE: &str = "access_config/0/authentication_mode";
    if !state.change.does("update") || state.first_unknown(&["version", MODE]).is_some() {
        planner.unjudged::<()>(
            state,
            "the cluster is replaced, or its version or authentication mode is known only after apply",
            Eks,
        );
        return true;
    }
    if state.is_new && state.change.alters(&PLACEMENT) {
        planner.unjudged::<()>(
            state,
            "it changes the subnets or security groups through which nodes reach the API",
            Eks,
        );
    }
    let aws = planner.aws();
    let (Fact::Present(cluster), true) = (&mut aws.cluster, state.is_new) else { return true };
    if let Some(mode) = state.text(MODE).filter(|mode| *mode != cluster.authentication_mode) {
        // There are no entries in CONFIG_MAP mode, which is why none was read.
        aws.access_entries
            .0
            .values_mut()
            .filter(|entry| **entry == Fact::NotRead)
            .for_each(|entry| *entry = Fact::Absent);
        cluster.authentication_mode = mode.into();
    }
    if let Some(is_private) = state.get("vpc_config/0/endpoint_private_access").as_bool() {
        let is_public = *state.get("vpc_config/0/endpoint_public_access") == true;
        let ranges = state.texts("vpc_config/0/public_access_cidrs").into_iter().filter(|_| is_public);
        (cluster.private_access, cluster.public_cidrs) =
            (is_private, ranges.filter_map(|range| range.parse().ok()).collect());
    }
    true
}

/// EKS decides what an add-on's pods look like.
fn add_on(planner: &mut Planner, state: State) -> bool {
    let is_needed = state.text("addon_name").is_some_and(|name| ["vpc-cni", "eks-pod-identity-agent"].contains(&name));
    let bears = is_needed && planner.draft.is_of_this_cluster(state, "cluster_name");
    if bears {
        planner.unjudged::<()>(state, "Karpenter or its nodes rely on this add-on, whose objects EKS writes", Eks);
    }
    bears
}
