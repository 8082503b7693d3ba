//! `why node` and `savings` predict, and the real Karpenter then consolidates.

mod seeded;
mod speed;
mod whole;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, ensure};
use e2e::{
    World,
    live::{
        CLAIMS, Live, POOLS, condition,
        decisions::{Decisions, consolidation},
        items, text,
    },
    process, wait,
};
use fastrand::Rng;
use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::{
    savings::{Kind, savings},
    why::{Consolidation, Decision},
};
use seeded::{Cluster, OVERLAYS, PATIENCE, free_only, settle, stir};
use serde_json::{Value, json};
pub use whole::SMALL_TOTAL;

use super::{one_of, set};
use crate::{
    fault::start_healthy,
    figures::{self, Total},
    scenario::Scenario,
};

const PARTS: u64 = 5;
const CLUSTERS: u64 = 3;
const NODES_ASKED: usize = 8;
const CHANGES: usize = 6;
const MERGERS: usize = 2;
/// Karpenter looks every 10 seconds and validates for 15. A node that has just been promised a pod waits 20 more.
const QUIET_TIME: Duration = Duration::from_secs(55);

#[derive(Debug, Default)]
struct Figures {
    /// What Karpenter decided, as it was foretold.
    agreed: BTreeMap<Decision, usize>,
    unknown: Vec<String>,
    /// Nodes that were kept, and went after the change that was suggested.
    freed: usize,
    mergers: usize,

    wrong: Vec<String>,
}

pub const TOTAL: Total = Total {
    name: "compare-consolidation",
    parts: PARTS,
    is_met: |count| {
        let decided = ["Delete", "Replace", "Keep"].map(count);
        let nodes = decided.iter().sum::<usize>() + count("Unknown");
        let is_varied = decided.iter().all(|count| 4 * count >= nodes);
        nodes >= 120 && is_varied && 20 * count("Unknown") <= nodes && count("freed") >= 10 && count("mergers") >= 10
    },
};

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let wide = healthy.clone().with(|world| world.account.launches.wide_catalogue = true);
    let in_parts = |name: &'static str, play: fn(&mut Live, &mut Rng, &str) -> Result<()>| {
        let wide = &wide;
        (0..PARTS).map(move |part| {
            let gates = if part % 2 == 0 { "SpotToSpotConsolidation=true" } else { "NodeOverlay=true" };
            let name = format!("{name}-{part}");
            Scenario::new(&name.clone(), wide.clone().with(set("FEATURE_GATES", gates)), move |live| {
                start(live)?;
                if part == 1 {
                    make_compute_dear(live)?;
                }
                let release = live.rig.world().controller.version.bytes().map(u64::from).sum::<u64>();
                play(live, &mut Rng::with_seed(release * PARTS + part), &name)
            })
        })
    };
    let speed = Scenario { is_heavy: true, ..Scenario::new("consolidation-speed", wide.clone(), speed::compare) };
    // Only this release is built optimized, which a large cluster needs.
    let large =
        in_parts("compare-savings-large", whole::compare_large).filter(|_| healthy.controller.version == "1.15.0");
    let small = in_parts(SMALL_TOTAL.name, whole::compare_small);
    in_parts(TOTAL.name, compare).chain(large).chain(small).chain([speed]).collect()
}

fn start(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    live.operator = None;
    live.rig.cluster.delete(&format!("{POOLS}/default")).map(drop)
}

fn make_compute_dear(live: &Live) -> Result<()> {
    let spec =
        json!({"requirements": [one_of("karpenter.k8s.aws/instance-category", &["c"])], "priceAdjustment": "+40%"});
    let overlay = json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "dear"}, "spec": spec});
    live.rig.cluster.post(OVERLAYS, &overlay).map(drop)
}

fn compare(live: &mut Live, random: &mut Rng, name: &str) -> Result<()> {
    let mut found = Figures::default();
    let outcome = (0..CLUSTERS).try_for_each(|number| {
        let recording =
            format!("{}-{}-{number}", live.rig.world().controller.version, name.trim_start_matches("compare-"));
        let mut cluster = Cluster::launch(live, random, &format!("c{number}"), 13)?;
        one_by_one(live, &mut cluster, random, &recording, &mut found)?;
        merge(live, &cluster, random, &mut found)?;
        cluster.remove(live)
    });
    figures::keep(live, &format!("{name}.txt"), format!("{found:#?}\n"))?;
    outcome?;
    ensure!(found.wrong.is_empty(), "{found:#?}");
    let agreed = |decision| found.agreed.get(&decision).copied().unwrap_or(0);
    let counts = [
        ("Delete", agreed(Decision::Delete)),
        ("Replace", agreed(Decision::Replace)),
        ("Keep", agreed(Decision::Keep)),
        ("Unknown", found.unknown.len()),
        ("freed", found.freed),
        ("mergers", found.mergers),
    ];
    figures::keep_counts(live, name, &counts)
}

fn snapshot(live: &Live) -> Result<Snapshot> {
    wait::until("a whole snapshot", || {
        let snapshot = Snapshot::from_json(process::run(live.rig.product()?.arg("snapshot"))?.success()?.as_bytes())?;
        ensure!(savings(&snapshot, &[]).cost.is_some(), "{:?}", savings(&snapshot, &[]).unknown);
        Ok(snapshot)
    })
}

/// The pins are the rig's own, and would leave a pool that is `Balanced` in doubt. So a timer stands for each.
fn without_pins(pinned: &Snapshot, free: &BTreeSet<String>) -> Snapshot {
    let (mut snapshot, later) = (pinned.clone(), pinned.taken_at + Duration::from_hours(1));
    let fleet = karpenter_health_fixture::EditFact::edit(&mut snapshot.kubernetes.fleet);
    fleet.nodes.iter_mut().for_each(|node| node.do_not_disrupt = false);
    for claim in fleet.claims.iter_mut().filter(|claim| claim.node.as_ref().is_none_or(|node| !free.contains(node))) {
        (claim.is_consolidatable, claim.last_pod_event) = (false, Some(later));
    }
    snapshot
}

fn node_names(snapshot: &Snapshot) -> Vec<String> {
    snapshot
        .kubernetes
        .fleet
        .peek()
        .into_iter()
        .flat_map(|fleet| &fleet.claims)
        .filter_map(|claim| claim.node.clone())
        .collect()
}

/// Draws a node at random. Unless that is Unknown, it asks in its place about one whose decision has been the rarest so far.
fn one_by_one(
    live: &mut Live,
    cluster: &mut Cluster,
    random: &mut Rng,
    name: &str,
    figures: &mut Figures,
) -> Result<()> {
    let mut asked = BTreeSet::new();
    while asked.len() < NODES_ASKED || figures.freed < CHANGES {
        free_only(live, |_| false)?;
        let snapshot = without_pins(&snapshot(live)?, &BTreeSet::new());
        let mut nodes = node_names(&snapshot);
        nodes.retain(|node| !asked.contains(node));
        random.shuffle(&mut nodes);
        let foretold =
            nodes.into_iter().map(|node| Ok((consolidation(&snapshot, &node)?, node))).collect::<Result<Vec<_>>>()?;
        let drew_an_unknown = foretold.first().is_some_and(|(it, _)| it.decision == Decision::Unknown);
        let rarity = |(it, _): &(Consolidation, String)| {
            (
                (it.decision == Decision::Unknown) != drew_an_unknown,
                figures.agreed.get(&it.decision).copied(),
                it.changes.is_empty(),
            )
        };
        let can_change =
            |it: &Consolidation| !it.changes.is_empty() && it.changes.iter().all(|it| it.kind != Kind::Gate);
        let wanted = foretold.into_iter().filter(|(it, _)| asked.len() < NODES_ASKED || can_change(it));
        let Some((foretold, node)) = wanted.min_by_key(rarity) else { break };
        let (real, _) = let_karpenter_decide(live, cluster, &BTreeSet::from([node.clone()]), true)?;
        let is_wrong = foretold.decision != real && foretold.decision != Decision::Unknown;
        match foretold.decision {
            Decision::Unknown => figures.unknown.push(foretold.because.clone()),
            _ if is_wrong => figures.wrong.push(format!("Karpenter decided {real:?} for {node}: {foretold:?}")),
            _ => *figures.agreed.entry(real).or_default() += 1,
        }
        if std::env::var_os("RECORD").is_some() && (is_wrong || (asked.len() < 3 && name.ends_with("-0"))) {
            let decisions =
                Decisions { snapshot, consolidation: [(node.clone(), real)].into(), ..Decisions::default() };
            decisions.record(&format!("{name}-{}", asked.len()))?;
        }

        if real == Decision::Keep && can_change(&foretold) && figures.freed < CHANGES {
            follow_the_advice(live, cluster, &node, &foretold, figures)?;
        }
        asked.insert(node);
    }
    Ok(())
}

fn follow_the_advice(
    live: &mut Live,
    cluster: &mut Cluster,
    node: &str,
    advice: &Consolidation,
    figures: &mut Figures,
) -> Result<()> {
    for change in &advice.changes {
        ensure!(cluster.make(live, change)?, "the rig cannot make {change:?}");
    }
    settle(live)?;
    match let_karpenter_decide(live, cluster, &BTreeSet::from([node.to_owned()]), false)? {
        (Decision::Keep, _) => figures.wrong.push(format!("{node} stayed after the change: {advice:?}")),
        _ => figures.freed += 1,
    }
    Ok(())
}

/// Frees a few nodes of which a move of several is foretold.
fn merge(live: &mut Live, cluster: &Cluster, random: &mut Rng, figures: &mut Figures) -> Result<()> {
    while figures.mergers < MERGERS {
        wait_for_the_timers(live)?;
        // Karpenter leaves a node alone for 20 seconds after it has promised it a pod, which would change a set of several.
        std::thread::sleep(Duration::from_secs(22));
        let pinned = snapshot(live)?;
        let mut nodes = node_names(&pinned);
        let mut attempt = || {
            random.shuffle(&mut nodes);
            let free = BTreeSet::from_iter(nodes.iter().take(random.usize(2..=5)).cloned());
            let snapshot = without_pins(&pinned, &free);
            let answers = free.iter().map(|node| consolidation(&snapshot, node).ok()).collect::<Option<Vec<_>>>()?;
            // An empty node would go first, and by itself.
            let has_an_empty_one = answers.iter().any(|it| it.decision == Decision::Delete && it.placements.is_empty());
            Some((answers.into_iter().find_map(|it| it.together).filter(|_| !has_an_empty_one)?, free))
        };
        let Some((foretold, free)) = (0..40).find_map(|_| attempt()) else { return Ok(()) };
        let real = let_karpenter_decide(live, cluster, &free, false)?;
        if real != (foretold.decision, foretold.nodes.iter().cloned().collect()) {
            figures::keep(live, "wrong-merger.json", without_pins(&pinned, &free).to_json())?;
            figures.wrong.push(format!("Of {free:?} Karpenter decided {real:?}, not {foretold:?}"));
            return Ok(());
        }
        figures.mergers += 1;
    }
    Ok(())
}

/// Each of Karpenter's decisions after this place in its log, with the nodes that it takes.
fn moves_since(live: &Live, place: usize) -> Vec<(Decision, BTreeSet<String>)> {
    let log = live.log();
    let lines = log[place..]
        .lines()
        .filter(|line| line.contains("disrupting node(s)"))
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let decision = |line: &Value| if line["decision"] == "replace" { Decision::Replace } else { Decision::Delete };
    lines
        .map(|line| {
            (
                decision(&line),
                items(&line, "/disrupted-nodes").iter().map(|it| text(it, "/Node/name").to_owned()).collect(),
            )
        })
        .collect()
}

fn has_moved(live: &Live, place: usize) -> bool {
    !moves_since(live, place).is_empty()
}

/// Every node is pinned meanwhile, and stays so.
fn wait_for_the_timers(live: &mut Live) -> Result<()> {
    free_only(live, |_| false)?;
    let is_consolidatable = |claim: &Value| condition(claim, "Consolidatable")["status"] == "True";
    live.reach("the timers to pass", |live| Ok(live.list(CLAIMS)?.iter().all(is_consolidatable)))
}

/// With `trusts_events`, an Event says that a node is kept. Karpenter does not repeat one, so otherwise only silence does.
fn let_karpenter_decide(
    live: &mut Live,
    cluster: &Cluster,
    free: &BTreeSet<String>,
    trusts_events: bool,
) -> Result<(Decision, BTreeSet<String>)> {
    wait_for_the_timers(live)?;
    let (place, events) =
        (live.log().len(), "/api/v1/namespaces/default/events?fieldSelector=reason%3DUnconsolidatable");
    let is_refused = |live: &Live| {
        anyhow::Ok(live.list(events)?.iter().any(|event| free.contains(text(event, "/involvedObject/name"))))
    };
    let trusts_events = trusts_events && !is_refused(live)?;
    // A pool is unready for a moment after an edit, and Karpenter would decide without it. So the nodes are freed last.
    cluster.set_budgets(live, "100%")?;
    let is_current = |pool: &Value| {
        e2e::live::is_ready(pool) && condition(pool, "Ready")["observedGeneration"] == pool["metadata"]["generation"]
    };
    live.reach("the pools to be ready", |live| Ok(live.list(POOLS)?.iter().all(is_current)))?;
    if free.len() > 1 {
        // A pass that is under way would see only some of them, or be past its search for several.
        let passes = speed::evaluations(live, "count")?;
        live.reach("a pass to end", |live| Ok(speed::evaluations(live, "count")? > passes))?;
    }
    free_only(live, |node| free.contains(node))?;
    live.comes_within(QUIET_TIME, |live| {
        // Each look at the Events has the API server read them all.
        std::thread::sleep(Duration::from_secs(if trusts_events { 2 } else { 0 }));
        stir(live, cluster)?;
        Ok(has_moved(live, place) || (trusts_events && is_refused(live)?))
    })?;
    cluster.set_budgets(live, "0")?;
    let (decision, nodes) = moves_since(live, place).into_iter().next().unwrap_or((Decision::Keep, BTreeSet::new()));
    live.reach_within(PATIENCE, "the nodes to go", |live| {
        Ok(live.list(CLAIMS)?.iter().all(|claim| !nodes.contains(text(claim, "/status/nodeName"))))
    })?;
    settle(live).map(|()| (decision, nodes))
}
