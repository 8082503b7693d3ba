//! The faults that a soak draws from.

use anyhow::Result;
use e2e::aws::SERVICES;
use e2e::world::log;
use e2e::{Fault, Rig};
use fastrand::Rng;

/// What these faults rightly make the operator report.
pub const CAUSES: [&str; 3] = ["Ec2QuotaExceeded", "NodeClassNotFound", "Undetermined"];

#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    Aws(&'static str, Fault),
    ApiServerDown,
    KubeletHangs,
    LeaderChanges,
    PodsReplaced,
    ContainerRestarts,
    LogRotates,
    LogFloods,
    ClassLost,
}

impl Trouble {
    pub fn pick(random: &mut Rng) -> Self {
        let services = SERVICES.map(|(service, _)| service);
        let mut aws =
            || Self::Aws(services[random.usize(..services.len())], Fault::ALL[random.usize(..Fault::ALL.len())]);
        let all = [
            aws(),
            aws(),
            aws(),
            Self::ApiServerDown,
            Self::KubeletHangs,
            Self::LeaderChanges,
            Self::PodsReplaced,
            Self::ContainerRestarts,
            Self::LogRotates,
            Self::LogFloods,
            Self::ClassLost,
        ];
        all[random.usize(..all.len())]
    }

    /// Long enough to meet a read of AWS, or to outlast the operator's Lease.
    pub fn longest_seconds(self) -> u64 {
        match self {
            Self::Aws(..) => 40,
            Self::ApiServerDown | Self::KubeletHangs => 20,
            _ => 6,
        }
    }

    pub fn begin(self, rig: &mut Rig, random: &mut Rng) -> Result<()> {
        let (logs, leader) = (rig.cluster.kubelet.clone(), rig.leader());
        match self {
            Self::Aws(service, fault) => rig.aws.set_faults(&[(&format!("{service}:*"), fault)])?,
            Self::ApiServerDown => rig.cluster.stop_api_server(),
            Self::KubeletHangs => logs.hang(true),
            Self::LeaderChanges => rig.change(|world| world.controller.leader ^= 1)?,
            Self::PodsReplaced => rig.change(|world| world.controller.rollout += 1)?,
            Self::ContainerRestarts => logs.restart_container(&leader),
            Self::LogRotates => logs.rotate(&leader),
            Self::LogFloods => {
                logs.flood(&leader, &log::line("INFO", "launched nodeclaim", &[]), 100_000);
                for _ in 0..1000 {
                    rig.log(&log::reconciler_error(
                        "disruption",
                        &String::from_iter((0..200).map(|_| random.lowercase())),
                    ));
                }
                rig.log(&log::quota_exceeded());
            }
            // A second pool, as the lasting cause counts only while the first one uses its class.
            Self::ClassLost => {
                let pool = rig.scene().pool_of_class("second", "retired");
                rig.change(|world| world.extra.extend(pool))?;
            }
        }
        Ok(())
    }

    pub fn end(self, rig: &mut Rig) -> Result<()> {
        match self {
            Self::Aws(..) => rig.aws.set_faults(&[])?,
            Self::ApiServerDown => rig.cluster.start_api_server()?,
            Self::KubeletHangs => rig.cluster.kubelet.hang(false),
            Self::ClassLost => rig.change(|world| world.extra.clear())?,
            _ => {}
        }
        Ok(())
    }
}
