//! The parts of a plan that are read, and one resource's attributes before and after.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

/// Also what a state file parses as, so that it can be told apart.
#[derive(Deserialize)]
pub struct Plan {
    terraform_version: Option<IgnoredAny>,
    format_version: Option<IgnoredAny>,
    planned_values: Option<IgnoredAny>,
    #[serde(default)]
    pub resource_changes: Vec<ResourceChange>,
    #[serde(default)]
    pub errored: bool,
}

impl Plan {
    pub fn is_terraforms(&self) -> bool {
        self.terraform_version.is_some() || self.format_version.is_some() || self.is_a_plan()
    }

    pub fn is_a_plan(&self) -> bool {
        self.planned_values.is_some() || !self.resource_changes.is_empty()
    }
}

#[derive(Deserialize)]
pub struct ResourceChange {
    pub address: String,
    r#type: String,
    change: Change,
}

#[derive(Default, Deserialize)]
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

    pub fn changes_something(&self) -> bool {
        ["create", "update", "delete"].iter().any(|action| self.does(action))
    }

    pub fn is_named_for_karpenter(&self) -> bool {
        names_karpenter(&self.address)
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

/// Our own name has Karpenter's in it.
pub fn names_karpenter(text: &str) -> bool {
    text.to_lowercase().replace(['-', '_'], "").replace("karpenterhealth", "").contains("karpenter")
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

    pub fn sensitive(self) -> &'p Value {
        if self.is_new { &self.change.change.after_sensitive } else { &self.change.change.before_sensitive }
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
        fn holds_true(marks: &Value) -> bool {
            match marks {
                Value::Array(items) => items.iter().any(holds_true),
                Value::Object(fields) => fields.values().any(holds_true),
                mark => *mark == true,
            }
        }
        self.is_wholly_unknown(path)
            || (self.is_new && self.change.change.after_unknown.pointer(&format!("/{path}")).is_some_and(holds_true))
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
