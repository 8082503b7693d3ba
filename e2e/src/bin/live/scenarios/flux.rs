//! The gate of `manifests/flux`, and the expressions of `docs/flux.md`, under the real Flux.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::live::{Flux, Live, Verdict, condition, is_ready, text, world_of};
use e2e::{World, tools, wait};
use serde_json::{Value, json};

use crate::fault::{Shows, recover, start_healthy};
use crate::scenario::Scenario;

const GATE: &str = "karpenter-health";
const INSTANCE: &str = "karpenter-health/instance/karpenterhealth.yaml";
/// Flux polls an object's health every five seconds, and the rig has it retry a dependant every two.
const TIME_TO_SLIP_THROUGH: Duration = Duration::from_secs(12);

type File = (&'static str, String);

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let broken = healthy.clone().with(|world| world.point_pool_at("retired"));
    vec![
        Scenario::new("flux-holds-workloads-through-an-upgrade", world_of("1.8.2"), upgrade),
        Scenario::new("flux-holds-workloads-until-the-repair", broken.clone(), |live| outage(live, false)),
        Scenario::new("flux-fails-at-once-with-the-documented-expressions", broken, |live| outage(live, true)),
        Scenario::new("flux-passes-only-a-verdict-on-the-present-spec", healthy.clone(), changed_specs),
        Scenario::new("flux-holds-only-the-team-whose-pool-is-broken", healthy.clone(), teams),
    ]
}

fn outage(live: &mut Live, with_expressions: bool) -> Result<()> {
    let release = live.rig.world().controller.version.clone();
    live.want_pods(1)?;
    Shows::Logs("nodepools found").wait(live)?;
    live.expect(Verdict::broken_by("NodeClassNotFound"))?;
    let flux = Flux::bootstrap(live, &repository(&release, with_expressions)?)?;
    if with_expressions {
        // Without them this takes the Kustomization's timeout of ten minutes.
        wait_for_gate(&flux, "False", "HealthCheckFailed")?;
    } else {
        wait_for_gate(&flux, "Unknown", "Progressing")?;
    }
    ensure_held(live, &flux, "first")?;

    live.change(|world| world.point_pool_at("default"))?;
    recover(live)?;
    if with_expressions {
        flux.reconcile(GATE)?;
    }
    wait_for_workload(live, "first")
}

fn upgrade(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    let flux = Flux::bootstrap(live, &repository("1.8.2", false)?)?;
    wait_for_workload(live, "first")?;

    flux.push(&[instance("1.15.0")?, workload("second")])?;
    live.expect(Verdict::without_findings("Unknown/AwaitingRollout"))?;
    ensure_held(live, &flux, "second")?;

    live.change(|world| world.controller.version = "1.15.0".into())?;
    wait_for_workload(live, "second")?;
    let pods = live.controller_pods()?;
    let runs_new = |pod: &Value| text(pod, "/spec/containers/0/image").ends_with(":1.15.0") && is_ready(pod);
    ensure!(pods.iter().any(runs_new), "the workload was applied before the new release ran: {pods:?}");
    live.want_pods(1)?;
    recover(live)
}

fn changed_specs(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    let release = live.rig.world().controller.version.clone();
    let flux = Flux::bootstrap(live, &repository(&release, false)?)?;
    wait_for_workload(live, "first")?;
    let with_spec = |line: &str| instance(&release).map(|(path, text)| (path, format!("{text}  {line}\n")));

    flux.push(&[with_spec("skipSources: [s3]")?, workload("second")])?;
    live.expect(Verdict::without_findings("False/InvalidSpec"))?;
    wait_for_gate(&flux, "False", "HealthCheckFailed")?;
    flux.push(&[with_spec("suspend: true")?])?;
    live.expect(Verdict::without_findings("Unknown/Suspended"))?;
    ensure_held(live, &flux, "second")?;
    // Flux waits out a running health check before it takes up a new commit.
    live.rig.patch_spec(json!({"suspend": false}))?;
    live.expect(Verdict::healthy())?;
    wait_for_workload(live, "second")?;

    // The status still says Ready, but of the spec before.
    live.operator = None;
    flux.push(&[with_spec("interval: 10m")?, workload("third")])?;
    ensure_held(live, &flux, "third")?;
    live.start_operator()?;
    wait_for_workload(live, "third")
}

fn teams(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    // To a new gate, a new controller is starting until it has launched a node.
    live.want_pods(1)?;
    live.wait_for_nodes()?;
    live.rig.patch_spec(json!({"nodePools": ["default"]}))?;
    let pool = |class: &str| {
        let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": class});
        let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": []}}});
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "gpu"}, "spec": spec})
    };
    live.rig.cluster.apply(&pool("retired"))?;
    let page = read("docs/flux.md")?;
    let block =
        page.split("```").filter_map(|block| block.strip_prefix("yaml")).find(|block| block.contains("nodePools"));
    let (instance, kustomizations) =
        block.and_then(|block| block.split_once("---")).context("docs/flux.md has no gate for a team")?;
    let flux = Flux::bootstrap(
        live,
        &[
            ("clusters/demo/ml.yaml", kustomizations.into()),
            ("clusters/demo/shop.yaml", kustomizations.replace("ml", "shop")),
            ("teams/ml/gate/gate.yaml", instance.into()),
            ("teams/shop/gate/gate.yaml", instance.replace("ml", "shop").replace("gpu", "default")),
            ("teams/ml/apps/settings.yaml", workload("ml").1),
            ("teams/shop/apps/settings.yaml", workload("shop").1),
        ],
    )?;
    wait_for_workload(live, "shop")?;
    sleep(TIME_TO_SLIP_THROUGH);
    let (gate, apps) = (live.rig.cluster.get(&format!("{}/ml", e2e::product::HEALTHS))?, flux.kustomization("ml-apps"));
    let reasons = [&gate, &apps].map(|object| text(condition(object, "Ready"), "/reason"));
    ensure!(
        reasons == ["NodeClassNotFound", "DependencyNotReady"] && !is_applied(live, "ml"),
        "ml is not held: {reasons:?}"
    );
    live.tolerate("NodeClassNotFound");
    live.rig.cluster.apply(&pool("default"))?;
    wait_for_workload(live, "ml")
}

/// The files that `docs/flux.md` has users copy.
fn repository(release: &str, with_expressions: bool) -> Result<Vec<File>> {
    let mut kustomizations: Vec<Value> = serde_saphyr::from_multiple(&read("manifests/flux/kustomizations.yaml")?)?;
    if with_expressions {
        let gate =
            kustomizations.iter_mut().find(|each| each["metadata"]["name"] == GATE).context("there is no gate")?;
        gate["spec"]["healthCheckExprs"] = documented_expressions()?;
    }
    let documents = Vec::from_iter(kustomizations.iter().map(|each| format!("---\n{each:#}\n")));
    Ok(vec![
        ("clusters/demo/kustomizations.yaml", documents.concat()),
        // The HelmRelease is left out: helm-controller does not run, and the rig starts the operator itself.
        ("karpenter-health/operator/namespace.yaml", read("manifests/flux/operator/namespace.yaml")?),
        ("karpenter-health/instance/kustomization.yaml", read("manifests/flux/instance/kustomization.yaml")?),
        instance(release)?,
        workload("first"),
    ])
}

fn documented_expressions() -> Result<Value> {
    let page = read("docs/flux.md")?;
    let mut blocks = page.split("```").filter_map(|block| block.strip_prefix("yaml"));
    let block = blocks.find(|block| block.contains("healthCheckExprs")).context("docs/flux.md has no expressions")?;
    Ok(serde_saphyr::from_str::<Value>(block)?["spec"]["healthCheckExprs"].take())
}

fn instance(release: &str) -> Result<File> {
    let manifest = read("manifests/flux/instance/karpenterhealth.yaml")?;
    let (start, _) = manifest.split_once("expectVersion: ").context("the instance expects no version")?;
    Ok((INSTANCE, format!("{start}expectVersion: {release}\n")))
}

fn workload(name: &str) -> File {
    (
        "workloads/settings.yaml",
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{namespace: apps, name: {name}}}\n"),
    )
}

fn read(path: &str) -> Result<String> {
    Ok(fs::read_to_string(tools::repository().join(path))?)
}

fn is_applied(live: &Live, workload: &str) -> bool {
    live.rig.cluster.get(&format!("/api/v1/namespaces/apps/configmaps/{workload}")).is_ok()
}

fn wait_for_workload(live: &Live, name: &str) -> Result<()> {
    wait::until_true(&format!("Flux to apply the {name} workload"), || Ok(is_applied(live, name)))
}

/// Waits until Flux has applied the last commit's instance, and the gate's `Ready` has this status and reason.
fn wait_for_gate(flux: &Flux, status: &str, reason: &str) -> Result<()> {
    let revision = flux.revision()?;
    wait::until(&format!("the gate to be {status} with {reason}"), || {
        let gate = flux.kustomization(GATE);
        let ready = condition(&gate, "Ready");
        let is_current = gate["status"]["lastAttemptedRevision"] == revision;
        ensure!(is_current && ready["status"] == status && ready["reason"] == reason, "it is {:#}", gate["status"]);
        Ok(())
    })
}

/// The workload stays out of the cluster, and Flux says that the gate is why.
fn ensure_held(live: &Live, flux: &Flux, workload: &str) -> Result<()> {
    wait::until_true("the workloads to wait for the gate", || {
        Ok(condition(&flux.kustomization("workloads"), "Ready")["reason"] == "DependencyNotReady")
    })?;
    sleep(TIME_TO_SLIP_THROUGH);
    let gate = flux.kustomization(GATE);
    let is_at_the_gate = gate["status"]["lastAttemptedRevision"] == flux.revision()? && !is_ready(&gate);
    ensure!(is_at_the_gate && !is_applied(live, workload), "the {workload} workload is not held: {:#}", gate["status"]);
    Ok(())
}
