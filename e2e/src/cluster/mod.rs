//! A real kube-apiserver on loopback, with its etcd and a stand-in kubelet.

mod audit;
mod credentials;
mod etcd;
mod kubelet;
mod pod_logs;
mod relay;
mod store;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub use self::audit::ApiRequest;
use self::audit::AuditLog;
use self::credentials::Credentials;
pub(crate) use self::etcd::base64;
pub use self::etcd::{Etcd, Transaction};
pub use self::kubelet::Kubelet;
pub use self::pod_logs::{ContainerLog, PodLogs};
pub use self::relay::Relay;
pub use self::store::transactions;
use self::store::{Store, plural_of};
use crate::http::Http;
use crate::process::{Process, free_port};
use crate::{tools, wait};

/// The user that the rig, `kubectl` and `helm` act as. Its requests are not recorded.
const ADMIN: &str = "admin";
/// The user that the binary acts as, unless a test gives it another kubeconfig.
const PRODUCT: &str = "karpenter-health";

/// Where the API serves `object`.
pub fn api_path(object: &Value) -> String {
    let text = |field| object.pointer(field).and_then(Value::as_str);
    let version = text("/apiVersion").unwrap_or_default();
    let root = if version.contains('/') { "apis" } else { "api" };
    let namespace = text("/metadata/namespace").map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    let (plural, name) = (plural_of(text("/kind").unwrap_or_default()), text("/metadata/name").unwrap_or_default());
    format!("/{root}/{version}{namespace}/{plural}/{name}")
}

pub struct Cluster {
    pub kubelet: Kubelet,
    /// `kubectl proxy` spares the rig a TLS client, and outlasts a restart of the API server.
    pub(crate) proxy: Http,
    _proxy_process: Process,
    api_server: Option<Process>,
    pub etcd: Etcd,
    store: Store,
    audit: AuditLog,
    pub(crate) credentials: Credentials,
    folder: PathBuf,
    port: u16,
}

impl Cluster {
    pub(crate) fn start(folder: &Path) -> Result<Self> {
        let (port, proxy_port) = (free_port(), free_port());
        let credentials = Credentials::create(folder, port, &[ADMIN, PRODUCT])?;
        let mut proxy = Command::new(tools::tool("kubectl")?);
        proxy.env_clear().env("KUBECONFIG", credentials.kubeconfig_of(ADMIN));
        proxy.args(["proxy", "--address=127.0.0.1", &format!("--port={proxy_port}")]);
        let mut cluster = Self {
            kubelet: Kubelet::start(credentials.server_tls()?)?,
            proxy: Http::new(proxy_port),
            _proxy_process: Process::start(&mut proxy, &folder.join("proxy.log"))?,
            api_server: None,
            etcd: Etcd::start(folder)?,
            store: Store::default(),
            audit: AuditLog::create(folder, ADMIN)?,
            credentials,
            folder: folder.to_owned(),
            port,
        };
        cluster.start_api_server()?;
        for path in ["default", "kube-system", "kube-public", "kube-node-lease", "default/services/kubernetes"] {
            wait::until("the API server's own objects", || cluster.get(&format!("/api/v1/namespaces/{path}")))?;
        }
        cluster.store.keep_present_objects(&cluster.etcd)?;
        Ok(cluster)
    }

    /// Starts the API server on its old port, unless it is running, and waits until it is ready.
    pub fn start_api_server(&mut self) -> Result<()> {
        if self.api_server.is_some() {
            return Ok(());
        }
        let mut command = Command::new(tools::tool("kube-apiserver")?);
        command.env_clear().current_dir(&self.folder).args(Credentials::FLAGS).args(AuditLog::FLAGS);
        command.arg(format!("--etcd-servers={}", self.etcd.url())).arg(format!("--secure-port={}", self.port));
        command.args([
            "--authorization-mode=RBAC",
            "--storage-media-type=application/json",
            // It dials nodes by their Hostname address alone and webhooks by ClusterIP: both on loopback.
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--kubelet-preferred-address-types=Hostname",
            "--service-cluster-ip-range=127.77.0.0/24",
            "--endpoint-reconciler-type=none",
            // These two rely on a controller manager.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            // With this gate, watches fail on an etcd older than 3.5.13.
            "--feature-gates=WatchList=false",
        ]);
        let mut process = Process::start(&mut command, &self.folder.join("kube-apiserver.log"))?;
        process.wait_until_up("kube-apiserver", || self.proxy.text("GET", "/readyz", None).map(drop))?;
        self.api_server = Some(process);
        Ok(())
    }

    /// Kills the API server. What it stored stays.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn restart_api_server(&mut self) -> Result<()> {
        self.stop_api_server();
        self.start_api_server()
    }

    /// Makes the cluster hold `objects` in place of the last ones; with `wipe`, in place of everything.
    pub(crate) fn hold(&mut self, objects: &[Value], wipe: bool) -> Result<()> {
        self.store.replace(&self.etcd, objects, wipe)?;
        if self.api_server.is_none() { Ok(()) } else { self.wait_for_crds() }
    }

    pub(crate) fn wait_for_crds(&self) -> Result<()> {
        wait::until("the CRDs to be served", || {
            self.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")?.iter().try_for_each(|crd| {
                let [group, plural, version] = ["/spec/group", "/spec/names/plural", "/status/storedVersions/0"]
                    .map(|field| crd.pointer(field).and_then(Value::as_str).unwrap_or_default());
                let discovered = self.get(&format!("/apis/{group}/{version}"))?.to_string().contains(plural);
                ensure!(discovered, "{plural} is not in discovery");
                self.get(&format!("/apis/{group}/{version}/{plural}?limit=1")).map(drop)
            })
        })
    }

    /// Writes objects straight into etcd: unvalidated, with any age and status, thousands a second.
    pub fn plant(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        transactions(objects).try_for_each(|transaction| self.etcd.run(&transaction))
    }

    /// As [`Self::plant`], for an object read from the API. Returns false if it has changed since.
    pub(crate) fn overwrite(&self, object: Value) -> Result<bool> {
        store::overwrite(&self.etcd, object)
    }

    /// Creates or updates an object as `kubectl apply --server-side` does.
    pub fn apply(&self, object: &Value) -> Result<()> {
        let path = format!("{}?fieldManager=rig&force=true", api_path(object));
        self.proxy.send_as("application/apply-patch+yaml", "PATCH", &path, &object.to_string()).map(drop)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.proxy.json("GET", path, None)
    }

    /// The items of a collection.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        serde_json::from_value(self.get(path)?["items"].take()).with_context(|| format!("{path} is no collection"))
    }

    pub fn post(&self, path: &str, object: &Value) -> Result<Value> {
        self.proxy.json("POST", path, Some(object))
    }

    /// Applies a JSON merge patch.
    pub fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.proxy.json("PATCH", path, Some(patch))
    }

    pub fn delete(&self, path: &str) -> Result<Value> {
        self.proxy.json("DELETE", path, None)
    }

    /// The requests of everyone but the rig, since the last reset or [`Self::forget_requests`].
    pub fn requests(&self) -> Result<Vec<ApiRequest>> {
        self.audit.read()
    }

    pub fn forget_requests(&self) -> Result<()> {
        self.audit.skip_to_end()
    }

    /// The kubeconfig of `kubectl` and `helm`.
    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.credentials.kubeconfig_of(ADMIN)
    }

    /// The kubeconfig of the binary: it may do anything, and all that it does is recorded.
    pub fn product_kubeconfig(&self) -> PathBuf {
        self.credentials.kubeconfig_of(PRODUCT)
    }

    /// A kubeconfig with the rights and the default namespace of an existing ServiceAccount.
    pub fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let reply = self.post(&path, &serde_json::json!({"spec": {}}))?;
        let token = reply["status"]["token"].as_str().context("no token was issued")?;
        self.credentials.write_kubeconfig(&format!("{namespace}.{name}"), token, namespace)
    }
}
