//! The rig's live mode: the real Karpenter, kube-scheduler and kube-controller-manager run in a [`World`].
//!
//! Only what people apply comes from the world. Pods, statuses, Events and logs are the real programs' own. AWS and
//! the nodes are still simulated.

mod clock;
mod container;
mod crds;
pub mod decisions;
mod flux;
pub mod iam_table;
mod karpenter;
mod kubelets;
mod namespace;
mod nodes;
pub mod recording;
mod stage;
mod verdicts;
mod watch;
mod webhook;

use std::collections::BTreeMap;
use std::fmt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use self::flux::Flux;
use self::kubelets::{Kubelets, Surroundings};
pub(crate) use self::namespace::AWS_HOSTS;
pub use self::namespace::{isolated, run_isolated};
pub use self::stage::Stage;
pub use self::verdicts::Verdict;
use self::verdicts::Verdicts;
use self::watch::lock;
pub use self::watch::{condition, is_ready, items, text};
use crate::cluster::api_path;
use crate::objects::merged;
use crate::process::Process;
use crate::world::{Claim, PodState, World};
use crate::{Operator, Rig, tools, wait};

pub const PODS: &str = "/api/v1/pods";
pub const NODES: &str = "/api/v1/nodes";
pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
pub const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
/// The release whose CRDs stand for those of 1.0.
pub const RELEASE_1_0: &str = "1.0.8";

const CONTROLLERS: &str =
    "--controllers=deployment,replicaset,daemonset,endpointslice,garbagecollector,podgc,persistentvolume-binder";

/// Marks an error that says nothing about the product: the rig or Karpenter did not get where a scenario needs it.
#[derive(Debug)]
pub struct RigFault;

impl fmt::Display for RigFault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the rig's fault")
    }
}

/// A healthy world with one replica of this release, which has launched nothing yet.
pub fn world_of(release: &str) -> World {
    World::default().with(|world| {
        world.controller.version = release.into();
        (world.controller.pods, world.claim) = (vec![PodState::Running], Claim::Absent);
    })
}

/// One scenario's cluster. Dropping it stops every program that the scenario started.
pub struct Live<'a> {
    pub rig: &'a mut Rig,
    pub operator: Option<Operator>,
    world: Arc<Mutex<World>>,
    verdicts: Verdicts,
    kubelets: Kubelets,
    transcript: Arc<Mutex<String>>,
    control_plane: Vec<(&'static str, Process)>,
    /// The objects that were last applied, by their path.
    applied: BTreeMap<String, Value>,
}

impl<'a> Live<'a> {
    /// Empties the stage, installs Karpenter as `world` has it, and starts the operator.
    pub fn start(stage: &'a mut Stage, world: &World) -> Result<Self> {
        Self::set_up(stage, world).map_err(|error| if error.is::<RigFault>() { error } else { error.context(RigFault) })
    }

    fn set_up(Stage { rig, world: shared, fixtures }: &'a mut Stage, world: &World) -> Result<Self> {
        reset_to_bare_nodes(rig, world)?;
        *lock(shared) = world.clone();
        // The API server learns of the emptied store a moment later.
        wait::until("the operator's chart", || fixtures.iter().try_for_each(|object| rig.cluster.apply(object)))?;
        let control_plane = vec![
            start_component(rig, "kube-scheduler", &[])?,
            start_component(rig, "kube-controller-manager", &[CONTROLLERS, "--kube-api-qps=200"])?,
        ];
        let transcript = Arc::new(Mutex::new(String::new()));
        let kubelets = Kubelets::start(Surroundings {
            api: rig.cluster.proxy.clone(),
            aws: rig.aws.http.clone(),
            world: shared.clone(),
            logs: (*rig.cluster.kubelet).clone(),
            transcript: transcript.clone(),
            folder: rig.folder().to_owned(),
            kubeconfig: rig.cluster.admin_kubeconfig(),
            kubelet_port: rig.cluster.kubelet.port,
        });
        let (verdicts, applied) = (Verdicts::watch(&rig.cluster.proxy), BTreeMap::new());
        let mut live =
            Self { rig, operator: None, world: shared.clone(), verdicts, kubelets, transcript, control_plane, applied };
        live.apply_objects([crds::of(world)?, live.rig.scene().declared_add_ons()].concat())?;
        live.wait_for_add_ons()?;
        live.apply(world)?;
        live.reach("the controller's pods to be placed", |live| {
            let placed = live.controller_pods()?.iter().filter(|pod| !condition(pod, "PodScheduled").is_null()).count();
            Ok(placed == world.controller.pods.len() || !world.controller.installed)
        })?;
        live.rig.create_health("default", json!({}))?;
        live.start_operator()?;
        Ok(live)
    }

    pub fn start_operator(&mut self) -> Result<()> {
        self.operator = Some(Operator::start(self.product()?, self.rig.folder())?);
        Ok(())
    }

    /// The binary, with no rights but those that its chart grants.
    pub fn product(&self) -> Result<Command> {
        self.rig.as_installed(self.rig.product()?)
    }

    /// Changes the account, then applies the objects that differ and deletes those that `world` lacks.
    pub fn apply(&mut self, world: &World) -> Result<()> {
        self.rig.hold_account(world).context(RigFault)?;
        *lock(&self.world) = world.clone();
        let scene = self.rig.scene();
        let objects = [crds::of(world)?, scene.declared_add_ons(), scene.declared_karpenter()].concat();
        self.apply_objects(objects).context(RigFault)
    }

    /// Applies an edit of the present world.
    pub fn change(&mut self, edit: impl FnOnce(&mut World)) -> Result<()> {
        self.apply(&self.rig.world().clone().with(edit))
    }

    /// Installs another release's CRDs under the controller that runs.
    pub fn install_crds_of(&self, release: &str) -> Result<()> {
        crds::of(&world_of(release))?.iter().try_for_each(|crd| self.rig.cluster.apply(crd))?;
        self.rig.cluster.wait_for_crds()
    }

    fn apply_objects(&mut self, objects: Vec<Value>) -> Result<()> {
        let wanted = BTreeMap::from_iter(objects.iter().map(|object| (api_path(object), object.clone())));
        let before = std::mem::replace(&mut self.applied, wanted);
        let (gone, kept): (Vec<_>, Vec<_>) = before.iter().partition(|(path, _)| !self.applied.contains_key(*path));
        gone.into_iter().try_for_each(|(path, _)| self.rig.cluster.delete(path).map(drop))?;
        let changed = objects.iter().filter(|object| kept.iter().all(|(_, old)| old != object));
        let (crds, others): (Vec<_>, Vec<_>) = changed.partition(|object| object["kind"] == "CustomResourceDefinition");
        crds.into_iter().try_for_each(|crd| self.rig.cluster.apply(crd))?;
        self.rig.cluster.wait_for_crds()?;
        others.into_iter().try_for_each(|object| self.rig.cluster.apply(object))
    }

    /// EKS has its add-ons up, or failing, before anybody installs Karpenter.
    fn wait_for_add_ons(&mut self) -> Result<()> {
        let world = self.rig.world().clone();
        let daemons = 2 * (2 + usize::from(world.pod_identity_agent));
        self.reach("the cluster's add-ons", |live| {
            let pods = live.list(PODS)?;
            let have_status = pods.iter().filter(|pod| pod["status"]["containerStatuses"].is_array()).count();
            Ok(have_status >= daemons + if world.cni_ready && world.dns_ready { 2 } else { 0 })
        })
    }

    pub fn list(&self, collection: &str) -> Result<Vec<Value>> {
        self.rig.cluster.list(collection)
    }

    fn ensure_programs_run(&mut self) -> Result<()> {
        let programs = self.control_plane.iter_mut().map(|(name, process)| (*name, process));
        for (name, process) in programs.chain([("the simulated AWS", &mut self.rig.aws.server)]) {
            let exit = process.exit_status()?;
            ensure!(exit.is_none(), "{name} ended with {}:\n{}", exit.unwrap_or_default(), process.log_tail());
        }
        Ok(())
    }
}

/// Leaves nothing in the cluster but the node group's two nodes, which are not Ready yet.
fn reset_to_bare_nodes(rig: &mut Rig, world: &World) -> Result<()> {
    rig.epoch = jiff::Timestamp::now();
    rig.cluster.kubelet.reset();
    rig.forget_cache()?;
    rig.hold_account(&world.clone().with(|world| world.cni_ready = false))?;
    rig.aws.http.text("POST", "/live/reset", None)?;
    let room = json!({"cpu": "2", "memory": "8Gi", "pods": "29"});
    let sized = |node| merged(node, json!({"status": {"capacity": room, "allocatable": room}}));
    let nodes = Vec::from_iter(rig.scene().nodes().into_iter().map(sized));
    rig.cluster.hold(&nodes, true)?;
    rig.hold_account(world)
}

fn start_component(rig: &Rig, name: &'static str, flags: &[&str]) -> Result<(&'static str, Process)> {
    let mut command = Command::new(tools::tool(name)?);
    command.env_clear().env("KUBE_FEATURE_WatchListClient", "false");
    command.arg("--kubeconfig").arg(rig.cluster.admin_kubeconfig());
    command.args(["--leader-elect=false", "--secure-port=0"]).args(flags);
    Ok((name, Process::start(&mut command, &rig.folder().join(format!("{name}.log")))?))
}
