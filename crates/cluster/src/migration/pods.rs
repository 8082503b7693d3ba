//! Format 1 had a shape of its own for each kind of pod.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Fact, Facts, Lack, Place, Pod, PodGroup, PodNeeds, Pods, Relation, Requirement, Selector, Spread, Subject,
    TopologyTerm, Volume, VolumePlacement, data, labels,
};

data! {
    pub struct Needs {
        #[serde(flatten)]
        kept: PodNeeds,
        volumes: Vec<OldVolume>,
        spreads: Vec<OldSpread>,
        depends_on_other_pods: bool,
    }

    pub struct OldVolume {
        claim: String,
        placement: Value,
    }

    pub struct OldSpread {
        key: String,
        #[serde(flatten)]
        spread: Spread,
        selector: String,
        counts: Option<BTreeMap<String, u32>>,
    }

    pub struct Pending {
        name: String,
        since: Timestamp,
        pool: Option<String>,
        others: u32,
        workload: Subject,
        needs: Option<Needs>,
    }

    pub struct Asked {
        name: String,
        state: State,
        needs: Needs,
    }

    pub struct Running {
        workload: Subject,
        pod: String,
        count: u32,
        needs: Needs,
        is_on_karpenters_nodes: bool,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum State {
    #[default]
    Untried,
    Unschedulable(Timestamp),
    Scheduled(String),
    NotForKarpenter(String),
}

fn group(pod: Pod, needs: Needs, volumes: &mut Facts<Volume>) -> PodGroup {
    let namespace = pod.name.split('/').next().unwrap_or_default().to_owned();
    for old in &needs.volumes {
        // It is no placement if it was not read.
        if let Ok(placement) = VolumePlacement::deserialize(&old.placement) {
            volumes.set(format!("{namespace}/{}", old.claim), Fact::Present(Volume { placement, ..Volume::default() }));
        }
    }
    // The selector was kept only as text, and the counts stand in for the pods that it names.
    let term = |OldSpread { key, spread, selector, counts }| TopologyTerm {
        key,
        relation: Relation::Spread(spread),
        selector: Some(Selector(vec![Requirement::one_of(&selector, [""; 0])])),
        counted: counts,
        ..TopologyTerm::default()
    };
    let lacks = needs.kept.lacks.or(needs.depends_on_other_pods.then_some(Lack::PodAffinity));
    PodGroup {
        namespace,
        pods: vec![Pod { claims: needs.volumes.into_iter().map(|volume| volume.claim).collect(), ..pod }],
        needs: Arc::new(PodNeeds { topology: needs.spreads.into_iter().map(term).collect(), lacks, ..needs.kept }),
        ..PodGroup::default()
    }
}

fn each<T>(old: Fact<Vec<T>>, convert: impl FnMut(T) -> PodGroup) -> Fact<Pods> {
    old.map(|all| Pods(all.into_iter().map(convert).collect()))
}

pub fn of_pending(old: Fact<Vec<Pending>>, volumes: &mut Facts<Volume>) -> Fact<Pods> {
    each(old, |Pending { name, since, pool, others, workload, needs }| {
        let selector = pool.iter().map(|pool| Requirement::one_of(labels::POOL, [pool])).collect();
        let kept = PodNeeds { selector, lacks: Some(Lack::AllButItsPool), ..PodNeeds::default() };
        let pod = Pod { name, place: Place::Waiting(since), others, ..Pod::default() };
        PodGroup { workload, ..group(pod, needs.unwrap_or(Needs { kept, ..Needs::default() }), volumes) }
    })
}

pub fn of_asked(old: Fact<Vec<Asked>>, volumes: &mut Facts<Volume>) -> Fact<Pods> {
    each(old, |Asked { name, state, needs }| {
        let place = match state {
            State::Untried => Place::Untried,
            State::Unschedulable(since) => Place::Waiting(since),
            State::Scheduled(node) => Place::On(node),
            State::NotForKarpenter(why) => Place::NotForKarpenter(why),
        };
        group(Pod { name, place, ..Pod::default() }, needs, volumes)
    })
}

pub fn of_running(old: Fact<Vec<Running>>, volumes: &mut Facts<Volume>) -> Fact<Pods> {
    each(old, |Running { workload, pod, count, needs, is_on_karpenters_nodes }| {
        let pod = Pod { name: pod, place: Place::Supposed, others: count.saturating_sub(1), ..Pod::default() };
        PodGroup { workload, is_on_karpenters_nodes, ..group(pod, needs, volumes) }
    })
}

pub fn of_daemon_sets(old: impl IntoIterator<Item = (String, Needs)>) -> Pods {
    let convert = |(name, needs): (String, Needs)| PodGroup {
        workload: Subject::DaemonSet(name.clone()),
        pods: Vec::new(),
        ..group(Pod { name, ..Pod::default() }, needs, &mut Facts::default())
    };
    Pods(old.into_iter().map(convert).collect())
}
