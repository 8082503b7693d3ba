//! Renders the steps of a fix for its reader: aimed at their context, and as commands or as what Git would hold.

mod hcl;
mod policy;
mod shell;
#[cfg(test)]
mod tests;
mod yaml;

use karpenter_health_api::{Finding, KarpenterHealthStatus, Step};
use karpenter_health_cluster::text::printable;

#[derive(Clone, Debug, Default)]
pub struct Reader {
    /// A pasted command must act on the cluster that was diagnosed, whichever is current by then.
    pub context: Option<String>,
    /// A step that changes something becomes HCL or YAML.
    pub wants_declarations: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    Prose(String),
    /// It is to be copied, and may span several lines.
    Code(String),
}

impl Reader {
    /// The form of the field `fix`, in which code is indented by two spaces.
    pub fn text(&self, steps: &[Step]) -> String {
        let shown = |line| match line {
            Line::Prose(text) => text,
            Line::Code(code) => format!("  {}", code.replace('\n', "\n  ")),
        };
        Vec::from_iter(steps.iter().filter_map(|step| self.line(step, false)).map(shown)).join("\n")
    }

    /// For people, who review a policy more easily with a line for each of its fields.
    pub fn lines(&self, steps: &[Step]) -> Vec<Line> {
        steps.iter().filter_map(|step| self.line(step, true)).collect()
    }

    /// A status that was stored without its steps has only the text.
    pub fn lines_of(&self, finding: &Finding) -> Vec<Line> {
        let stored =
            |line: &str| line.strip_prefix("  ").map_or(Line::Prose(line.into()), |code| Line::Code(code.into()));
        if finding.steps.is_empty() { finding.fix.lines().map(stored).collect() } else { self.lines(&finding.steps) }
    }

    pub fn rewrite(&self, findings: &mut [Finding]) {
        findings.iter_mut().filter(|it| !it.steps.is_empty()).for_each(|it| it.fix = self.text(&it.steps));
    }

    pub fn rewrite_status(&self, status: &mut KarpenterHealthStatus) {
        self.rewrite(&mut status.findings);
        status.upgrade_steps.iter_mut().for_each(|it| it.fix = self.text(&it.steps));
        status.repeat_the_first_fix();
    }

    fn line(&self, step: &Step, spreads_policies: bool) -> Option<Line> {
        let declared = match step {
            Step::Aws { calls } if self.wants_declarations => {
                calls.iter().map(hcl::of).collect::<Option<Vec<_>>>().map(|blocks| blocks.join("\n"))
            }
            Step::Kubernetes { target, patch, .. } if self.wants_declarations => yaml::of(target, patch),
            _ => None,
        };
        Some(match step {
            _ if let Some(code) = declared => Line::Code(Vec::from_iter(code.lines().map(printable)).join("\n")),
            Step::Caution { .. } if self.wants_declarations => return None,
            Step::Say { text } | Step::Caution { text } => Line::Prose(printable(text)),
            Step::Paste { text } => Line::Code(printable(text)),
            Step::Run { command } | Step::Kubernetes { command, .. } => {
                Line::Code(shell::of_command(command, self.context.as_deref()))
            }
            Step::Aws { calls } => {
                Line::Code(Vec::from_iter(calls.iter().map(|call| shell::of_call(call, spreads_policies))).join(" && "))
            }
        })
    }
}
