//! What DaemonSets take of a new node.

use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1};
use karpenter_health_cluster::{Fact, Labels, PodGroup, PodNeeds, Pods, Subject};
use karpenter_health_objects::{fields::time, needs, pod};
use kube::{ResourceExt, api::ListParams, core::Selector};

use super::api::{Api, Collection};

const AT_ONCE: usize = 20;
/// Of a DaemonSet's pods, the newest among this many stands for the next one. Listing all would cost one for each node.
const SAMPLED_PODS: u32 = 10;

pub async fn next_pods(api: &Api<'_>) -> Fact<Pods> {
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
    Fact::Present(Pods(needs))
}

fn slimmed(mut daemons: DaemonSet) -> DaemonSet {
    (daemons.metadata.managed_fields, daemons.metadata.annotations) = (None, None);
    daemons
}

/// Karpenter counts what a real pod asks for, with whatever a LimitRange, a VPA or an injected sidecar has added.
async fn as_admitted(api: &Api<'_>, daemons: &DaemonSet) -> Fact<PodGroup> {
    let Some((spec, template)) = daemons.spec.as_ref().and_then(|spec| Some((spec, spec.template.spec.as_ref()?)))
    else {
        return Fact::Absent;
    };
    let name = format!("{}/{}", daemons.namespace().unwrap_or_default(), daemons.name_any());
    let mut stated = pod::of_template(Subject::DaemonSet(name.clone()), &name, template, Labels::new());
    let Ok(selector) = Selector::try_from(spec.selector.clone()) else { return Fact::Present(stated) };
    let pods = Collection::new("v1", "pods", daemons.metadata.namespace.as_deref());
    let sample =
        api.first_page::<v1::Pod>(&pods, ListParams::default().labels_from(&selector).limit(SAMPLED_PODS)).await;
    sample.map(|sample| {
        let is_its = |pod: &v1::Pod| {
            pod.owner_references().iter().any(|owner| Some(&owner.uid) == daemons.metadata.uid.as_ref())
        };
        let newest = sample.into_iter().filter(is_its).max_by_key(|pod| time(pod.metadata.creation_timestamp.as_ref()));
        // A real pod's affinity names its own node, so that stays the template's.
        if let Some(PodNeeds { requests, host_ports, .. }) =
            newest.and_then(|pod| pod.spec).map(|spec| needs::describe(&spec, &Labels::new()))
        {
            stated.needs = Arc::new(PodNeeds { requests, host_ports, ..PodNeeds::clone(&stated.needs) });
        }
        stated
    })
}
