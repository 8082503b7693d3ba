//! The plot of most scenarios: break, diagnose, repair, recover.

use anyhow::{Context, Result, anyhow, ensure};
use e2e::World;
use e2e::live::{CLAIMS, CLASSES, Live, RigFault, Verdict, condition, is_ready, text};
use serde_json::{Value, json};

use crate::scenario::Scenario;

/// How a scenario sees that Karpenter has met the fault.
#[derive(Clone, Copy)]
pub enum Shows {
    Logs(&'static str),
    /// Karpenter has written an Event with these words.
    Event(&'static str),
    /// A call to AWS gets no answer.
    Timeout,
    /// The class has this condition with this reason.
    Class(&'static str, &'static str),
    /// A claim has this condition with this reason.
    Claim(&'static str, &'static str),
    /// A controller pod has this text at this JSON pointer.
    Pod(&'static str, &'static str),
    NoController,
    /// Karpenter carries on, and the pod gets its node.
    Nothing,
}

pub const UNREGISTERED: Shows = Shows::Claim("Registered", "NodeNotFound");
pub const UNSCHEDULABLE: Shows = Shows::Pod("/status/conditions/0/reason", "Unschedulable");

/// What Karpenter needs after the repair, because it caches the failure.
#[derive(Clone, Copy)]
pub enum Nudge {
    Nothing,
    Restart,
    RevalidateClass,
    /// The instances that were launched with the fault can never join.
    DeleteClaims,
}

pub struct Fault {
    name: &'static str,
    before: World,
    broken: World,
    repaired: World,
    strikes_later: bool,
    is_healthy_at_first: bool,
    replicas: usize,
    pod_spec: Value,
    shows: Shows,
    minutes: i64,
    verdict: Verdict,
    mentions: &'static [&'static str],
    nudge: Nudge,
    in_passing: Option<&'static str>,
}

/// A fault that `edit` makes in a working world. Undoing the edit repairs it.
pub fn fault(name: &'static str, working: &World, edit: impl FnOnce(&mut World)) -> Fault {
    Fault {
        name,
        before: working.clone(),
        broken: working.clone().with(edit),
        repaired: working.clone(),
        strikes_later: false,
        is_healthy_at_first: false,
        replicas: 1,
        pod_spec: json!({}),
        shows: Shows::Nothing,
        // Just past the grace period.
        minutes: 6,
        verdict: Verdict::healthy(),
        mentions: &[],
        nudge: Nudge::Nothing,
        in_passing: None,
    }
}

impl Fault {
    /// It strikes once the operator has called the cluster healthy, rather than being there from the start.
    pub fn while_running(self) -> Self {
        Self { strikes_later: true, is_healthy_at_first: true, ..self }
    }

    /// It is there from the start, and nothing shows it until a pod has waited.
    pub fn healthy_at_first(self) -> Self {
        Self { is_healthy_at_first: true, ..self }
    }

    /// For a fault that only pods with these fields in their spec meet. The last of the replicas meets it.
    pub fn with_pods(self, replicas: usize, pod_spec: Value) -> Self {
        Self { replicas, pod_spec, ..self }
    }

    pub fn shows(self, shows: Shows) -> Self {
        Self { shows, ..self }
    }

    pub fn after_minutes(self, minutes: i64) -> Self {
        Self { minutes, ..self }
    }

    pub fn error(self, reason: &str, mentions: &'static [&'static str]) -> Self {
        Self { verdict: Verdict::broken_by(reason), mentions, ..self }
    }

    pub fn warning(self, reason: &str, mentions: &'static [&'static str]) -> Self {
        Self { verdict: self.verdict.clone().with_warning(reason), mentions, ..self }
    }

    /// For a repair that is not the undoing of the fault.
    pub fn repaired_by(self, edit: impl FnOnce(&mut World)) -> Self {
        Self { repaired: self.broken.clone().with(edit), ..self }
    }

    pub fn then(self, nudge: Nudge) -> Self {
        Self { nudge, ..self }
    }

    /// A reason that is true for a moment of the repair, and may be seen.
    pub fn in_passing(self, reason: &'static str) -> Self {
        Self { in_passing: Some(reason), ..self }
    }

    fn play(&self, live: &mut Live) -> Result<()> {
        self.in_passing.into_iter().for_each(|reason| live.tolerate(reason));
        if self.is_healthy_at_first {
            start_healthy(live)?;
        }
        if self.strikes_later {
            // In a controller's first minutes, any error is taken for part of its start.
            live.let_pass(6)?;
            live.apply(&self.broken)?;
        }
        live.want_pods_with(self.replicas, &self.pod_spec)?;
        self.shows.wait(live)?;
        if self.replicas > 1 {
            // If time passed while their nodes start, those would look stuck.
            live.reach("the other pods to run", |live| {
                let running = live.workload_pods()?.iter().filter(|pod| is_ready(pod)).count();
                Ok(running == self.replicas - 1 && live.list(CLAIMS)?.iter().all(is_ready))
            })?;
        }
        live.let_pass(self.minutes)?;
        let status = live.expect_now(self.verdict.clone());
        let has_node = live.pods_run()?;
        if has_node != matches!(self.shows, Shows::Nothing) {
            return Err(anyhow!("the pod has a node: {has_node}")).context(RigFault);
        }
        let status = status?;
        for words in self.mentions {
            ensure!(
                status.findings.iter().any(|finding| finding.mentions(words)),
                "nothing mentions {words}: {status:?}"
            );
        }

        let mut repaired = self.repaired.clone();
        repaired.controller.rollout += u32::from(matches!(self.nudge, Nudge::Restart));
        let old_pods = live.controller_pods()?;
        live.apply(&repaired)?;
        match self.nudge {
            Nudge::RevalidateClass => live.revalidate_class()?,
            Nudge::DeleteClaims => {
                // A controller that still has the wrong settings would launch the next instance with them too.
                if repaired.controller.env != self.broken.controller.env {
                    live.wait_for_rollout(&old_pods)?;
                }
                live.rig.cluster.delete(CLAIMS)?;
            }
            Nudge::Nothing | Nudge::Restart => {}
        }
        live.want_pods_with(self.replicas + usize::from(has_node), &self.pod_spec)?;
        recover(live)
    }
}

impl From<Fault> for Scenario {
    fn from(fault: Fault) -> Self {
        let world = if fault.strikes_later { &fault.before } else { &fault.broken };
        Self::new(fault.name, world.clone(), move |live| fault.play(live))
    }
}

impl Shows {
    pub fn wait(self, live: &mut Live) -> Result<()> {
        match self {
            Self::Logs(words) => live.wait_for_log(words)?,
            Self::Event(words) => live.reach(&format!("an Event that says {words}"), |live| {
                let is_it = |event: &Value| {
                    event["source"]["component"] == "karpenter" && text(event, "/message").contains(words)
                };
                Ok(live.list("/api/v1/events")?.iter().any(is_it))
            })?,
            Self::Timeout => live.wait_for_timeout()?,
            Self::Class(kind, reason) => live.wait_for_condition(CLASSES, kind, reason)?,
            Self::Claim(kind, reason) => live.wait_for_condition(CLAIMS, kind, reason)?,
            Self::Pod(field, value) => live.reach(&format!("a controller pod with {value}"), |live| {
                Ok(live.controller_pods()?.iter().any(|pod| text(pod, field) == value))
            })?,
            Self::NoController => live.reach("no controller pod", |live| Ok(live.controller_pods()?.is_empty()))?,
            Self::Nothing => live.wait_for_nodes()?,
        }
        // Only from then on does the pod count as waiting.
        live.reach("the scheduler to try the pod", |live| {
            Ok(live.workload_pods()?.iter().any(|pod| !condition(pod, "PodScheduled").is_null()))
        })
    }
}

pub fn start_healthy(live: &mut Live) -> Result<()> {
    live.wait_for_condition(e2e::live::POOLS, "Ready", "Ready")?;
    live.expect(Verdict::healthy()).map(drop)
}

/// Karpenter gives each waiting pod a node, and then nothing is left to report.
pub fn recover(live: &mut Live) -> Result<()> {
    live.wait_for_nodes()?;
    live.expect_now(Verdict::healthy()).map(drop)
}
