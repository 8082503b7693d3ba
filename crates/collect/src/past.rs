//! The reads about nodes and pods that are gone or going.

use jiff::{SignedDuration, Timestamp};
use karpenter_health_api::{Ending, KarpenterHealthSpec, Source};
use karpenter_health_cluster::{
    Fact, Place, Question, Snapshot, Trace,
    time::{EVIDENCE_WINDOW, within},
};
use karpenter_health_history::as_replacement;

use crate::{
    Collector,
    kubernetes::{self, past},
};

/// A kubelet's log rarely reaches further back.
const LOG_TIME: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Collector {
    pub(crate) async fn read_past(&self, snapshot: &mut Snapshot, spec: &KarpenterHealthSpec, question: &Question) {
        let (cluster, client) = (&snapshot.kubernetes, &self.client);
        let is_going = match question {
            Question::Verdict | Question::Upgrade => return self.add_recorded_replacements(snapshot).await,
            Question::Savings | Question::Change | Question::ChangeOfPods => return,
            Question::Everything => true,
            Question::Node(name) => {
                cluster.fleet.peek().and_then(|it| it.managed_named(name)).is_none_or(|it| it.deleted().is_some())
            }
            Question::Pod(name) => {
                let pod = cluster.pod_named(name);
                if let Some(member) = pod.filter(|member| member.pod.waiting_since().is_some()) {
                    snapshot.past.notice = past::notice(client, name, &member.group.workload).await;
                    return;
                }
                snapshot.past.eviction = past::eviction(client, name).await;
                if let Some(Place::On(node) | Place::Finished(node)) = pod.map(|member| &member.pod.place) {
                    snapshot.past.claim = past::claim_of(client, cluster, node).await;
                }
                pod.is_none() || snapshot.past.claim.as_ref().is_some_and(|claim| claim.deleted.is_some())
            }
        };
        if is_going {
            let (record, traces) = tokio::join!(past::record(client), self.read_traces(spec));
            (snapshot.past.endings, snapshot.past.traces) = (record.map(|record| record.endings), traces);
        }
    }

    /// For a command that takes no snapshot.
    pub async fn find_logs(&self, spec: &KarpenterHealthSpec) {
        if let Some((controller, pods)) = kubernetes::controller_and_pods(&self.client, spec).await {
            self.logs.point_at(&controller.namespace, &pods);
        }
    }

    /// From the Events, and from the log of the controller that the last snapshot found.
    pub async fn read_traces(&self, spec: &KarpenterHealthSpec) -> Fact<Vec<Trace>> {
        let logged = async {
            if spec.skips(Source::Logs) { Vec::new() } else { self.logged_traces(Timestamp::now() - LOG_TIME).await }
        };
        let (of_claims, of_nodes, logged) =
            tokio::join!(past::traces(&self.client, "NodeClaim"), past::traces(&self.client, "Node"), logged);
        of_claims.map(|of_claims| of_claims.into_iter().chain(of_nodes.items().cloned()).chain(logged).collect())
    }

    /// The log only adds to the Events, so one that cannot be read gives nothing.
    pub async fn logged_traces(&self, since: Timestamp) -> Vec<Trace> {
        self.logs.traces(since).await
    }

    /// For the operator, which then need not read its own record again at each check.
    pub fn remember<'e>(&self, endings: impl IntoIterator<Item = &'e Ending>) {
        let mut known = self.replacements.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let known = known.get_or_insert_default();
        for new in endings.into_iter().filter_map(as_replacement) {
            known.retain(|old| old.claim != new.claim && within(old.disrupted, Timestamp::now(), EVIDENCE_WINDOW));
            known.push(new);
        }
    }

    async fn add_recorded_replacements(&self, snapshot: &mut Snapshot) {
        let is_recent = |time: Timestamp| within(time, snapshot.taken_at, EVIDENCE_WINDOW);
        let remembered = self.replacements.lock().unwrap_or_else(std::sync::PoisonError::into_inner).clone();
        let mut recorded = match remembered {
            Some(known) => known,
            // Nodes cannot churn without being launched.
            None if snapshot.kubernetes.claims.peek().and_then(|claims| claims.last_launch).is_some_and(is_recent) => {
                past::record(&self.client)
                    .await
                    .peek()
                    .iter()
                    .flat_map(|it| &it.endings)
                    .filter_map(as_replacement)
                    .collect()
            }
            None => Vec::new(),
        };
        recorded.retain(|young| is_recent(young.disrupted));
        snapshot.replacements.retain(|logged| recorded.iter().all(|young| young.claim != logged.claim));
        snapshot.replacements.extend(recorded);
        snapshot.replacements.sort_by_key(|young| young.disrupted);
    }
}
