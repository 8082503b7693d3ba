//! Follows Flux's Kustomizations through the input, and builds by itself whatever none of them reaches.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::{Path, PathBuf},
    rc::Rc,
};

use karpenter_health_change::{Fate, Id, Manifest, unfilled};

use super::{Built, Failure, Item, Origin, Tree};
use crate::{
    folder::{Entry, Folder},
    kustomization::{Additions, Kustomization, is_marked, is_never_applied, owner_of},
    objects::{ById, Objects},
    renderer::Renderer,
    variables::Variables,
};

struct Walk<'a> {
    renderer: &'a Renderer<'a>,
    folders: &'a [(Folder, Vec<Entry>)],
    objects: Objects<'a>,
    tree: Tree,
    /// Every file that a followed Kustomization has read.
    used: BTreeSet<PathBuf>,
    /// Some Kustomization names a folder that was not found, so Flux may apply more than was reached.
    has_loose_ends: bool,
    has_asked_for_variables: bool,
}

/// Also returns whether any variable was sought in a ConfigMap or a Secret.
pub fn walk(
    renderer: &Renderer,
    folders: &[(Folder, Vec<Entry>)],
    given: &[Manifest],
    known: &ById<Manifest>,
) -> (Tree, bool) {
    let mut walk = Walk {
        renderer,
        folders,
        objects: Objects { input: known, live: &renderer.live },
        tree: Tree { repositories: folders.iter().map(|(folder, _)| folder.clone()).collect(), ..Tree::default() },
        used: BTreeSet::new(),
        has_loose_ends: false,
        has_asked_for_variables: false,
    };
    let mut loose =
        Vec::from_iter(given.iter().map(|manifest| Item { manifest: manifest.clone(), origin: Origin::Given }));
    if walk.follow_flux(&loose) {
        loose.extend(walk.build_the_rest());
    }
    walk.add_loose(loose);
    (walk.tree, walk.has_asked_for_variables)
}

impl<'a> Walk<'a> {
    fn locate(&self, flux: &Kustomization) -> Option<(&'a Folder, PathBuf)> {
        let here = self.folders.iter().filter(|_| flux.spec.kube_config.is_none());
        here.into_iter().find_map(|(folder, _)| Some((folder, folder.locate(&flux.spec.path)?)))
    }

    fn lies_in_the_input(&self, path: &Path) -> bool {
        self.folders.iter().any(|(folder, _)| path.starts_with(&folder.path))
    }

    /// Returns false if the input is of several clusters, and so cannot be judged.
    fn follow_flux(&mut self, given: &[Item]) -> bool {
        let is_ours = |flux: &&Kustomization| self.locate(flux).is_some_and(|(_, path)| self.lies_in_the_input(&path));
        let mut of_cluster = Vec::from_iter(
            self.renderer.kustomizations.iter().filter(is_ours).filter(|it| self.is_of_this_repository(it)),
        );
        let named = Vec::from_iter(given.iter().filter_map(|item| Kustomization::of(&item.manifest.body)));
        if let Some(root) = of_cluster.iter().find(|flux| flux.is_the_root()) {
            self.follow(named.into_iter().chain([(*root).clone()]).collect(), false);
            return true;
        }
        let found = self.defined_in_the_input();
        let roots = Vec::from_iter(found.iter().map(|(flux, _)| flux).filter(|flux| flux.is_the_root()).cloned());
        let claimed = Vec::from_iter(
            found
                .iter()
                .map(|(flux, _)| flux)
                .chain(of_cluster.iter().copied())
                .filter_map(|flux| Some((&flux.id, self.locate(flux)?.1))),
        );
        let is_applied_by_another = |(flux, place): &&(Kustomization, PathBuf)| {
            claimed.iter().any(|(id, folder)| **id != flux.id && place.starts_with(folder))
        };
        let outermost = found.iter().filter(|it| !is_applied_by_another(it)).map(|(flux, _)| flux.clone());
        let first = Vec::from_iter(named.into_iter().chain(if roots.is_empty() { outermost.collect() } else { roots }));
        let mut specs = BTreeMap::new();
        if let Some(twin) = first.iter().find(|flux| *specs.entry(&flux.id).or_insert(&flux.spec) != &flux.spec) {
            self.fail_as_twins(&twin.id);
            return false;
        }
        self.follow(first, false);
        // A parent goes first, as it may define its children anew, or no longer.
        while let Some(at) =
            of_cluster.iter().position(|flux| of_cluster.iter().all(|other| flux.parent.as_ref() != Some(&other.id)))
        {
            let flux = of_cluster.remove(at);
            if !self.is_dropped(flux) && !self.tree.followed.contains_key(&flux.id) {
                self.follow(vec![flux.clone()], false);
            }
        }
        self.follow_enclosing();
        true
    }

    /// Whether a Kustomization of the cluster is no longer applied by its parent, or by one further up.
    fn is_dropped(&self, flux: &Kustomization) -> bool {
        let all = &self.renderer.kustomizations;
        let line =
            std::iter::successors(Some(flux), |child| all.iter().find(|it| Some(&it.id) == child.parent.as_ref()));
        line.take(all.len()).skip(1).any(|above| self.tree.followed.contains_key(&above.id))
    }

    /// A folder inside a Kustomization's is built with all of that, for the patches and variables that it gets there.
    fn follow_enclosing(&mut self) {
        for (folder, entries) in self.folders {
            let around = self.renderer.kustomizations.iter().filter_map(|flux| Some((flux, self.locate(flux)?.1)));
            let around =
                around.filter(|(flux, path)| folder.path.starts_with(path) && self.is_of_this_repository(flux));
            if let Some((flux, _)) = around.max_by_key(|(_, path)| path.as_os_str().len())
                && !self.tree.followed.contains_key(&flux.id)
                && let Some((repository, path)) = self.locate(flux)
                && entries.iter().any(|entry| {
                    is_read(&self.renderer.build_folder(repository, &path, &flux.spec.additions).sources.files, entry)
                })
            {
                self.follow(vec![flux.clone()], true);
            }
        }
    }

    /// Where its path does not tell, it must apply something that the folder has.
    fn is_of_this_repository(&self, flux: &Kustomization) -> bool {
        let Some((repository, path)) = self.locate(flux) else { return false };
        let is_a_rival = |other: &Kustomization| other.source() != flux.source() && other.spec.path == flux.spec.path;
        let is_telling =
            flux.has_a_telling_path() && (repository.is_in_git || !flux.spec.path.trim_matches(['.', '/']).is_empty());
        if is_telling && !self.renderer.kustomizations.iter().any(is_a_rival) {
            return true;
        }
        let applied = ById::from_iter(flux.inventory.iter().map(|(id, _)| (id.clone(), ())));
        self.renderer
            .build_folder(repository, &path, &flux.spec.additions)
            .objects
            .iter()
            .any(|it| applied.has(&Id::of(it)))
    }

    /// Each with the file or folder that defines it.
    fn defined_in_the_input(&self) -> Vec<(Kustomization, PathBuf)> {
        let mut found = Vec::new();
        for (_, entry, built) in self.outermost_entries() {
            let defined = built.iter().flat_map(|built| &built.objects).filter_map(Kustomization::of);
            found.extend(defined.map(|flux| (flux, entry.path().to_owned())));
        }
        found
    }

    /// The input's files and folders, built by themselves, without those that a kustomization takes in.
    fn outermost_entries(&self) -> Vec<(&'a Folder, &'a Entry, Option<Rc<Built>>)> {
        let all = self.folders.iter().flat_map(|(folder, entries)| entries.iter().map(move |entry| (folder, entry)));
        let entries = Vec::from_iter(all.filter(|(_, entry)| !is_read(&self.used, entry)));
        let mut taken_in = BTreeSet::new();
        for (folder, entry) in entries.iter().filter(|_| entries.len() > 1) {
            if let Entry::Kustomization(path) = entry {
                let sources = self.renderer.sources_of(folder, path);
                taken_in.extend(sources.sources.files.iter().filter(|file| !file.starts_with(path)).cloned());
            }
        }
        // Those that take each other in would otherwise all be left out.
        let is_broken = |folder, entry: &Entry| matches!(entry, Entry::Kustomization(path) if self.renderer.sources_of(folder, path).problem.is_some());
        let build = |(folder, entry): (&'a Folder, &'a Entry)| match entry {
            Entry::File(file) => (folder, entry, Some(self.renderer.build_file(folder, file))),
            Entry::Kustomization(path) => {
                (folder, entry, Some(self.renderer.build_folder(folder, path, &Additions::default())))
            }
            Entry::Chart(_) | Entry::Closed(..) => (folder, entry, None),
        };
        entries
            .iter()
            .copied()
            .filter(|(folder, entry)| !is_read(&taken_in, entry) || is_broken(folder, entry))
            .map(build)
            .collect()
    }

    /// With `is_sparing`, a Kustomization that they apply is followed only if it is new, or leads into the input.
    fn follow(&mut self, first: Vec<Kustomization>, is_sparing: bool) {
        let mut queue = VecDeque::from_iter(first.into_iter().map(|flux| (flux, None)));
        while let Some((mut flux, parents_source)) = queue.pop_front() {
            if let Some(known) = self.tree.followed.get(&flux.id) {
                if known.spec != flux.spec && parents_source.is_some() && known.parent.is_some() {
                    self.fail_as_twins(&flux.id);
                }
                continue;
            }
            let is_of_the_same_source = parents_source == Some(flux.source());
            let place = self.locate(&flux).filter(|_| {
                flux.has_a_telling_path()
                    || is_of_the_same_source
                    || parents_source.is_none() && self.is_the_only_guess(&flux)
            });
            let Some((repository, path)) = place else {
                self.note_loose_end(&flux, is_of_the_same_source);
                continue;
            };
            let is_known =
                self.renderer.kustomizations.iter().any(|old| (&old.id, &old.spec) == (&flux.id, &flux.spec));
            if is_sparing && parents_source.is_some() && is_known && !self.lies_in_the_input(&path) {
                continue;
            }
            let mut output = self.output_of(&flux, repository, &path);
            // The root applies its own definition, which outranks the cluster's.
            let defined = |output: &[Manifest]| {
                Vec::from_iter(
                    output.iter().filter(|it| it.fate == Fate::Applied).filter_map(|it| Kustomization::of(&it.body)),
                )
            };
            if let Some(own) = defined(&output.1).into_iter().find(|own| own.id == flux.id && own.spec != flux.spec)
                && let Some((repository, path)) = self.locate(&own)
            {
                (output, flux) = (self.output_of(&own, repository, &path), own);
            }
            let (built, manifests) = output;
            let origin = Origin::Flux(flux.id.clone());
            self.has_loose_ends |= built.problem.is_some()
                || manifests.iter().any(|it| it.body["kind"] == "Kustomization" && it.fate != Fate::Applied);
            self.used.extend(built.sources.files.iter().cloned());
            self.note_what_is_missing(&built, &origin);
            queue.extend(defined(&manifests).into_iter().map(|child| (child, Some(flux.source()))));
            self.tree.items.extend(manifests.into_iter().map(|manifest| Item { manifest, origin: origin.clone() }));
            self.tree.followed.insert(flux.id.clone(), flux);
        }
    }

    /// One that applies the top of some repository is taken for this one's only if it cannot be told from the cluster.
    fn is_the_only_guess(&self, flux: &Kustomization) -> bool {
        self.renderer
            .kustomizations
            .iter()
            .find(|live| live.id == flux.id)
            .is_some_and(|live| self.is_of_this_repository(live))
    }

    fn note_loose_end(&mut self, flux: &Kustomization, is_of_this_repository: bool) {
        self.has_loose_ends = true;
        if is_of_this_repository
            && flux.spec.kube_config.is_none()
            && self.tree.repositories.iter().all(|it| it.is_in_git)
        {
            let why =
                format!("its path {} is not in the repository, so Flux would apply nothing of it", flux.spec.path);
            let may_bear = self.renderer.is_mentioned_in(&format!("{} {}", flux.id, flux.spec.path));
            self.tree.failures.push(Failure { origin: Origin::Flux(flux.id.clone()), why, may_bear, is_remote: false });
        }
    }

    fn fail_as_twins(&mut self, id: &Id) {
        let why = "the input has several of this name, which differ; give the folder of one cluster".into();
        self.tree.failures.push(Failure { origin: Origin::Flux(id.clone()), why, may_bear: true, is_remote: false });
    }

    fn output_of(&mut self, flux: &Kustomization, repository: &Folder, path: &Path) -> (Rc<Built>, Vec<Manifest>) {
        let built = self.renderer.build_folder(repository, path, &flux.spec.additions);
        let variables = self.variables_of(Some(flux));
        let finish = |object: &serde_json::Value| {
            let mut manifest = Manifest::applied(object.clone());
            variables.fill(&mut manifest, self.renderer);
            flux.mark_as_its_own(&mut manifest.body);
            if object.get("sops").is_some() && object["kind"] != "Secret" {
                manifest.fate = Fate::Unfilled("it is encrypted".into());
            }
            manifest
        };
        let manifests = built.objects.iter().map(finish).collect();
        (built, manifests)
    }

    fn variables_of(&mut self, flux: Option<&Kustomization>) -> Variables {
        let post_build = flux.and_then(|flux| flux.spec.post_build.as_ref());
        self.has_asked_for_variables |= post_build.is_some_and(|it| !it.substitute_from.is_empty());
        // Flux leaves the objects of a Kustomization without `postBuild` as they are.
        if flux.is_some() && post_build.is_none() {
            return Variables::default();
        }
        Variables::of(flux, self.objects, &self.renderer.options.variables)
    }

    fn note_what_is_missing(&mut self, built: &Built, origin: &Origin) {
        self.tree.other_files.extend(built.other_files.iter().cloned());
        self.tree.failures.extend(built.problem.clone().map(|why| {
            let is_remote = !built.sources.remote.is_empty() && !built.objects.is_empty();
            Failure { origin: origin.clone(), why, may_bear: built.may_bear(), is_remote }
        }));
    }

    fn build_the_rest(&mut self) -> Vec<Item> {
        // What the root does not reach is another cluster's, or nobody's.
        if !self.has_loose_ends
            && self.tree.followed.values().any(|flux| {
                flux.is_the_root() && self.locate(flux).is_some_and(|(_, path)| self.lies_in_the_input(&path))
            })
        {
            let entries = self.folders.iter().flat_map(|(_, entries)| entries);
            self.tree.unapplied = entries.filter(|entry| !is_read(&self.used, entry)).count();
            return Vec::new();
        }
        let mut items = Vec::new();
        for (folder, entry, built) in self.outermost_entries() {
            let origin = Origin::Path(folder.name_of(entry.path()));
            match (entry, built) {
                (_, Some(built)) => {
                    self.note_what_is_missing(&built, &origin);
                    items.extend(
                        built
                            .objects
                            .iter()
                            .map(|it| Item { manifest: Manifest::applied(it.clone()), origin: origin.clone() }),
                    );
                }
                (Entry::Closed(_, why), None) => {
                    self.tree.failures.push(Failure { origin, why: (*why).into(), may_bear: true, is_remote: false })
                }
                (_, None) => self.tree.charts.push((folder.clone(), entry.path().into())),
            }
        }
        items
    }

    /// An object that no followed Kustomization applies gets the variables of the one that owns it.
    fn add_loose(&mut self, items: Vec<Item>) {
        let defined = Vec::from_iter(items.iter().filter_map(|item| Kustomization::of(&item.manifest.body)));
        let mut variables = BTreeMap::new();
        let owners = self.renderer.owners();
        for mut item in items {
            let body = &item.manifest.body;
            // What `kubectl get` prints has the labels too, and is no Kustomization's whole output.
            let labelled = owner_of(body).filter(|_| body["metadata"]["uid"].is_null());
            let owner =
                labelled.clone().or_else(|| owners.all(&item.manifest.id()).first().map(|owner| (*owner).clone()));
            let flux =
                defined.iter().chain(&self.renderer.kustomizations).find(|flux| Some(&flux.id) == owner.as_ref());
            let flux = flux.filter(|flux| flux.spec.post_build.is_some());
            let variables: &Variables =
                variables.entry(flux.map(|flux| flux.id.clone())).or_insert_with(|| self.variables_of(flux));
            // It may be rendered already, and then a script's own variables are to stay.
            if body["metadata"]["uid"].is_null()
                && (variables.are_used_by(body) || (!variables.is_empty() && unfilled(body).is_some()))
            {
                variables.fill(&mut item.manifest, self.renderer);
            }
            if let Some(owner) = labelled {
                self.tree.labelled.insert(owner.clone());
                item.origin = if item.origin == Origin::Given { Origin::Flux(owner) } else { item.origin };
            }
            self.tree.items.push(item);
        }
    }
}

/// Whether it is among the files that some build has read.
fn is_read(files: &BTreeSet<PathBuf>, entry: &Entry) -> bool {
    match entry {
        Entry::Kustomization(folder) => {
            crate::folder::kustomization_in(folder).is_some_and(|file| files.contains(&file))
        }
        other => files.contains(other.path()),
    }
}

impl Item {
    /// Whether Flux is told to leave the cluster's object as it is. `exists` is asked only if that matters.
    pub fn is_left_alone(&self, exists: impl FnOnce() -> bool) -> bool {
        let body = &self.manifest.body;
        matches!(self.origin, Origin::Flux(_))
            && (is_never_applied(body)
                || (is_marked(body, ("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent")) && exists()))
    }
}
