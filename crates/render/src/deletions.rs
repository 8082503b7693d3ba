//! What goes: whatever was applied before, is not in the input, and is pruned.

use std::{collections::BTreeSet, path::Path};

use karpenter_health_change::{Fate, Id, Manifest, Outcome, names_karpenter};
use karpenter_health_cluster::{Fact, Owner};
use serde_json::Value;

use crate::{
    kustomization::{self, Kustomization, is_spared_from_pruning, owner_of},
    objects::ById,
    renderer::Renderer,
    tree::{Origin, Tree},
};

/// An object that was applied before the change.
struct Former {
    body: Value,
    origin: Origin,
    is_spared: bool,
    /// The base has it, so that its absence is meant.
    is_of_the_base: bool,
}

/// Also takes out of the tree what Flux would not apply.
pub fn find(renderer: &Renderer, tree: &mut Tree, base: Option<&Tree>, outcome: &mut Outcome) -> Vec<Manifest> {
    let defined = Vec::from_iter(tree.items.iter().filter_map(|item| Kustomization::of(&item.manifest.body)));
    let of_base = Vec::from_iter(
        base.iter().flat_map(|base| &base.items).filter_map(|item| Kustomization::of(&item.manifest.body)),
    );
    let known = |id: &Id| defined.iter().chain(&renderer.kustomizations).chain(&of_base).find(|flux| flux.id == *id);
    let owners = renderer.owners();

    // The owners whose whole output is known, each with whether it prunes. A deleted Kustomization has none.
    let mut queue = Vec::from_iter(tree.followed.keys().chain(&tree.labelled).map(|id| (Some(id.clone()), false)));
    queue.insert(0, (None, false));
    let (mut seen, mut deleted, mut gone) = (BTreeSet::new(), Vec::new(), BTreeSet::new());
    let mut present = ById::from_iter(tree.items.iter().map(|item| (item.manifest.id(), ())));
    while let Some((owner, is_deleted)) = queue.pop() {
        if !seen.insert(owner.clone()) {
            continue;
        }
        let flux = owner.as_ref().and_then(|id| tree.followed.get(id).or_else(|| known(id)));
        if let Some(flux) = flux.filter(|_| is_deleted) {
            // Its folder may still lie in the repository, and nothing applies it any more.
            let folder = Path::new(flux.spec.path.trim_start_matches(['.', '/']));
            let is_in_it = |origin: &Origin| matches!(origin, Origin::Path(name) if folder != "" && Path::new(name).starts_with(folder));
            tree.items.retain(|item| !is_in_it(&item.origin));
            present = tree.items.iter().map(|item| (item.manifest.id(), ())).collect();
        }
        for former in formers_of(renderer, base, owner.as_ref(), &present) {
            let id = Id::of(&former.body);
            // The base does not know who applies a plain folder, and the cluster may.
            let flux = flux.or_else(|| known(owners.all(&id).first()?).filter(|_| owner.is_none()));
            let prunes = flux.map(|flux| if is_deleted { flux.prunes_when_deleted() } else { flux.spec.prune });
            if former.is_spared || prunes == Some(false) || gone.contains(&id) {
                continue;
            }
            if let Some(why) = doubt_about(tree, &former, &id) {
                if renderer.is_karpenters(&id) {
                    outcome.leave_unjudged(&former.origin, &format!("{} could not be judged: {why}", former.origin));
                }
                continue;
            }
            if let Some(owner) =
                owner.as_ref().filter(|_| prunes.is_none() && !former.is_of_the_base && renderer.is_karpenters(&id))
            {
                let why =
                    format!("{owner} was not read, so it is not known whether it prunes. {id} is judged as if it does");
                outcome.leave_unjudged(&id, &why);
            }
            gone.insert(id.clone());
            if kustomization::is_one(&id) {
                queue.push((Some(id), true));
            } else {
                deleted.push(Manifest::deleted(former.body));
            }
        }
    }
    let count = tree.items.len();
    tree.items.retain(|item| {
        !item.is_left_alone(|| owners.has(&item.manifest.id()) || renderer.has_in_the_snapshot(&item.manifest.id()))
    });
    outcome.passed_over += count - tree.items.len();
    deleted
}

/// Why an object that seems to be missing may not be.
fn doubt_about(tree: &Tree, former: &Former, id: &Id) -> Option<String> {
    let has_an_open_name = |other: &Manifest| {
        other.body["kind"] == *id.kind
            && other.fate != Fate::Deleted
            && ["name", "namespace"]
                .iter()
                .any(|part| other.body["metadata"][part].as_str().is_some_and(|name| name.contains("${")))
    };
    let failure = tree
        .failures
        .iter()
        .find(|failure| failure.origin == former.origin || (failure.may_bear && !failure.is_remote));
    match failure {
        Some(failure) if failure.origin == former.origin => Some(failure.why.clone()),
        Some(failure) => Some(format!("it no longer has {id}, which may have moved to {}", failure.origin)),
        None => tree
            .items
            .iter()
            .any(|item| has_an_open_name(&item.manifest))
            .then(|| format!("{id} may have a variable in its name")),
    }
}

/// Those of one Kustomization, or else those of the base that none applies, which are not present any more.
fn formers_of(renderer: &Renderer, base: Option<&Tree>, owner: Option<&Id>, present: &ById<()>) -> Vec<Former> {
    let is_its = |origin: &Origin| match origin {
        Origin::Flux(id) if base.is_some_and(|base| base.followed.contains_key(id)) => Some(id) == owner,
        _ => owner.is_none(),
    };
    let of_base = base
        .iter()
        .flat_map(|base| &base.items)
        .filter(|item| is_its(&item.origin) && !present.has(&item.manifest.id()));
    let mut formers = Vec::from_iter(of_base.map(|item| Former {
        is_spared: is_spared_from_pruning(&item.manifest.body),
        body: item.manifest.body.clone(),
        origin: item.origin.clone(),
        is_of_the_base: true,
    }));
    let Some(owner) = owner else { return renderer.sparing(formers) };
    let former =
        |body, is_spared| Former { body, origin: Origin::Flux(owner.clone()), is_spared, is_of_the_base: false };
    let name = Some(format!("Kustomization {}", owner.name));
    let is_named =
        |of: &Owner| of.object == name && of.namespace.as_ref().is_none_or(|namespace| *namespace == owner.namespace);
    let mut listed = BTreeSet::from_iter(formers.iter().map(|former| Id::of(&former.body)));
    for (id, of) in renderer.owned_in_the_snapshot() {
        // The snapshot knows the present owner of these better than any inventory.
        if listed.insert(id.clone()) && of.is_some_and(is_named) && !present.has(&id) {
            formers.push(former(id.bare_object("v1"), false));
        }
    }
    let inventory = renderer.kustomizations.iter().filter(|flux| flux.id == *owner).flat_map(|flux| &flux.inventory);
    for (id, version) in inventory.filter(|(id, _)| !present.has(id) && !listed.contains(id)) {
        let is_worth_reading = renderer.is_karpenters(id) || kustomization::is_one(id);
        match if is_worth_reading { renderer.live.get(id) } else { Fact::NotRead } {
            Fact::Absent => {}
            Fact::Present(body) => {
                let is_spared = is_spared_from_pruning(&body) || owner_of(&body).as_ref() != Some(owner);
                formers.push(former(body, is_spared));
            }
            _ => formers.push(former(id.bare_object(version), false)),
        }
    }
    renderer.sparing(formers)
}

impl Renderer<'_> {
    /// The Kustomization that applies each object of the cluster.
    pub fn owners(&self) -> ById<Id> {
        let applied = self
            .kustomizations
            .iter()
            .flat_map(|flux| flux.inventory.iter().map(|(id, _)| (id.clone(), flux.id.clone())));
        let of = |owner: &Owner| {
            self.kustomizations.iter().find(|flux| owner.object == Some(format!("Kustomization {}", flux.id.name)))
        };
        let labelled =
            self.owned_in_the_snapshot().into_iter().filter_map(|(id, owner)| Some((id, of(owner?)?.id.clone())));
        applied.chain(labelled).collect()
    }

    /// The objects whose owner a snapshot knows.
    fn owned_in_the_snapshot(&self) -> Vec<(Id, Option<&Owner>)> {
        let cluster = &self.snapshot.kubernetes;
        let pools = cluster.pools.items().map(|it| (Id::new("karpenter.sh/v1", "NodePool", "", &it.name), &it.owner));
        let classes = cluster
            .classes
            .items()
            .map(|it| (Id::new("karpenter.k8s.aws/v1", "EC2NodeClass", "", &it.name), &it.owner));
        let controller =
            cluster.controller.peek().map(|it| (Id::new("apps/v1", "Deployment", &it.namespace, &it.name), &it.owner));
        let aws_auth =
            cluster.aws_auth.peek().map(|it| (Id::new("v1", "ConfigMap", "kube-system", "aws-auth"), &it.owner));
        pools.chain(classes).chain(controller).chain(aws_auth).map(|(id, owner)| (id, owner.as_ref())).collect()
    }

    fn has_in_the_snapshot(&self, id: &Id) -> bool {
        self.owned_in_the_snapshot().iter().any(|(known, _)| known == id)
    }

    /// A mark against pruning counts where it stands on the cluster's object.
    fn sparing(&self, mut formers: Vec<Former>) -> Vec<Former> {
        let spared = self.owned_in_the_snapshot().into_iter().filter(|(_, owner)| owner.is_some_and(|it| it.spares_it));
        let spared = BTreeSet::from_iter(spared.map(|(id, _)| id));
        formers.iter_mut().for_each(|former| former.is_spared |= spared.contains(&Id::of(&former.body)));
        formers
    }

    /// Whether Karpenter is likely to rest on it, by its name alone.
    pub fn is_karpenters(&self, id: &Id) -> bool {
        let controller = self.snapshot.kubernetes.controller.peek();
        let installs_it = |owner: &Owner| owner.object == Some(format!("{} {}", id.kind, id.name));
        names_karpenter(&id.group)
            || names_karpenter(&id.name)
            || ["aws-auth", "aws-node"].contains(&id.name.as_str())
            || controller.is_some_and(|it| {
                it.owner.as_ref().is_some_and(installs_it) || (id.kind == "Namespace" && id.name == it.namespace)
            })
    }
}
