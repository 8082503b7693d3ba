//! The faults that a soak draws from.

use anyhow::Result;
use e2e::aws::SERVICES;
use e2e::cluster::Relay;
use e2e::product::{HEALTHS, HISTORIES};
use e2e::world::{Claim, log};
use e2e::{Fault, Rig};
use fastrand::Rng;
use serde_json::json;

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
    ConnectionsGoSilent,
    NetworkIsCut,
    IamThrottles,
    OddObject,
    NodeEnds,
    HistoryIsEdited,
    HistoryIsDeleted,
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
            Self::ConnectionsGoSilent,
            Self::NetworkIsCut,
            Self::IamThrottles,
            Self::OddObject,
            Self::NodeEnds,
            Self::HistoryIsEdited,
            Self::HistoryIsDeleted,
        ];
        all[random.usize(..all.len())]
    }

    /// Long enough to meet a read of AWS, or to outlast the operator's Lease.
    pub fn longest_seconds(self) -> u64 {
        match self {
            Self::Aws(..) | Self::IamThrottles => 40,
            Self::ApiServerDown | Self::KubeletHangs | Self::ConnectionsGoSilent | Self::NetworkIsCut => 20,
            _ => 6,
        }
    }

    pub fn begin(self, rig: &mut Rig, relay: &Relay, random: &mut Rng) -> Result<()> {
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
            Self::ConnectionsGoSilent => relay.silence_those_open(),
            Self::NetworkIsCut => relay.silence_all(),
            Self::IamThrottles => rig.aws.limit_iam(Some(2))?,
            Self::OddObject => {
                let spec = json!({"spec": {"ignore": [{"reason": "NodeChurn", "until": "next week"}]}});
                rig.cluster.plant([rig.scene().object(
                    "karpenterhealth.io/v1alpha1",
                    "KarpenterHealth",
                    "odd",
                    spec,
                )])?;
            }
            Self::NodeEnds => rig.cluster.plant(rig.scene().node_claim(
                "default-brief",
                "default",
                &rig.ids.instances[0],
                Claim::Starting,
            ))?,
            Self::HistoryIsEdited => {
                let names = rig
                    .cluster
                    .list(HISTORIES)?
                    .into_iter()
                    .filter_map(|it| it["metadata"]["name"].as_str().map(String::from));
                for name in names {
                    rig.cluster.patch(&format!("{HISTORIES}/{name}"), &json!({"spec": {"content": "[{"}}))?;
                }
            }
            Self::HistoryIsDeleted => drop(rig.cluster.delete(HISTORIES)?),
            // A second pool, as the lasting cause counts only while the first one uses its class.
            Self::ClassLost => {
                let pool = rig.scene().pool_of_class("second", "retired");
                rig.change(|world| world.extra.extend(pool))?;
            }
        }
        Ok(())
    }

    pub fn end(self, rig: &mut Rig, relay: &Relay) -> Result<()> {
        match self {
            Self::Aws(..) => rig.aws.set_faults(&[])?,
            Self::ApiServerDown => rig.cluster.start_api_server()?,
            Self::KubeletHangs => rig.cluster.kubelet.hang(false),
            Self::ClassLost => rig.change(|world| world.extra.clear())?,
            Self::NetworkIsCut => relay.silence_those_open(),
            Self::IamThrottles => rig.aws.limit_iam(None)?,
            Self::NodeEnds => drop(rig.cluster.delete("/apis/karpenter.sh/v1/nodeclaims/default-brief")?),
            Self::OddObject => drop(rig.cluster.delete(&format!("{HEALTHS}/odd"))?),
            _ => {}
        }
        Ok(())
    }
}
