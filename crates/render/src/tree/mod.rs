//! Every object that one side of the change would apply, and who applies it.

mod built;
mod walk;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

pub use built::Built;
use karpenter_health_change::{Id, Manifest, Proposal};

use crate::{
    folder::{Entry, Folder},
    kustomization::Kustomization,
    objects::{ById, referred_to},
    renderer::Renderer,
};

/// A ConfigMap of variables may itself have variables, from another.
const MAX_ROUNDS: usize = 4;

#[derive(Default)]
pub struct Tree {
    pub items: Vec<Item>,
    /// The Flux Kustomizations whose folders were built.
    pub followed: BTreeMap<Id, Kustomization>,
    /// Those whose whole output the input claims to be, by its labels.
    pub labelled: BTreeSet<Id>,
    pub failures: Vec<Failure>,
    pub other_files: Vec<(String, serde_json::Value)>,
    /// The charts that lie in the input, each with its repository.
    pub charts: Vec<(Folder, PathBuf)>,
    pub repositories: Vec<Folder>,
    /// The ConfigMaps, Secrets and sources among the items.
    pub referred_to: ById<Manifest>,
    /// The files and folders that Flux does not apply to this cluster.
    pub unapplied: usize,
}

pub struct Item {
    pub manifest: Manifest,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Flux(Id),
    /// A file or folder that no known Kustomization applies, by its name in the repository.
    Path(String),
    /// A file that the user has named.
    Given,
}

/// Some or all of an origin's objects are not known.
#[derive(Clone, PartialEq)]
pub struct Failure {
    pub origin: Origin,
    pub why: String,
    pub may_bear: bool,
    /// It only lacks remote resources.
    pub is_remote: bool,
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Flux(id) => id.fmt(f),
            Self::Path(name) if name != "." => f.write_str(name),
            _ => f.write_str("The input"),
        }
    }
}

impl Tree {
    pub fn grow(renderer: &Renderer, folders: &[(Folder, Vec<Entry>)], given: Vec<Manifest>) -> Self {
        // Variables may come from a ConfigMap that is built only later, so it walks again until those are settled.
        let mut known = referred_to(given.iter());
        for round in 1.. {
            let (mut tree, has_asked) = walk::walk(renderer, folders, &given, &known);
            tree.referred_to = referred_to(tree.items.iter().map(|item| &item.manifest));
            if !has_asked || tree.referred_to == known || round == MAX_ROUNDS {
                return tree;
            }
            known = tree.referred_to;
        }
        unreachable!("the last round returns")
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
            && self.failures.is_empty()
            && self.charts.is_empty()
            && self.followed.is_empty()
            && self.unapplied == 0
    }

    /// Accounts for all that is not an object to be judged, and takes out the Kustomizations that were followed.
    pub fn report(&mut self, renderer: &Renderer, base: Option<&Self>, proposal: &mut Proposal) {
        let outcome = &mut proposal.so_far;
        for failure in &self.failures {
            let is_as_before = failure.is_remote && base.is_some_and(|base| base.failures.contains(failure));
            if failure.may_bear && !is_as_before {
                outcome.leave_unjudged(
                    &failure.origin,
                    &format!("{} could not be judged: {}", failure.origin, failure.why),
                );
            } else {
                outcome.passed_over += 1;
            }
        }
        let count = self.items.len();
        self.items
            .retain(|item| Kustomization::of(&item.manifest.body).is_none_or(|it| !self.followed.contains_key(&it.id)));
        let is_new = |file: &(String, serde_json::Value)| base.is_none_or(|base| !base.other_files.contains(file));
        proposal.other_files.extend(self.other_files.extract_if(.., |file| is_new(file)));
        outcome.passed_over += count - self.items.len() + self.other_files.len() + self.unapplied;
        self.doubt_variables_of_others(renderer, proposal);
    }

    /// A Kustomization whose folder is not in the input takes up new variables all the same.
    fn doubt_variables_of_others(&self, renderer: &Renderer, proposal: &mut Proposal) {
        let is_elsewhere =
            |flux: &&Kustomization| !self.followed.contains_key(&flux.id) && !self.labelled.contains(&flux.id);
        let has_karpenters = |flux: &&Kustomization| flux.inventory.iter().any(|(id, _)| renderer.is_karpenters(id));
        for flux in renderer.kustomizations.iter().filter(is_elsewhere).filter(has_karpenters) {
            for source in flux.spec.post_build.iter().flat_map(|it| &it.substitute_from) {
                let id = source.id("v1", &flux.id.namespace);
                let is_new =
                    |new: &&Manifest| renderer.live.get(&id).peek().is_none_or(|old| old["data"] != new.body["data"]);
                if self.referred_to.all(&id).iter().any(is_new) {
                    let why = format!(
                        "{id} gives variables to {}, which applies Karpenter's objects; give its folder too",
                        flux.id
                    );
                    proposal.so_far.leave_unjudged(&id, &why);
                }
            }
        }
    }
}
