//! Security groups and their rules, and the tags by which classes select groups and subnets.

use karpenter_health_api::Source::Ec2;
use karpenter_health_cluster::{Fact, Labels, NodeClass, Peers, SecurityGroup, Subnet, Term};
use karpenter_health_objects::fields::{items, name, parse};
use serde_json::Value;

use super::{Kind, Planner, State};

const PEERS: &[&str] = &[
    "cidr_blocks",
    "ipv6_cidr_blocks",
    "cidr_ipv4",
    "cidr_ipv6",
    "referenced_security_group_id",
    "prefix_list_id",
    "prefix_list_ids",
];

pub const KINDS: &[Kind] = &[
    Kind { types: &["aws_subnet"], attributes: &["tags", "tags_all", "map_public_ip_on_launch"], apply: subnet },
    Kind {
        types: &["aws_security_group", "aws_default_security_group"],
        attributes: &["tags", "tags_all", "ingress", "egress"],
        apply: group,
    },
    Kind { types: &["aws_ec2_tag"], attributes: &["value"], apply: tag },
    Kind {
        types: &[
            "aws_security_group_rule",
            "aws_vpc_security_group_ingress_rule",
            "aws_vpc_security_group_egress_rule",
        ],
        attributes: &[
            "from_port",
            "to_port",
            "ip_protocol",
            "cidr_ipv4",
            "cidr_ipv6",
            "referenced_security_group_id",
            "prefix_list_id",
        ],
        apply: rule,
    },
    Kind {
        types: &["aws_vpc_security_group_rules_exclusive"],
        attributes: &["ingress_rule_ids", "egress_rule_ids"],
        apply: exclusive_rules,
    },
];

impl Planner<'_, '_> {
    fn subnet(&mut self, id: Option<&str>) -> Option<&mut Subnet> {
        let Fact::Present(subnets) = &mut self.aws().subnets else { return None };
        subnets.iter_mut().find(|subnet| Some(subnet.id.as_str()) == id)
    }

    fn group(&mut self, id: Option<&str>) -> Option<&mut SecurityGroup> {
        let Fact::Present(groups) = &mut self.aws().security_groups else { return None };
        groups.iter_mut().find(|group| Some(group.id.as_str()) == id)
    }

    fn would_select(&self, terms: fn(&NodeClass) -> &Vec<Term>, state: State) -> bool {
        let mut terms = self.draft.after.kubernetes.classes_in_use().into_iter().flat_map(terms);
        state.is_unknown("tags")
            || terms.any(|term| term.matches("", state.text("name").unwrap_or_default(), &tags_of(state)))
    }
}

/// `tags_all` adds the provider's default tags, and is not always known in a plan.
fn tags_of(state: State) -> Labels {
    let has_all = state.change.states().all(|state| !state.is_unknown("tags_all") && state.get("tags_all").is_object());
    parse(state.get(if has_all { "tags_all" } else { "tags" })).unwrap_or_default()
}

/// Tags that something else has put there stay.
fn retag(tags: &mut Labels, state: State) {
    let own = tags_of(state);
    if state.is_new { tags.extend(own) } else { tags.retain(|key, _| !own.contains_key(key)) }
}

fn subnet(planner: &mut Planner, state: State) -> bool {
    if state.is_created() {
        // Its routes come from resources that name it by an id that is not known yet.
        let bears =
            planner.is_in_the_vpc(state.text("vpc_id")) && planner.would_select(|class| &class.subnet_terms, state);
        if bears {
            planner.aws().subnets = planner.unknown(state, "id, by which its routes are found,", Ec2);
        }
        return bears;
    }
    let Some(subnet) = planner.subnet(state.text("id")) else { return planner.cannot_see(state, |aws| &aws.subnets) };
    retag(&mut subnet.tags, state);
    subnet.assigns_public_ip = *state.get("map_public_ip_on_launch") == true;
    if state.is_unknown("tags") {
        planner.aws().subnets = planner.unknown(state, "tags", Ec2);
    } else if let (Fact::Present(subnets), true) = (&mut planner.aws().subnets, state.change.does("delete")) {
        subnets.retain(|subnet| Some(subnet.id.as_str()) != state.text("id"));
    }
    true
}

fn group(planner: &mut Planner, state: State) -> bool {
    if state.is_created() {
        let bears = planner.is_in_the_vpc(state.text("vpc_id"))
            && planner.would_select(|class| &class.security_group_terms, state);
        if bears {
            add_group_with_unknown_rules(planner, state);
        }
        return bears;
    }
    let Some(group) = planner.group(state.text("id")) else {
        return planner.cannot_see(state, |aws| &aws.security_groups);
    };
    retag(&mut group.tags, state);
    for (list, peers) in [("ingress", &mut group.https_in), ("egress", &mut group.https_out)] {
        let rules = items(state.get(list)).filter(|_| state.change.alters(&[list]));
        rules.for_each(|rule| apply_rule(peers, rule, state.text("id"), state.is_new));
    }
    if let Some(attribute) = state.first_unknown(&["tags", "ingress", "egress"]) {
        planner.aws().security_groups = planner.unknown(state, attribute, Ec2);
    } else if let (Fact::Present(groups), true) = (&mut planner.aws().security_groups, state.change.does("delete")) {
        groups.retain(|group| Some(group.id.as_str()) != state.text("id"));
    }
    true
}

/// It is taken to be open, so that nothing is held against it. That nodes would drift is certain all the same.
fn add_group_with_unknown_rules(planner: &mut Planner, state: State) {
    planner.unknown::<()>(state, "id, by which its rules and those that admit it are found,", Ec2);
    let id = format!("the new {}", state.address());
    let open = Peers { cidrs: vec![ipnet::IpNet::default()], ..Peers::default() };
    let (name, vpc) = (state.text("name").unwrap_or_default().into(), state.text("vpc_id").unwrap_or_default().into());
    if let Fact::Present(groups) = &mut planner.aws().security_groups {
        groups.iter_mut().for_each(|group| group.https_in.groups.push(id.clone()));
        groups.push(SecurityGroup { id, name, vpc, tags: tags_of(state), https_in: open.clone(), https_out: open });
    }
}

fn tag(planner: &mut Planner, state: State) -> bool {
    let (id, key) = (state.text("resource_id"), state.text("key").unwrap_or_default());
    let classes = planner.draft.after.kubernetes.classes_in_use();
    let mut terms = classes.iter().flat_map(|class| class.subnet_terms.iter().chain(&class.security_group_terms));
    if !state.is_unknown("key")
        && !terms.any(|term| term.tags.keys().any(|asked| iam_policy::wildcard_match(asked, key)))
    {
        return false;
    }
    if let Some(attribute) = state.first_unknown(&["resource_id", "key", "value"]) {
        planner.aws().subnets = planner.unknown(state, attribute, Ec2);
        planner.aws().security_groups = planner.unknown(state, attribute, Ec2);
        return true;
    }
    let set = |tags: &mut Labels| {
        tags.remove(key);
        tags.extend(state.is_new.then(|| (key.into(), state.text("value").unwrap_or_default().into())));
    };
    planner.subnet(id).map(|subnet| set(&mut subnet.tags)).is_some()
        || planner.group(id).map(|group| set(&mut group.tags)).is_some()
        || planner.cannot_see(state, |aws| &aws.subnets)
}

fn rule(planner: &mut Planner, state: State) -> bool {
    let id = state.text("security_group_id");
    if planner.group(id).is_none() {
        return planner.cannot_see(state, |aws| &aws.security_groups);
    }
    if !covers_https(state.values()) && state.first_unknown(&["from_port", "to_port"]).is_none() {
        return false;
    }
    // The source group is computed for every rule, so it counts as unknown only if there is no other peer.
    let has_no_peer = peers_of(state.values(), id) == Peers::default();
    let unknown = state
        .first_unknown(PEERS)
        .or(state.first_unknown(&["from_port", "to_port"]))
        .or(state.first_unknown(&["source_security_group_id"]).filter(|_| has_no_peer));
    if let Some(attribute) = unknown {
        planner.aws().security_groups = planner.unknown(state, attribute, Ec2);
    } else if let Some(group) = planner.group(id) {
        let is_inbound = state.text("type") == Some("ingress") || state.change.kind().contains("ingress");
        apply_rule(
            if is_inbound { &mut group.https_in } else { &mut group.https_out },
            state.values(),
            id,
            state.is_new,
        );
    }
    true
}

/// It removes every rule that it does not list. The ids of a group's rules are not read, so only an empty list is judged.
fn exclusive_rules(planner: &mut Planner, state: State) -> bool {
    let id = state.text("security_group_id");
    if !state.is_new || planner.group(id).is_none() {
        return state.is_new && planner.cannot_see(state, |aws| &aws.security_groups);
    }
    for list in ["ingress_rule_ids", "egress_rule_ids"].into_iter().filter(|list| state.change.alters(&[list])) {
        if state.is_unknown(list) || !state.texts(list).is_empty() {
            planner.unjudged::<()>(
                state,
                "it removes the rules that it does not list, and their ids are not read",
                Ec2,
            );
        } else if let Some(group) = planner.group(id) {
            *(if list == "ingress_rule_ids" { &mut group.https_in } else { &mut group.https_out }) = Peers::default();
        }
    }
    true
}

fn covers_https(rule: &Value) -> bool {
    let port = |name: &str, otherwise| rule[name].as_i64().unwrap_or(otherwise);
    match rule["ip_protocol"].as_str().or(rule["protocol"].as_str()).map(str::to_lowercase).as_deref() {
        Some("-1" | "all") => true,
        Some("tcp" | "6") => (port("from_port", 0)..=port("to_port", 65535)).contains(&443),
        _ => false,
    }
}

fn peers_of(rule: &Value, own_id: Option<&str>) -> Peers {
    let all = |names: &[&str]| {
        Vec::from_iter(
            names.iter().flat_map(|attribute| items(&rule[attribute]).chain([&rule[attribute]])).filter_map(name),
        )
    };
    let mut groups = all(&["security_groups", "source_security_group_id", "referenced_security_group_id"]);
    groups
        .extend(own_id.filter(|id| rule["self"] == true && !groups.iter().any(|known| known == id)).map(String::from));
    Peers {
        cidrs: all(&["cidr_blocks", "ipv6_cidr_blocks", "cidr_ipv4", "cidr_ipv6"])
            .iter()
            .filter_map(|range| range.parse().ok())
            .collect(),
        // A group of another account is written `account/id`.
        groups: groups.iter().filter_map(|id| id.rsplit('/').next().map(Into::into)).collect(),
        prefix_lists: !all(&["prefix_list_id", "prefix_list_ids"]).is_empty(),
    }
}

/// A peer is listed once for each rule that admits it, so taking one rule away leaves the others.
fn apply_rule(peers: &mut Peers, rule: &Value, own_id: Option<&str>, is_added: bool) {
    fn change<T: PartialEq>(list: &mut Vec<T>, members: Vec<T>, is_added: bool) {
        for member in members {
            match list.iter().position(|known| *known == member) {
                _ if is_added => list.push(member),
                Some(index) => drop(list.remove(index)),
                None => {}
            }
        }
    }
    if covers_https(rule) {
        let own = peers_of(rule, own_id);
        change(&mut peers.cidrs, own.cidrs, is_added);
        change(&mut peers.groups, own.groups, is_added);
        peers.prefix_lists |= own.prefix_lists && is_added;
    }
}
