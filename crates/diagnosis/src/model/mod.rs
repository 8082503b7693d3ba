//! The questions that several rules ask of a snapshot, answered once.

mod consolidation;
mod demand;
mod effect;
mod fleet;
pub mod iam;
pub mod identity;
pub mod network;
mod nodes;
mod refusal;
mod scope;
mod waiting;

use std::{cell::OnceCell, collections::HashMap};

pub use effect::Effect;
use iam_policy::Arn;
use jiff::Timestamp;
use karpenter_health_api::{Source, Upgrade, Version};
use karpenter_health_cluster::{
    Aws, Cluster, Controller, Gap, Known, Kubernetes, NodeClass, NodePool, Origin, Snapshot, Subject, SystemPod,
    Unknown, aws_names, principal_pod,
};
use karpenter_health_releases::{behaviour::OLDEST, crds};
use karpenter_health_symptoms::{Activity, Sign, Symptom, observe};
pub use refusal::Overruling;
pub use waiting::WaitingPod;

pub struct Context<'a> {
    pub snapshot: &'a Snapshot,
    pub k8s: &'a Kubernetes,
    pub aws: &'a Aws,
    pub now: Timestamp,
    pub symptoms: Vec<Symptom>,
    /// The same without those of waiting pods, of which there may be thousands.
    pub other_symptoms: Vec<Symptom>,
    /// The release to judge in place of the running one.
    pub target: Option<Version>,
    /// The Kubernetes version to judge in place of the running one.
    pub kubernetes_target: Option<Version>,
    /// The `targetVersion` of what is found, if that is foretold and not present.
    pub foretold_for: Option<String>,
    /// The pools that are judged. None is all of them.
    pub judged: &'a [String],
    /// Stands in for a version that the image does not state.
    expected: Option<Version>,
    audit: OnceCell<Known<iam::Audit<'a>>>,
    paths: OnceCell<network::Survey<'a>>,
    /// Where each id is in the list of subnets.
    subnet_places: OnceCell<HashMap<&'a str, usize>>,
    demand: OnceCell<demand::Demand<'a>>,
    holders: OnceCell<fleet::Holders<'a>>,
}

impl<'a> Context<'a> {
    pub fn new(snapshot: &'a Snapshot, expected: Option<Version>) -> Self {
        let mut cx = Self { expected, ..Self::bare(snapshot) };
        // The pods are judged against every symptom, as which of those count depends on the pods.
        cx.set_symptoms(observe(snapshot));
        cx.set_symptoms(cx.symptoms.iter().filter(|symptom| cx.is_karpenters(symptom)).cloned().collect());
        // A console is remembered after its instance is gone, and counts only while its class's nodes fail to join.
        let is_over =
            |symptom: &&Symptom| symptom.sign.is_on_a_console() && cx.failure_to_join(&symptom.subject).is_none();
        cx.set_symptoms(cx.symptoms.iter().filter(|symptom| !is_over(symptom)).cloned().collect());
        cx
    }

    fn set_symptoms(&mut self, symptoms: Vec<Symptom>) {
        self.other_symptoms = symptoms.iter().filter(|symptom| !symptom.is_of_a_waiting_pod()).cloned().collect();
        self.symptoms = symptoms;
    }

    /// A pod that no pool could take is no symptom of Karpenter's, nor is the record of a pool that nobody asks.
    fn is_karpenters(&self, symptom: &Symptom) -> bool {
        match &symptom.subject {
            // The objects and the refusals say more than these.
            _ if symptom.sign.area().is_advisory() && !self.is_pasted() => false,
            // A live cluster's own state shows these, and tells a blip from a fault.
            _ if symptom.sign.counts_only_if_pasted() && symptom.last_seen.is_some() => self.is_pasted(),
            Subject::Pod(name) => self.waiting_pod(name).is_some_and(|waiting| {
                let names_a_pool = waiting
                    .first
                    .needs()
                    .named_pool()
                    .is_some_and(|named| self.k8s.own_pools().any(|pool| pool.name == named));
                let is_served = !waiting.pools.is_empty() || names_a_pool || self.k8s.own_pools().next().is_none();
                is_served && !self.is_a_controller_pod(name)
            }),
            Subject::Pool(name) if symptom.activity == Some(Activity::EarlierLaunch) => {
                self.k8s.unfinished_claims().any(|claim| claim.pool == *name && !claim.is("Registered"))
                    || self.has_pods_waiting_for(&symptom.subject)
            }
            _ => true,
        }
    }

    /// A replica that waits has a symptom of its own, and is not meant to run on Karpenter's nodes.
    pub fn is_a_controller_pod(&self, key: &str) -> bool {
        let name = key.strip_prefix(self.deployment_key().0).and_then(|rest| rest.strip_prefix('/'));
        self.pods().is_ok_and(|pods| pods.iter().any(|pod| Some(pod.name.as_str()) == name))
    }

    /// The same cluster under other releases, of which no symptom has been seen yet.
    pub fn upgraded(&self, to: Upgrade, label: Option<String>) -> Self {
        Self {
            target: to.karpenter,
            kubernetes_target: to.kubernetes,
            foretold_for: label,
            expected: self.expected,
            judged: self.judged,
            ..Self::bare(self.snapshot)
        }
    }

    fn bare(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            k8s: &snapshot.kubernetes,
            aws: &snapshot.aws,
            now: snapshot.taken_at,
            symptoms: Vec::new(),
            other_symptoms: Vec::new(),
            target: None,
            kubernetes_target: None,
            foretold_for: None,
            judged: &[],
            expected: None,
            audit: OnceCell::new(),
            paths: OnceCell::new(),
            subnet_places: OnceCell::new(),
            demand: OnceCell::new(),
            holders: OnceCell::new(),
        }
    }

    pub fn is_pasted(&self) -> bool {
        self.snapshot.origin == Origin::PastedText
    }

    pub fn controller(&self) -> Known<&'a Controller> {
        self.k8s.controller.require()
    }

    pub fn version(&self) -> Known<Version> {
        let unjudged = |why: String| Unknown::Gap(Gap::skipped(Source::Kubernetes, why));
        match self.target.or(self.controller()?.version).or(self.expected) {
            Some(version) if version >= OLDEST => Ok(version),
            Some(old) => {
                Err(unjudged(format!("The needs of Karpenter {old} are not known; they are from {OLDEST} on")))
            }
            None => Err(unjudged("Karpenter's image and labels state no version; set controller.expectVersion".into())),
        }
    }

    pub fn kubernetes_version(&self) -> Known<Version> {
        Ok(self.kubernetes_target.unwrap_or(*self.k8s.version.require()?).without_patch())
    }

    pub fn pods(&self) -> Known<&'a [SystemPod]> {
        Ok(self.k8s.pods.require()?)
    }

    pub fn principal_pod(&self) -> Known<&'a SystemPod> {
        principal_pod(self.pods()?).ok_or(Unknown::Blocked)
    }

    pub fn has_ready_pod(&self) -> bool {
        self.pods().is_ok_and(|pods| pods.iter().any(|pod| pod.ready && !self.k8s.keeps_crashing(pod, self.now)))
    }

    pub fn classes(&self) -> Known<Vec<&'a NodeClass>> {
        self.k8s.classes.require()?;
        self.k8s.pools.known()?;
        Ok(self.k8s.classes_in_use())
    }

    pub fn pools(&self) -> Known<Vec<&'a NodePool>> {
        Ok(self.k8s.pools.require()?.iter().filter(|pool| !pool.foreign).collect())
    }

    pub fn is_auto_mode(&self) -> Known<bool> {
        Ok(self.k8s.pools.items().any(|pool| pool.foreign)
            || self.k8s.nodes.items().any(|node| node.is("auto"))
            || self.k8s.crds.known(crds::AUTO_MODE)?.is_some())
    }

    /// This cluster's name, where the controller is told another.
    pub fn true_cluster_name(&self) -> Option<&'a str> {
        let told = self.controller().ok()?.settings.cluster_name.as_deref()?;
        let tagged = self.k8s.controller_nodes().find_map(|node| self.instance_of(node).ok()?.cluster.as_deref());
        let given = self.aws.cluster.peek().map(|cluster| cluster.name.as_str());
        tagged.or(given).filter(|real| *real != told)
    }

    /// What EKS says of another cluster must not be held against this one.
    pub fn eks_cluster(&self) -> Known<&'a Cluster> {
        let cluster = self.aws.cluster.require()?;
        if self.true_cluster_name().is_some_and(|real| real != cluster.name) {
            Err(Unknown::Blocked)
        } else {
            Ok(cluster)
        }
    }

    /// The cluster's ARN, or else the caller's, for the partition and the account.
    pub fn arn_in_own_account(&self) -> Known<Arn> {
        let arn = self.aws.cluster.require().map(|cluster| &cluster.arn);
        let arn = arn.or_else(|unknown| self.aws.caller.peek().ok_or(unknown))?;
        Arn::parse(arn).ok_or(Unknown::Blocked)
    }

    pub fn known_region(&self) -> Option<&str> {
        let logged =
            || self.other_symptoms.iter().find_map(|symptom| symptom.host().and_then(aws_names::region_of_host));
        self.aws.region.as_deref().or_else(logged)
    }

    /// This and the next three are for messages and commands, so they give a placeholder for what is not known.
    pub fn cluster_name(&self) -> &'a str {
        self.aws.cluster_name.as_deref().unwrap_or("<cluster>")
    }

    pub fn region(&self) -> &str {
        self.known_region().unwrap_or("<region>")
    }

    pub fn deployment_key(&self) -> (&'a str, &'a str) {
        self.controller().map_or(("kube-system", "karpenter"), |controller| (&controller.namespace, &controller.name))
    }

    pub fn deployment_subject(&self) -> Subject {
        self.controller().map_or(Subject::Deployment("karpenter".into()), Subject::from)
    }

    pub fn lasting_symptom(&self, sign: Sign) -> Option<&Symptom> {
        let among = if sign == Sign::PodsPending { &self.symptoms } else { &self.other_symptoms };
        among.iter().find(|symptom| symptom.lasting && symptom.is(sign))
    }

    pub fn lasting_symptom_of(&self, effect: &Effect) -> Option<&Symptom> {
        self.symptoms.iter().find(|symptom| symptom.lasting && effect.explains(self, symptom))
    }

    /// A crash loop whose log names no known error.
    pub fn silent_crash(&self) -> Option<&Symptom> {
        let spoke = self.other_symptoms.iter().any(|symptom| symptom.fatal && !symptom.is(Sign::Unrecognised));
        self.lasting_symptom(Sign::CrashLoop).filter(|_| !spoke)
    }

    /// Whether the symptom's pool has launched since `time`. If it names none, any pool counts.
    pub fn launched_since(&self, symptom: &Symptom, time: Timestamp) -> bool {
        let Some(claims) = self.k8s.claims.peek() else { return false };
        let has_launched = |pool: &NodePool| claims.launches.get(&pool.name).is_some_and(|of| of.last > Some(time));
        let is_any_enough = symptom.subject == Subject::Unnamed || claims.launches.is_empty();
        claims.last_launch > Some(time)
            && (is_any_enough || self.pools_behind(&symptom.subject).into_iter().any(has_launched))
    }

    /// Whether its pool has launched since it was last logged.
    pub fn is_outdone(&self, symptom: &Symptom) -> bool {
        symptom.last_seen.is_some_and(|last| self.launched_since(symptom, last))
    }
}
