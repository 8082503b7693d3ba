//! What `check` renders and deletes for a repository, against what the real Flux then does with it.

mod cases;

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use cases::{CHART, Case};
use e2e::{
    World,
    cluster::api_path,
    live::{Flux, Live, is_ready, text},
    process::{self, Process, free_port},
    tools, wait,
};
use karpenter_health_change::{Fate, Id};
use karpenter_health_cluster::{Fact, Snapshot};
use karpenter_health_render::{Cluster, Input, Options, render};
use serde_json::{Value, json};

use crate::scenario::Scenario;

const KUSTOMIZATIONS: &str = "/apis/kustomize.toolkit.fluxcd.io/v1/kustomizations";
const RELEASES: &str = "/apis/helm.toolkit.fluxcd.io/v2/helmreleases";
const COMPARED: [&str; 3] =
    ["/api/v1/configmaps", "/api/v1/serviceaccounts", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"];

/// The part of each object that is compared.
type Contents = BTreeMap<Id, Value>;

/// No release of Karpenter takes part, so it is played once.
pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    Vec::from_iter(
        (healthy.controller.version == "1.15.0").then(|| Scenario::new("compare-flux", healthy.clone(), compare)),
    )
}

fn compare(live: &mut Live) -> Result<()> {
    live.operator = None;
    let (cases, port) = (cases::all(), free_port());
    let _server = serve_charts(live, port)?;
    let namespaces = (0..cases.len()).flat_map(|number| [format!("case{number}"), format!("case{number}-other")]);
    for name in namespaces {
        live.rig.cluster.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))?;
    }
    let source = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "charts", "namespace": "flux-system"},
        "spec": {"url": format!("http://127.0.0.1:{port}"), "interval": "1h"},
    });
    let flux = Flux::bootstrap_with_helm(live, &[("clusters/demo/charts.yaml", serde_saphyr::to_string(&source)?)])?;
    write_chart(&flux.checkout().join("charts/karpenter"), "1.0.0", &[])?;
    settle(live, &flux, "start")?;

    let (mut expected, mut counts) = (Contents::new(), Vec::new());
    for (version, step) in ["first", "edited"].into_iter().enumerate() {
        write_cases(flux.checkout(), &cases, version)?;
        let deleted = predict(live, flux.checkout(), &mut expected)?;
        flux.push(&[])?;
        settle(live, &flux, step)?;
        wait::until("the cluster to hold what was predicted", || ensure_equal(&cases, &expected, &contents(live)?))?;
        counts.push(format!("{step}: {} objects are as predicted, after {deleted} deletions\n", expected.len()));
    }
    let folder = tools::target().join("live/1.15.0");
    fs::create_dir_all(&folder)?;
    Ok(fs::write(folder.join("compare-flux.txt"), format!("{} cases\n{}", cases.len(), counts.concat()))?)
}

fn write_chart(folder: &Path, version: &str, crds: &[Value]) -> Result<()> {
    let about = ("Chart.yaml".to_owned(), format!("apiVersion: v2\nname: karpenter\nversion: {version}\n"));
    let crds = crds.iter().enumerate().map(|(number, crd)| (format!("crds/{number}.yaml"), format!("{crd:#}\n")));
    let mut files = CHART.into_iter().map(|(name, text)| (name.into(), text.into())).chain([about]).chain(crds);
    files.try_for_each(|(name, text): (String, String)| write(&folder.join(name), &text))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().context("a file needs a folder")?)?;
    Ok(fs::write(path, text)?)
}

fn serve_charts(live: &Live, port: u16) -> Result<Process> {
    let folder = tempfile::tempdir_in(live.rig.folder())?.keep();
    let helm = |arguments: &[&str]| {
        process::run(live.rig.command(tools::tool("helm")?).current_dir(&folder).args(arguments))?.success()
    };
    for (version, crds) in cases::crds_by_version() {
        write_chart(&folder.join(&version), &version, &crds)?;
        helm(&["package", &version])?;
    }
    helm(&["repo", "index", "."])?;
    let mut server = Command::new(tools::python()?);
    server.current_dir(&folder).args(["-m", "http.server", "--bind=127.0.0.1", &port.to_string()]);
    let mut server = Process::start(&mut server, &folder.join("server.log"))?;
    server
        .wait_until_up("the chart repository", || Ok(std::net::TcpStream::connect(("127.0.0.1", port)).map(drop)?))?;
    Ok(server)
}

fn write_cases(checkout: &Path, cases: &[Case], version: usize) -> Result<()> {
    for folder in
        ["cases", "clusters/demo/cases"].map(|name| checkout.join(name)).iter().filter(|folder| folder.exists())
    {
        fs::remove_dir_all(folder)?;
    }
    for (number, case) in cases.iter().enumerate() {
        for (name, content) in &case.versions[version] {
            let path = match name.strip_prefix("flux/") {
                Some(name) => format!("clusters/demo/cases/case{number}/{name}"),
                None => format!("cases/case{number}/{name}"),
            };
            write(&checkout.join(path), &format!("---\n{content:#}\n").replace("NS", &format!("case{number}")))?;
        }
    }
    Ok(())
}

struct RigCluster<'a>(&'a Live<'a>);

impl Cluster for RigCluster<'_> {
    fn get(&self, id: &Id, version: &str) -> Fact<Value> {
        let path = api_path(&id.bare_object(version)).replace("repositorys", "repositories");
        self.0.rig.cluster.get(&path).map_or(Fact::Absent, Fact::Present)
    }

    fn list(&self, _: &Id, _: &str) -> Fact<Vec<Value>> {
        self.0.list(KUSTOMIZATIONS).map_or(Fact::NotRead, Fact::Present)
    }
}

/// Applies to `expected` what `check` would judge, and gives the number of deletions.
fn predict(live: &Live, checkout: &Path, expected: &mut Contents) -> Result<usize> {
    // The shim gives Helm a home of its own.
    let tool_path = live.rig.folder().join("tools");
    if !tool_path.exists() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let shim = format!("#!/bin/sh\nHOME={:?} exec {:?} \"$@\"\n", live.rig.folder(), tools::tool("helm")?);
        write(&tool_path.join("helm"), &shim)?;
        fs::set_permissions(tool_path.join("helm"), fs::Permissions::from_mode(0o755))?;
        symlink(tools::tool("kubectl")?, tool_path.join("kubectl"))?;
    }
    let input = Input::read(&[checkout.into()], Options { tool_path: Some(tool_path.into()), ..Options::default() })?;
    let proposal = render(input, &Snapshot::from_json(live.snapshot()?.as_bytes())?, &RigCluster(live))?;
    ensure!(proposal.so_far.unjudged.is_empty(), "{:#?}", proposal.so_far.unjudged);
    let mut deleted = 0;
    for manifest in &proposal.manifests {
        match &manifest.fate {
            Fate::Deleted => deleted += usize::from(expected.remove(&manifest.id()).is_some()),
            Fate::Unfilled(why) => anyhow::bail!("{}: {why}", manifest.id()),
            _ if manifest.body["metadata"]["labels"]["compared"].is_null() => {}
            _ => drop(expected.insert(manifest.id(), content(&manifest.body))),
        }
    }
    Ok(deleted)
}

/// Without the labels by which Helm and Flux know their own.
fn content(object: &Value) -> Value {
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten().filter(|(key, _)| !key.contains('/'));
    let data = object["data"].as_object().cloned().unwrap_or_default();
    json!({"labels": BTreeMap::from_iter(labels), "data": data})
}

fn contents(live: &Live) -> Result<Contents> {
    let mut contents = Contents::new();
    for collection in COMPARED {
        let list = live.rig.cluster.get(&format!("{collection}?labelSelector=compared"))?;
        for item in list["items"].as_array().into_iter().flatten() {
            let (kind, metadata) = (text(&list, "/kind").trim_end_matches("List"), &item["metadata"]);
            let id = Id::new(
                text(&list, "/apiVersion"),
                kind,
                metadata["namespace"].as_str().unwrap_or_default(),
                text(item, "/metadata/name"),
            );
            contents.insert(id, content(item));
        }
    }
    Ok(contents)
}

fn ensure_equal(cases: &[Case], expected: &Contents, real: &Contents) -> Result<()> {
    let ids = std::collections::BTreeSet::from_iter(expected.keys().chain(real.keys()));
    let difference = |id: &Id| {
        let number = id.namespace.trim_start_matches("case").trim_end_matches("-other").parse::<usize>();
        let (case, [predicted, found]) =
            (number.map_or("CRDs", |number| cases[number].name), [expected, real].map(|it| json!(it.get(id))));
        format!("{case}: {id} is {found}, and was predicted as {predicted}")
    };
    let differences = Vec::from_iter(ids.into_iter().filter(|id| expected.get(id) != real.get(id)).map(difference));
    ensure!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

/// Waits until Flux has done all that the last commit asks. A release takes up a new ConfigMap only when it is asked to.
fn settle(live: &Live, flux: &Flux, request: &str) -> Result<()> {
    let (revision, patience) = (flux.revision()?, std::time::Duration::from_mins(6));
    let is_current =
        |object: &Value| is_ready(object) && object["status"]["observedGeneration"] == object["metadata"]["generation"];
    let wait_for_all = |collection: &str, is_done: &dyn Fn(&Value) -> bool| {
        wait::within(patience, collection, || {
            let behind = live.list(collection)?.into_iter().find(|it| !is_current(it) || !is_done(it));
            behind
                .map_or(Ok(()), |it| anyhow::bail!("{}: {:#}", it["metadata"]["namespace"], it["status"]["conditions"]))
        })
    };
    wait_for_all(KUSTOMIZATIONS, &|it| it["status"]["lastAppliedRevision"] == revision)?;
    for release in live.list(RELEASES)?.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null()) {
        live.rig.cluster.patch(
            &api_path(release),
            &json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": request}}}),
        )?;
    }
    wait_for_all(RELEASES, &|it| it["status"]["lastHandledReconcileAt"] == request)
}
