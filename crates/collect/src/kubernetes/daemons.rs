//! What DaemonSets take of a new node, and their pods for which a node has no room.

use futures::future::join_all;
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1};
use karpenter_health_cluster::{CrowdedDaemon, Fact};
use karpenter_scheduling::PodNeeds;
use kube::{ResourceExt, api::ListParams, core::Selector};

use super::{
    api::{Api, Collection},
    pods::unschedulable,
    quote, time,
};

const AT_ONCE: usize = 20;
/// Of a DaemonSet's pods, the newest among this many stands for the next one. Listing all would cost one for each node.
const SAMPLED_PODS: u32 = 10;

pub async fn needs(api: &Api<'_>) -> Fact<Vec<PodNeeds>> {
    let all = Collection::new("apps/v1", "daemonsets", None);
    let listed = api.list(&all, ListParams::default().limit(50), |daemons: DaemonSet| Some(slimmed(daemons))).await;
    let Fact::Present(listed) = listed else { return listed.dependent() };
    let mut needs = Vec::new();
    for some in listed.chunks(AT_ONCE) {
        let mut reads = Vec::new();
        some.iter().for_each(|daemons| reads.push(as_admitted(api, daemons)));
        for read in join_all(reads).await {
            match read {
                Fact::Present(of_one) => needs.push(of_one),
                Fact::Unreadable(gap) => return Fact::Unreadable(gap),
                Fact::Absent | Fact::NotRead => {}
            }
        }
    }
    Fact::Present(needs)
}

fn slimmed(mut daemons: DaemonSet) -> DaemonSet {
    (daemons.metadata.managed_fields, daemons.metadata.annotations) = (None, None);
    daemons
}

/// Karpenter counts what a real pod asks for, with whatever a LimitRange, a VPA or an injected sidecar has added.
async fn as_admitted(api: &Api<'_>, daemons: &DaemonSet) -> Fact<PodNeeds> {
    let Some((spec, template)) = daemons.spec.as_ref().and_then(|spec| Some((spec, spec.template.spec.as_ref()?)))
    else {
        return Fact::Absent;
    };
    let stated = PodNeeds::of(&daemons.name_any(), template);
    let Ok(selector) = Selector::try_from(spec.selector.clone()) else { return Fact::Present(stated) };
    let pods = Collection::new("v1", "pods", daemons.metadata.namespace.as_deref());
    let sample =
        api.first_page::<v1::Pod>(&pods, ListParams::default().labels_from(&selector).limit(SAMPLED_PODS)).await;
    sample.map(|sample| {
        let is_its = |pod: &v1::Pod| {
            pod.owner_references().iter().any(|owner| Some(&owner.uid) == daemons.metadata.uid.as_ref())
        };
        let newest = sample.into_iter().filter(is_its).max_by_key(|pod| time(pod.metadata.creation_timestamp.as_ref()));
        match newest.and_then(|pod| pod.spec).map(|spec| PodNeeds::of("", &spec)) {
            // A real pod's affinity names its own node, so that stays the template's.
            Some(PodNeeds { requests, host_ports, .. }) => PodNeeds { requests, host_ports, ..stated },
            None => stated,
        }
    })
}

pub fn crowded_out(pod: &v1::Pod) -> Option<CrowdedDaemon> {
    let owner = pod.owner_references().iter().find(|owner| owner.kind == "DaemonSet")?;
    let given_up = unschedulable(pod).filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    let words =
        given_up.message.as_ref().filter(|words| words.contains("Insufficient") || words.contains("Too many pods"))?;
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let term = affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms.first()?;
    let namespace = pod.namespace()?;
    Some(CrowdedDaemon {
        daemon_set: format!("{namespace}/{}", owner.name),
        pod: format!("{namespace}/{}", pod.name_any()),
        node: term.match_fields.as_ref()?.first()?.values.as_ref()?.first()?.clone(),
        since: time(given_up.last_transition_time.as_ref()),
        lacks: Vec::from_iter(lacks_in(words)).join(", "),
    })
}

/// The scheduler's words without their counts of nodes, which change from one check to the next.
fn lacks_in(words: &str) -> impl Iterator<Item = String> {
    let clauses =
        words.split([':', ',']).map(|clause| clause.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()));
    let lacks = clauses.filter(|clause| clause.starts_with("Insufficient") || clause.starts_with("Too many pods"));
    lacks.map(|clause| quote(Some(&clause.split(". ").next().unwrap_or(clause).trim_end_matches('.').to_owned())))
}

#[test]
fn only_what_the_node_lacks_is_kept_of_the_schedulers_words() {
    let words =
        "0/3 nodes are available: 1 Insufficient cpu, 1 Too many pods. preemption: 0/3 nodes are available: 2 x.";
    assert_eq!(Vec::from_iter(lacks_in(words)), ["Insufficient cpu", "Too many pods"]);
}
