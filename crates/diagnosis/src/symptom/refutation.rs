//! A later success refutes an earlier failure of the same step, for the same pool or class, and nothing else.

use jiff::{SignedDuration, Timestamp};

use super::{Sign, Symptom};
use crate::{
    Subject,
    snapshot::{Condition, Kubernetes, NodePool, condition},
};

/// A condition's time is cut to the second, and Karpenter's other controllers learn of it a moment later.
const SETTLING: SignedDuration = SignedDuration::from_secs(2);

/// What Karpenter was doing when it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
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

impl Step {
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

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use crate::{
        Gap,
        logs::Digest,
        rules::{permissions::organization, provisioning::quota},
        testing::*,
    };

    const QUOTA: &str = "creating instance, insufficient capacity, with fleet error(s), VcpuLimitExceeded";
    const BY_SCP: &str = "with an explicit deny in a service control policy";

    fn log(world: &mut Snapshot, lines: &[(serde_json::Value, i64)]) {
        let mut digest = Digest::default();
        lines.iter().for_each(|(line, minutes)| digest.push(line.to_string().as_bytes(), ago(*minutes)));
        *world.logs.edit("karpenter-0") = digest.entries();
    }

    fn failed_launch(pool: &str, error: &str) -> serde_json::Value {
        let claim = json!({"name": format!("{pool}-x7k2p")});
        json!({"level": "ERROR", "controller": "nodeclaim.lifecycle", "NodeClaim": claim, "error": error})
    }

    fn refused_validation(class: &str) -> serde_json::Value {
        let error = denial(AS_CONTROLLER, "ec2:RunInstances", BY_SCP);
        json!({"level": "ERROR", "controller": "nodeclass", "EC2NodeClass": {"name": class}, "error": error})
    }

    fn join(world: &mut Snapshot, pool: &str, launched: Timestamp) {
        let claims = world.kubernetes.claims.edit();
        claims.last_launch = Some(launched);
        claims
            .launches
            .insert(pool.into(), Launches { last: Some(launched), joined: Some(launched), joined_on_spot: None });
    }

    fn add_gpu_pool(world: &mut Snapshot) {
        let gpu = NodePool { name: "gpu".into(), ..world.pool().clone() };
        world.kubernetes.pools.edit().push(gpu);
    }

    fn validate(world: &mut Snapshot, minutes: i64) {
        let ready = Condition {
            r#type: "Ready".into(),
            status: "True".into(),
            last_transition_time: ago(minutes),
            ..Condition::default()
        };
        world.class().conditions = vec![ready];
    }

    fn quota_then_a_node(world: &mut Snapshot) {
        log(world, &[(failed_launch("default", QUOTA), 4)]);
        let object = "NodeClaim/default-x7k2p".into();
        let event = Event { object, message: QUOTA.into(), last_seen: ago(4), ..Event::default() };
        world.kubernetes.events.edit().push(event);
        join(world, "default", ago(2));
    }

    #[test]
    fn a_node_refutes_its_pools_log_lines_and_events() {
        check(quota_then_a_node).is_quiet();
    }

    #[test]
    fn a_node_that_was_launched_before_the_failure_refutes_nothing() {
        check(|world| {
            quota_then_a_node(world);
            join(world, "default", ago(5));
        })
        .suspects(&quota::RULE);
    }

    #[test]
    fn another_pools_failure_stands_although_its_words_are_the_same() {
        check(|world| {
            add_gpu_pool(world);
            log(world, &[(failed_launch("default", QUOTA), 5), (failed_launch("gpu", QUOTA), 4)]);
            world.give_claim_to("gpu");
            join(world, "default", ago(2));
        })
        .suspects(&quota::RULE);
    }

    #[test]
    fn a_failure_that_names_no_pool_needs_a_node_of_each() {
        let unnamed = |world: &mut Snapshot| {
            add_gpu_pool(world);
            log(world, &[(json!({"level": "ERROR", "error": QUOTA}), 4)]);
            join(world, "default", ago(2));
        };
        check(unnamed).warns(&quota::RULE);
        check(|world| {
            unnamed(world);
            join(world, "gpu", ago(1));
        })
        .is_quiet();
    }

    #[test]
    fn an_on_demand_node_does_not_refute_a_spot_quota() {
        check(|world| {
            log(world, &[(failed_launch("default", "MaxSpotInstanceCountExceeded"), 4)]);
            join(world, "default", ago(2));
        })
        .warns(&quota::RULE);
    }

    #[test]
    fn neither_a_node_nor_a_validation_refutes_a_denied_queue() {
        let error = denial(AS_CONTROLLER, "sqs:ReceiveMessage", BY_SCP);
        check(|world| {
            log(world, &[(json!({"level": "ERROR", "controller": "interruption", "error": error}), 4)]);
            join(world, "default", ago(2));
            validate(world, 2);
        })
        .warns(&organization::RULE);
    }

    #[test]
    fn a_validation_refutes_only_earlier_failures_of_its_own_class() {
        let refused = |class: &'static str, validated: i64| {
            check(move |world| {
                log(world, &[(refused_validation(class), 4)]);
                validate(world, validated);
            })
        };
        refused("default", 2).is_quiet();
        refused("default", 6).suspects(&organization::RULE);
        refused("gpu", 2).suspects(&organization::RULE);
    }

    #[test]
    fn a_success_that_could_not_be_read_refutes_nothing() {
        let unread = || Gap::failed(Source::Kubernetes, "it timed out");
        let without = |lose: &dyn Fn(&mut Kubernetes)| {
            check(|world| {
                quota_then_a_node(world);
                lose(&mut world.kubernetes);
            })
        };
        without(&|cluster| cluster.claims = Fact::Unreadable(unread())).mentions(&[quota::RULE.reason]);
        without(&|cluster| cluster.pools = Fact::Unreadable(unread())).mentions(&[quota::RULE.reason]);
        check(|world| {
            log(world, &[(refused_validation("default"), 4)]);
            world.kubernetes.classes = Fact::Unreadable(unread());
        })
        .suspects(&organization::RULE);
    }

    #[test]
    fn a_launch_by_the_present_container_ends_a_crash_loop() {
        let restarted = |launched: i64| {
            check(move |world| {
                world.crash(Some("EKS does not have permissions to assume the associated role"));
                let pod = world.pod();
                (pod.ready, pod.waiting, pod.running_since) = (true, None, Some(ago(0) - super::SETTLING));
                join(world, "default", ago(launched));
            })
        };
        restarted(0).is_quiet();
        assert_eq!(restarted(30).condition("Ready").0, "False");
    }
}
