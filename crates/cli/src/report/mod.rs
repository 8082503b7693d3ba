//! What is printed for people.

mod answer;
mod change;
mod finding;
mod markdown;
mod verdict;

use anstyle::{AnsiColor, Style};
pub use answer::render_answer;
pub use change::render_change;
pub use markdown::render_change_as_markdown;
use textwrap::{Options, WordSplitter};
pub use verdict::{render_fleet, render_verdict};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
const GREEN: Style = AnsiColor::Green.on_default().bold();
const COMMAND: Style = AnsiColor::Cyan.on_default();
const MARGIN: &str = "            ";

struct Report {
    lines: Vec<String>,
    width: usize,
}

/// ARNs and commands stay whole, so that they can be copied.
pub fn wrapping(width: usize) -> Options<'static> {
    Options::new(width)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Report {
    fn new() -> Self {
        Self { lines: Vec::new(), width: textwrap::termwidth().clamp(60, 100) }
    }

    fn finish(self) -> String {
        self.lines.join("\n").trim_end().to_owned() + "\n"
    }

    fn paragraph(&mut self, indent: &str, text: &str) {
        self.lines.push(textwrap::fill(text, wrapping(self.width).initial_indent(indent).subsequent_indent(indent)));
    }

    fn heading(&mut self, title: &str) {
        self.lines.push(format!("\n{BOLD}{title}{BOLD:#}"));
    }

    fn item(&mut self, text: &str) {
        self.lines.push(textwrap::fill(text, wrapping(self.width).initial_indent("  ").subsequent_indent("    ")));
    }

    /// An indented entry is to be pasted, and is never wrapped.
    fn section(&mut self, title: &str, entries: impl IntoIterator<Item = String>) {
        for (number, entry) in entries.into_iter().enumerate() {
            let margin = if number == 0 { format!("  {BOLD}{title:<10}{BOLD:#}") } else { MARGIN.into() };
            self.lines.push(match entry.strip_prefix("  ") {
                Some(command) => {
                    format!("{margin}  {COMMAND}{}{COMMAND:#}", command.replace('\n', &format!("\n{MARGIN}  ")))
                }
                None => textwrap::fill(&entry, wrapping(self.width).initial_indent(&margin).subsequent_indent(MARGIN)),
            });
        }
    }

    fn table(&mut self, [left, right]: [&str; 2], rows: Vec<(String, Vec<String>)>) {
        let Some(column) = rows.iter().map(|(name, _)| name.len().max(left.len())).max() else { return };
        self.lines.push(format!("\n  {BOLD}{left:<column$}  {right}{BOLD:#}"));
        for (name, cells) in &rows {
            for (number, cell) in cells.iter().enumerate() {
                let [first, later] =
                    [if number == 0 { name } else { "" }, ""].map(|name| format!("  {name:<column$}  "));
                let width = self.width.max(column + 44);
                self.lines.push(textwrap::fill(cell, wrapping(width).initial_indent(&first).subsequent_indent(&later)));
            }
        }
    }
}
