//! Rendered from the last verdicts at each scrape, so that no series outlives what it describes.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use karpenter_health_api::{Confidence, EndingCause, Finding, KarpenterHealthStatus, Severity, Source};
use karpenter_health_diagnosis::Waiting;
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

#[derive(Default)]
pub struct Metrics {
    by_object: Mutex<BTreeMap<String, Checked>>,
    /// By pool and cause, since this replica began to lead.
    endings: Mutex<BTreeMap<(String, EndingCause), u64>>,
}

pub struct Checked {
    pub status: KarpenterHealthStatus,
    pub findings: Counted,
    /// By namespace and reason.
    pub waiting_pods: BTreeMap<(String, &'static str), u64>,
    pub is_suspended: bool,
    /// None while the object is suspended or stalled.
    pub sources_up: Option<Vec<(Source, bool)>>,
}

/// For each object. Errors come first.
const MAX_SUBJECTS: usize = 20;

/// Past these, the rest are counted together under an empty name.
const MAX_NAMESPACES: usize = 100;
const MAX_ENDING_SERIES: usize = 1000;

/// What the metrics need of the findings about the running release, of which there may be thousands.
#[derive(Default)]
pub struct Counted {
    firsts: Vec<Finding>,
    /// By reason, severity, confidence and whether they are ignored.
    by_kind: BTreeMap<(String, Severity, Confidence, bool), i64>,
    /// The pods or nodes that they are about, by reason.
    affected: BTreeMap<String, i64>,
}

impl Counted {
    pub fn of(findings: Vec<Finding>) -> Self {
        let mut counted = Self::default();
        for finding in findings.into_iter().filter(|finding| finding.target_version.is_none()) {
            let kind = (finding.reason.clone(), finding.severity, finding.confidence, finding.ignored);
            *counted.by_kind.entry(kind).or_default() += 1;
            if finding.ignored {
                continue;
            }
            if let Some(count) = finding.count {
                *counted.affected.entry(finding.reason.clone()).or_default() += i64::from(count);
            }
            if counted.firsts.len() < MAX_SUBJECTS {
                counted.firsts.push(finding);
            }
        }
        counted
    }
}

pub fn by_namespace(waiting: &[Waiting]) -> BTreeMap<(String, &'static str), u64> {
    let mut counts = BTreeMap::<_, u64>::new();
    waiting.iter().for_each(|it| *counts.entry((it.namespace(), it.reason)).or_default() += it.count);
    let (mut counts, mut bounded) = (Vec::from_iter(counts), BTreeMap::new());
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    for (rank, ((namespace, reason), count)) in counts.into_iter().enumerate() {
        *bounded.entry((if rank < MAX_NAMESPACES { namespace } else { "" }.into(), reason)).or_default() += count;
    }
    bounded
}

type Gauges = Family<Vec<(&'static str, String)>, Gauge>;

/// The encoder does not escape, and a reason may come from a status that somebody else wrote.
fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Vec<(&'static str, String)> {
    pairs.map(|(name, value)| (name, value.replace(['"', '\\', '\n'], "_"))).into()
}

impl Metrics {
    pub fn by_object(&self) -> MutexGuard<'_, BTreeMap<String, Checked>> {
        self.by_object.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn endings(&self) -> MutexGuard<'_, BTreeMap<(String, EndingCause), u64>> {
        self.endings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count_ending(&self, pool: &str, cause: EndingCause) {
        let (mut endings, key) = (self.endings(), (pool.to_owned(), cause));
        let has_room = endings.len() < MAX_ENDING_SERIES || endings.contains_key(&key);
        *endings.entry(if has_room { key } else { (String::new(), cause) }).or_default() += 1;
    }

    pub fn clear(&self) {
        self.by_object().clear();
        self.endings().clear();
    }

    pub fn render(&self) -> String {
        let mut registry = Registry::with_prefix("karpenter_health");
        let [build, karpenter, conditions, suspended, counts, subjects, affected, waiting, sources, checks] = [
            ("build_info", "1, with the operator's version"),
            ("karpenter_info", "1, with the version of the Karpenter that was found"),
            ("condition", "1 for the status that a condition has, and 0 for the other two"),
            ("suspended", "1 while spec.suspend is set"),
            ("finding", "The number of findings about the running release"),
            ("finding_info", "1 for each of the first findings that count, with its subject and its pools"),
            ("affected", "The number of pods or nodes that the findings of a reason are about"),
            ("waiting_pods", "The number of pods in a namespace that wait because of the findings of a reason"),
            ("source_up", "Whether every read of a source succeeded in the last check"),
            ("last_check_timestamp_seconds", "When the last check ended"),
        ]
        .map(|(name, help)| {
            let family = Gauges::default();
            registry.register(name, help, family.clone());
            family
        });
        build.get_or_create(&labels([("version", env!("CARGO_PKG_VERSION"))])).set(1);
        let endings = Family::<_, Counter>::default();
        for ((pool, cause), count) in self.endings().iter() {
            endings.get_or_create(&labels([("pool", pool), ("cause", &format!("{cause:?}"))])).inc_by(*count);
        }
        registry.register("node_endings", "The number of nodes that have ended", endings);
        let mut are_up: BTreeMap<Source, bool> = BTreeMap::new();
        for (name, Checked { status, findings, waiting_pods, is_suspended, sources_up }) in self.by_object().iter() {
            suspended.get_or_create(&labels([("name", name)])).set((*is_suspended).into());
            for (condition, state) in status
                .conditions
                .iter()
                .flat_map(|condition| ["True", "False", "Unknown"].map(|state| (condition, state)))
            {
                let labels = labels([("name", name), ("type", &condition.type_), ("status", state)]);
                conditions.get_or_create(&labels).set((condition.status == state).into());
            }
            let Some(sources_up) = sources_up else { continue };
            if let Some(version) = status.karpenter.as_ref().and_then(|karpenter| karpenter.version.as_ref()) {
                karpenter.get_or_create(&labels([("name", name), ("version", version)])).set(1);
            }
            for finding in &findings.firsts {
                let (severity, pools) = (format!("{:?}", finding.severity), finding.pools.join(","));
                let labels = labels([
                    ("name", name),
                    ("reason", &finding.reason),
                    ("severity", &severity),
                    ("subject", &finding.subject),
                    ("pools", &pools),
                ]);
                subjects.get_or_create(&labels).set(1);
            }
            for (reason, count) in &findings.affected {
                affected.get_or_create(&labels([("name", name), ("reason", reason)])).inc_by(*count);
            }
            for ((reason, severity, confidence, ignored), count) in &findings.by_kind {
                let labels = labels([
                    ("name", name),
                    ("reason", reason),
                    ("severity", &format!("{severity:?}")),
                    ("confidence", &format!("{confidence:?}")),
                    ("ignored", &ignored.to_string()),
                ]);
                counts.get_or_create(&labels).inc_by(*count);
            }
            for ((namespace, reason), count) in waiting_pods {
                waiting
                    .get_or_create(&labels([("name", name), ("namespace", namespace), ("reason", reason)]))
                    .set((*count).try_into().unwrap_or(i64::MAX));
            }
            sources_up.iter().for_each(|(source, is_up)| *are_up.entry(*source).or_insert(true) &= is_up);
            if let Some(time) = &status.last_check_time {
                checks.get_or_create(&labels([("name", name)])).set(time.0.as_second());
            }
        }
        for (source, is_up) in are_up {
            sources.get_or_create(&labels([("source", source.as_str())])).set(is_up.into());
        }
        let mut page = String::new();
        encode(&mut page, &registry).map_or_else(|_| String::new(), |()| page)
    }
}
