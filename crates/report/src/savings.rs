//! The answer of `savings`, for a terminal and as Markdown.

use karpenter_health_cluster::{dollars, text::list};
use karpenter_health_diagnosis::{
    savings::{Holder, IdleReservation, NotKnown, SavingRange, Savings},
    why::Requested,
};
use karpenter_health_fixes::{Line, Reader};

use crate::{
    layout::{BOLD, COMMAND, DIM, GREEN, Report, YELLOW, counted},
    markdown::{escaped, section},
};

const BAR: usize = 20;
const SHORT_RANKING: usize = 10;
const HOURS_A_MONTH: f64 = 730.0;

pub fn render_savings(savings: &Savings, reader: &Reader, is_verbose: bool) -> String {
    let mut report = Report::new();
    let (label, words) = headline(savings);
    let style = if savings.saving.is_none() || !savings.holders.is_empty() { YELLOW } else { GREEN };
    report.paragraph("", &format!("{style}{label}:{style:#} {words}"));
    let column = savings.pools.iter().map(|pool| pool.name.len()).max().unwrap_or(0).max(4);
    if !savings.pools.is_empty() {
        report.lines.push(format!(
            "\n  {BOLD}{:<column$}  NODES  {:>9}  {:<17}MEMORY{BOLD:#}",
            "POOL", "AN HOUR", "CPU REQUESTED"
        ));
    }
    for pool in &savings.pools {
        let [cpu, memory] = [pool.requested.cpu, pool.requested.memory]
            .map(|share| format!("{} {:>3.0}%", bar(share, 10), share * 100.0));
        report.lines.push(format!(
            "  {:<column$}  {:>5}  {:>9}  {cpu}  {memory}",
            pool.name,
            pool.nodes,
            money(pool.cost)
        ));
    }
    let most = savings.holders.iter().filter_map(|it| it.saving).fold(0.0, f64::max);
    let shown = if is_verbose { usize::MAX } else { SHORT_RANKING };
    for holder in savings.holders.iter().take(shown) {
        let share = holder.saving.filter(|_| most > 0.0).map_or(0.0, |saving| saving / most);
        report.lines.push(format!(
            "\n{} {BOLD}{}{BOLD:#} an hour: {BOLD}{}{BOLD:#}",
            bar(share, BAR),
            money(holder.saving),
            holder.subject
        ));
        report.section("Holds", [format!("{}, as {}.", held(holder), holder.message)]);
        report.section("Owner", holder.owner.clone());
        report.section("Also lift", (!holder.needs_also.is_empty()).then(|| list(&holder.needs_also, 4)));
        report.section_with_code("Fix", reader.lines(&holder.steps));
    }
    if let Some(more) = savings.holders.len().checked_sub(shown).filter(|more| *more > 0) {
        report
            .lines
            .push(format!("\n{DIM}{} left out here, and -v shows them.{DIM:#}", counted(more, "smaller holder")));
    }
    for (title, items) in [
        ("Idle reservations", Vec::from_iter(savings.idle_reservations.iter().map(reservation))),
        ("Not known", savings.unknown.iter().map(not_known).collect()),
    ] {
        if !items.is_empty() {
            report.heading(title);
        }
        items.iter().take(shown).for_each(|item| report.item(item));
    }
    report.finish()
}

pub fn render_savings_as_markdown(savings: &Savings, reader: &Reader) -> String {
    let (label, words) = headline(savings);
    let row = |cells: &[String]| format!("| {} |", Vec::from_iter(cells.iter().map(|cell| escaped(cell))).join(" | "));
    let pools = savings
        .pools
        .iter()
        .map(|it| row(&[it.name.clone(), it.nodes.to_string(), money(it.cost), shares(it.requested)]));
    let holder = |it: &Holder| {
        let owner = it.owner.iter().map(|owner| format!(" Its owner is {owner}."));
        let others = (!it.needs_also.is_empty()).then(|| format!(" Also lift {}.", list(&it.needs_also, 4)));
        let words = format!("It holds {}, as {}.{}", held(it), it.message, String::from_iter(owner.chain(others)));
        let fix = reader.lines(&it.steps).into_iter().map(|line| match line {
            Line::Code(code) => textwrap::indent(&code, "    "),
            Line::Prose(text) => escaped(&text),
        });
        let title = format!("#### {}", escaped(&format!("{} an hour: {}", money(it.saving), it.subject)));
        Vec::from_iter([title, escaped(&words)].into_iter().chain(fix)).join("\n\n")
    };
    let item = |text: String| format!("- {}", escaped(&text));
    let blocks = [
        Some(format!("### karpenter-health: savings\n\n**{label}:** {}", escaped(&words))),
        section("| Pool | Nodes | An hour | Requested |\n|---|---|---|---|\n", pools, "\n"),
        section("", savings.holders.iter().map(holder), "\n\n"),
        section("#### Idle reservations\n\n", savings.idle_reservations.iter().map(reservation).map(item), "\n"),
        section("#### Not known\n\n", savings.unknown.iter().map(not_known).map(item), "\n"),
    ];
    Vec::from_iter(blocks.into_iter().flatten()).join("\n\n") + "\n"
}

fn headline(savings: &Savings) -> (String, String) {
    let nodes = counted(savings.pools.iter().map(|pool| pool.nodes).sum(), "node");
    let cost = savings
        .cost
        .map(|cost| format!(" The bill for {nodes} is {} an hour, at list prices.", dollars(cost)))
        .unwrap_or_default();
    let under_way = match (savings.under_way.nodes.len(), savings.under_way.saving) {
        (0, _) => String::new(),
        (count, saving) => {
            let saving = saving.map(|saving| format!(", which saves {} an hour", dollars(saving))).unwrap_or_default();
            format!(" Karpenter will take {} with nothing changed{saving}.", counted(count, "node"))
        }
    };
    let by_chance = |SavingRange { least, most }: &SavingRange| {
        format!(" Chance has a part in it: other orders of the moves freed {} to {}.", dollars(*least), dollars(*most))
    };
    let range = savings.range.as_ref().map(by_chance).unwrap_or_default();
    let (label, first) = match savings.saving {
        _ if !savings.judged => ("Unknown", "the nodes and their pods could not all be read.".into()),
        None => ("Unknown", "without prices, only the nodes that could be deleted are known.".into()),
        Some(_) if savings.holders.is_empty() => (
            "Nothing held",
            "lifting a blocker, a preference, a policy or a gate would free no node that could be judged.".into(),
        ),
        Some(saving) => (
            "Held",
            format!(
                "lifting what follows frees {} an hour, or about ${:.0} a month.",
                dollars(saving),
                saving * HOURS_A_MONTH
            ),
        ),
    };
    (
        format!("{label}{}", if savings.confidence.is_some() { " (likely)" } else { "" }),
        format!("{first}{range}{cost}{under_way}"),
    )
}

fn money(amount: Option<f64>) -> String {
    amount.map_or("unknown".into(), dollars)
}

fn bar(share: f64, width: usize) -> String {
    let filled = ((share * width as f64).ceil() as usize).min(width);
    format!("{COMMAND}{}{COMMAND:#}{DIM}{}{DIM:#}", "█".repeat(filled), "·".repeat(width - filled))
}

pub(crate) fn shares(requested: Requested) -> String {
    format!("{:.0}% of the cpu and {:.0}% of the memory", requested.cpu * 100.0, requested.memory * 100.0)
}

fn held(holder: &Holder) -> String {
    if holder.nodes.is_empty() {
        return "nodes that earlier moves would launch".into();
    }
    format!("{} ({})", counted(holder.nodes.len(), "node"), list(&holder.nodes, 2))
}

fn reservation(it: &IdleReservation) -> String {
    let cost = it.cost.map(|cost| format!(", at {} an hour", dollars(cost))).unwrap_or_default();
    format!(
        "{} has {} of {} in {}{cost}. {}",
        it.id,
        counted(it.idle as usize, "idle slot"),
        it.instance_type,
        it.zone,
        it.fix
    )
}

fn not_known(it: &NotKnown) -> String {
    let nodes =
        if it.nodes.is_empty() { String::new() } else { format!(" That leaves {} undecided.", list(&it.nodes, 3)) };
    format!("{}{nodes}", it.message)
}

#[test]
fn the_headline_has_the_range_if_there_is_one() {
    let words = |range| headline(&Savings { judged: true, saving: Some(1.0), range, ..Savings::default() }).1;
    assert!(words(Some(SavingRange { least: 0.88, most: 1.25 })).contains("freed $0.880 to $1.250."));
    assert!(!words(None).contains("Chance"));
}
