//! The chart and the manifests, through the real `helm` and `kubectl`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use e2e::{Operator, Rig, Status, World, process, scenarios, tools, wait};
use serde_json::{Value, json};

use crate::waiting_pods::{volume_in, waiting_pod};
use crate::why::hold_the_node;

const CHART: &str = "charts/karpenter-health";
const NAME: &str = "karpenter-health";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/karpenter-health/deployments/karpenter-health";
const ACCOUNT: &str = "system:serviceaccount:karpenter-health:karpenter-health";

/// Installs or upgrades the release in a namespace that enforces Pod Security `restricted`.
fn release(rig: &Rig, flags: &[&str]) -> Result<String> {
    rig.kubectl(&["apply", "--filename=manifests/base/namespace.yaml"])?;
    let upgrade = ["upgrade", "--install", NAME, CHART, "--namespace", NAME, "--set=image.repository=local"];
    rig.helm(&[&upgrade, flags].concat())
}

fn installed_operator(rig: &Rig) -> Result<Operator> {
    Operator::start(rig.as_installed(rig.product()?)?, rig.folder())
}

/// Offers the API server's admission a pod of the Deployment.
fn admit_pod(rig: &Rig) -> Result<Value> {
    let spec = rig.cluster.get(DEPLOYMENT)?["spec"]["template"]["spec"].take();
    let pod = json!({"metadata": {"name": "trial"}, "spec": spec});
    rig.cluster.post("/api/v1/namespaces/karpenter-health/pods?dryRun=All", &pod)
}

fn forbidden_requests(rig: &Rig) -> Result<Vec<String>> {
    let forbidden = rig.cluster.requests()?.into_iter().filter(|request| request.code == 403);
    Ok(forbidden.map(|request| format!("{} {}", request.verb, request.uri)).collect())
}

/// A refused watch shows in no status, and watches start only after the first check.
fn wait_for_watches(rig: &Rig) -> Result<()> {
    let watched = "karpenterhealths deployments customresourcedefinitions nodepools nodeclaims ec2nodeclasses \
                   configmaps serviceaccounts pods";
    wait::until("every watch", || {
        let requests = rig.cluster.requests()?;
        for resource in watched.split(' ') {
            let mut watches = requests.iter().filter(|request| request.user == ACCOUNT && request.verb == "watch");
            ensure!(watches.any(|watch| watch.resource == resource && watch.code == 200), "{resource} is not watched");
        }
        Ok(())
    })
}

#[test]
fn the_charts_service_account_suffices_before_and_after_an_upgrade() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    let notes = release(&rig, &[])?;
    admit_pod(&rig)?;
    let instance = notes.split('\'').find(|quoted| quoted.starts_with('{')).context("the notes show no instance")?;
    rig.kubectl_with_input(&["apply", "--filename=-"], instance)?;

    let mut operator = installed_operator(&rig)?;
    let status = rig.wait_for_ready("True")?;
    assert!(status.unchecked().is_empty(), "{status:?}");
    wait_for_watches(&rig)?;
    assert_eq!(forbidden_requests(&rig)?, [""; 0]);

    rig.apply(&scenarios::renamed_release())?;
    rig.wait_for("the value to set", |status| status.json["unchecked"].to_string().contains("karpenterNamespaces"))?;

    release(&rig, &["--set=karpenterNamespaces={karpenter}"])?;
    rig.reconcile()?;
    let status = rig.wait_for("the logs to be read", |status| status.unchecked().is_empty())?;
    assert!(status.finding("PodIdentityAssociationMismatch")?.mentions("ec2:DescribeImages"), "{status:?}");
    wait::until_true("the finding's Event", || Ok(rig.events()?.iter().any(|event| event.kind == "Warning")))?;

    rig.cluster.forget_requests()?;
    assert!(operator.process.terminate()?.success());
    assert_eq!(forbidden_requests(&rig)?, [""; 0], "while giving up the Lease");
    Ok(())
}

#[test]
fn the_service_account_suffices_for_the_reads_that_only_a_fault_needs() -> Result<()> {
    let oldest = World::default().with(|world| world.controller.version = "0.32.10".into());
    for (world, read) in [
        (scenarios::misdirected_webhook(), "/services/"),
        (scenarios::cni_without_permissions(), "spec.nodeName"),
        (oldest, "/configmaps/karpenter-global-settings"),
    ] {
        let rig = Rig::shared(&world)?;
        release(&rig, &[&format!("--set=karpenterNamespaces={{{}}}", world.controller.namespace)])?;
        let mut binary = rig.as_installed(rig.product()?)?;
        let report = process::run(binary.arg("diagnose"))?;
        assert!(rig.cluster.requests()?.iter().any(|request| request.uri.contains(read)), "no {read}: {report:?}");
        assert_eq!(forbidden_requests(&rig)?, [""; 0]);
    }
    Ok(())
}

#[test]
fn the_rights_for_a_waiting_pod_suffice_and_an_install_without_them_is_unknown() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    release(&rig, &[])?;
    let (spec, objects) = volume_in(&rig, "us-west-2a");
    rig.cluster.plant(objects.into_iter().chain([waiting_pod(&rig, spec)]))?;
    let diagnose = || {
        let mut binary = rig.as_installed(rig.product()?)?;
        Status::parse(&process::run(binary.args(["diagnose", "--output=json"]))?.stdout)
    };
    assert_eq!(diagnose()?.errors(), ["ProvisioningStalled"]);
    assert_eq!(forbidden_requests(&rig)?, [""; 0]);

    let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/karpenter-health";
    let mut rules: Vec<Value> = serde_json::from_value(rig.cluster.get(path)?["rules"].take())?;
    rules.retain(|rule| {
        ["daemonsets", "volume", "storage"].iter().all(|new| !rule["resources"].to_string().contains(new))
    });
    rig.cluster.patch(path, &json!({"rules": rules}))?;
    wait::until("the rights to be gone", || {
        let status = diagnose()?;
        let (ready, unchecked) = (status.condition("Ready"), status.json["unchecked"].to_string());
        ensure!((ready.status.as_str(), ready.reason.as_str()) == ("Unknown", "SourceUnavailable"), "{status:?}");
        ensure!(
            unchecked.contains("list daemonsets") && unchecked.contains("get persistentvolumeclaims"),
            "{unchecked}"
        );
        Ok(())
    })
}

#[test]
fn the_rights_for_a_node_that_does_not_leave_suffice() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    release(&rig, &[])?;
    let node = hold_the_node(&rig)?;
    rig.cluster
        .patch(&format!("/api/v1/nodes/{node}"), &json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}}))?;
    rig.cluster.delete(&format!("/api/v1/nodes/{node}"))?;
    let mut binary = rig.as_installed(rig.product()?)?;
    let answer = process::run(binary.args(["why", "node", &node]))?.success()?;
    assert!(answer.starts_with("Leaving") && answer.contains("default/guard"), "{answer}");
    assert_eq!(forbidden_requests(&rig)?, [""; 0]);
    Ok(())
}

#[test]
fn the_proxy_values_send_aws_through_the_proxy_and_kubernetes_past_it() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let proxy = TcpListener::bind("127.0.0.1:0")?;
    release(&rig, &[&format!("--set=proxy.url=http://{}", proxy.local_addr()?)])?;
    let mut binary = rig.product()?;
    for variable in admit_pod(&rig)?["spec"]["containers"][0]["env"].as_array().context("no variables")? {
        if let (Some(name), Some(value)) = (variable["name"].as_str(), variable["value"].as_str()) {
            binary.env(name, value.replace("$(KUBERNETES_SERVICE_HOST)", "127.0.0.1"));
        }
    }
    let (sender, asked) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut first_lines =
            proxy.incoming().flatten().filter_map(|client| BufReader::new(client).lines().next()?.ok());
        first_lines.try_for_each(|line| sender.send(line))
    });

    let report = process::run(binary.env("AWS_ENDPOINT_URL", "https://127.0.0.2:1").args(["diagnose", "-o", "json"]))?;
    assert_eq!(Status::parse(&report.stdout)?.condition("CRDsReady").status, "True", "{report:?}");
    let mut asked = Vec::from_iter(asked.try_iter());
    asked.dedup();
    assert_eq!(asked, ["CONNECT 127.0.0.2:1 HTTP/1.1"]);
    Ok(())
}

#[test]
fn the_service_account_reads_no_secret_and_changes_nothing_but_its_own() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    release(&rig, &[])?;
    let may = |request: &str| -> Result<bool> {
        let mut kubectl = rig.command(tools::tool("kubectl")?);
        let answer = process::run(kubectl.args(["auth", "can-i", "--as", ACCOUNT]).args(request.split(' ')))?;
        assert!(answer.stdout.starts_with("yes") || answer.stdout.starts_with("no"), "{answer:?}");
        Ok(answer.code == 0)
    };
    for request in ["get pods --subresource=log -n kube-system", "get configmaps/aws-auth -n kube-system"] {
        assert!(may(request)?, "{request}");
    }
    for request in [
        "get secrets -n kube-system",
        "list secrets -n karpenter-health",
        "get configmaps/coredns -n kube-system",
        "list configmaps -n kube-system",
        "get pods --subresource=log -n default",
        "create pods --subresource=exec -n kube-system",
        "get nodes --subresource=proxy",
        "create serviceaccounts --subresource=token -n kube-system",
        "update leases/karpenter-leader-election -n kube-system",
        "patch nodepools.karpenter.sh",
        "patch karpenterhealths",
    ] {
        assert!(!may(request)?, "{request}");
    }
    Ok(())
}

#[test]
fn a_viewer_and_a_pull_requests_job_do_their_work_and_can_write_nothing() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let group = format!("system:serviceaccounts:{NAME}");
    release(&rig, &[&format!("--set=rbac.pullRequestGroups={{{group}}},rbac.viewerGroups={{on-call}}")])?;
    rig.kubectl(&["create", "serviceaccount", "job", "--namespace", NAME])?;
    rig.cluster.plant([waiting_pod(&rig, json!({}))])?;
    let mut job = rig.product()?;
    job.env("KUBECONFIG", rig.cluster.service_account_kubeconfig(NAME, "job")?);
    let edit = |world: &mut World| world.edit_pool(json!({"template": {"metadata": {"labels": {"a": "b"}}}}));
    process::run_with_input(job.args(["check", "-f", "-"]), crate::check::manifests(&rig, edit))?.success()?;
    assert_eq!(forbidden_requests(&rig)?, [""; 0]);

    rig.kubectl(&["get", "karpenterhealths", "--as=someone", "--as-group=on-call"])?;
    for role in ["viewer", "pull-request"] {
        let rules =
            rig.cluster.get(&format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{NAME}-{role}"))?["rules"].take();
        let mut verbs =
            rules.as_array().context("it has no rules")?.iter().filter_map(|rule| rule["verbs"].as_array()).flatten();
        assert!(verbs.all(|verb| ["get", "list", "watch"].iter().any(|read| verb == read)), "{rules}");
        assert!(["secrets", "pods/log", "*"].iter().all(|word| !rules.to_string().contains(word)), "{rules}");
    }
    Ok(())
}

#[test]
fn the_api_server_accepts_the_charts_options() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let role = "arn:aws:iam::111122223333:role/karpenter-health";
    let options = "--set=replicas=2,networkPolicy.enabled=true,grafanaDashboard.enabled=true,instance.create=true,\
                   proxy.url=http://127.0.0.1:3128,aws.region=us-west-2";
    release(&rig, &[options, &format!("--set=aws.roleArn={role}")])?;

    let pod = admit_pod(&rig)?;
    assert_eq!(pod["spec"]["dnsPolicy"], "Default");
    assert_eq!(pod["spec"]["priority"], 2_000_000_000);
    assert!(pod["spec"]["containers"][0]["env"].to_string().contains("169.254.170.23"), "{pod}");
    let account = rig.cluster.get("/api/v1/namespaces/karpenter-health/serviceaccounts/karpenter-health")?;
    assert_eq!(account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"], role);
    let made = rig.kubectl(&["get", "pdb,networkpolicy,configmap,kh", "--namespace", NAME, "--output=name"])?;
    assert_eq!(made.lines().count(), 4, "{made}");

    release(&rig, &["--set=hostNetwork=true"])?;
    assert!(format!("{:#}", admit_pod(&rig).unwrap_err()).contains("hostNetwork=true"));
    Ok(())
}

#[test]
fn a_wrong_value_is_refused_by_name() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    for (values, named) in [
        ("image.repository=", "image.repository"),
        ("karpenterNamespace=karpenter", "karpenterNamespace"),
        ("karpenterNamespaces=karpenter", "karpenterNamespaces"),
        ("aws.roleArn=karpenter-health", "roleArn"),
        ("instance.spec.skipSorces={iam}", "skipSorces"),
        ("instance.spec.controller.namespce=karpenter", "namespce"),
        ("aws.roleArn=arn:aws:iam::111122223333:role/a,serviceAccount.create=false", "serviceAccount.create"),
    ] {
        let refusal = rig.helm(&["template", CHART, "--set=image.repository=local", "--set", values]).unwrap_err();
        assert!(refusal.root_cause().to_string().contains(named), "{refusal:#}");
    }
    Ok(())
}

#[test]
fn the_kustomize_overlay_installs_a_working_operator_and_the_samples_are_valid() -> Result<()> {
    let rig = Rig::shared(&World::default().with(|world| world.point_pool_at("retired")))?;
    rig.kubectl(&["apply", "--server-side", "--kustomize=manifests/samples/overlay"])?;
    let image = admit_pod(&rig)?["spec"]["containers"][0]["image"].take();
    assert!(image.to_string().contains(".amazonaws.com/karpenter-health:"), "{image}");
    rig.kubectl(&["wait", "--for=condition=Established", "crd/karpenterhealths.karpenterhealth.io"])?;
    rig.kubectl(&["apply", "--dry-run=server", "--filename=manifests/samples"])?;
    rig.kubectl(&["apply", "--filename=manifests/samples/default.yaml"])?;

    let _operator = installed_operator(&rig)?;
    let status = rig.wait_for_errors(&["NodeClassNotFound"])?;
    assert!(status.unchecked().is_empty(), "{status:?}");
    wait_for_watches(&rig)?;
    assert_eq!(forbidden_requests(&rig)?, [""; 0]);
    Ok(())
}

#[test]
fn the_archive_holds_a_kubectl_plugin_that_diagnoses_from_outside_the_checkout() -> Result<()> {
    let rig = Rig::shared(&scenarios::renamed_release())?;
    let folder = tempfile::tempdir_in(rig.folder())?;
    let mut archive = rig.command(tools::repository().join("packaging/archive"));
    // Compressing a debug build well would take most of this test's time.
    archive.env("PATH", std::env::var("PATH")?).env("GZIP", "-1");
    process::run(archive.arg(tools::binary()?).arg("0.0.0").arg(folder.path()))?.success()?;
    let mut krew = rig.command(tools::repository().join("packaging/krew-manifest"));
    krew.env("PATH", std::env::var("PATH")?).arg(folder.path()).args(["0.0.0", "https://example.com/health"]);
    let plugin: Value = serde_saphyr::from_str(&process::run(&mut krew)?.success()?)?;
    let platform = &plugin["spec"]["platforms"][0];
    let file = platform["uri"].as_str().and_then(|uri| uri.rsplit('/').next()).context("the plugin has no archive")?;
    let checksum = fs::read_to_string(folder.path().join(format!("{file}.sha256")))?;
    assert_eq!(platform["sha256"], checksum[..64]);

    let mut unpack = rig.command("/bin/sh");
    unpack.current_dir(&folder).args(["-c", "shasum -c *.sha256 && tar -xzf *.tar.gz --strip-components=1"]);
    process::run(&mut unpack)?.success()?;
    assert!(fs::read_to_string(folder.path().join("completions/karpenter-health.zsh"))?.contains("diagnose"));

    let mut kubectl = rig.command(tools::tool("kubectl")?);
    let report = process::run(kubectl.current_dir(&folder).env("PATH", folder.path()).args([NAME, "diagnose"]))?;
    assert_eq!(report.code, 1, "{report:?}");
    assert!(report.stdout.contains("PodIdentityAssociationMismatch"), "{report:?}");
    Ok(())
}
