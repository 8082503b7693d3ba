//! Fetches what [`Snapshot::wants`] names, in rounds.

use std::collections::{BTreeMap, HashSet};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;
use karpenter_health_cluster::{Fact, Kubernetes, Place, PodRefusal, Pods, Question, Read, Snapshot};
use karpenter_health_objects::{folding::Folder, pod};
use kube::{ResourceExt, api::ListParams, core::PartialObjectMeta};

use super::{
    api::{Api, Collection},
    daemons, fleet, pods, refusals, volumes,
};

/// Where in a snapshot a list of pods belongs.
type Slot = fn(&mut Kubernetes) -> &mut Fact<Pods>;
type Store = Box<dyn FnOnce(&mut Snapshot, &mut Folders) + Send>;

/// The lists of pods stay folded until the end, as each read may name another label that tells pods apart.
#[derive(Default)]
pub struct Folders {
    lists: Vec<(Slot, Fact<Folder>)>,
    /// A DaemonSet's pod without room counts only on these nodes.
    karpenters_nodes: HashSet<String>,
}

impl Folders {
    pub(super) fn of_pending(pending: Fact<Folder>, karpenters_nodes: HashSet<String>) -> Self {
        Self { lists: vec![(|cluster| &mut cluster.pending_pods, pending)], karpenters_nodes }
    }

    pub(super) fn put_into(&self, cluster: &mut Kubernetes) {
        let of_pods = self.lists.iter().filter_map(|(_, folder)| folder.peek()).flat_map(Folder::selected_keys);
        let selected = of_pods.chain(cluster.pdbs.items().flat_map(|pdb| pdb.selector.keys())).collect();
        let grouped = |folder: &Fact<Folder>| {
            folder.peek().map_or(folder.dependent(), |it| Fact::Present(self.groups(it, &selected)))
        };
        let lists = Vec::from_iter(self.lists.iter().map(|(slot, folder)| (slot, grouped(folder))));
        lists.into_iter().for_each(|(slot, pods)| *slot(cluster) = pods);
    }

    fn groups(&self, folder: &Folder, selected: &HashSet<&str>) -> Pods {
        let mut groups = folder.groups(selected);
        for pod in groups.0.iter_mut().flat_map(|group| &mut group.pods) {
            if matches!(&pod.place, Place::NoRoom(it) if !self.karpenters_nodes.contains(&it.node)) {
                pod.place = Place::NotForKarpenter(pod::TIED_TO_A_NODE.into());
            }
        }
        groups
    }
}

pub struct Further<'a> {
    pub client: &'a kube::Client,
    pub question: &'a Question,
    /// What the log says against the pod of this `namespace/name`.
    pub logged: &'a (dyn Fn(&str) -> Option<PodRefusal> + Sync),
    pub folders: Folders,
}

fn store(put: impl FnOnce(&mut Kubernetes) + Send + 'static) -> Store {
    Box::new(|snapshot, _| put(&mut snapshot.kubernetes))
}

fn store_pods(slot: Slot, folder: Fact<Folder>) -> Store {
    Box::new(move |_, folders| folders.lists.push((slot, folder)))
}

impl Further<'_> {
    /// Goes on until nothing that `is_due` is wanted any more.
    pub async fn read(&mut self, snapshot: &mut Snapshot, is_due: fn(&Read) -> bool) {
        let mut made = Vec::new();
        loop {
            let mut reads = snapshot.wants(self.question);
            reads.retain(|read| is_due(read) && !made.contains(read));
            if reads.is_empty() {
                return;
            }
            let api =
                if self.question.is_about_the_fleet() { Api::patient(self.client) } else { Api::new(self.client) };
            let mut fetches = Vec::new();
            reads.iter().for_each(|read| fetches.push(self.fetch(&api, read, snapshot)));
            join_all(fetches).await.into_iter().for_each(|store| store(snapshot, &mut self.folders));
            self.folders.put_into(&mut snapshot.kubernetes);
            snapshot.cut_short.extend(api.into_left_out());
            made.extend(reads);
        }
    }

    async fn fetch(&self, api: &Api<'_>, read: &Read, snapshot: &Snapshot) -> Store {
        let cluster = &snapshot.kubernetes;
        match read {
            Read::Sizes => {
                let read = daemons::next_pods(api).await;
                store(|it| it.daemon_sets = read)
            }
            Read::BaselineSizes => {
                let read = daemons::next_pods(api).await;
                Box::new(|snapshot, _| snapshot.baseline.daemon_sets = read)
            }
            Read::Volumes(claims) => {
                let read = volumes::read(api, claims).await;
                store(|it| it.volumes.0.extend(read.0))
            }
            Read::Refusals(pods) => {
                let (refusals, nominations) = refusals::read(api, pods, self.logged).await;
                store(|it| {
                    it.refusals.0.extend(refusals.0);
                    it.nominations.extend(nominations);
                })
            }
            Read::Neighbours => store_pods(|it| &mut it.neighbours, pods::neighbours(api, cluster).await),
            Read::Repellers => store_pods(|it| &mut it.repellers, pods::repellers(api, cluster).await),
            Read::Tenants => store_pods(|it| &mut it.tenants, pods::tenants(api, cluster, snapshot.taken_at).await),
            Read::PlacedPods => store_pods(|it| &mut it.placed_pods, pods::placed(api, cluster).await),
            Read::AskedPod(name) => store_pods(|it| &mut it.asked_pods, pods::asked(api, name).await),
            Read::EveryNode => {
                let read = fleet::with_every_node(api, cluster, self.question).await;
                store(|it| it.fleet = read)
            }
            Read::Namespaces => {
                let all = Collection::new("v1", "namespaces", None).beyond_the_chart_if(true);
                let read = api
                    .list(&all, ListParams::default().limit(500), |it: PartialObjectMeta<Namespace>| {
                        Some((it.name_any(), it.labels().clone()))
                    })
                    .await;
                store(|it| it.namespaces = read.map(BTreeMap::from_iter))
            }
            Read::VolumeLimits => {
                let read = volumes::limits(api).await;
                store(|it| it.volume_limits = read)
            }
            Read::Pdbs => {
                let (all, mut pdbs) = (Collection::new("policy/v1", "poddisruptionbudgets", None), Vec::new());
                let scanned =
                    api.scan_cache(&all, ListParams::default(), |stated| pdbs.extend(pod::budget(stated))).await;
                pdbs.sort_by(|a, b| a.name.cmp(&b.name));
                store(|it| it.pdbs = scanned.map(|()| pdbs))
            }
            Read::Attachments => {
                let read = volumes::attachments(api, cluster).await;
                store(|it| it.attachments = read)
            }
        }
    }
}
