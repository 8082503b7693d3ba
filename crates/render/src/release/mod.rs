//! Karpenter's Helm releases, whoever installs them, as the objects that they would apply and delete.

mod argo;
mod chart;
mod flux;
mod helm;
mod terraform;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use chart::Chart;
pub use chart::StandIn;
use karpenter_health_change::{Fate, Id, Manifest, Proposal, unfilled};
use serde_json::Value;

use crate::{
    Attempt,
    objects::{ById, Objects, referred_to},
    renderer::Renderer,
    tree::Tree,
};

/// All that decides what a release installs. Two that are equal install the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Release {
    name: String,
    namespace: String,
    /// Where Helm keeps its record of the release.
    storage: String,
    chart: Chart,
    values: Value,
    /// Flux's, each with its patches and images.
    post_renderers: Vec<Value>,
    common_metadata: Value,
    crds_on_install: Crds,
    crds_on_upgrade: Crds,
    /// Whether an object goes that the chart no longer has, and whether all go with the release.
    prunes: bool,
    uninstalls: bool,
    /// The objects that its values and its chart come from.
    sources: Vec<Id>,
    has_files_of_the_repository: bool,
    /// Why it cannot be rendered.
    obstacle: Option<String>,
    /// What stands behind the obstacle, such as a Secret. It is only ever compared.
    unread: Vec<Value>,
}

/// What is done with the chart's `crds` folder.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Crds {
    #[default]
    Skip,
    /// Only those that the cluster lacks.
    Create,
    Replace,
}

/// One release, before and after. It is None where there is none, or where that is not known.
struct Change {
    subject: String,
    old: Option<Release>,
    new: Option<Release>,
}

impl Release {
    /// Otherwise the old one is uninstalled, and the new one installed.
    fn is_upgraded_by(&self, new: &Self) -> bool {
        (&self.name, &self.namespace, &self.storage, &self.chart.name)
            == (&new.name, &new.namespace, &new.storage, &new.chart.name)
    }

    /// The cluster's release was made from files of the repository as they were, which only a base has.
    fn with_unknown_files(mut self) -> Self {
        self.unread.extend(self.has_files_of_the_repository.then_some(Value::Null));
        self
    }

    /// Keeps the first obstacle.
    fn or_obstructed<T: Default>(&mut self, attempt: Attempt<T>) -> T {
        attempt.unwrap_or_else(|why| {
            self.obstacle.get_or_insert(why);
            T::default()
        })
    }
}

fn is_a_release(id: &Id) -> bool {
    [("helm.toolkit.fluxcd.io", "HelmRelease"), ("argoproj.io", "Application")].contains(&(&id.group, &id.kind))
}

/// Puts the objects of each of Karpenter's releases in the place of the release.
pub fn render_all(renderer: &Renderer, tree: &Tree, base: Option<&Tree>, proposal: &mut Proposal) {
    let (proposed, none) = (referred_to(proposal.manifests.iter()), ById::default());
    let describe = |object: &Value, input, tree: Option<&Tree>| {
        let (objects, repositories) =
            (Objects { input, live: &renderer.live }, tree.map_or(&[][..], |it| &it.repositories));
        match object["kind"].as_str() {
            Some("Application") => argo::describe(renderer, object, repositories),
            _ => Some(flux::describe(renderer, object, objects, repositories)),
        }
    };
    let of_base = ById::from_iter(
        base.iter()
            .flat_map(|base| &base.items)
            .map(|item| (item.manifest.id(), &item.manifest.body))
            .filter(|(id, _)| is_a_release(id)),
    );
    let mut stated = BTreeMap::<Id, Vec<Manifest>>::new();
    for manifest in proposal.manifests.iter().filter(|manifest| is_a_release(&manifest.id())) {
        stated.entry(manifest.id()).or_default().push(manifest.clone());
    }
    // The input may hold only the values or the source of the release that runs.
    let running = if proposed == none { None } else { flux::running(renderer) };
    if let Some(running) = running.filter(|it| stated.keys().all(|id| !id.may_be(&Id::of(it))))
        && describe(&running, &proposed, None).is_some_and(|release| release.sources.iter().any(|id| proposed.has(id)))
    {
        stated.insert(Id::of(&running), vec![Manifest::applied(running)]);
    }

    let (mut changes, mut used, mut used_charts) = (terraform::changes(proposal), Vec::new(), BTreeSet::new());
    for (id, namesakes) in stated {
        let Manifest { body, fate } = &namesakes[0];
        let mut new = describe(body, &proposed, Some(tree)).filter(|_| *fate != Fate::Deleted);
        let is_karpenters = renderer.is_karpenters(&id)
            || renderer.concerns.named_in(&body["spec"]).is_some()
            || new.as_ref().is_some_and(|it| it.chart.is_karpenters());
        if !is_karpenters && *fate != Fate::Deleted {
            continue;
        }
        let old = match (base, of_base.all(&id).first()) {
            (Some(base), Some(old)) => describe(old, &base.referred_to, Some(base)),
            _ if !is_karpenters => None,
            _ => renderer
                .live
                .get(&id)
                .peek()
                .and_then(|old| describe(old, &none, Some(tree)))
                .map(Release::with_unknown_files),
        };
        let is_rendered = new.as_ref().or(old.as_ref()).is_some_and(|release| release.chart.is_karpenters());
        let doubt = match fate {
            _ if !namesakes.iter().all(|it| it.says_the_same_as(&namesakes[0])) => {
                Some(format!("the input has {} objects of this name, which differ", namesakes.len()))
            }
            Fate::Unfilled(why) => Some(why.clone()),
            Fate::Deleted => None,
            _ => unfilled(body),
        };
        if !is_rendered
            && *fate == Fate::Deleted
            && old.is_none()
            && let Some(controller) = controller_installed_by(renderer, &id)
        {
            proposal.manifests.push(controller);
        } else if !is_rendered && (old.is_none() || old != new || doubt.is_some()) {
            // It stays among the objects, as one of a kind that is not judged.
            proposal
                .manifests
                .iter_mut()
                .filter(|it| it.fate == Fate::Unchanged && old != new && it.id() == id)
                .for_each(|it| it.fate = Fate::Applied);
            continue;
        }
        for release in old.iter().chain(&new) {
            used.extend(release.sources.iter().cloned());
            used_charts.extend(release.chart.folder.clone());
        }
        if let Some(new) = new.as_mut().filter(|_| doubt.is_some()) {
            new.obstacle = doubt;
        }
        changes.push(Change { subject: id.to_string(), old, new });
        used.push(id);
    }
    let used = ById::from_iter(used.into_iter().map(|id| (id, ())));
    proposal.manifests.retain(|manifest| !used.has(&manifest.id()) || manifest.body["metadata"]["name"] == "aws-auth");
    apply(renderer, &changes, proposal);
    chart::account_for_the_others(renderer, tree, base, &used_charts, &mut proposal.so_far);
}

/// The running controller, as deleted, if this release has installed it.
fn controller_installed_by(renderer: &Renderer, id: &Id) -> Option<Manifest> {
    let controller = renderer.snapshot.kubernetes.controller.peek()?;
    let is_its =
        id.kind == "HelmRelease" && controller.owner.as_ref()?.object == Some(format!("HelmRelease {}", id.name));
    is_its.then(|| {
        Manifest::deleted(Id::new("apps/v1", "Deployment", &controller.namespace, &controller.name).bare_object("v1"))
    })
}

fn apply(renderer: &Renderer, changes: &[Change], proposal: &mut Proposal) {
    let mut going = Vec::new();
    for change in changes {
        let subject = &change.subject;
        match effects(renderer, change) {
            Ok((applied, deleted)) => {
                proposal.so_far.count_as_judged(subject);
                proposal.manifests.extend(applied);
                going.extend(deleted.into_iter().map(|object| (subject, object)));
            }
            Err(why) => proposal.so_far.leave_unjudged(subject, &format!("{subject} could not be judged: {why}")),
        }
        if let Some(mismatch) =
            change.new.as_ref().filter(|_| change.old != change.new).and_then(|new| new.chart.mismatch(renderer.charts))
        {
            proposal.so_far.leave_unjudged(subject, &format!("{subject} {mismatch}"));
        }
    }
    let staying =
        ById::from_iter(proposal.manifests.iter().filter(|it| it.fate != Fate::Deleted).map(|it| (it.id(), ())));
    for (subject, object) in going {
        let id = Id::of(&object);
        if !staying.has(&id) {
            proposal.manifests.push(Manifest::deleted(object));
        } else if ["CustomResourceDefinition", "NodePool", "EC2NodeClass"].contains(&id.kind.as_str()) {
            let why =
                format!("{subject} is uninstalled and {id} is made again, which may take every node that rests on it");
            proposal.so_far.leave_unjudged(subject, &why);
        }
    }
}

/// What is applied, and what is deleted first.
fn effects(renderer: &Renderer, Change { old, new, .. }: &Change) -> Attempt<(Vec<Manifest>, Vec<Value>)> {
    if old == new {
        return Ok(Default::default());
    }
    let runs = |new: &Release| {
        let controller = renderer.snapshot.kubernetes.controller.peek();
        controller.is_some_and(|it| {
            it.namespace == new.namespace && *it.helm_release.as_ref().unwrap_or(&it.name) == new.name
        })
    };
    let is_an_upgrade =
        new.as_ref().is_some_and(|new| old.as_ref().map_or_else(|| runs(new), |old| old.is_upgraded_by(new)));
    let applied = new.as_ref().map(|new| helm::render(renderer, new, is_an_upgrade)).transpose()?;
    let (before, homeless) = match old.as_ref().map(|old| helm::render(renderer, old, true)) {
        Some(Err(why)) if !is_an_upgrade && new.as_ref().is_none_or(|new| new.chart.name != "karpenter") => {
            return Err(format!("it is uninstalled, and what it holds is not known: {why}"));
        }
        rendered => rendered.and_then(Result::ok).map(|it| (it.objects, it.homeless)).unwrap_or_default(),
    };
    let applied = applied.map(|it| [it.crds, it.objects].concat()).unwrap_or_default();
    let (was, is) = (
        ById::from_iter(before.iter().map(|it| (Id::of(it), it))),
        ById::from_iter(applied.iter().map(|it| (Id::of(it), ()))),
    );
    let fate = |object: &Value| {
        if is_an_upgrade && was.all(&Id::of(object)).contains(&&object) { Fate::Unchanged } else { Fate::Applied }
    };
    let goes = |object: &&Value| match (is_an_upgrade, old, new) {
        _ if object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep" => false,
        // helm-controller uninstalls the old release as if it were in the new namespace, and so misses these.
        (_, Some(old), Some(new)) if old.namespace != new.namespace && homeless.contains(&Id::of(object)) => false,
        (true, _, Some(new)) => new.prunes && !is.has(&Id::of(object)),
        (_, Some(old), None) => old.uninstalls,
        (_, old, _) => old.as_ref().is_some_and(|old| old.prunes),
    };
    let deleted = before.iter().filter(goes).cloned().collect();
    Ok((applied.iter().map(|object| Manifest { body: object.clone(), fate: fate(object) }).collect(), deleted))
}
