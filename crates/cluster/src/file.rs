//! The snapshot as a file to attach to a bug report.

use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{Fact, Snapshot, migration};

const FORMAT: &str = "karpenter-health-snapshot";
pub const FORMAT_VERSION: u64 = 1;
pub const MAX_SNAPSHOT_BYTES: usize = 64 << 20;
pub const MAX_PENDING_PODS: usize = 5_000;
/// A larger snapshot is not indented, which would make it four times as large. Nobody reads one by eye.
const MAX_INDENTED_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("it is larger than a snapshot can be (64 MiB)")]
    TooLarge,
    #[error("it is empty or cut short; copy it again, or take a new one with `karpenter-health snapshot`")]
    Cut,
    #[error("it is not a karpenter-health snapshot; for log text, use `diagnose --logs`")]
    Foreign,
    #[error("it has format version {0}, and this release reads up to {FORMAT_VERSION}; upgrade karpenter-health")]
    Newer(u64),
    #[error("it has more than {0} {1}, which no snapshot does")]
    TooMany(usize, &'static str),
    #[error("it is damaged: {0}")]
    Damaged(serde_json::Error),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File<S> {
    format: String,
    format_version: u64,
    snapshot: S,
}

type List = Fact<Vec<IgnoredAny>>;

/// The lists whose lengths multiply in the rules' work. Their items take no memory here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Lists {
    pools: List,
    classes: List,
    subnets: List,
    #[serde(rename = "pendingPods")]
    pending_pods: List,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Halves {
    kubernetes: Lists,
    aws: Lists,
}

/// An empty object takes three bytes in a file and hundreds in memory, so a file's size alone is no limit.
fn ensure_within_limits(bytes: &[u8]) -> Result<(), SnapshotError> {
    let Halves { kubernetes, aws } =
        serde_json::from_slice::<File<Halves>>(bytes).map_err(SnapshotError::Damaged)?.snapshot;
    let length = |list: &List| list.peek().map_or(0, Vec::len);
    let counts = [
        (length(&kubernetes.pools), 2_000, "NodePools"),
        (length(&kubernetes.classes), 1_000, "EC2NodeClasses"),
        (length(&kubernetes.pending_pods), MAX_PENDING_PODS, "kinds of waiting pod"),
        (length(&aws.subnets), 2_000, "subnets"),
        (memchr::memchr2_iter(b'{', b'[', bytes).count(), 600_000, "objects and lists"),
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
        ensure_within_limits(bytes)?;
        let mut snapshot = serde_json::from_slice::<File<Self>>(bytes).map_err(SnapshotError::Damaged)?.snapshot;
        migration::gather_refusals(&mut snapshot);
        Ok(snapshot)
    }
}
