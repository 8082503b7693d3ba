//! A fault that comes and goes pages twice, not on every turn.

use anyhow::Result;
use e2e::{Rig, World};

use super::{NO_CLASS, lose_class, same_findings, settled_operator};
use crate::expect;

#[test]
fn the_first_recovery_is_believed_and_later_ones_are_held() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    let _operator = settled_operator(&rig)?;
    rig.change(lose_class)?;
    rig.wait_for_errors(&[NO_CLASS])?;
    rig.apply(&World::default())?;
    expect::healthy(&rig.wait_for_ready("True")?);

    rig.change(lose_class)?;
    let relapse = rig.wait_for_errors(&[NO_CLASS])?;
    for is_fixed in [true, false, true, false, true] {
        rig.apply(&if is_fixed { World::default() } else { World::default().with(lose_class) })?;
        let turn = rig.wait_for("the turn", |status| status.findings.iter().all(|each| each.stale == is_fixed))?;
        same_findings(&relapse, &turn);
        assert_eq!(turn.condition("Ready").last_transition_time, relapse.condition("Ready").last_transition_time);
    }
    let (appeared, cleared) = ("Warning NodeClassNotFound", "Normal Resolved");
    assert_eq!(expect::events(&rig, 3)?, [appeared, cleared, appeared]);

    // Whoever asks for a check after a fix need not wait out the hold.
    expect::healthy(&rig.reconcile()?);
    assert_eq!(expect::events(&rig, 4)?, [appeared, cleared, appeared, cleared]);
    Ok(())
}
