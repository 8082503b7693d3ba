//! Flux's real controllers, syncing a Git repository that is served on loopback.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::stage::on_path;
use super::{Live, RigFault};
use crate::http::Http;
use crate::process::{self, Process, free_port};
use crate::tools;

const NAMESPACE: &str = "flux-system";
const SOURCE: &str = "/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/gitrepositories/flux-system";
const KUSTOMIZATIONS: &str = "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux-system/kustomizations";

pub struct Flux {
    repository: PathBuf,
    api: Http,
    _programs: Vec<Process>,
}

impl Flux {
    /// Bootstraps Flux from a repository of these files. It syncs the folder `clusters/demo`.
    pub fn bootstrap(live: &Live, files: &[(&str, String)]) -> Result<Self> {
        Self::start(live, files, false).context(RigFault)
    }

    /// The same, with helm-controller too.
    pub fn bootstrap_with_helm(live: &Live, files: &[(&str, String)]) -> Result<Self> {
        Self::start(live, files, true).context(RigFault)
    }

    fn start(live: &Live, files: &[(&str, String)], has_helm: bool) -> Result<Self> {
        let folder = tempfile::tempdir_in(live.rig.folder())?.keep();
        let mut flux =
            Self { repository: folder.join("fleet"), api: live.rig.cluster.proxy.clone(), _programs: Vec::new() };
        fs::create_dir(&flux.repository)?;
        flux.git(&["init", "--initial-branch=main"])?;
        flux.write(files)?;
        fs::create_dir(folder.join("artifacts"))?;
        install_crds(live)?;

        let (git_port, storage) = (free_port(), format!("127.0.0.1:{}", free_port()));
        let mut server = Command::new(tools::python()?);
        server.env_clear().arg("-B").arg(tools::repository().join("e2e/git_server.py"));
        server.arg(on_path("git")?).arg(&flux.repository).arg(git_port.to_string());
        let mut server = Process::start(&mut server, &folder.join("git.log"))?;
        server.wait_until_up("the Git server", || Http::new(git_port).text("GET", "/info/refs", None).map(drop))?;
        flux._programs.push(server);

        let of_source = ["--storage-addr", &storage, "--storage-adv-addr", &storage, "--storage-path=artifacts"];
        let of_others = &["--requeue-dependency=2s"][..];
        let programs = [("source-controller", &of_source[..]), ("kustomize-controller", of_others)];
        for (name, flags) in programs.into_iter().chain(has_helm.then_some(("helm-controller", of_others))) {
            let (mut command, probe) = (live.rig.command(tools::built(name)?), free_port());
            command
                .current_dir(&folder)
                .env("RUNTIME_NAMESPACE", NAMESPACE)
                .env("KUBE_FEATURE_WatchListClient", "false");
            command.args(flags).arg(format!("--health-addr=127.0.0.1:{probe}"));
            command.arg(format!("--metrics-addr=127.0.0.1:{}", free_port()));
            let mut process = Process::start(&mut command, &folder.join(format!("{name}.log")))?;
            process.wait_until_up(name, || Http::new(probe).text("GET", "/readyz", None).map(drop))?;
            flux._programs.push(process);
        }

        let object = |group: &str, kind: &str, spec: Value| {
            let metadata = json!({"namespace": NAMESPACE, "name": NAMESPACE});
            json!({"apiVersion": format!("{group}.toolkit.fluxcd.io/v1"), "kind": kind, "metadata": metadata, "spec": spec})
        };
        let source =
            json!({"url": format!("http://127.0.0.1:{git_port}/"), "ref": {"branch": "main"}, "interval": "1h"});
        let source_ref = json!({"kind": "GitRepository", "name": NAMESPACE});
        let root = json!({"sourceRef": source_ref, "path": "./clusters/demo", "prune": true, "interval": "1h", "retryInterval": "3s"});
        live.rig.cluster.apply(&object("source", "GitRepository", source))?;
        live.rig.cluster.apply(&object("kustomize", "Kustomization", root))?;
        Ok(flux)
    }

    /// Commits these files, and tells Flux as a push's webhook would.
    pub fn push(&self, files: &[(&str, String)]) -> Result<()> {
        self.write(files).and_then(|()| self.request(SOURCE)).context(RigFault)
    }

    /// The checkout, in which an edit takes effect with the next push.
    pub fn checkout(&self) -> &std::path::Path {
        &self.repository
    }

    /// Has Flux try a Kustomization again now, as `flux reconcile` does.
    pub fn reconcile(&self, name: &str) -> Result<()> {
        self.request(&format!("{KUSTOMIZATIONS}/{name}")).context(RigFault)
    }

    /// Null until Flux has created it.
    pub fn kustomization(&self, name: &str) -> Value {
        self.api.json("GET", &format!("{KUSTOMIZATIONS}/{name}"), None).unwrap_or_default()
    }

    /// The last commit, as Flux names it.
    pub fn revision(&self) -> Result<String> {
        Ok(format!("main@sha1:{}", self.git(&["rev-parse", "HEAD"])?.trim()))
    }

    fn request(&self, path: &str) -> Result<()> {
        let annotations = json!({"reconcile.fluxcd.io/requestedAt": jiff::Timestamp::now().to_string()});
        self.api.text("PATCH", path, Some(&json!({"metadata": {"annotations": annotations}}))).map(drop)
    }

    fn write(&self, files: &[(&str, String)]) -> Result<()> {
        for (name, content) in files {
            let path = self.repository.join(name);
            fs::create_dir_all(path.parent().context("a file needs a folder")?)?;
            fs::write(path, content)?;
        }
        self.git(&["add", "."])?;
        self.git(&["-c", "user.name=rig", "-c", "user.email=rig@localhost", "commit", "--message=Change"]).map(drop)
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        process::run(Command::new(on_path("git")?).env_clear().current_dir(&self.repository).args(arguments))?.success()
    }
}

fn install_crds(live: &Live) -> Result<()> {
    let mut export = live.rig.command(tools::tool("flux")?);
    export.args(["install", "--export", "--components=source-controller,kustomize-controller,helm-controller"]);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&process::run(&mut export)?.success()?)?;
    let is_needed = |object: &&Value| object["kind"] == "CustomResourceDefinition" || object["kind"] == "Namespace";
    objects.iter().filter(is_needed).try_for_each(|object| live.rig.cluster.apply(object))?;
    live.rig.cluster.wait_for_crds()
}
