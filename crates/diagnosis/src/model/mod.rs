//! The questions that several rules ask of a snapshot, answered once.

pub mod iam;
pub mod identity;
pub mod network;
mod nodes;

use std::cell::OnceCell;

use iam_policy::Arn;
use jiff::Timestamp;
use karpenter_health_api::{Source, Version};

use crate::{
    Gap, Known, Unknown,
    correlate::Effect,
    karpenter::{crds, releases::OLDEST},
    snapshot::{
        About, Aws, Cluster, Controller, Kubernetes, NodeClass, NodePool, Origin, Pod, Snapshot, principal_pod,
    },
    symptom::{self, Sign, Symptom},
};

pub struct Context<'a> {
    pub snapshot: &'a Snapshot,
    pub k8s: &'a Kubernetes,
    pub aws: &'a Aws,
    pub now: Timestamp,
    pub symptoms: Vec<Symptom>,
    /// The release to judge in place of the running one.
    pub target: Option<Version>,
    /// Stands in for a version that the image does not state.
    expected: Option<Version>,
    audit: OnceCell<Known<iam::Audit<'a>>>,
    paths: OnceCell<network::Survey<'a>>,
}

impl<'a> Context<'a> {
    pub fn new(snapshot: &'a Snapshot, expected: Option<Version>) -> Self {
        Self { symptoms: symptom::observe(snapshot), expected, ..Self::bare(snapshot) }
    }

    /// The same cluster under another release, of which no symptom has been seen yet.
    pub fn upgraded(snapshot: &'a Snapshot, target: Version) -> Self {
        Self { target: Some(target), ..Self::bare(snapshot) }
    }

    fn bare(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            k8s: &snapshot.kubernetes,
            aws: &snapshot.aws,
            now: snapshot.taken_at,
            symptoms: Vec::new(),
            target: None,
            expected: None,
            audit: OnceCell::new(),
            paths: OnceCell::new(),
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

    pub fn pods(&self) -> Known<&'a [Pod]> {
        Ok(self.k8s.pods.require()?)
    }

    pub fn pod(&self) -> Known<&'a Pod> {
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
        Ok(self.k8s.pools.peek().into_iter().flatten().any(|pool| pool.foreign)
            || self.k8s.nodes.peek().into_iter().flatten().any(|node| node.is("auto"))
            || self.k8s.crds.known(crds::AUTO_MODE)?.is_some())
    }

    /// This cluster's name, where the controller is told another.
    pub fn real_name(&self) -> Option<&'a str> {
        let told = self.controller().ok()?.settings.cluster_name.as_deref()?;
        let tagged = self.k8s.controller_nodes().find_map(|node| self.instance_of(node).ok()?.cluster.as_deref());
        let given = self.aws.cluster.peek().map(|cluster| cluster.name.as_str());
        tagged.or(given).filter(|real| *real != told)
    }

    /// What EKS says of another cluster must not be held against this one.
    pub fn eks_cluster(&self) -> Known<&'a Cluster> {
        let cluster = self.aws.cluster.require()?;
        if self.real_name().is_some_and(|real| real != cluster.name) { Err(Unknown::Blocked) } else { Ok(cluster) }
    }

    /// The partition and account that the cluster is in.
    pub fn home(&self) -> Known<Arn> {
        let arn = self.aws.cluster.require().map(|cluster| &cluster.arn);
        let arn = arn.or_else(|unknown| self.aws.caller.peek().ok_or(unknown))?;
        Arn::parse(arn).ok_or(Unknown::Blocked)
    }

    pub fn known_region(&self) -> Option<&str> {
        let logged =
            || self.symptoms.iter().find_map(|seen| seen.service().and(seen.name()).and_then(symptom::region_of_host));
        self.aws.region.as_deref().or_else(logged)
    }

    /// For a message or a command, so there is always an answer. The same goes for the next three.
    pub fn cluster_name(&self) -> &'a str {
        self.aws.cluster_name.as_deref().unwrap_or("<cluster>")
    }

    pub fn region(&self) -> &str {
        self.known_region().unwrap_or("<region>")
    }

    pub fn deployment(&self) -> (&'a str, &'a str) {
        self.controller().map_or(("kube-system", "karpenter"), |controller| (&controller.namespace, &controller.name))
    }

    pub fn subject(&self) -> String {
        self.controller().map_or("Deployment/karpenter".into(), Controller::subject)
    }

    pub fn seen(&self, sign: Sign) -> Option<&Symptom> {
        self.symptoms.iter().find(|symptom| symptom.lasting && symptom.is(sign))
    }

    /// A lasting symptom that this effect would explain.
    pub fn shows(&self, effect: &Effect) -> Option<&Symptom> {
        self.symptoms.iter().find(|symptom| symptom.lasting && effect.explains(symptom))
    }

    /// A crash loop whose log names no known error.
    pub fn silent_crash(&self) -> Option<&Symptom> {
        let spoke = self.symptoms.iter().any(|symptom| symptom.fatal && !symptom.is(Sign::Unrecognised));
        self.seen(Sign::CrashLoop).filter(|_| !spoke)
    }

    /// For a rule whose state cannot contradict this sign, so that its inference may speak.
    pub fn cannot_rule_out(&self, sign: Sign) -> Known<()> {
        self.seen(sign).map_or(Ok(()), |_| Err(Unknown::Undecidable))
    }

    /// Whether every pool that the symptom names has launched since `time`. If it names none, any pool counts.
    pub fn launched_since(&self, symptom: &Symptom, time: Timestamp) -> bool {
        let Some(claims) = self.k8s.claims.peek() else { return false };
        let has_launched = |about: &About| match about {
            About::Pool(pool) if !claims.launches.is_empty() => {
                claims.launches.get(pool).is_some_and(|launches| launches.last > Some(time))
            }
            _ => true,
        };
        claims.last_launch > Some(time) && symptom.about.iter().all(has_launched)
    }

    pub fn pods_are_waiting(&self) -> bool {
        self.symptoms.iter().any(|symptom| symptom.is(Sign::PodsPending))
    }
}
