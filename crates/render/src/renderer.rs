//! From the input to a proposal: build each side, see what goes, and render the releases that changed.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    path::Path,
    rc::Rc,
};

use anyhow::{Result, ensure};
use karpenter_health_change::{Concerns, Fate, Manifest, Parser, Proposal, names_karpenter, unfilled};
use karpenter_health_cluster::Snapshot;
use serde_json::Value;

use crate::{
    Attempt, Cluster, Input, Options,
    cluster::Live,
    deletions, file,
    input::NOTHING,
    kustomization::{self, Kustomization},
    objects::{ById, is_referred_to},
    release::{self, StandIn},
    scratch::Sweeper,
    tool::Tools,
    tree::{Built, Tree},
};

const TOO_MUCH: &str = "the input is over its limit of 128 MiB";

/// What every step of one rendering shares.
pub struct Renderer<'a> {
    pub snapshot: &'a Snapshot,
    pub concerns: Concerns,
    pub live: Live<'a>,
    /// The cluster's Flux Kustomizations. There is none if they cannot be read.
    pub kustomizations: Vec<Kustomization>,
    pub options: &'a Options,
    pub charts: &'a [StandIn],
    pub tools: Tools,
    pub sweeper: Sweeper,
    /// Each folder is built once with the same additions.
    pub builds: RefCell<HashMap<String, Rc<Built>>>,
    parser: RefCell<Parser>,
    room: Cell<Option<usize>>,
}

pub fn render(mut input: Input, snapshot: &Snapshot, cluster: &dyn Cluster) -> Result<Proposal> {
    let mut proposal = std::mem::take(&mut input.proposed.given);
    let given = std::mem::take(&mut proposal.manifests);
    let live = Live::new(cluster);
    let has_objects = !given.is_empty() || !input.proposed.folders.is_empty();
    let like = karpenter_health_change::Id::new(kustomization::API, "Kustomization", "", "");
    let listed = if has_objects { live.list(&like) } else { Vec::new() };
    let renderer = Renderer {
        snapshot,
        concerns: Concerns::of(snapshot),
        kustomizations: listed.iter().filter_map(Kustomization::of).collect(),
        live,
        options: &input.options,
        charts: &input.charts,
        tools: Tools::on(input.options.tool_path.clone()),
        sweeper: Sweeper::default(),
        builds: RefCell::default(),
        parser: proposal.parser.clone().into(),
        room: Some(input.room).into(),
    };
    let mut tree = Tree::grow(&renderer, &input.proposed.folders, given);
    let base = input.base.as_ref().map(|base| Tree::grow(&renderer, &base.folders, base.given.manifests.clone()));
    ensure!(renderer.room.get().is_some(), TOO_MUCH);
    ensure!(!proposal.is_empty() || !tree.is_empty() || base.as_ref().is_some_and(|base| !base.is_empty()), NOTHING);

    let deleted = deletions::find(&renderer, &mut tree, base.as_ref(), &mut proposal.so_far);
    tree.report(&renderer, base.as_ref(), &mut proposal);
    proposal.manifests = tree.items.drain(..).map(|item| item.manifest).chain(deleted).collect();
    mark_unchanged(&renderer, base.as_ref(), &mut proposal);
    release::render_all(&renderer, &tree, base.as_ref(), &mut proposal);
    Ok(proposal)
}

fn mark_unchanged(renderer: &Renderer, base: Option<&Tree>, proposal: &mut Proposal) {
    let former =
        ById::from_iter(base.iter().flat_map(|base| &base.items).map(|item| (item.manifest.id(), &item.manifest)));
    let is_the_same = |manifest: &Manifest| {
        let of_the_cluster =
            |new: Kustomization| renderer.kustomizations.iter().any(|old| (&old.id, &old.spec) == (&new.id, &new.spec));
        let namesakes = former.all(&manifest.id());
        match base {
            _ if manifest.fate == Fate::Deleted => false,
            Some(_) => namesakes.iter().any(|old| old.body == manifest.body),
            None => Kustomization::of(&manifest.body).is_some_and(of_the_cluster),
        }
    };
    // An object with an unknown variable is unchanged only if nothing that could give the variable has changed.
    let may_give_variables =
        |manifest: &&Manifest| is_referred_to(&manifest.id()) || kustomization::is_one(&manifest.id());
    let are_variables_the_same = proposal.manifests.iter().filter(may_give_variables).all(is_the_same);
    let count = proposal.manifests.len();
    proposal.manifests.retain_mut(|manifest| {
        if !is_the_same(manifest) {
            return true;
        }
        let is_whole = manifest.fate == Fate::Applied && unfilled(&manifest.body).is_none();
        if is_whole {
            manifest.fate = Fate::Unchanged;
        }
        is_whole || !are_variables_the_same || is_referred_to(&manifest.id())
    });
    proposal.so_far.passed_over += count - proposal.manifests.len();
}

impl Renderer<'_> {
    /// Counts bytes towards the limit of the whole input.
    pub fn spend(&self, bytes: usize) -> Attempt<()> {
        self.room.set(self.room.get().and_then(|room| room.checked_sub(bytes)));
        self.room.get().map(drop).ok_or_else(|| TOO_MUCH.into())
    }

    pub fn read(&self, path: &Path) -> Attempt<Vec<u8>> {
        if !path.is_file() {
            return Err("it is not a file".into());
        }
        let bytes =
            file::read_up_to(path, self.room.get().unwrap_or(0)).map_err(|error| error.root_cause().to_string())?;
        self.spend(bytes.len()).map(|()| bytes)
    }

    pub fn parse(&self, text: &str) -> Attempt<Vec<Value>> {
        self.parser.borrow_mut().items(text).map_err(|error| error.without_advice())
    }

    /// What a tool prints counts as input too.
    pub fn parse_output(&self, text: &str) -> Attempt<Vec<Value>> {
        self.spend(text.len())?;
        self.parse(text).map_err(|why| format!("in what was rendered, {why}"))
    }

    /// For text that could not be understood: whether it may bear on Karpenter.
    pub fn is_mentioned_in(&self, text: &str) -> bool {
        names_karpenter(text) || text.contains("aws-auth") || self.concerns.named_in_text(text).is_some()
    }
}
