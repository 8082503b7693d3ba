//! The steps of an upgrade, in their order.

use karpenter_health_api::UpgradeStep;
use karpenter_health_fixes::Reader;

use crate::layout::{BOLD, Report, YELLOW, counted};

impl Report {
    pub(crate) fn upgrade_steps(&mut self, steps: &[UpgradeStep], reader: &Reader) {
        for (number, step) in (1..).zip(steps) {
            let cost = match step.replaced_nodes {
                Some(0) => String::new(),
                Some(nodes) => {
                    format!(" {YELLOW}(replaces {}){YELLOW:#}", counted(nodes.unsigned_abs() as usize, "node"))
                }
                None => format!(" {YELLOW}(may replace nodes){YELLOW:#}"),
            };
            self.lines.push(String::new());
            self.paragraph("", &format!("{BOLD}Step {number} of {}:{BOLD:#} {}{cost}", steps.len(), step.title));
            self.section_with_code("How", reader.lines(&step.steps));
            self.section("Pace", step.pace.iter().cloned());
        }
    }
}
