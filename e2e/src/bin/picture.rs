//! `make picture`: draws the binary's own report on an example snapshot, as a terminal shows it.

use anyhow::{Result, ensure};
use e2e::{process, product, tools};

const COLUMNS: usize = 100;

fn main() -> Result<()> {
    let arguments = ["diagnose", "--from", "examples/snapshots/renamed-release.json"];
    let report = process::run(product::offline()?.env("CLICOLOR_FORCE", "1").args(arguments))?;
    ensure!(report.code == 1 && report.stdout.contains('\x1b'), "there is no coloured finding: {report:#?}");
    let screen = folded(&format!("$ karpenter-health {}\n{}", arguments.join(" "), report.stdout));
    Ok(std::fs::write(tools::repository().join("docs/report.svg"), anstyle_svg::Term::new().render_svg(&screen))?)
}

/// A terminal folds a long line at its edge, and gives a colour code no room.
fn folded(text: &str) -> String {
    let (mut screen, mut column, mut is_in_a_code) = (String::new(), 0, false);
    for character in text.chars() {
        match character {
            '\x1b' => is_in_a_code = true,
            _ if is_in_a_code => is_in_a_code = character != 'm',
            '\n' => column = 0,
            _ if column == COLUMNS => {
                screen.push('\n');
                column = 1;
            }
            _ => column += 1,
        }
        screen.push(character);
    }
    screen
}
