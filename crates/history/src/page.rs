//! The record as it is stored: numbered pages of endings, and a roster of the nodes that have not ended.

use jiff::Timestamp;
use karpenter_health_api::{Ending, KarpenterHistorySpec};
use karpenter_health_cluster::text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

pub const ROSTER: &str = "nodes";
const FORMAT: i32 = 1;

/// One object of the record, as it was listed.
pub struct Stored {
    pub name: String,
    pub created: Timestamp,
    pub version: String,
    pub spec: KarpenterHistorySpec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Page {
    /// It holds what was recorded from this time until the next page's.
    pub from: Timestamp,
    pub endings: Vec<Ending>,
    pub gaps: Vec<Gap>,
}

/// A span of which the record may lack endings, or their causes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub from: Timestamp,
    pub to: Timestamp,
    pub why: String,
}

/// A claim that has not ended yet. It is how a later operator knows what it has missed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub claim: String,
    pub node: Option<String>,
    pub pool: String,
    pub created: Timestamp,
}

pub fn page_name(number: u64) -> String {
    format!("endings-{number:08}")
}

impl Stored {
    pub fn page_number(&self) -> Option<u64> {
        self.name
            .strip_prefix("endings-")?
            .parse()
            .ok()
            .filter(|number| *number < 99_999_999 && page_name(*number) == self.name)
    }
}

fn digest(content: &str) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn seal(content: &impl Serialize) -> KarpenterHistorySpec {
    let content = serde_json::to_string(content).expect("the record has only string keys");
    KarpenterHistorySpec { format: FORMAT, digest: digest(&content), content }
}

/// None if it was edited, cannot be parsed, or is of a later format.
pub fn open<T: DeserializeOwned>(spec: &KarpenterHistorySpec) -> Option<T> {
    (spec.format == FORMAT && spec.digest == digest(&spec.content)).then(|| serde_json::from_str(&spec.content).ok())?
}

/// The pages, put together.
#[derive(Debug, Default)]
pub struct Record {
    pub endings: Vec<Ending>,
    pub gaps: Vec<Gap>,
    /// None while there is no page.
    pub whole_since: Option<Timestamp>,
    /// The number of the last page, and when its span began if it could not be read.
    last: Option<(u64, Option<Timestamp>)>,
    last_seen: Timestamp,
}

impl Record {
    /// The objects come in the order of their names.
    pub fn add(&mut self, stored: &Stored) {
        let Some(number) = stored.page_number() else { return };
        let page = open::<Page>(&stored.spec);
        let from = page.as_ref().map_or(stored.created, |page| page.from);
        self.close(from);
        if self.last.is_some_and(|(last, _)| last + 1 < number) {
            self.gaps.push(Gap {
                from: self.last_seen.min(from),
                to: from,
                why: "A page of the record was deleted".into(),
            });
        }
        (self.last, self.last_seen) = (Some((number, page.is_none().then_some(from))), from);
        self.whole_since.get_or_insert(from);
        for mut ending in page.iter().flat_map(|page| page.endings.iter().cloned()) {
            self.last_seen = self.last_seen.max(ending.at.0);
            make_fit_to_show(&mut ending);
            self.endings.push(ending);
        }
        self.gaps.extend(
            page.into_iter().flat_map(|page| page.gaps).map(|gap| Gap { why: text::plain(&gap.why, 200), ..gap }),
        );
    }

    /// Ends the span of the last page, which matters if that could not be read.
    pub fn close(&mut self, to: Timestamp) {
        if let Some((number, unread)) = &mut self.last
            && let Some(from) = unread.take()
        {
            let why = format!("KarpenterHistory {} was edited or cannot be read", page_name(*number));
            self.gaps.push(Gap { from, to, why });
        }
    }
}

/// Whoever may write a page may also seal it.
fn make_fit_to_show(Ending { message, drift, node, pool, workloads, pods, .. }: &mut Ending) {
    let of_node =
        [&mut node.name, &mut node.claim, &mut node.instance_type, &mut node.capacity_type, &mut node.zone, drift];
    for words in of_node.into_iter().flatten().chain([message, pool]).chain(workloads).chain(pods) {
        if !words.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
            *words = text::one_line(words);
        }
    }
}
