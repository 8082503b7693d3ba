//! Decides the operator's next write to the record. It holds only the last page, and remembers the rest by name.

use std::{
    collections::{HashSet, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
};

use jiff::{SignedDuration, Timestamp};
use karpenter_health_api::{Ending, KarpenterHistorySpec};

use crate::page::{Gap, Known, Page, ROSTER, Stored, open, page_name, seal};

const KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);
const MAX_BYTES: usize = 8 << 20;
const MAX_PAGE_BYTES: usize = 256 << 10;
/// A page goes whole, so this is by how much an ending may outstay its week.
const PAGE_TIME: SignedDuration = SignedDuration::from_hours(6);
/// These take about 1.2 MB, and an object may have 1.5.
const MAX_ROSTER: usize = 8000;
/// While endings keep coming, the roster gets one write in this many.
const ROSTER_TURN: u32 = 6;

#[derive(Debug)]
pub enum Write {
    /// `version` is the object's last, or None for a new one. So a second writer is refused, and doubles nothing.
    Put {
        name: String,
        version: Option<String>,
        spec: KarpenterHistorySpec,
    },
    Delete {
        name: String,
    },
}

struct Shelved {
    number: u64,
    from: Timestamp,
    bytes: usize,
    /// Those of its claims.
    keys: HashSet<u64>,
}

#[derive(Default)]
pub struct Journal {
    pages: VecDeque<Shelved>,
    /// The last page, with its version, unless it could not be read.
    last: Option<(Page, String)>,
    roster: Vec<Known>,
    roster_version: Option<String>,
    roster_bytes: usize,
    waiting: VecDeque<Ending>,
    waiting_gaps: Vec<Gap>,
    writes_since_roster: u32,
}

fn key(claim: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    claim.hash(&mut hasher);
    hasher.finish()
}

fn key_of(ending: &Ending) -> u64 {
    key(ending.node.claim.as_deref().unwrap_or_default())
}

/// Quotes are escaped once more in the object.
fn stored_bytes(content: &str) -> usize {
    content.len() + content.matches(['"', '\\']).count() + 1024
}

impl Journal {
    /// Forgets what is stored, so that it can be read again. What waits to be written stays.
    pub fn begin_reading(&mut self) {
        let (waiting, waiting_gaps) = (std::mem::take(&mut self.waiting), std::mem::take(&mut self.waiting_gaps));
        *self = Self { waiting, waiting_gaps, ..Self::default() };
    }

    /// Takes in an object that was listed, in the order of their names, or that was just written. Gives a page's endings.
    pub fn read(&mut self, stored: Stored) -> &[Ending] {
        let bytes = stored_bytes(&stored.spec.content);
        if stored.name == ROSTER {
            (self.roster, self.roster_bytes) = (open(&stored.spec).unwrap_or_default(), bytes);
            (self.roster_version, self.writes_since_roster) = (Some(stored.version), 0);
            return &[];
        }
        let Some(number) = stored.page_number() else { return &[] };
        let page = open::<Page>(&stored.spec);
        let keys = HashSet::from_iter(page.iter().flat_map(|page| &page.endings).map(key_of));
        self.waiting.retain(|ending| !keys.contains(&key_of(ending)));
        self.waiting_gaps.retain(|gap| page.as_ref().is_none_or(|page| !page.gaps.contains(gap)));
        self.pages.retain(|known| known.number != number);
        self.pages.push_back(Shelved {
            number,
            from: page.as_ref().map_or(stored.created, |page| page.from),
            bytes,
            keys,
        });
        self.last = page.map(|page| (page, stored.version));
        self.writes_since_roster += 1;
        self.last.as_ref().map_or(&[], |(page, _)| &page.endings)
    }

    pub fn forget(&mut self, name: &str) {
        self.pages.retain(|page| page_name(page.number) != name);
    }

    pub fn has(&self, claim: &str) -> bool {
        self.pages.iter().any(|page| page.keys.contains(&key(claim)))
            || self.waiting.iter().any(|it| it.node.claim.as_deref() == Some(claim))
    }

    /// The claims that had not ended when the roster was last written.
    pub fn roster(&self) -> &[Known] {
        &self.roster
    }

    /// The latest time at which an operator is known to have been recording.
    pub fn last_sign_of_life(&self) -> Option<Timestamp> {
        let of_page = self
            .last
            .iter()
            .flat_map(|(page, _)| page.endings.iter().map(|it| it.at.0).chain(page.gaps.iter().map(|it| it.to)));
        of_page.chain(self.pages.back().map(|page| page.from)).max()
    }

    /// Returns whether it is new.
    pub fn add(&mut self, ending: Ending) -> bool {
        let is_new = !self.has(ending.node.claim.as_deref().unwrap_or_default());
        self.waiting.extend(is_new.then_some(ending));
        is_new
    }

    pub fn add_gap(&mut self, gap: Gap) {
        self.waiting_gaps.push(gap);
    }

    /// For a store that cannot be written, so that what waits takes no more than this many endings' memory.
    pub fn shed(&mut self, most: usize, now: Timestamp) {
        let excess = self.waiting.len().saturating_sub(most);
        let Some(from) = self.waiting.drain(..excess).map(|ending| ending.at.0).min() else { return };
        let why = "The record could not be written";
        match self.waiting_gaps.last_mut().filter(|gap| gap.why == why) {
            Some(gap) => gap.to = now,
            None => self.add_gap(Gap { from, to: now, why: why.into() }),
        }
    }

    /// `alive` gives the claims whose ending is not known yet, in the order of their names.
    pub fn next_write(&self, alive: impl FnOnce() -> Vec<Known>, now: Timestamp) -> Option<Write> {
        let page = (self.pages.is_empty() || !self.waiting.is_empty() || !self.waiting_gaps.is_empty())
            .then(|| self.next_page(now));
        let bytes = self.roster_bytes + self.pages.iter().map(|page| page.bytes).sum::<usize>();
        let is_old = self.pages.get(1).is_some_and(|next| now.duration_since(next.from) > KEPT);
        if self.pages.len() > 1 && (is_old || bytes + MAX_PAGE_BYTES > MAX_BYTES) {
            return Some(Write::Delete { name: page_name(self.pages[0].number) });
        }
        if page.is_some() && (self.writes_since_roster < ROSTER_TURN || self.pages.is_empty()) {
            return page;
        }
        let mut roster = alive();
        // A claim leaves the roster only once its ending is stored.
        let waiting = HashSet::<_>::from_iter(self.waiting.iter().map(key_of));
        roster.extend(self.roster.iter().filter(|known| waiting.contains(&key(&known.claim))).cloned());
        roster.truncate(MAX_ROSTER);
        let is_stale = roster != self.roster;
        is_stale
            .then(|| Write::Put { name: ROSTER.into(), version: self.roster_version.clone(), spec: seal(&roster) })
            .or(page)
    }

    fn next_page(&self, now: Timestamp) -> Write {
        let size = |ending: &Ending| serde_json::to_string(ending).map_or(0, |json| stored_bytes(&json) - 1023);
        let (number, used) = self.pages.back().map_or((0, 0), |page| (page.number, page.bytes));
        let has_room = used + self.waiting.front().map_or(0, size) < MAX_PAGE_BYTES;
        let (number, mut page, version, mut used) = match &self.last {
            Some((page, version)) if has_room && now.duration_since(page.from) < PAGE_TIME => {
                (number, page.clone(), Some(version.clone()), used)
            }
            _ => (number + 1, Page { from: now, ..Page::default() }, None, 0),
        };
        let fits = |ending: &&Ending| {
            let before = used;
            used += size(ending);
            used < MAX_PAGE_BYTES || before == 0
        };
        page.endings.extend(self.waiting.iter().take_while(fits).cloned());
        page.gaps.extend(self.waiting_gaps.iter().cloned());
        Write::Put { name: page_name(number), version, spec: seal(&page) }
    }
}
