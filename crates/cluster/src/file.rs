//! The snapshot as a file to attach to a bug report.

use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;

use crate::{Fact, Snapshot, migration};

const FORMAT: &str = "karpenter-health-snapshot";
pub const FORMAT_VERSION: u64 = 2;
pub const MAX_SNAPSHOT_BYTES: usize = 512 << 20;
/// Ten times 2,000 workloads that wait beside 100 pools.
const MAX_PAIRS: usize = 2_000_000;
/// Three times as many as Kubernetes supports in one cluster.
const MAX_PODS: usize = 450_000;
const MAX_NODES: usize = 15_000;
/// A larger snapshot is not indented, which would make it four times as large. Nobody reads one by eye.
const MAX_INDENTED_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("it is larger than a snapshot can be (512 MiB)")]
    TooLarge,
    #[error("it is empty or cut short; copy it again, or take a new one with `karpenter-health snapshot`")]
    Cut,
    #[error("it is not a karpenter-health snapshot; for log text, use `diagnose --logs`")]
    Foreign,
    #[error("it has format version {0}, and this release reads up to {FORMAT_VERSION}; upgrade karpenter-health")]
    Newer(u64),
    #[error("it has more than {0} {1}, which no snapshot does")]
    TooMany(usize, &'static str),
    #[error("it is damaged")]
    Damaged(#[from] serde_json::Error),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File<S> {
    format: String,
    format_version: u64,
    snapshot: S,
}

type List = Fact<Vec<IgnoredAny>>;

/// The lists whose lengths decide the work and the memory. Their items take none here.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound = "P: DeserializeOwned + Default")]
struct Lists<P> {
    pools: List,
    classes: List,
    subnets: List,
    fleet: Fact<Nodes>,
    pending_pods: Fact<P>,
    placed_pods: Fact<P>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Nodes {
    claims: Vec<IgnoredAny>,
    nodes: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Groups {
    groups: Vec<(IgnoredAny, Group)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    pods: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "P: DeserializeOwned + Default")]
struct Halves<P> {
    kubernetes: Lists<P>,
    aws: Lists<P>,
}

/// An empty object takes three bytes in a file and hundreds in memory, so a file's size alone is no limit. `P` is the
/// format's shape of a list of pods.
fn ensure_within_limits<P: DeserializeOwned + Default>(
    bytes: &[u8],
    count: fn(&P) -> usize,
) -> Result<(), SnapshotError> {
    let Halves::<P> { kubernetes, aws } = serde_json::from_slice::<File<_>>(bytes)?.snapshot;
    let length = |list: &List| list.peek().map_or(0, Vec::len);
    let pods = [&kubernetes.pending_pods, &kubernetes.placed_pods].into_iter().filter_map(Fact::peek).map(count).sum();
    let nodes = kubernetes.fleet.peek().map_or(0, |fleet| fleet.claims.len().max(fleet.nodes.len()));
    let counts = [
        (length(&kubernetes.pools), 2_000, "NodePools"),
        (length(&kubernetes.classes), 1_000, "EC2NodeClasses"),
        (length(&aws.subnets), 2_000, "subnets"),
        (pods, MAX_PODS, "pods"),
        (nodes, MAX_NODES, "nodes"),
        (
            memchr::memchr2_iter(b'{', b'[', bytes).count(),
            600_000 + 60 * (pods + nodes),
            "objects and lists for its pods and nodes",
        ),
    ];
    let excess = counts.into_iter().find(|(count, most, _)| count > most);
    excess.map_or(Ok(()), |(_, most, what)| Err(SnapshotError::TooMany(most, what)))
}

impl Snapshot {
    pub fn to_json(&self) -> String {
        let file = File { format: FORMAT.into(), format_version: FORMAT_VERSION, snapshot: self };
        let compact = serde_json::to_string(&file).expect("a snapshot has only string keys");
        if compact.len() > MAX_INDENTED_BYTES {
            compact
        } else {
            serde_json::to_string_pretty(&file).unwrap_or(compact)
        }
    }

    pub fn from_json(bytes: &[u8]) -> Result<Self, SnapshotError> {
        if bytes.len() > MAX_SNAPSHOT_BYTES {
            return Err(SnapshotError::TooLarge);
        }
        // The header is read alone first, as a newer body need not fit these types.
        let header: File<Option<IgnoredAny>> = serde_json::from_slice(bytes).map_err(|error| {
            let ours = memchr::memmem::find(bytes, FORMAT.as_bytes()).is_some();
            match error {
                error if error.is_eof() => SnapshotError::Cut,
                error if ours => SnapshotError::Damaged(error),
                _ => SnapshotError::Foreign,
            }
        })?;
        if header.format != FORMAT {
            return Err(SnapshotError::Foreign);
        }
        if header.format_version > FORMAT_VERSION {
            return Err(SnapshotError::Newer(header.format_version));
        }
        if header.format_version < FORMAT_VERSION {
            // Format 1 is parsed untyped, so its pods earn it no further room.
            ensure_within_limits::<IgnoredAny>(bytes, |_| 0)?;
            return migration::from_format_1(serde_json::from_slice::<File<Value>>(bytes)?.snapshot)?
                .if_it_can_be_judged();
        }
        ensure_within_limits::<Groups>(bytes, |pods| pods.groups.iter().map(|(_, group)| group.pods.len()).sum())?;
        let mut snapshot = serde_json::from_slice::<File<Self>>(bytes)?.snapshot;
        // People rename the nodes before they share a snapshot.
        if let Fact::Present(fleet) = &mut snapshot.kubernetes.fleet {
            fleet.nodes.sort_by(|a, b| a.name.cmp(&b.name));
        }
        snapshot.if_it_can_be_judged()
    }

    /// Each waiting workload is held against each pool, so the two are limited together.
    fn if_it_can_be_judged(self) -> Result<Self, SnapshotError> {
        let pairs = self.kubernetes.waiting_pods().count() * self.kubernetes.pools.items().count();
        if pairs > MAX_PAIRS {
            Err(SnapshotError::TooMany(MAX_PAIRS, "pairs of a waiting workload and a NodePool"))
        } else {
            Ok(self)
        }
    }
}
