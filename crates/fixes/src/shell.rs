//! A step as a shell command. Every argument is quoted, so a name can never become syntax.

use karpenter_health_api::{Argument, AwsCall, Command};
use karpenter_health_cluster::text::{printable, word};

use crate::policy;

/// Each program that acts on the current context, and its flag for another.
const CONTEXT_FLAGS: [(&str, &str); 3] =
    [("kubectl", "--context"), ("helm", "--kube-context"), ("karpenter-health", "--context")];

pub fn of_command(Command { program, arguments }: &Command, context: Option<&str>) -> String {
    let flag = CONTEXT_FLAGS.iter().find(|(name, _)| name == program);
    let aim = flag.zip(context).map(|((_, flag), context)| format!("{flag} {}", word(context)));
    Vec::from_iter([word(program)].into_iter().chain(aim).chain(arguments.iter().map(quoted))).join(" ")
}

pub fn of_call(call: &AwsCall, spreads_policies: bool) -> String {
    let mut words = vec!["aws".into(), word(&call.service), word(&call.operation)];
    for (option, values) in &call.options {
        words.push(word(&format!("--{option}")));
        let json = call.value(option).filter(|_| spreads_policies && option == "policy-document");
        match json.and_then(|json| policy::laid_out(&printable(json))) {
            Some(policy) => words.push(format!("'{}'", policy.replace('\'', "\\u0027"))),
            None => words.extend(values.iter().map(quoted)),
        }
    }
    let command = words.join(" ");
    call.kept_as.as_ref().map(|name| format!("{}=$({command})", variable(name))).unwrap_or(command)
}

fn quoted(argument: &Argument) -> String {
    match argument {
        Argument::Word(text) => word(text),
        Argument::Kept { kept } => format!("\"${}\"", variable(kept)),
        Argument::Stamp { stamped_key } => format!("{}=\"$(date +%s)\"", word(stamped_key)),
    }
}

fn variable(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
