//! Roles and their policies, instance profiles and OIDC providers.

use iam_policy::Arn;
use karpenter_health_api::Source::Iam;
use karpenter_health_cluster::{Document, Fact, Role};
use karpenter_health_objects::fields::{items, string};

use super::{Kind, Planner, State};
use crate::{Draft, offline::lacking};

pub const KINDS: &[Kind] = &[
    Kind { types: &["aws_iam_instance_profile"], attributes: &["role"], apply: instance_profile },
    Kind {
        types: &["aws_iam_role"],
        attributes: &["assume_role_policy", "permissions_boundary", "inline_policy", "managed_policy_arns"],
        apply: role,
    },
    Kind { types: &["aws_iam_role_policy"], attributes: &["policy"], apply: inline_policy },
    Kind {
        types: &["aws_iam_role_policy_attachment", "aws_iam_policy_attachment"],
        attributes: &["roles"],
        apply: attachment,
    },
    Kind {
        types: &["aws_iam_role_policy_attachments_exclusive", "aws_iam_role_policies_exclusive"],
        attributes: &["policy_arns", "policy_names"],
        apply: exclusive_list,
    },
    Kind { types: &["aws_iam_policy"], attributes: &["policy"], apply: managed_policy },
    Kind { types: &["aws_iam_openid_connect_provider"], attributes: &["client_id_list"], apply: oidc_provider },
    Kind { types: &["aws_iam_service_linked_role"], attributes: &[], apply: service_linked_role },
];

fn last_segment(reference: &str) -> &str {
    reference.rsplit('/').next().unwrap_or(reference)
}

/// A snapshot of 0.1 has a managed policy's name and date, and not its ARN.
fn is_managed(policy: &Document) -> bool {
    policy.arn.is_some() || policy.changed.is_some()
}

fn has_arn(policy: &Document, arn: &str) -> bool {
    policy.arn.as_ref().map_or(is_managed(policy) && policy.name == last_segment(arn), |own| own == arn)
}

/// The names of the roles that a resource is, or belongs to.
fn roles_of(state: State) -> Vec<String> {
    let attribute = if state.change.kind() == "aws_iam_role" { "name" } else { "role" };
    let one = state.text(attribute).or(state.text("role_name")).map(|name| last_segment(name).to_owned());
    one.into_iter().chain(state.texts("roles")).collect()
}

impl Draft<'_> {
    /// Whether a rule reads the role of this name, which may not exist yet.
    fn knows_role(&self, name: &str) -> bool {
        self.after.aws.roles.0.keys().any(|reference| last_segment(reference).eq_ignore_ascii_case(name))
    }

    /// The ARNs of the managed policies that the plans give to a role that matters.
    pub fn policies_in_plans(&self) -> Vec<String> {
        let states = self
            .resource_changes()
            .into_iter()
            .filter(|change| change.kind().starts_with("aws_iam_"))
            .filter_map(|change| change.new_state());
        let named = |state: State| {
            let single = ["policy_arn", "permissions_boundary"]
                .into_iter()
                .filter_map(|name| state.text(name).map(String::from));
            Vec::from_iter(single.chain(state.texts("managed_policy_arns")).chain(state.texts("policy_arns")))
        };
        states.filter(|state| roles_of(*state).iter().any(|name| self.knows_role(name))).flat_map(named).collect()
    }
}

impl Planner<'_, '_> {
    /// One role may be known by its name and by its ARN. Returns whether any of them matters.
    fn edit_roles(&mut self, state: State, mut edit: impl FnMut(&mut Role)) -> bool {
        let mut bears = false;
        for name in roles_of(state) {
            let known = self
                .aws()
                .roles
                .0
                .iter_mut()
                .filter(|(reference, _)| last_segment(reference).eq_ignore_ascii_case(&name));
            let mut unread = None;
            for (_, role) in known {
                bears = true;
                match role {
                    Fact::Present(role) => edit(role),
                    other => unread = other.gap().cloned().or(unread),
                }
            }
            unread.into_iter().for_each(|gap| self.draft.leave_unjudged(state.address(), &gap.message));
        }
        bears
    }

    fn matters(&self, state: State) -> bool {
        roles_of(state).iter().any(|name| self.draft.knows_role(name))
    }

    /// A role that is known only after apply is a new one, which matters only if something unknown refers to it.
    fn doubts_its_role(&mut self, state: State) -> bool {
        let is_in_doubt = state.is_unknown("role") && state.change.is_named_for_karpenter();
        if is_in_doubt {
            self.unknown::<()>(state, "role", Iam);
        }
        is_in_doubt
    }

    /// From the plan if that creates it, and else as it was read.
    fn policy(&mut self, state: State, arn: &str) -> Fact<Document> {
        let mut planned = self
            .draft
            .resource_changes()
            .into_iter()
            .filter(|change| change.kind() == "aws_iam_policy")
            .filter_map(|change| change.new_state());
        if let Some(new) = planned.find(|new| new.is_created() && new.text("name") == Some(last_segment(arn))) {
            return match new.text("policy") {
                Some(json) => Fact::Present(Document {
                    name: last_segment(arn).into(),
                    json: json.into(),
                    arn: Some(arn.into()),
                    ..Document::default()
                }),
                None => self.unknown(new, "policy", Iam),
            };
        }
        let seen = self
            .draft
            .before
            .aws
            .roles
            .present()
            .flat_map(|role| role.policies.items().chain(role.boundary.peek()))
            .find(|policy| has_arn(policy, arn))
            .cloned();
        match (self.policies.0.get(arn).cloned(), seen) {
            (Some(Fact::Absent), _) => self.unjudged(state, &format!("the policy {arn} does not exist"), Iam),
            (Some(read @ Fact::Present(_)), _) => read,
            (_, Some(seen)) => Fact::Present(seen),
            (read, None) => read.unwrap_or_else(|| lacking(Iam, &format!("The policy {arn}"))),
        }
    }

    /// Takes away the policies that `is_replaced` picks, and adds these.
    fn replace_policies(
        &mut self,
        state: State,
        is_replaced: impl Fn(&Document) -> bool,
        new: Vec<Fact<Document>>,
    ) -> bool {
        let unread = new.iter().find_map(Fact::gap).cloned();
        unread.iter().for_each(|gap| self.draft.leave_unjudged(state.address(), &gap.message));
        self.edit_roles(state, |role| match (&mut role.policies, &unread) {
            (policies, Some(gap)) => *policies = Fact::Unreadable(gap.clone()),
            (Fact::Present(policies), None) => {
                policies.retain(|policy| !is_replaced(policy));
                policies.extend(new.iter().filter_map(Fact::peek).cloned());
            }
            _ => {}
        })
    }

    fn policies_in(&mut self, state: State, list: &str) -> Vec<Fact<Document>> {
        if state.is_unknown(list) {
            return vec![self.unknown(state, list, Iam)];
        }
        state.texts(list).iter().map(|arn| self.policy(state, arn)).collect()
    }
}

fn role(planner: &mut Planner, state: State) -> bool {
    let home = planner.aws().cluster.peek().and_then(|cluster| Arn::parse(&cluster.arn));
    let is_a_namesake = state
        .text("arn")
        .and_then(Arn::parse)
        .zip(home.as_ref())
        .is_some_and(|(arn, home)| arn.account != home.account);
    let (Some(name), true) = (state.text("name"), planner.matters(state) && !is_a_namesake) else { return false };
    let is_it = |reference: &str| last_segment(reference).eq_ignore_ascii_case(name);
    if state.change.does("delete") && state.change.new_state().and_then(|new| new.text("name")) == Some(name) {
        planner.unjudged::<()>(
            state,
            "the role is made anew under its old name, and what is attached to it or names it may not follow",
            Iam,
        );
        return true;
    }
    if !state.change.does("update") {
        let arn = home.map(|home| {
            format!("arn:{}:iam::{}:role{}{name}", home.partition, home.account, state.text("path").unwrap_or("/"))
        });
        let blank = Role {
            name: name.into(),
            arn: arn.unwrap_or_default(),
            created: planner.draft.before.taken_at,
            policies: Fact::Present(Vec::new()),
            boundary: Fact::Absent,
            trust: String::new(),
        };
        let fact = if state.is_new { Fact::Present(blank) } else { Fact::Absent };
        planner
            .aws()
            .roles
            .0
            .iter_mut()
            .filter(|(reference, _)| is_it(reference))
            .for_each(|(_, role)| *role = fact.clone());
    }
    if !state.is_new {
        return true;
    }
    let Some(trust) = state.text("assume_role_policy") else {
        let unknown: Fact<Role> = planner.unknown(state, "assume_role_policy", Iam);
        planner
            .aws()
            .roles
            .0
            .iter_mut()
            .filter(|(reference, _)| is_it(reference))
            .for_each(|(_, role)| *role = unknown.clone());
        return true;
    };
    let boundary = match state.text("permissions_boundary") {
        Some(arn) => planner.policy(state, arn),
        None if state.is_unknown("permissions_boundary") => planner.unknown(state, "permissions_boundary", Iam),
        None => Fact::Absent,
    };
    planner.edit_roles(state, |role| (role.trust, role.boundary) = (trust.into(), boundary.clone()));
    // These two lists mirror the role's other resources, unless the role's own block sets them.
    let is_set = |list| state.change.alters(&[list]) && !(state.is_created() && state.is_wholly_unknown(list));
    if is_set("managed_policy_arns") {
        let attached = planner.policies_in(state, "managed_policy_arns");
        planner.replace_policies(state, is_managed, attached);
    }
    if is_set("inline_policy") {
        let stated = items(state.get("inline_policy")).filter(|block| !string(&block["policy"]).is_empty());
        let stated = stated.map(|block| {
            Fact::Present(Document {
                name: string(&block["name"]),
                json: string(&block["policy"]),
                ..Document::default()
            })
        });
        let inline = if state.is_unknown("inline_policy") {
            vec![planner.unknown(state, "inline_policy", Iam)]
        } else {
            stated.collect()
        };
        planner.replace_policies(state, |policy| !is_managed(policy), inline);
    }
    true
}

fn inline_policy(planner: &mut Planner, state: State) -> bool {
    if !planner.matters(state) {
        return planner.doubts_its_role(state);
    }
    let name = state.text("name").unwrap_or(state.address());
    let new = state.is_new.then(|| match state.text("policy") {
        Some(json) => Fact::Present(Document { name: name.into(), json: json.into(), ..Document::default() }),
        None => planner.unknown(state, "policy", Iam),
    });
    planner.replace_policies(state, |policy| !is_managed(policy) && policy.name == name, Vec::from_iter(new))
}

fn attachment(planner: &mut Planner, state: State) -> bool {
    if !planner.matters(state) {
        return planner.doubts_its_role(state);
    }
    let arn = state.text("policy_arn");
    let new = state.is_new.then(|| match arn {
        Some(arn) => planner.policy(state, arn),
        None => planner.unknown(state, "policy_arn", Iam),
    });
    planner.replace_policies(state, |policy| arn.is_some_and(|arn| has_arn(policy, arn)), Vec::from_iter(new))
}

/// It detaches whatever it does not list. Deleting it detaches nothing.
fn exclusive_list(planner: &mut Planner, state: State) -> bool {
    if !planner.matters(state) || !state.is_new {
        return false;
    }
    if state.change.kind() == "aws_iam_role_policy_attachments_exclusive" {
        let attached = planner.policies_in(state, "policy_arns");
        return planner.replace_policies(state, is_managed, attached);
    }
    let unknown = state.is_unknown("policy_names").then(|| planner.unknown(state, "policy_names", Iam));
    let kept = state.texts("policy_names");
    planner.replace_policies(
        state,
        |policy| !is_managed(policy) && !kept.contains(&policy.name),
        Vec::from_iter(unknown),
    )
}

fn managed_policy(planner: &mut Planner, state: State) -> bool {
    let Some(arn) = state.text("arn").filter(|_| !state.is_superseded()) else { return false };
    let is_it =
        |policy: &Document| has_arn(policy, arn) && (state.is_new || policy.version.is_some() || policy.arn.is_none());
    let holds_it = |role: &Role| role.policies.items().chain(role.boundary.peek()).any(is_it);
    if !planner.aws().roles.present().any(holds_it) {
        // It may be among the policies that could not be read.
        let unread =
            planner.aws().roles.0.values().find_map(|role| role.gap().or(role.peek()?.policies.gap())).cloned();
        return unread
            .filter(|_| state.change.does("update"))
            .map(|gap| planner.unjudged::<()>(state, &gap.message, Iam))
            .is_some();
    }
    let new: Fact<&str> = match state.text("policy") {
        _ if !state.is_new => Fact::Absent,
        Some(json) => Fact::Present(json),
        None => planner.unknown(state, "policy", Iam),
    };
    let rewritten = |policy: &Document| new.clone().map(|json| Document { json: json.into(), ..policy.clone() });
    for role in planner.aws().roles.0.values_mut() {
        let Fact::Present(role) = role else { continue };
        if let Some(boundary) = role.boundary.peek().filter(|policy| is_it(policy)) {
            role.boundary = rewritten(boundary);
        }
        if let Some(policies) = role.policies.peek().filter(|policies| policies.iter().any(is_it)) {
            let kept = policies.iter().filter_map(|policy| {
                if is_it(policy) { rewritten(policy).peek().cloned() } else { Some(policy.clone()) }
            });
            role.policies = if new.gap().is_some() { new.dependent() } else { Fact::Present(kept.collect()) };
        }
    }
    true
}

fn instance_profile(planner: &mut Planner, state: State) -> bool {
    let Some(name) = state.text("name").filter(|name| planner.aws().instance_profiles.0.contains_key(*name)) else {
        return false;
    };
    let role = match state.text("role") {
        _ if !state.is_new => Fact::Absent,
        None if state.is_unknown("role") => planner.unknown(state, "role", Iam),
        role => Fact::Present(role.map(Into::into)),
    };
    planner.aws().instance_profiles.set(name, role);
    true
}

fn oidc_provider(planner: &mut Planner, state: State) -> bool {
    let issuer = state.text("url").map(|url| format!("oidc-provider/{}", url.trim_start_matches("https://")));
    let known = planner
        .aws()
        .oidc_providers
        .0
        .keys()
        .find(|arn| issuer.as_ref().is_none_or(|issuer| arn.ends_with(issuer)))
        .cloned();
    let Some(arn) = known else { return false };
    let audiences = match state.first_unknown(&["url", "client_id_list"]) {
        _ if !state.is_new => Fact::Absent,
        Some(attribute) => planner.unknown(state, attribute, Iam),
        None => Fact::Present(state.texts("client_id_list")),
    };
    planner.aws().oidc_providers.set(arn, audiences);
    true
}

fn service_linked_role(planner: &mut Planner, state: State) -> bool {
    let is_spots =
        state.text("aws_service_name") == Some("spot.amazonaws.com") && planner.aws().spot_role != Fact::NotRead;
    if is_spots {
        planner.aws().spot_role = if state.is_new { Fact::Present(()) } else { Fact::Absent };
    }
    is_spots
}
