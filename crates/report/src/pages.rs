//! Each reason's page, for the terminal and for the manual.

use anyhow::{Context, Result};
use karpenter_health_diagnosis::{RULES, Rule};
use karpenter_health_symptoms::Area;
use schemars::JsonSchema;
use serde::Serialize;

use crate::layout::wrapping;

fn sections(rule: &Rule) -> [(&str, &str); 2] {
    [("How it is proven", rule.page.proof), ("How to fix it", rule.page.fix)]
}

fn rules_of(area: Area) -> impl Iterator<Item = &'static Rule> {
    RULES.iter().copied().filter(move |rule| rule.area == area)
}

/// One reason's page, or a list of them all.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Explanation {
    One(Page),
    All { reasons: Vec<Page> },
}

/// The texts are Markdown, and the example is plain.
#[derive(Serialize, JsonSchema)]
pub struct Page {
    reason: &'static str,
    condition: String,
    meaning: &'static str,
    proof: &'static str,
    fix: &'static str,
    example: &'static str,
}

fn named(reason: &str) -> Result<&'static Rule> {
    Rule::named(reason.trim())
        .with_context(|| format!("there is no reason {reason}; `karpenter-health explain` lists them"))
}

pub fn explanation(reason: Option<&str>) -> Result<Explanation> {
    let page = |&Rule { reason, area, ref page, .. }: &Rule| Page {
        reason,
        condition: area.condition(),
        meaning: page.meaning,
        proof: page.proof,
        fix: page.fix,
        example: page.example,
    };
    Ok(match reason {
        Some(reason) => Explanation::One(page(named(reason)?)),
        None => Explanation::All { reasons: RULES.iter().copied().map(page).collect() },
    })
}

pub fn index() -> String {
    let section = |area: Area| {
        format!(
            "{}\n{}",
            area.condition(),
            rules_of(area).map(|rule| format!("  {}\n", rule.reason)).collect::<String>()
        )
    };
    Vec::from_iter(Area::every().map(section)).join("\n") + "\nRead a page with `karpenter-health explain REASON`.\n"
}

pub fn page(reason: &str) -> Result<String> {
    let rule = named(reason)?;
    let fill = |text| {
        textwrap::fill(
            text,
            wrapping(textwrap::termwidth().clamp(60, 100)).initial_indent("  ").subsequent_indent("  "),
        )
    };
    let sections = sections(rule).map(|(title, text)| format!("\n{title}\n{}\n", fill(text))).concat();
    let example = textwrap::indent(rule.page.example.trim_end(), "  ");
    Ok(format!(
        "{} ({})\n{}\n{sections}\nExample\n{example}\n",
        rule.reason,
        rule.area.condition(),
        fill(rule.page.meaning)
    ))
}

pub fn manual() -> String {
    const INTRODUCTION: &str = "# Reasons

<!-- Generated from crates/diagnosis/src/rules by `make generate`. -->

Each reason is a cause with a fix of its own. `karpenter-health explain REASON` prints the same page.

An **Error** means that Karpenter cannot do its job, or will not at its next launch or restart. A **Warning** means that
it works, but is degraded or fragile. A reason is an Error unless its page says otherwise, or its fault is confined to
pools that nothing needs. **Confirmed** findings are proven from state; **Likely** ones are inferred, as from a log line
alone. Each example is a whole finding that the rule gives in its tests.

| Condition | Reasons |
|---|---|
";
    let fill = |text: &str| textwrap::fill(text, wrapping(120));
    let row = |area: Area| {
        let links: Vec<String> =
            rules_of(area).map(|rule| format!("[{}](#{})", rule.reason, rule.reason.to_lowercase())).collect();
        format!("| `{}` | {} |\n", area.condition(), links.join(", "))
    };
    let page = |rule: &Rule| {
        let example = rule.page.example.trim_end();
        let body = sections(rule).map(|(title, text)| fill(&format!("**{title}.** {text}"))).join("\n\n");
        format!("\n### {}\n\n{}\n\n{body}\n\n```text\n{example}\n```\n", rule.reason, fill(rule.page.meaning))
    };
    let chapter = |area: Area| format!("\n## {}\n{}", area.condition(), rules_of(area).map(page).collect::<String>());
    [INTRODUCTION.into(), Area::every().map(row).collect::<String>(), Area::every().map(chapter).collect()].concat()
}
