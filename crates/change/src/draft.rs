//! A cluster as it is, beside the same cluster with a change.

use std::collections::{BTreeMap, HashSet};

use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_cluster::{
    Document, Fact, Facts, Labels, NewlyNamed, Node, NodeClaim, Pod, PodGroup, PodNeeds, Pods, Snapshot, Subject,
    Written, text,
};
use karpenter_health_diagnosis::difference::{Difference, Refusal};

use crate::{Outcome, Proposal, concerns::Concerns, drift, identity, sensitive};

pub struct Draft<'a> {
    pub before: Snapshot,
    pub after: Snapshot,
    pub(crate) proposal: &'a Proposal,
    pub(crate) spec: &'a KarpenterHealthSpec,
    /// The data of the ConfigMaps that a proposed controller may take its settings from, by name.
    pub(crate) config_maps: Facts<Labels>,
    /// The classes whose images must be resolved anew.
    pub(crate) new_images: Vec<String>,
    /// The pools that a plan destroys, and then makes again.
    pub(crate) pools_made_again: Vec<String>,
    /// The pods that have nodes, and every claim. No rule reads them, so they are not copied with the snapshots.
    pub(crate) running: Fact<Pods>,
    pub(crate) claims: Option<Vec<NodeClaim>>,
    /// Every Node. None unless all were read.
    pub(crate) nodes: Option<Vec<Node>>,
    pub(crate) pdbs: Vec<crate::consolidation::ProposedPdb>,
    /// What a proposed controller's pod asks of its node.
    pub(crate) controller_needs: Option<PodNeeds>,
    pub(crate) workloads: Vec<PodGroup>,
    /// None is one that is deleted.
    pub(crate) daemon_sets: BTreeMap<Subject, Option<PodGroup>>,
    pub(crate) refusals: Vec<Refusal>,
    pub(crate) concerns: Concerns,
    pub(crate) outcome: Outcome,
}

impl<'a> Draft<'a> {
    /// Applies the proposal's Kubernetes objects. What it does to AWS is applied by [`Self::finish`].
    pub fn new(
        mut before: Snapshot,
        proposal: &'a Proposal,
        spec: &'a KarpenterHealthSpec,
        config_maps: Facts<Labels>,
    ) -> Self {
        // Karpenter's word is about the cluster as it is, and would outrank the model on the changed one too.
        (before.kubernetes.refusals, before.kubernetes.nominations) = Default::default();

        let nodes = before.kubernetes.every_node().map(|fleet| fleet.nodes.clone());
        let (running, claims) = take_the_bulk(&mut before);
        let mut draft = Self {
            nodes,
            pdbs: Vec::new(),
            controller_needs: None,
            running,
            claims,
            concerns: Concerns::of(&before),
            after: before.clone(),
            before,
            proposal,
            spec,
            config_maps,
            new_images: Vec::new(),
            pools_made_again: Vec::new(),
            workloads: Vec::new(),
            daemon_sets: BTreeMap::new(),
            refusals: Vec::new(),
            outcome: proposal.so_far.clone(),
        };
        let of_plans = draft.apply_kubernetes_half_of_plans();
        draft.apply_objects(proposal.manifests.iter().chain(&of_plans).collect());
        draft.doubt_other_files();
        draft
    }

    pub fn newly_named(&self) -> NewlyNamed {
        NewlyNamed { classes: self.new_images.clone(), roles: self.roles_in_plans() }
    }

    /// `policies` has what could be read of [`Self::policies_in_plans`].
    pub fn finish(self, policies: Facts<Document>) -> Outcome {
        let Some(masked) = self.proposal.without_sensitive_values() else { return self.judge(policies) };
        let mut blind = Draft::new(self.before.clone(), &masked, self.spec, self.config_maps.clone());
        (blind.running, blind.claims, blind.nodes) = (self.running.clone(), self.claims.clone(), self.nodes.clone());

        blind.take_reads_from(&self.after);
        let public = sensitive::public_names(&self.before, &masked);
        let blind = blind.judge(policies.clone());
        sensitive::withhold(self.judge(policies), &blind, public)
    }

    fn judge(mut self, policies: Facts<Document>) -> Outcome {
        self.apply_aws_half_of_plans(policies);
        let until_a_restart = identity::errors_of_running_pods(&self.before, &self.after, self.spec);
        identity::recreate_pods(&self.before, &mut self.after);
        self.place_the_controller();
        self.resolve_zones();
        self.predict_drift();
        self.predict_consolidation();
        let mut difference = Difference::default();
        self.refusals.iter().for_each(|refusal| difference.add_refusal(&self.after, refusal, self.spec));
        let with_pods = self.with_every_pod_waiting();
        difference.add_for_the_set_up(&self.before, &self.after, self.spec);
        if let Some([before, after]) = with_pods {
            difference.add_for_pods(&before, &after, self.spec);
        }
        for error in until_a_restart {
            if difference.added.iter().all(|known| known.key() != error.key()) {
                difference.added.push(error);
            }
        }
        for findings in [&mut difference.added, &mut difference.cleared] {
            let mut seen = HashSet::new();
            findings.retain(|it| seen.insert((it.reason.clone(), it.subject.clone(), it.message.clone())));
        }
        // Without a controller, nothing that builds on it can be known, and nothing need be.
        let removes_it = self.after.kubernetes.controller.is_absent() && !self.before.kubernetes.controller.is_absent();
        for gap in difference.gaps.iter().filter(|_| !removes_it) {
            // A resource that was left unjudged shows again as the gap that it made.
            if self.outcome.unjudged.iter().all(|known| known.message != text::quote(&gap.message, 700)) {
                self.leave_unjudged(gap.source, &gap.message);
            }
        }
        difference.added.sort_by_key(|finding| finding.severity);
        let cluster_name = self.before.aws.cluster_name.as_ref().map(|name| text::plain(name, 100));
        Outcome { cluster_name, added: difference.added, cleared: difference.cleared, ..self.outcome }
    }

    fn doubt_other_files(&mut self) {
        for (name, content) in &self.proposal.other_files {
            match self.concerns.named_in_text(name).or_else(|| self.concerns.named_in(content)) {
                Some(concern) => self.leave_unjudged(name, &concern.message(name)),
                None => self.outcome.passed_over += 1,
            }
        }
    }

    /// Karpenter would select a class's subnets anew, and with them its zones.
    fn resolve_zones(&mut self) {
        let (Some(subnets), karpenter_health_cluster::Fact::Present(classes)) =
            (self.after.aws.subnets.peek(), &mut self.after.kubernetes.classes)
        else {
            return;
        };
        for class in classes {
            let selected = drift::selected_subnets(subnets, class);
            let old_class = self.before.kubernetes.classes.items().find(|old| old.name == class.name);
            let old = old_class
                .zip(self.before.aws.subnets.peek())
                .map(|(class, subnets)| drift::selected_subnets(subnets, class));
            if old.as_ref() != Some(&selected) {
                class.resolved.zones =
                    Vec::from_iter(std::collections::BTreeSet::from_iter(selected.values().cloned()));
                class.resolved.subnets = selected.into_keys().collect();
            }
        }
    }

    /// The record of a write that happens now.
    pub(crate) fn written_now(&self) -> Option<Written> {
        Some(Written { time: self.before.taken_at, ..Written::default() })
    }

    pub(crate) fn count_as_judged(&mut self, subject: impl ToString) {
        self.outcome.count_as_judged(subject);
    }

    pub(crate) fn leave_unjudged(&mut self, subject: impl ToString, why: &str) {
        self.outcome.leave_unjudged(subject, why);
    }
}

/// Leaves the snapshot only the nodes in trouble and their pods, as a verdict has them.
fn take_the_bulk(snapshot: &mut Snapshot) -> (Fact<Pods>, Option<Vec<NodeClaim>>) {
    let (cluster, now) = (&mut snapshot.kubernetes, snapshot.taken_at);
    let running = std::mem::take(if cluster.placed_pods.is_unread() {
        &mut snapshot.baseline.workloads
    } else {
        &mut cluster.placed_pods
    });
    let Fact::Present(fleet) = &mut cluster.fleet else { return (running, None) };
    let troubled =
        Vec::from_iter(fleet.managed().filter(|node| node.trouble(now).is_some()).map(|node| node.claim.clone()));
    let names: HashSet<&str> = troubled.iter().filter_map(|claim| claim.node.as_deref()).collect();
    fleet.nodes.retain(|node| names.contains(node.name.as_str()));
    if cluster.tenants.is_unread() {
        let is_held = |group: &&PodGroup| group.pods.iter().filter_map(Pod::node).any(|node| names.contains(node));
        cluster.tenants = running
            .peek()
            .map_or(running.dependent(), |all| Fact::Present(Pods(all.0.iter().filter(is_held).cloned().collect())));
    }
    let claims = std::mem::replace(&mut fleet.claims, troubled);
    fleet.has_every_node = false;
    (running, std::mem::take(&mut fleet.has_every_claim).then_some(claims))
}
