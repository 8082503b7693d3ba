//! The outcome of `check`, as a comment on a pull request.

use karpenter_health_api::Finding;
use karpenter_health_change::Outcome;
use karpenter_health_fixes::{Line, Reader};

use crate::{
    change::{headline, tally},
    finding::{gist, short_proof},
};

/// GitHub takes a comment of 65,536 characters.
const MAX_ITEMS: usize = 12;

pub fn render_change_as_markdown(outcome: &Outcome, reader: &Reader) -> String {
    let (_, verdict, detail) = headline(outcome);
    let mut blocks = vec![format!("### karpenter-health: {verdict}"), format!("**{verdict}:** {}", escaped(&detail))];
    blocks.extend(outcome.added.iter().take(MAX_ITEMS).map(|added| finding(added, reader)));
    blocks.extend(left_out(outcome.added.len()));
    let row = |pool: &karpenter_health_change::Replaced| {
        format!("| {} | {} | {} | {} |", escaped(&pool.pool), pool.nodes, escaped(&pool.why), escaped(&pool.pace))
    };
    let lists = [
        (
            "#### Replaces\n\n| Pool | Nodes | Why | How fast |\n|---|---|---|---|",
            Vec::from_iter(outcome.replaced.iter().map(row)),
        ),
        (
            "#### Clears\n",
            outcome.cleared.iter().map(|it| format!("- {} of {}", escaped(&it.reason), escaped(&it.subject))).collect(),
        ),
        ("#### Not judged\n", outcome.unjudged.iter().map(|it| format!("- {}", escaped(&it.message))).collect()),
    ];
    for (title, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        blocks.push(format!("{title}\n{}", lines[..lines.len().min(MAX_ITEMS)].join("\n")));
        blocks.extend(left_out(lines.len()));
    }
    blocks.push(tally(outcome));
    blocks.join("\n\n") + "\n"
}

fn left_out(count: usize) -> Option<String> {
    (count > MAX_ITEMS).then(|| format!("{} more are left out here. The JSON report has them all.", count - MAX_ITEMS))
}

fn finding(finding: &Finding, reader: &Reader) -> String {
    let mut blocks = vec![
        format!("#### {:?}: {} of {}", finding.severity, finding.reason, escaped(&finding.subject)),
        escaped(&finding.message),
    ];
    // An indented block has no fence that its text could close.
    let fix = |line| match line {
        Line::Code(code) => textwrap::indent(&code, "    "),
        Line::Prose(text) => escaped(&text),
    };
    blocks.extend(reader.lines_of(finding).into_iter().map(fix));
    blocks.push(
        Vec::from_iter(
            short_proof(&finding.evidence).map(|seen| format!("- {}: {}", seen.source, escaped(&gist(&seen.detail)))),
        )
        .join("\n"),
    );
    blocks.join("\n\n")
}

/// A name or a tag must not become markup, a link, or a mention of somebody.
fn escaped(text: &str) -> String {
    let safe = |c: char| match c {
        '@' => "@\u{2060}".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '&' | '~' | '$' | '!' => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(safe).collect::<String>().replace("://", "\\://")
}

#[test]
fn a_name_stays_text() {
    assert_eq!(escaped("<img src=x> | [a](b) `c` @all"), "\\<img src=x\\> \\| \\[a\\](b) \\`c\\` @\u{2060}all");
}
