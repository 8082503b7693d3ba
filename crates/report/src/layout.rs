//! Lays text out for a terminal.

use anstyle::{AnsiColor, Style};
use karpenter_health_fixes::Line;
use textwrap::{Options, WordSplitter};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const COMMAND: Style = AnsiColor::Cyan.on_default();
pub const MARGIN: &str = "            ";

pub struct Report {
    pub lines: Vec<String>,
    pub width: usize,
}

/// ARNs and commands stay whole, so that they can be copied.
pub fn wrapping(width: usize) -> Options<'static> {
    Options::new(width)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Report {
    pub fn new() -> Self {
        Self { lines: Vec::new(), width: textwrap::termwidth().clamp(60, 100) }
    }

    pub fn finish(self) -> String {
        self.lines.join("\n").trim_end().to_owned() + "\n"
    }

    pub fn paragraph(&mut self, indent: &str, text: &str) {
        self.lines.push(textwrap::fill(text, wrapping(self.width).initial_indent(indent).subsequent_indent(indent)));
    }

    pub fn heading(&mut self, title: &str) {
        self.lines.push(format!("\n{BOLD}{title}{BOLD:#}"));
    }

    pub fn item(&mut self, text: &str) {
        self.lines.push(textwrap::fill(text, wrapping(self.width).initial_indent("  ").subsequent_indent("    ")));
    }

    pub fn section(&mut self, title: &str, entries: impl IntoIterator<Item = String>) {
        self.section_with_code(title, entries.into_iter().map(Line::Prose));
    }

    /// Code is to be pasted, and is never wrapped.
    pub fn section_with_code(&mut self, title: &str, entries: impl IntoIterator<Item = Line>) {
        for (number, entry) in entries.into_iter().enumerate() {
            let margin = if number == 0 { format!("  {BOLD}{title:<10}{BOLD:#}") } else { MARGIN.into() };
            self.lines.push(match entry {
                Line::Code(code) => {
                    format!("{margin}  {COMMAND}{}{COMMAND:#}", code.replace('\n', &format!("\n{MARGIN}  ")))
                }
                Line::Prose(text) => {
                    textwrap::fill(&text, wrapping(self.width).initial_indent(&margin).subsequent_indent(MARGIN))
                }
            });
        }
    }

    pub fn table(&mut self, [left, right]: [&str; 2], rows: Vec<(String, Vec<String>)>) {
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
