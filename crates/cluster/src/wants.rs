//! Which reads a question wants, beyond those that every snapshot has. Online they are fetched, and offline they are gaps.

use std::collections::BTreeSet;

use karpenter_health_api::Source;

use crate::{Fact, Fleet, Gap, Member, Place, PodGroup, Relation, Snapshot, labels};

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Verdict,
    /// The verdict, and what would hold the nodes that an upgrade replaces.
    Upgrade,
    /// Why this pod, which is named `namespace/name`, has no node.
    Pod(String),
    /// Why this Node or NodeClaim stays.
    Node(String),
    /// What keeps the nodes from being consolidated.
    Savings,
    /// What a change would do to the set-up.
    Change,
    /// What a change would do to the pods as well.
    ChangeOfPods,
    /// Whatever may be asked later.
    Everything,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    /// The DaemonSets and the instance types, for a pod that waits.
    Sizes,
    /// The same for the pods that run.
    BaselineSizes,
    /// This and the next name their objects `namespace/name`.
    Volumes(BTreeSet<String>),
    Refusals(BTreeSet<String>),
    Neighbours,
    Repellers,
    Tenants,
    PlacedPods,
    AskedPod(String),
    EveryNode,
    Namespaces,
    VolumeLimits,
    Pdbs,
    Attachments,
}

impl Question {
    /// Whether it is about every claim and Node, and not only those in trouble.
    pub fn is_about_the_fleet(&self) -> bool {
        !matches!(self, Self::Verdict | Self::Pod(_))
    }
}

impl Snapshot {
    /// What is still to be read. One read may lead to another, so it is asked again until nothing is left.
    pub fn wants(&self, question: &Question) -> Vec<Read> {
        let cluster = &self.kubernetes;
        let asked = if let Question::Pod(name) = question { Some(name) } else { None };
        let asked_pod = asked.and_then(|name| cluster.pod_named(name));
        let is_whole =
            matches!(question, Question::Node(_) | Question::Savings | Question::ChangeOfPods | Question::Everything)
                || asked_pod.is_some_and(|member| member.pod.place == Place::Untried);
        let mut judged = Vec::from_iter(cluster.waiting_pods().filter(|first| first.pod.is_lasting(self.taken_at)));
        let is_any_stalled = judged.iter().any(|first| {
            cluster.refusals.is_absent(&first.pod.name) && !cluster.nominations.contains_key(&first.pod.name)
        });
        let asked_pod = asked_pod.filter(|member| !matches!(member.pod.place, Place::On(_) | Place::Finished(_)));
        judged.extend(asked_pod);
        judged.extend(
            cluster.pending_pods.items().filter(|_| *question == Question::Everything).flat_map(PodGroup::members),
        );

        let unheard =
            judged.iter().filter(|member| member.pod.waiting_since().is_some()).map(|member| &member.pod.name);
        let unheard = BTreeSet::from_iter(unheard.filter(|name| !cluster.refusals.0.contains_key(*name)).cloned());
        let moving = cluster
            .placed_pods
            .items()
            .filter(|group| group.is_on_karpenters_nodes || cluster.volume_limits.peek().is_some());
        let claims = judged.iter().copied().chain(moving.flat_map(PodGroup::members)).flat_map(Member::claims);
        let claims = BTreeSet::from_iter(claims.map(|(_, key)| key).filter(|key| !cluster.volumes.0.contains_key(key)));

        let lacks = |part| !is_whole && cluster.or_all_placed(part).is_unread();
        let of_pods =
            [&cluster.pending_pods, &cluster.repellers, &cluster.placed_pods].into_iter().flat_map(Fact::items);
        let terms =
            Vec::from_iter(of_pods.filter(|_| is_whole || !judged.is_empty()).flat_map(|group| &group.needs.topology));
        // A new node has no pod on it, so only affinity makes other hosts matter.
        let counts_pods = terms
            .iter()
            .any(|term| term.counted.is_none() && (term.key != labels::HOSTNAME || term.relation == Relation::Beside));
        // It takes a list of every pod, so a verdict wants it only where Karpenter itself says nothing.
        let wants_repellers = lacks(&cluster.repellers) && (is_any_stalled || asked_pod.is_some());
        // The repellers decide which labels of the nodes are kept.
        let wants_nodes = is_whole || (counts_pods && unheard.is_empty() && !wants_repellers);
        let fleet = cluster.fleet.peek();
        let held = Vec::from_iter(
            fleet.into_iter().flat_map(Fleet::managed).filter(|node| is_whole || node.is_held(self.taken_at)),
        );
        let has_claims = cluster.placed_pods.items().flat_map(|group| &group.pods).any(|pod| !pod.claims.is_empty());

        let is_missing = asked.filter(|name| {
            cluster.pod_named(name).is_none() && cluster.asked_pods.is_unread() && cluster.placed_pods.is_unread()
        });
        let is_upgrade = *question == Question::Upgrade;
        let reads = [
            (!judged.is_empty() && cluster.daemon_sets.is_unread(), Read::Sizes),
            (is_whole && judged.is_empty() && self.daemon_sets().is_unread(), Read::BaselineSizes),
            (!unheard.is_empty(), Read::Refusals(unheard)),
            (!claims.is_empty(), Read::Volumes(claims)),
            (counts_pods && lacks(&cluster.neighbours), Read::Neighbours),
            (wants_repellers, Read::Repellers),
            ((!held.is_empty() || is_upgrade) && cluster.pdbs.is_unread(), Read::Pdbs),
            (!held.is_empty() && !cluster.pdbs.is_unread() && lacks(&cluster.tenants), Read::Tenants),
            (held.iter().any(|node| node.deleted().is_some()) && cluster.attachments.is_unread(), Read::Attachments),
            ((is_whole || is_upgrade) && cluster.placed_pods.is_unread(), Read::PlacedPods),
            (wants_nodes && fleet.is_some_and(|fleet| !fleet.has_every_node), Read::EveryNode),
            (cluster.namespaces.is_unread() && terms.iter().any(|term| term.needs_namespaces()), Read::Namespaces),
            (
                has_claims && cluster.volume_limits.is_unread() && *question != Question::ChangeOfPods,
                Read::VolumeLimits,
            ),
        ];
        reads
            .into_iter()
            .filter_map(|(is_wanted, read)| is_wanted.then_some(read))
            .chain(is_missing.cloned().map(Read::AskedPod))
            .collect()
    }

    /// For a snapshot from a file, which cannot be added to.
    pub fn report_wants_as_gaps(&mut self, question: &Question) {
        let gap = |read: Read| Gap::out_of_sight(Source::Kubernetes, format!("Not in this snapshot: {}", read.words()));
        self.cut_short.extend(self.wants(question).into_iter().map(gap));
    }
}

impl Read {
    fn words(&self) -> &'static str {
        match self {
            Self::Sizes | Self::BaselineSizes => "the DaemonSets and the instance types",
            Self::Volumes(_) => "some pods' volumes",
            Self::Refusals(_) => "what Karpenter says of some waiting pods",
            Self::Neighbours => "the pods that spreads and affinities name",
            Self::Repellers => "the pods whose anti-affinity may keep a waiting pod away",
            Self::Tenants => "the pods on nodes that do not leave",
            Self::PlacedPods | Self::AskedPod(_) => "the pods that run",
            Self::EveryNode => "the labels of every node",
            Self::Namespaces => "the labels of the namespaces",
            Self::VolumeLimits => "how many volumes each node can have",
            Self::Pdbs => "the PodDisruptionBudgets",
            Self::Attachments => "the VolumeAttachments",
        }
    }
}
