//! Seeded pools and pods, decided by the scheduling model and then by the real Karpenter.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use e2e::{
    World,
    live::{
        CLAIMS, Live, NODES, POOLS,
        decisions::{Decisions, Tally, prediction},
        is_ready, text,
    },
    objects::merged,
};
use fastrand::Rng;
use generate::{class, daemons, taint};
use karpenter_health_cluster::{Nomination, Place, Snapshot};
use karpenter_health_diagnosis::why::{Answer, Verdict, why_pod};
use karpenter_health_fixture::EditFact;
use kube_quantity::ParsedQuantity;
use serde_json::{Value, json};

use crate::{
    fault::start_healthy,
    figures::{self, Total},
    scenario::Scenario,
};

mod generate;

const PARTS: u64 = 3;
const SETS: u64 = 5;
const PODS: usize = 70;
/// Karpenter sends at most ten Events at once that say where a pod is to go.
const BATCH: usize = 8;
/// Karpenter picks among equal domains by chance, so it may refuse a pod a few times before it serves it.
const REFUSALS_BY_CHANCE: usize = 8;
const APPS: &str = "/api/v1/namespaces/apps/pods";

pub const TOTAL: Total = Total {
    name: "compare-pods",
    parts: PARTS,
    is_met: |count| {
        let pods = count("served") + count("refused") + count("unknown");
        pods >= 1000 && 50 * count("unknown") <= pods
    },
};

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let world = healthy.clone().with(|world| {
        world.edit_pool_template(json!({"taints": [taint("unused")]}));
        world.extra.extend([class(world, "reserving"), class(world, "dense"), daemons()]);
    });
    let part = |part| Scenario::new(&format!("compare-pods-{part}"), world.clone(), move |live| compare(live, part));
    (0..PARTS).map(part).collect()
}

fn compare(live: &mut Live, part: u64) -> Result<()> {
    start_healthy(live)?;
    live.operator = None;
    generate::volumes().iter().try_for_each(|object| live.rig.cluster.apply(object))?;
    for node in live.list(NODES)? {
        live.rig.cluster.patch(
            &format!("{NODES}/{}", text(&node, "/metadata/name")),
            &json!({"spec": {"taints": [taint("system")]}}),
        )?;
    }
    let (release, mut tally) = (live.rig.world().controller.version.clone(), Tally::default());
    // Each release gets sets of its own.
    let first = release.bytes().fold(0, |seed, byte| seed * 31 + u64::from(byte)) + part * SETS;
    for seed in first..first + SETS {
        for (kind, decisions) in ["pods", "batch"].into_iter().zip(decide(live, seed)?) {
            let wrong = tally.wrong.len();
            decisions.compare(&mut tally)?;
            // One that the model gets wrong is kept too, so that it can be replayed until it is right.
            if std::env::var_os("RECORD").is_some() && (seed == first || tally.wrong.len() > wrong) {
                decisions.record(&format!("{release}-{kind}-{}", seed - first + part * SETS))?;
            }
        }
    }
    let name = format!("{}-{part}", TOTAL.name);
    figures::keep(live, &format!("{name}.txt"), format!("{tally:#?}\n"))?;
    ensure!(tally.wrong.is_empty(), "{tally:#?}");
    figures::keep_counts(
        live,
        &name,
        &[
            ("served", tally.yes),
            ("refused", tally.no),
            ("unknown", tally.cannot_tell),
            ("placed", tally.placed),
            ("amounts", tally.sizes),
        ],
    )
}

fn decide(live: &mut Live, seed: u64) -> Result<[Decisions; 2]> {
    let mut random = Rng::with_seed(seed);
    let pools = Vec::from_iter(
        (0..random.usize(2..=4)).map(|number| generate::pool(&mut random, &format!("s{seed}-{number}"))),
    );
    let names = Vec::from_iter((0..PODS).map(|number| format!("s{seed}-pod-{number:02}")));
    pools.iter().try_for_each(|pool| live.rig.cluster.apply(pool))?;
    let mut for_neighbours = Rng::with_seed(!seed);
    for neighbour in generate::neighbours(&mut for_neighbours, live.list(NODES)?) {
        live.rig.cluster.post(APPS, &neighbour)?;
    }
    for name in &names {
        live.rig
            .cluster
            .post(APPS, &merged(generate::pod(&mut random, name), generate::bonds(&mut for_neighbours, name)))?;
    }
    live.reach("the pools to be ready", |live| Ok(live.list(POOLS)?.iter().all(is_ready)))?;

    // The pods are gated until the snapshot is taken, and are judged as they will be once they are not.
    let mut snapshot = Snapshot::from_json(live.snapshot()?.as_bytes())?;
    snapshot
        .kubernetes
        .pending_pods
        .edit()
        .0
        .iter_mut()
        .flat_map(|group| &mut group.pods)
        .for_each(|pod| pod.place = Place::Untried);
    let answers =
        names.iter().map(|name| Ok((name, why_pod(&snapshot, &format!("apps/{name}")).context("a pod is lost")?)));
    let answers = answers.collect::<Result<Vec<_>>>()?;
    // A refused pod may share a node that comes for another, if that one only negates a label or contradicts itself.
    // So each kind is decided before the next is let in.
    let (refused, others): (Vec<_>, Vec<_>) = answers.iter().partition(|(_, answer)| prediction(answer) == Some(false));
    let (contradictory, refused) = refused.into_iter().partition(|(_, answer)| contradicts_itself(answer));
    let mut pods = BTreeMap::new();
    for (number, wave) in [refused, contradictory, others].iter().enumerate() {
        pods.extend(decide_wave(live, wave, &format!("s{seed}-marker-{number}"))?);
    }
    let (sizes, batch) = (sizes(live)?, decide_batch(live, &mut random, seed)?);

    live.rig.cluster.delete(&format!("{APPS}?gracePeriodSeconds=0"))?;
    pools
        .iter()
        .try_for_each(|pool| live.rig.cluster.delete(&format!("{POOLS}/{}", text(pool, "/metadata/name"))).map(drop))?;
    live.rig.cluster.delete(CLAIMS)?;
    live.reach("the nodes to go", |live| Ok(live.list(CLAIMS)?.is_empty()))?;
    Ok([Decisions { snapshot, pods, sizes, ..Decisions::default() }, batch])
}

/// Ungates these pods, and tells whether each got a node.
fn decide_wave(live: &mut Live, wave: &[&(&String, Answer)], marker: &str) -> Result<Vec<(String, bool)>> {
    for (name, _) in wave {
        live.rig.cluster.patch(&format!("{APPS}/{name}"), &json!({"spec": {"schedulingGates": null}}))?;
    }
    let mut awaited =
        Vec::from_iter(wave.iter().filter(|(_, answer)| gets_an_outcome(answer)).map(|(name, _)| name.as_str()));
    if awaited.len() < wave.len() {
        // Once Karpenter has refused a later pod, it has also seen those of which it says nothing.
        let too_large =
            json!({"name": "main", "image": "example.com/web:1", "resources": {"requests": {"cpu": "1000"}}});
        live.rig.cluster.post(APPS, &json!({"metadata": {"name": marker}, "spec": {"containers": [too_large]}}))?;
        awaited.push(marker);
    }
    let is_to_be_served =
        |name: &str| wave.iter().any(|(member, answer)| *member == name && prediction(answer) == Some(true));
    // Karpenter may launch for a term that contradicts itself, and that node is never the pod's.
    let is_served = |outcome: &Outcome| {
        let is_contradictory =
            wave.iter().any(|(member, answer)| **member == outcome.pod && contradicts_itself(answer));
        if is_contradictory {
            outcome.has_node && (outcome.refusals == 0 || is_to_be_served(&outcome.pod))
        } else {
            outcome.is_served
        }
    };
    let is_decided = |outcome: &Outcome| {
        is_served(outcome) || outcome.refusals >= if is_to_be_served(&outcome.pod) { REFUSALS_BY_CHANCE } else { 1 }
    };
    live.reach("Karpenter to decide every pod", |live| {
        Ok(outcomes(live)?.iter().all(|it| is_decided(it) || !awaited.contains(&it.pod.as_str())))
    })?;
    let of_wave = outcomes(live)?.into_iter().filter(|it| wave.iter().any(|(member, _)| **member == it.pod));
    let decided = of_wave.map(|it| (format!("apps/{}", it.pod), is_served(&it))).collect();
    for pod in live
        .list(APPS)?
        .iter()
        .filter(|pod| pod["spec"]["nodeName"].is_null() && pod["spec"]["schedulingGates"].is_null())
    {
        live.rig.cluster.delete(&format!("{APPS}/{}?gracePeriodSeconds=0", text(pod, "/metadata/name")))?;
    }
    live.reach("the nodes to be ready", |live| Ok(live.list(CLAIMS)?.iter().all(is_ready)))?;
    Ok(decided)
}

/// Lets pods that name each other wait at the same moment, beside the nodes that the others have filled.
fn decide_batch(live: &mut Live, random: &mut Rng, seed: u64) -> Result<Decisions> {
    let names = Vec::from_iter((0..BATCH).map(|number| format!("s{seed}-batch-{number}")));
    for (number, name) in names.iter().enumerate() {
        live.rig.cluster.post(APPS, &generate::batch_pod(random, name, number))?;
    }
    let mut snapshot = Snapshot::from_json(live.snapshot()?.as_bytes())?;
    let (now, waits) =
        (snapshot.taken_at, json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}));
    snapshot
        .kubernetes
        .pending_pods
        .edit()
        .0
        .iter_mut()
        .flat_map(|group| &mut group.pods)
        .for_each(|pod| pod.place = Place::Waiting(now));
    for name in &names {
        live.rig.cluster.patch(&format!("{APPS}/{name}/status"), &json!({"status": {"conditions": [waits]}}))?;
    }
    let of_batch =
        |live: &Live| anyhow::Ok(Vec::from_iter(outcomes(live)?.into_iter().filter(|it| names.contains(&it.pod))));
    live.reach("Karpenter to decide the batch", |live| {
        Ok(of_batch(live)?.iter().all(|it| it.is_served || it.refusals > 0))
    })?;
    let site = |outcome: Outcome| {
        let nomination = outcome.nomination.filter(|_| outcome.refusals == 0);
        let pool = |claim: String| Some(format!("new:{}", claim.rsplit_once('-')?.0));
        (format!("apps/{}", outcome.pod), nomination.and_then(|it| it.node.or_else(|| pool(it.claim?))))
    };
    Ok(Decisions { snapshot, batch: of_batch(live)?.into_iter().map(site).collect(), ..Decisions::default() })
}

fn contradicts_itself(answer: &Answer) -> bool {
    answer
        .of_pod()
        .iter()
        .flat_map(|pod| &pod.pools)
        .flat_map(|pool| &pool.objections)
        .any(|objection| objection.contains("contradict each other"))
}

/// For a pod that contradicts itself, Karpenter may log nothing, and launch a node that the pod never gets.
fn gets_an_outcome(answer: &Answer) -> bool {
    prediction(answer) == Some(true)
        || (![Verdict::Ignored, Verdict::Unknown].contains(&answer.verdict) && !contradicts_itself(answer))
}

struct Outcome {
    pod: String,
    has_node: bool,
    /// Karpenter has found it a place, whether or not kube-scheduler agrees.
    is_served: bool,
    /// The first.
    nomination: Option<Nomination>,
    refusals: usize,
}

fn outcomes(live: &Live) -> Result<Vec<Outcome>> {
    let (log, mut nominations) =
        (live.log(), live.list("/api/v1/namespaces/apps/events?fieldSelector=reason=Nominated")?);
    nominations.sort_by_key(|event| text(event, "/metadata/name").to_owned());
    let refusals = Vec::from_iter(log.lines().filter(|line| line.contains("could not schedule pod")));
    let outcome = |pod: Value| {
        let (name, has_node) = (text(&pod, "/metadata/name"), pod["spec"]["nodeName"].is_string());
        let nominated = nominations.iter().find(|event| event["involvedObject"]["name"] == name);
        Outcome {
            pod: name.into(),
            has_node,
            is_served: has_node || nominated.is_some(),
            nomination: nominated.map(|event| Nomination::of_event(text(event, "/message"), Default::default())),
            refusals: refusals.iter().filter(|line| line.contains(&format!(r#""Pod":{{"name":"{name}""#))).count(),
        }
    };
    Ok(live.list(APPS)?.into_iter().map(outcome).collect())
}

fn sizes(live: &Live) -> Result<Vec<(String, String, String, i64)>> {
    let mut sizes = Vec::new();
    for claim in live.list(CLAIMS)?.iter().filter(|claim| claim["status"]["allocatable"].is_object()) {
        let label = |key: &str| claim["metadata"]["labels"][key].as_str().unwrap_or_default().to_owned();
        for resource in ["cpu", "memory", "ephemeral-storage", "pods"] {
            let amount = ParsedQuantity::try_from(text(claim, &format!("/status/allocatable/{resource}")))?;
            let thousandths = (amount.to_bytes_f64().context("a quantity is out of range")? * 1000.0).round() as i64;
            sizes.push((
                label("karpenter.sh/nodepool"),
                label("node.kubernetes.io/instance-type"),
                resource.into(),
                thousandths,
            ));
        }
    }
    Ok(sizes)
}
