//! A fix as data. Each output format renders the steps, and none parses another's text.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One step of a fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Step {
    /// A sentence of advice.
    Say { text: String },
    /// A sentence that matters only to somebody who pastes the commands.
    Caution { text: String },
    /// Text to copy as it is, such as a policy.
    Paste { text: String },
    /// A command that leaves nothing for Git to hold: it looks, restarts or deletes.
    Run { command: Command },
    /// Calls that change AWS. Each runs only if the one before it succeeded.
    Aws { calls: Vec<AwsCall> },
    /// A change to what is declared for Kubernetes, and the command that makes it for now.
    Kubernetes { target: Target, patch: Value, command: Command },
}

/// A program and its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    pub program: String,
    pub arguments: Vec<Argument>,
}

/// One argument, unquoted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Argument {
    Word(String),
    /// What an earlier call kept under this name.
    Kept {
        kept: String,
    },
    /// This key, with the time at which the command is run as its value.
    Stamp {
        stamped_key: String,
    },
}

/// One call of the AWS CLI.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwsCall {
    pub service: String,
    pub operation: String,
    /// Each name, without its hyphens, and its values. A switch has none.
    pub options: Vec<(String, Vec<Argument>)>,
    /// The name under which later calls use what it prints.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_as: Option<String>,
}

/// Where a patch belongs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    /// The values of Karpenter's Helm release.
    HelmValues,
    /// `data.mapRoles` of the ConfigMap `kube-system/aws-auth`.
    MapRoles,
    Objects {
        kind: String,
        names: Vec<String>,
    },
}

impl Step {
    pub fn say(text: impl Into<String>) -> Self {
        Self::Say { text: text.into() }
    }
}

impl From<Command> for Step {
    fn from(command: Command) -> Self {
        Self::Run { command }
    }
}

impl From<AwsCall> for Step {
    fn from(call: AwsCall) -> Self {
        Self::Aws { calls: vec![call] }
    }
}

fn words(values: impl IntoIterator<Item = impl ToString>) -> Vec<Argument> {
    values.into_iter().map(|value| Argument::Word(value.to_string())).collect()
}

impl Command {
    /// Each `{}` among the template's words stands for the next of the values, which stays one argument.
    pub fn of(template: &str, values: &[&dyn ToString]) -> Self {
        let mut values = values.iter().map(|value| value.to_string());
        let mut filled =
            template.split_whitespace().filter_map(|word| if word == "{}" { values.next() } else { Some(word.into()) });
        Self { program: filled.next().unwrap_or_default(), arguments: words(filled) }
    }

    /// Adds the flag, unless it has no values.
    pub fn with(mut self, flag: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values = words(values);
        if !values.is_empty() {
            self.arguments.extend(words([flag]).into_iter().chain(values));
        }
        self
    }

    pub fn stamping(mut self, key: &str) -> Self {
        self.arguments.push(Argument::Stamp { stamped_key: key.into() });
        self
    }

    /// The step whose lasting form is this patch.
    pub fn declared_as(self, target: Target, patch: Value) -> Step {
        Step::Kubernetes { target, patch, command: self }
    }
}

impl AwsCall {
    pub fn new(service: &str, operation: &str) -> Self {
        Self { service: service.into(), operation: operation.into(), options: Vec::new(), kept_as: None }
    }

    pub fn with(self, option: &str, value: impl ToString) -> Self {
        self.with_all(option, [value])
    }

    /// Adds the option, unless it has no values.
    pub fn with_all(mut self, option: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values = words(values);
        self.options.extend((!values.is_empty()).then(|| (option.into(), values)));
        self
    }

    pub fn with_switch(mut self, option: &str, is_on: bool) -> Self {
        self.options.extend(is_on.then(|| (option.into(), Vec::new())));
        self
    }

    pub fn with_kept(mut self, option: &str, name: &str) -> Self {
        self.options.push((option.into(), vec![Argument::Kept { kept: name.into() }]));
        self
    }

    pub fn in_region(self, region: Option<&str>) -> Self {
        self.with_all("region", region)
    }

    pub fn kept_as(self, name: &str) -> Self {
        Self { kept_as: Some(name.into()), ..self }
    }

    pub fn values(&self, option: &str) -> Option<&[Argument]> {
        self.options.iter().find(|(name, _)| name == option).map(|(_, values)| values.as_slice())
    }

    pub fn value(&self, option: &str) -> Option<&str> {
        match self.values(option)?.first()? {
            Argument::Word(word) | Argument::Kept { kept: word } => Some(word),
            Argument::Stamp { .. } => None,
        }
    }
}
