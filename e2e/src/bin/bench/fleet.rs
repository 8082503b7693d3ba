//! A large, healthy fleet beside the world's own objects.

use anyhow::{Context, Result};
use e2e::aws::Instance;
use e2e::objects::merged;
use e2e::world::Claim;
use e2e::{Rig, wait};
use serde_json::{Value, json};

pub const PODS_PER_NODE: usize = 30;
pub const NODES_PER_POOL: usize = 50;
const DAEMON_SETS: [&str; 3] = ["aws-node", "kube-proxy", "eks-pod-identity-agent"];

pub struct Fleet<'a> {
    pub rig: &'a Rig,
    pub nodes: usize,
}

impl Fleet<'_> {
    /// The pools, and a claim and a node for each instance.
    pub fn plant_nodes(&self) -> Result<()> {
        let (scene, cluster) = (self.rig.scene(), &self.rig.cluster);
        cluster.plant((0..self.nodes).step_by(NODES_PER_POOL).filter_map(|first| scene.node_pool(&pool(first))))?;
        cluster.plant((0..self.nodes).filter_map(|number| self.claim(number)))?;
        cluster.plant((0..self.nodes).map(|number| self.node(number)))
    }

    /// On each node the three DaemonSets' pods, which share Karpenter's namespace, and workloads for the rest.
    pub fn plant_pods(&self) -> Result<()> {
        let objects = self.rig.scene().objects();
        let model = |name: &str| objects.iter().find(|object| object["metadata"]["name"] == format!("{name}-0"));
        let daemons =
            DAEMON_SETS.map(model).into_iter().collect::<Option<Vec<_>>>().context("a DaemonSet has no pod")?;
        let mut workload = daemons[1].clone();
        workload["metadata"] = json!({"namespace": "default", "labels": {"app": "shop"}});

        let name = |number, slot| format!("{}-n{number}-{slot}", DAEMON_SETS.get(slot).unwrap_or(&"shop"));
        let pod = |number: usize, slot: usize| {
            let metadata = json!({"name": name(number, slot), "uid": format!("pod-{number}-{slot}")});
            let own = json!({"metadata": metadata, "spec": {"nodeName": self.instance(number).node_name()}});
            merged(daemons.get(slot).copied().unwrap_or(&workload).clone(), own)
        };
        let places = (0..self.nodes).flat_map(|number| (0..PODS_PER_NODE).map(move |slot| (number, slot)));
        self.rig.cluster.plant(places.map(|(number, slot)| pod(number, slot)))?;
        // The API server's cache takes a while to catch up with etcd.
        let last = format!("/api/v1/namespaces/default/pods/{}", name(self.nodes - 1, PODS_PER_NODE - 1));
        wait::until("the last pod", || self.rig.cluster.get(&format!("{last}?resourceVersion=0"))).map(drop)
    }

    /// With the list of images that makes up most of a real Node.
    pub fn node(&self, number: usize) -> Value {
        let images = (0..PODS_PER_NODE).map(|image| {
            let name = format!("111122223333.dkr.ecr.us-west-2.amazonaws.com/shop/service-{image}");
            json!({"names": [format!("{name}@sha256:{image:064x}"), format!("{name}:1.0")], "sizeBytes": 80_000_000})
        });
        let node = self.rig.scene().pool_node(&self.instance(number), &pool(number));
        merged(node, json!({"status": {"images": Vec::from_iter(images)}}))
    }

    pub fn claim(&self, number: usize) -> Option<Value> {
        self.rig.scene().node_claim(&format!("claim-{number}"), &pool(number), &self.instance(number), Claim::Ready)
    }

    fn instance(&self, number: usize) -> Instance {
        Instance {
            id: format!("i-0{number:016x}"),
            address: format!("10.0.{}.{}", 128 + number / 250, 4 + number % 250),
            zone: self.rig.ids.instances[number % 2].zone.clone(),
        }
    }
}

fn pool(node: usize) -> String {
    format!("pool-{}", node / NODES_PER_POOL)
}
