//! A scenario, and which of them the environment asks for.

use std::env;

use anyhow::{Result, ensure};
use e2e::World;
use e2e::live::{Live, world_of};

use crate::scenarios;

pub const RELEASES: [&str; 2] = ["1.15.0", "1.8.2"];

type Script = dyn Fn(&mut Live) -> Result<()>;

pub struct Scenario {
    pub name: String,
    /// The cluster as it is when the operator starts.
    pub world: World,
    pub script: Box<Script>,
    /// Its API server answers in time only if the other scenarios give way.
    pub is_heavy: bool,
}

impl Scenario {
    pub fn new(name: &str, world: World, script: impl Fn(&mut Live) -> Result<()> + 'static) -> Self {
        Self { name: name.into(), world, script: Box::new(script), is_heavy: false }
    }

    /// Its name and the release that it starts on, as a relative path.
    pub fn id(&self) -> String {
        format!("{}/{}", self.world.controller.version, self.name)
    }
}

/// The words of a variable, which commas or spaces separate.
fn words(variable: &str) -> Vec<String> {
    let value = env::var(variable).unwrap_or_default();
    value.split([',', ' ']).filter(|word| !word.is_empty()).map(Into::into).collect()
}

/// Those on the releases in `KARPENTER` whose names hold a word of `ONLY`. An empty variable chooses all.
pub fn chosen() -> Result<Vec<Scenario>> {
    let (only, wanted) = (words("ONLY"), words("KARPENTER"));
    for release in &wanted {
        ensure!(RELEASES.contains(&release.as_str()), "KARPENTER is {release}, and the rig has only {RELEASES:?}");
    }
    let releases =
        RELEASES.into_iter().filter(|release| wanted.is_empty() || wanted.iter().any(|each| each == release));
    let mut all: Vec<Scenario> = Vec::new();
    for scenario in releases.flat_map(|release| scenarios::all(&world_of(release))) {
        // A scenario about one particular release is played once.
        if all.iter().all(|earlier| earlier.id() != scenario.id()) {
            all.push(scenario);
        }
    }
    for word in &only {
        ensure!(
            all.iter().any(|scenario| scenario.name.contains(word)),
            "ONLY has {word}, which no scenario's name holds"
        );
    }
    all.retain(|scenario| only.is_empty() || only.iter().any(|word| scenario.name.contains(word)));
    Ok(all)
}
