//! `make picture`: draws the binary's own reports, as a terminal shows them.

use std::{fs, sync::Arc};

use anyhow::{Result, ensure};
use e2e::{process, product, tools};
use karpenter_health_cluster::{GIB, MEMORY, Snapshot};
use karpenter_health_fixture::*;

const COLUMNS: usize = 100;

fn main() -> Result<()> {
    let diagnose = ["diagnose", "--from", "examples/snapshots/renamed-release.json"];
    draw("report", &diagnose.join(" "), &diagnose)?;
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, held_nodes().to_json())?;
    draw("savings", "savings", &["savings", "--from", &file.path().to_string_lossy()])
}

fn draw(name: &str, typed: &str, arguments: &[&str]) -> Result<()> {
    let report = process::run(product::offline()?.env("CLICOLOR_FORCE", "1").args(arguments))?;
    ensure!(report.code <= 1 && report.stdout.contains('\x1b'), "there is no coloured report: {report:#?}");
    let screen = folded(&format!("$ karpenter-health {typed}\n{}", report.stdout));
    Ok(fs::write(tools::repository().join(format!("docs/{name}.svg")), anstyle_svg::Term::new().render_svg(&screen))?)
}

/// Twelve nodes that are far from full. A budget holds some of them, and a preference the others.
fn held_nodes() -> Snapshot {
    let (mut world, names) = (priced(1), Vec::from_iter((10..22).map(|number| format!("ip-10-0-1-{number}"))));
    let nodes = Vec::from_iter(names.iter().map(String::as_str));
    nodes.iter().for_each(|name| _ = world.add_node(name, 4));
    let mut run = |name: &str, millicores: i64, nodes: &[&str]| {
        let needs = Arc::make_mut(&mut world.add_workload(name, millicores, nodes).needs);
        needs.requests.add(&[(MEMORY, 2 * GIB)].into_iter().collect());
    };
    run("checkout", 900, &nodes[..6]);
    run("web", 700, &nodes);
    world.keep_apart(Some(50));
    world.guard("checkout");
    let budget = &mut world.kubernetes.pdbs.edit()[0];
    (budget.healthy, budget.desired_healthy) = (6, 6);
    world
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
