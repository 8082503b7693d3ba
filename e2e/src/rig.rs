//! The cluster and the account together, holding one [`World`].

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use tempfile::TempDir;

use crate::aws::{Aws, Ids};
use crate::cluster::{Cluster, ContainerLog};
use crate::objects::Scene;
use crate::process::{self, OnExit};
use crate::tools;
use crate::world::World;

pub struct Rig {
    pub cluster: Cluster,
    pub aws: Aws,
    /// What EC2 called the world's subnets, instances and so on.
    pub ids: Ids,
    world: World,
    /// The moment from which ages count back, so that applying a world again changes no timestamp.
    pub(crate) epoch: Timestamp,
    logs: BTreeMap<String, ContainerLog>,
    folder: TempDir,
    _remover: OnExit,
}

impl Rig {
    /// The one rig of this process, reset to `world`. Other tests wait until it is dropped.
    pub fn shared(world: &World) -> Result<MutexGuard<'static, Rig>> {
        static RIG: OnceLock<Result<Mutex<Rig>>> = OnceLock::new();
        let rig =
            RIG.get_or_init(|| Rig::start(world).map(Mutex::new)).as_ref().map_err(|error| anyhow!("{error:#}"))?;
        // A failed test poisons the lock, but the reset undoes whatever it left.
        let mut rig = rig.lock().unwrap_or_else(PoisonError::into_inner);
        rig.reset(world)?;
        Ok(rig)
    }

    /// A rig of the caller's own, which ends when dropped.
    pub fn start(world: &World) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("karpenter-health-rig-").tempdir()?;
        let _remover = OnExit::remove(folder.path())?;
        let mut aws = Aws::spawn(folder.path())?;
        let cluster = Cluster::start(folder.path())?;
        aws.wait_until_up()?;
        let (ids, logs, epoch) = (Ids::default(), BTreeMap::new(), Timestamp::now());
        let mut rig = Self { cluster, aws, ids, world: world.clone(), epoch, logs, folder, _remover };
        rig.reset(world)?;
        Ok(rig)
    }

    /// Starts afresh: no faults, no recorded calls, and nothing in the cluster but `world`.
    pub fn reset(&mut self, world: &World) -> Result<()> {
        self.cluster.start_api_server()?;
        self.cluster.kubelet.reset();
        self.logs.clear();
        self.forget_cache()?;
        self.aws.set_faults(&[])?;
        self.aws.set_latency(Duration::ZERO)?;
        self.aws.limit_iam(None)?;
        self.aws.set_console(None)?;
        self.epoch = Timestamp::now();
        self.hold(world, true)?;
        self.aws.forget_calls()?;
        self.cluster.forget_requests()
    }

    /// Changes whatever differs in `world` from the last one, and leaves all else: safe under an operator.
    pub fn apply(&mut self, world: &World) -> Result<()> {
        self.hold(world, false)
    }

    /// Applies an edit of the present world.
    pub fn change(&mut self, edit: impl FnOnce(&mut World)) -> Result<()> {
        self.apply(&self.world.clone().with(edit))
    }

    /// As [`Self::change`], and leaves the account as its callers have made it.
    pub fn change_cluster(&mut self, edit: impl FnOnce(&mut World)) -> Result<()> {
        edit(&mut self.world);
        self.hold_cluster(false)
    }

    /// Makes the account hold `world`, and leaves the cluster alone.
    pub(crate) fn hold_account(&mut self, world: &World) -> Result<()> {
        self.ids = self.aws.apply(&world.account)?;
        self.world = world.clone();
        Ok(())
    }

    fn hold(&mut self, world: &World, wipe: bool) -> Result<()> {
        self.hold_account(world)?;
        self.hold_cluster(wipe)
    }

    fn hold_cluster(&mut self, wipe: bool) -> Result<()> {
        let (objects, logs) = (self.scene().objects(), self.scene().logs());
        for (pod, log) in logs.iter().filter(|(pod, log)| self.logs.get(*pod) != Some(log)) {
            self.cluster.kubelet.set(pod, log.clone());
        }
        self.cluster.hold(&objects, wipe)?;
        for gone in self.logs.keys().filter(|pod| !logs.contains_key(*pod)) {
            self.cluster.kubelet.remove(gone);
        }
        self.logs = logs;
        Ok(())
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    /// The present world as Kubernetes objects.
    pub fn scene(&self) -> Scene<'_> {
        Scene { world: &self.world, ids: &self.ids, epoch: self.epoch, kubelet_port: self.cluster.kubelet.port }
    }

    /// Karpenter's leading pod, as the kubelet's methods name it.
    pub fn leader(&self) -> String {
        let controller = &self.world.controller;
        format!("{}/{}", controller.namespace, controller.pod_name(controller.leader))
    }

    /// Has Karpenter's leader write `line` now, with the placeholders of [`crate::world::log`] filled in.
    pub fn log(&self, line: &str) {
        let text = self.scene().fill_in(line, self.world.controller.leader, Timestamp::now());
        self.cluster.kubelet.append(&self.leader(), &text);
    }

    /// The commands keep the last account's instance types and prices.
    pub fn forget_cache(&self) -> Result<()> {
        let cache = self.folder().join(".cache/karpenter-health");
        if cache.exists() {
            std::fs::remove_dir_all(cache)?;
        }
        Ok(())
    }

    /// A folder for a test's files, removed with the rig.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// `program` with an empty environment but for this cluster, as its administrator, and this account.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.aws.environment()).current_dir(tools::repository());
        command.env("HOME", self.folder()).env("KUBECONFIG", self.cluster.admin_kubeconfig());
        command
    }

    /// What the real `kubectl` printed. A failure is an error that quotes it.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.kubectl_with_input(arguments, "")
    }

    pub fn kubectl_with_input(&self, arguments: &[&str], input: &str) -> Result<String> {
        // CRDs come and go faster than kubectl's discovery cache expires.
        let cache = tempfile::tempdir_in(self.folder())?;
        let mut kubectl = self.command(tools::tool("kubectl")?);
        kubectl.env("KUBECACHEDIR", cache.path()).args(arguments);
        process::run_with_input(&mut kubectl, input)?.success().with_context(|| format!("kubectl {arguments:?}"))
    }

    /// What the real `helm` printed. Paths are relative to the checkout.
    pub fn helm(&self, arguments: &[&str]) -> Result<String> {
        let cache = tempfile::tempdir_in(self.folder())?;
        let mut helm = self.command(tools::tool("helm")?);
        helm.env("KUBECACHEDIR", cache.path()).args(arguments);
        process::run(&mut helm)?.success().with_context(|| format!("helm {arguments:?}"))
    }
}
