//! Gives the money of each move to what held its nodes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use karpenter_consolidation::Step;
use karpenter_health_cluster::Subject;
use karpenter_health_fixes::Reader;

use super::{
    Holder, Kind,
    holds::{self, Hold},
    words::rounded,
};
use crate::{model::Context, why::shown};

type Key = (Kind, Subject);

struct Account<'a> {
    hold: Hold,
    /// How many nodes it holds, whether or not they would go.
    reach: usize,
    nodes: BTreeSet<&'a str>,
    saving: Option<f64>,
    needs_also: BTreeSet<Key>,
}

#[derive(Default)]
pub struct Ledger<'a> {
    accounts: BTreeMap<Key, Account<'a>>,
    /// A replacement has the holds of the nodes that it replaced.
    by_node: HashMap<&'a str, BTreeSet<Key>>,
    /// Those of the last move that had any. A move without one was made possible by that.
    latest: BTreeSet<Key>,
}

impl<'a> Ledger<'a> {
    pub fn hold(&mut self, node: &'a str, hold: Hold) {
        let key = (hold.kind, hold.subject.clone());
        let is_new = self.by_node.entry(node).or_default().insert(key.clone());
        let account =
            Account { hold, reach: 0, nodes: BTreeSet::new(), saving: Some(0.0), needs_also: BTreeSet::new() };
        self.accounts.entry(key).or_insert(account).reach += usize::from(is_new);
    }

    pub fn book(&mut self, cx: &Context, step: &Step<'a>) {
        step.levers.iter().for_each(|lever| self.hold(&step.nodes[0].node.name, holds::of_lever(cx, lever)));
        let of_nodes =
            Vec::from_iter(step.nodes.iter().map(|it| self.by_node.remove(it.node.name.as_str()).unwrap_or_default()));
        let all = BTreeSet::from_iter(of_nodes.iter().flatten().cloned());
        self.latest = if all.is_empty() { std::mem::take(&mut self.latest) } else { all };
        self.by_node.extend(step.launched.iter().map(|node| (node.name.as_str(), self.latest.clone())));
        for (node, own) in step.nodes.iter().zip(&of_nodes) {
            let keys = if own.is_empty() { &self.latest } else { own };
            let Some(first) = keys.iter().min_by_key(|key| self.accounts[*key].reach) else { continue };
            for key in keys {
                let Some(account) = self.accounts.get_mut(key) else { continue };
                account.nodes.extend(node.claim.map(|_| node.node.name.as_str()));
                if key == first {
                    account.saving =
                        account.saving.zip(step.saving).map(|(sum, saving)| sum + saving / step.nodes.len() as f64);
                    account.needs_also.extend(self.latest.iter().filter(|other| *other != first).cloned());
                }
            }
        }
    }

    /// Those whose lifting frees a node, the dearest first.
    pub fn ranked(self) -> Vec<Holder> {
        let holder = |Account { hold, nodes, saving, needs_also, .. }| Holder {
            kind: hold.kind,
            subject: shown(hold.subject),
            owner: hold.owner.map(shown),
            message: shown(hold.message),
            nodes: nodes.into_iter().map(shown).collect(),
            saving: saving.map(rounded),
            needs_also: BTreeSet::from_iter(needs_also.into_iter().map(|(_, subject)| shown(subject)))
                .into_iter()
                .collect(),
            fix: Reader::default().text(&hold.steps),
            steps: hold.steps,
        };
        let mut holders = Vec::from_iter(
            self.accounts.into_values().filter(|it| !it.nodes.is_empty() || it.saving != Some(0.0)).map(holder),
        );
        holders.sort_by(|a, b| {
            b.saving.unwrap_or(0.0).total_cmp(&a.saving.unwrap_or(0.0)).then(b.nodes.len().cmp(&a.nodes.len()))
        });
        holders
    }
}
