//! `make snapshots`: rewrites `examples/snapshots` with what the binary reads from the rig.

use std::fs;

use anyhow::Result;
use e2e::{Rig, World, scenarios, tools};

fn main() -> Result<()> {
    let folder = tools::repository().join("examples/snapshots");
    fs::create_dir_all(&folder)?;
    let mut rig = Rig::start(&World::default())?;
    for (name, world) in scenarios::examples() {
        rig.reset(&world)?;
        fs::write(folder.join(format!("{name}.json")), rig.run(&["snapshot"])?.success()?)?;
        println!("Wrote examples/snapshots/{name}.json");
    }
    Ok(())
}
