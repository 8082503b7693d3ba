//! A later success refutes an earlier failure of the same step, for the same pool or class, and nothing else.

use jiff::{SignedDuration, Timestamp};
use karpenter_health_cluster::{Condition, Kubernetes, NodePool, Subject, condition};

use crate::{Sign, Symptom};

/// A condition's time is cut to the second, and Karpenter's other controllers learn of it a moment later.
pub const SETTLING: SignedDuration = SignedDuration::from_secs(2);

/// What Karpenter was doing when it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    /// Resolving and validating a class. It has succeeded once the class turns Ready.
    Validation,
    /// Making a claim and launching it. It has succeeded once a later launch joins as a node.
    Launch,
    /// As `Launch`, where only a Spot node proves anything: Karpenter falls back to on-demand.
    SpotLaunch,
    /// A launch of which only the pool's record is left. It matters only while the pool is asked for another node.
    EarlierLaunch,
    /// Removing old instance profiles, which no launch waits for and none refutes.
    ProfileCleanUp,
}

impl Activity {
    /// The step that failed, given a symptom and the error in which it was found.
    pub(super) fn of(symptom: &Symptom, error: &str) -> Option<Self> {
        use Sign::*;
        let says = |phrases: &[&str]| phrases.iter().any(|words| error.contains(words));
        let launching =
            ["launching nodeclaim", "creating node claim", "creating nodeclaim", "creating instance,", "fleet error"];
        match symptom.sign {
            SpotRoleRefused => Some(Self::SpotLaunch),
            Quota if symptom.name().is_some_and(|code| code.contains("Spot")) => Some(Self::SpotLaunch),
            ClassNotReady | ClassNotFound | NoReadyPool => Some(Self::Validation),
            _ if says(&["ListInstanceProfiles", "instanceprofile.garbagecollection"]) => Some(Self::ProfileCleanUp),
            _ if error.starts_with("[nodeclass") => Some(Self::Validation),
            Quota | SubnetFull | NoCapacity | CrossVpc | LaunchFailing | LaunchRefused | PoolEmpty | PoolLimit => {
                Some(Self::Launch)
            }
            ClaimInvalid | ClaimRefused | SyncWaiting => Some(Self::Launch),
            Panic if error.starts_with("[provisioner]") => Some(Self::Launch),
            _ if says(&launching) => Some(Self::Launch),
            NoSubnets | NoSecurityGroups | NoImages | AliasUnresolved | ClusterCidr | AuthCheckFailed
            | ClassInvalid | UserDataRefused => Some(Self::Validation),
            _ => None,
        }
    }

    pub fn is_launch(self) -> bool {
        matches!(self, Self::Launch | Self::SpotLaunch | Self::EarlierLaunch)
    }

    /// Whether this step has succeeded since it failed at `time`. A failure that names nothing may be any pool's.
    pub(super) fn has_succeeded_since(self, time: Timestamp, subject: &Subject, cluster: &Kubernetes) -> bool {
        let pools = cluster.pools_behind(subject);
        let has_joined = |pool: &&NodePool| {
            let launches = cluster.claims.peek().and_then(|claims| claims.launches.get(&pool.name));
            let joined = launches.and_then(|of| if self == Self::SpotLaunch { of.joined_on_spot } else { of.joined });
            joined.is_some_and(|launched| launched > time)
        };
        match (self, subject) {
            (Self::ProfileCleanUp, _) => false,
            (Self::Validation, Subject::Class(name)) => {
                turned_ready(cluster.class_named(name).map(|class| &class.conditions).into_iter(), time)
            }
            (Self::Validation, _) => turned_ready(pools.iter().map(|pool| &pool.conditions), time),
            _ => !pools.is_empty() && pools.iter().all(has_joined),
        }
    }
}

/// Whether all are Ready, and one of them was not at `time`.
fn turned_ready<'a>(objects: impl Iterator<Item = &'a Vec<Condition>>, time: Timestamp) -> bool {
    let since = objects
        .map(|conditions| Some(condition(conditions, "Ready").filter(|ready| ready.is_true())?.last_transition_time));
    let since: Option<Vec<Timestamp>> = since.collect();
    since.into_iter().flatten().any(|ready| time.duration_since(ready) < SETTLING)
}
