//! Faults whose fixes are commands.

mod in_aws;
mod in_kubernetes;

use anyhow::Result;
use e2e::world::{Claim, Identity, PodState};
use e2e::{Rig, World};

pub struct Case {
    pub world: World,
    /// Those of the Errors, and then those of the Warnings.
    pub reasons: &'static [&'static str],
    /// Whether the fix, as Terraform, holds a whole resource.
    pub has_resource: bool,
    /// Breaks what a world cannot describe.
    pub prepare: fn(&Rig) -> Result<()>,
    /// What the reader puts in place of a blank such as `'<ids>'`.
    pub blank: fn(&Rig) -> String,
    /// No controller runs here, so this does what one would once the Deployment has changed.
    pub new_pods: fn(&mut World),
    /// Likewise for other objects. It acts only on what the commands have done.
    pub react: fn(&mut Rig) -> Result<()>,
}

/// No node has joined, since one that had would outweigh what state says.
fn case(reasons: &'static [&'static str], edit: impl FnOnce(&mut World)) -> Case {
    Case {
        world: World { claim: Claim::Absent, ..World::default() }.with(edit),
        reasons,
        has_resource: true,
        prepare: |_| Ok(()),
        blank: |_| String::new(),
        new_pods: as_installed,
        react: |_| Ok(()),
    }
}

fn as_installed(world: &mut World) {
    (world.controller.identity, world.controller.pods) = (Identity::PodIdentity, vec![PodState::Running; 2]);
    world.controller.leader = 1;
    world.node_class_problems.clear();
}

pub fn cases() -> Vec<Case> {
    let in_kubernetes = in_kubernetes::cases().map(|case| Case { has_resource: false, ..case });
    in_kubernetes.chain(in_aws::cases()).collect()
}
