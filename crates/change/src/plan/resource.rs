//! The parts of a plan that are read, and one resource's attributes before and after.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::{concerns::names_karpenter, sensitive};

/// Also what a state file parses as, so that it can be told apart.
#[derive(Deserialize)]
pub struct Plan {
    terraform_version: Option<IgnoredAny>,
    format_version: Option<IgnoredAny>,
    planned_values: Option<IgnoredAny>,
    #[serde(default)]
    pub resource_changes: Vec<ResourceChange>,
    /// Terraform plans these only in a later round.
    #[serde(default)]
    pub deferred_changes: Vec<DeferredChange>,
    #[serde(default)]
    pub errored: bool,
}

#[derive(Deserialize)]
pub struct DeferredChange {
    pub resource_change: ResourceChange,
}

impl Plan {
    pub fn is_terraforms(&self) -> bool {
        self.terraform_version.is_some() || self.format_version.is_some() || self.is_a_plan()
    }

    pub fn is_a_plan(&self) -> bool {
        self.planned_values.is_some() || !self.resource_changes.is_empty() || !self.deferred_changes.is_empty()
    }
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct ResourceChange {
    pub address: String,
    r#type: String,
    change: Change,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Change {
    actions: Vec<String>,
    before: Value,
    after: Value,
    after_unknown: Value,
    before_sensitive: Value,
    after_sensitive: Value,
}

impl ResourceChange {
    pub fn kind(&self) -> &str {
        &self.r#type
    }

    pub fn does(&self, action: &str) -> bool {
        self.change.actions.iter().any(|own| own == action)
    }

    /// The old resource is destroyed only after the new one was made.
    pub fn destroys_last(&self) -> bool {
        self.change.actions == ["create", "delete"]
    }

    pub fn changes_something(&self) -> bool {
        ["create", "update", "delete"].iter().any(|action| self.does(action))
    }

    pub fn is_named_for_karpenter(&self) -> bool {
        names_karpenter(&self.address)
    }

    pub fn holds_sensitive_values(&self) -> bool {
        self.changes_something() && *self != self.without_sensitive_values()
    }

    pub fn without_sensitive_values(&self) -> Self {
        let mut masked = self.clone();
        let Change { before, after, before_sensitive, after_sensitive, .. } = &mut masked.change;
        for (values, marks) in [(before, &*before_sensitive), (after, &*after_sensitive)] {
            sensitive::mask(values, marks);
            // The kubectl provider marks every body as sensitive, and gives it again without the fields that are.
            if let Some(open) = values.get("yaml_body_parsed").filter(|open| open.is_string()).cloned()
                && marks["yaml_body"] == true
            {
                values["yaml_body"] = open;
            }
        }
        masked
    }

    /// Whether it is an update of nothing but tags and descriptions.
    pub fn only_relabels(&self) -> bool {
        let attributes = self.states().filter_map(|state| state.values().as_object()).flat_map(|values| values.keys());
        let others = attributes.map(String::as_str).filter(|name| !["tags", "tags_all", "description"].contains(name));
        !self.alters(&Vec::from_iter(others)) && !self.new_state().is_some_and(State::has_unknown_parts)
    }

    pub fn old_state(&self) -> Option<State<'_>> {
        (self.does("update") || self.does("delete")).then_some(State { change: self, is_new: false })
    }

    pub fn new_state(&self) -> Option<State<'_>> {
        (self.does("update") || self.does("create")).then_some(State { change: self, is_new: true })
    }

    pub fn states(&self) -> impl Iterator<Item = State<'_>> {
        self.old_state().into_iter().chain(self.new_state())
    }

    /// An attribute that is unset equals one that is empty or false, as providers turn one into the other.
    pub fn alters(&self, attributes: &[&str]) -> bool {
        let Some((old, new)) = self.old_state().zip(self.new_state()).filter(|_| self.does("update")) else {
            return true;
        };
        let is_blank = |value: &Value| matches!(value.to_string().as_str(), "null" | "false" | "\"\"" | "[]" | "{}");
        attributes.iter().any(|name| {
            new.is_unknown(name)
                || (old.get(name) != new.get(name) && !(is_blank(old.get(name)) && is_blank(new.get(name))))
        })
    }
}

/// A resource as it is, or as it will be. An attribute's path has its steps separated by `/`.
#[derive(Clone, Copy)]
pub struct State<'p> {
    pub change: &'p ResourceChange,
    pub is_new: bool,
}

impl<'p> State<'p> {
    pub fn address(self) -> &'p str {
        &self.change.address
    }

    pub fn values(self) -> &'p Value {
        if self.is_new { &self.change.change.after } else { &self.change.change.before }
    }

    /// It is the old state of a resource that stays.
    pub fn is_superseded(self) -> bool {
        !self.is_new && self.change.does("update")
    }

    pub fn is_created(self) -> bool {
        self.is_new && self.change.does("create")
    }

    pub fn get(self, path: &str) -> &'p Value {
        self.values().pointer(&format!("/{path}")).unwrap_or(&Value::Null)
    }

    /// None if it is empty, unset or unknown.
    pub fn text(self, path: &str) -> Option<&'p str> {
        self.get(path).as_str().filter(|text| !text.is_empty())
    }

    pub fn texts(self, path: &str) -> Vec<String> {
        self.get(path).as_array().into_iter().flatten().filter_map(|item| item.as_str().map(Into::into)).collect()
    }

    /// Whether it, or any part of it, is known only after apply.
    pub fn is_unknown(self, path: &str) -> bool {
        self.is_wholly_unknown(path)
            || (self.is_new && self.change.change.after_unknown.pointer(&format!("/{path}")).is_some_and(holds_true))
    }

    fn has_unknown_parts(self) -> bool {
        self.is_new && holds_true(&self.change.change.after_unknown)
    }

    /// That is also how a plan shows an optional attribute of a new resource that nobody has set.
    pub fn is_wholly_unknown(self, path: &str) -> bool {
        let mut marks = &self.change.change.after_unknown;
        for step in path.split('/') {
            if *marks != true {
                marks = marks.pointer(&format!("/{step}")).unwrap_or(&Value::Null);
            }
        }
        self.is_new && *marks == true
    }

    /// The first of these that is known only after apply.
    pub fn first_unknown<'n>(self, paths: &[&'n str]) -> Option<&'n str> {
        paths.iter().copied().find(|path| self.is_unknown(path))
    }
}

fn holds_true(marks: &Value) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(holds_true),
        Value::Object(fields) => fields.values().any(holds_true),
        mark => *mark == true,
    }
}
