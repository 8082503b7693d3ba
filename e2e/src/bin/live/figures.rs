//! What the comparisons count. Each part leaves its figures in a file, and a release's parts are judged together.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::Result;
use e2e::live::Live;

pub type Counts = BTreeMap<String, usize>;

/// Gives a count, summed over the parts.
type Sum<'a> = &'a dyn Fn(&str) -> usize;

/// A comparison that is played in parts, of which each is too small a sample for its bounds.
pub struct Total {
    /// Its parts are called `NAME-0`, `NAME-1` and so on.
    pub name: &'static str,
    pub parts: u64,
    pub is_met: fn(Sum) -> bool,
}

fn file(release: &str, name: &str) -> PathBuf {
    e2e::tools::target().join("live").join(release).join(name)
}

/// Leaves a file beside the scenarios' evidence.
pub fn keep(live: &Live, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
    let release = &live.rig.world().controller.version;
    fs::create_dir_all(file(release, ""))?;
    Ok(fs::write(file(release, name), text)?)
}

pub fn keep_counts(live: &Live, part: &str, counts: &[(&str, usize)]) -> Result<()> {
    keep(live, &format!("{part}.json"), serde_json::to_vec(&BTreeMap::from_iter(counts.iter().copied()))?)
}

impl Total {
    /// None unless every part has passed on this release. `passed` has the ids of scenarios.
    pub fn sum(&self, release: &str, passed: &[String]) -> Result<Option<Counts>> {
        let mut sum = Counts::new();
        for part in (0..self.parts).map(|part| format!("{}-{part}", self.name)) {
            if !passed.contains(&format!("{release}/{part}")) {
                return Ok(None);
            }
            let counts: Counts = serde_json::from_slice(&fs::read(file(release, &format!("{part}.json")))?)?;
            counts.into_iter().for_each(|(what, count)| *sum.entry(what).or_default() += count);
        }
        Ok(Some(sum))
    }
}
