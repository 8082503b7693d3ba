//! The outcome of `check`, as a comment on a pull request.

use karpenter_health_api::Finding;
use karpenter_health_change::{Outcome, Replaced};
use karpenter_health_cluster::text::list;
use karpenter_health_fixes::{Line, Reader};

use crate::{
    change::{consolidation, headline, tally},
    finding::{gist, short_proof},
};

/// GitHub takes a comment of 65,536 characters, which the five sections share.
const BYTES_PER_SECTION: usize = 12_000;
const MAX_ITEMS: usize = 12;

pub fn render_change_as_markdown(outcome: &Outcome, reader: &Reader) -> String {
    let (_, verdict, detail) = headline(outcome);
    let row = |it: &Replaced| {
        let cells = [it.pool.clone(), it.nodes.to_string(), it.why.clone(), list(&it.workloads, 8), it.pace.clone()];
        format!("| {} |", cells.map(|cell| escaped(&cell)).join(" | "))
    };
    let table = "#### Replaces\n\n| Pool | Nodes | Why | Whose pods move | How fast |\n|---|---|---|---|---|\n";
    let replaced = section(table, outcome.replaced.iter().map(row), "\n");
    let added = section("", outcome.added.iter().map(|added| finding(added, reader)), "\n\n");
    let cleared = outcome.cleared.iter().map(|it| format!("- {} of {}", escaped(&it.reason), escaped(&it.subject)));
    let deletes_a_pool = outcome.replaced.iter().any(|it| it.pool_deleted);
    let [first, second] = if deletes_a_pool { [replaced, added] } else { [added, replaced] };
    let blocks = [
        Some(format!("### karpenter-health: {verdict}\n\n**{verdict}:** {}", escaped(&detail))),
        first,
        second,
        section("#### Consolidation\n\n", consolidation(outcome).iter().map(|it| format!("- {}", escaped(it))), "\n"),
        section("#### Clears\n\n", cleared, "\n"),
        section("#### Not judged\n\n", outcome.unjudged.iter().map(|it| format!("- {}", escaped(&it.message))), "\n"),
        Some(tally(outcome)),
    ];
    Vec::from_iter(blocks.into_iter().flatten()).join("\n\n") + "\n"
}

/// As many whole items as there is room for. None if it has none.
pub(crate) fn section(title: &str, items: impl ExactSizeIterator<Item = String>, joint: &str) -> Option<String> {
    let (count, mut room) = (items.len(), BYTES_PER_SECTION);
    let fits = |item: &String| room.checked_sub(item.len()).map(|left| room = left).is_some();
    let shown = Vec::from_iter(items.take(MAX_ITEMS).filter(fits));
    let note = format!("\n\n{} more are left out here. The JSON report has them all.", count - shown.len());
    (count > 0).then(|| format!("{title}{}{}", shown.join(joint), if shown.len() < count { &note } else { "" }))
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
pub(crate) fn escaped(text: &str) -> String {
    let safe = |c: char| match c {
        '@' => "@\u{2060}".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '&' | '~' | '$' | '!' => format!("\\{c}"),
        _ => c.to_string(),
    };
    let escaped = text.chars().map(safe).collect::<String>().replace("://", "\\://");
    // GitHub also makes a link of whatever begins with `www.`.
    let is_www =
        |before: &str| before.get(before.len().saturating_sub(3)..).is_some_and(|end| end.eq_ignore_ascii_case("www"));
    let piece = |piece: &str| {
        piece
            .strip_suffix('.')
            .filter(|before| is_www(before))
            .map_or(piece.into(), |before| format!("{before}\u{2060}."))
    };
    escaped.split_inclusive('.').map(piece).collect()
}

#[test]
fn a_name_stays_text() {
    assert_eq!(escaped("<img src=x> | [a](b) `c` @all"), "\\<img src=x\\> \\| \\[a\\](b) \\`c\\` @\u{2060}all");
}

#[test]
fn a_host_is_no_link() {
    assert_eq!(escaped("see WWW.example.com."), "see WWW\u{2060}.example.com.");
}

#[test]
fn the_longest_comment_is_one_that_github_takes() {
    let long = "<".repeat(700);
    let finding = serde_json::json!({
"reason": "NodePoolInvalid", "severity": "Error", "confidence": "Confirmed", "subject": long, "message": long, "fix": long.repeat(5), "since": "2026-01-01T00:00:00Z", "evidence": []});
    let finding: Finding = serde_json::from_value(finding).unwrap();
    let mut outcome = Outcome { added: vec![finding.clone(); 50], cleared: vec![finding; 50], ..Outcome::default() };
    (0..50).for_each(|number| outcome.leave_unjudged(number, &long));
    let comment = render_change_as_markdown(&outcome, &Reader::default());
    assert!(
        comment.len() < 65_536 && comment.contains("more are left out") && comment.contains("Not judged"),
        "{}",
        comment.len()
    );
}
