//! What is wrong around the product gives a plain answer, and costs no more of the verdict than it must.

use std::fs;

use anyhow::Result;
use e2e::process::{self, free_port};
use e2e::world::log;
use e2e::{Fault, Rig, Status, World, scenarios};
use serde_json::{Value, json};

use crate::expect;

#[test]
fn an_unreachable_cluster_is_one_line_with_its_address() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let address = format!("127.0.0.1:{}", free_port());
    let mut config: Value = serde_json::from_slice(&fs::read(rig.cluster.product_kubeconfig())?)?;
    config["clusters"][0]["cluster"]["server"] = json!(format!("https://{address}"));
    let path = rig.folder().join("unreachable.kubeconfig");
    fs::write(&path, config.to_string())?;

    for command in ["diagnose", "snapshot"] {
        expect::refusal(&process::run(rig.product()?.env("KUBECONFIG", &path).arg(command))?, &[&address]);
    }
    Ok(())
}

#[test]
fn a_bad_kubeconfig_is_one_line_that_says_what_to_set() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let garbled = rig.folder().join("garbled.kubeconfig");
    fs::write(&garbled, "clusters: [\n  - {name: half")?;
    for path in [garbled, rig.folder().join("absent.kubeconfig")] {
        let output = process::run(rig.product()?.args(["diagnose", "--kubeconfig"]).arg(path))?;
        expect::refusal(&output, &["kubeconfig"]);
    }
    expect::refusal(&rig.run(&["diagnose", "--context", "elsewhere"])?, &["elsewhere"]);
    Ok(())
}

#[test]
fn without_aws_credentials_the_verdict_is_unknown_and_says_so() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let mut binary = rig.product()?;
    binary.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    let output = process::run(binary.arg("diagnose"))?;
    assert_eq!(output.code, 3, "{output:#?}");
    let said = output.stdout.lines().filter(|line| line.to_lowercase().contains("no aws credentials"));
    assert!(matches!(said.count(), 1 | 2), "once, and perhaps in the verdict: {}", output.stdout);
    assert!(rig.aws.calls()?.is_empty());
    Ok(())
}

#[test]
fn a_denied_read_is_neither_a_finding_nor_health() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    rig.aws.set_faults(&[("iam:GetPolicyVersion", Fault::Deny)])?;
    let status = rig.diagnose(&[])?;
    assert!(status.findings.is_empty(), "{status:?}");
    expect::condition(&status, "Ready", "Unknown", "SourceUnavailable");
    expect::condition(&status, "PermissionsReady", "Unknown", "SourceUnavailable");
    assert!(status.json["unchecked"].to_string().contains("iam:GetPolicyVersion"), "{status:?}");
    Ok(())
}

#[test]
fn with_aws_denied_the_log_still_names_a_likely_cause() -> Result<()> {
    let rig = Rig::shared(&scenarios::renamed_release())?;
    rig.aws.set_faults(&[("*", Fault::Deny)])?;
    let status = rig.diagnose(&[])?;
    assert_eq!(expect::only_cause(&status, "IdentityReady", "ControllerIdentityMissing", &[]).confidence, "Likely");
    assert!(status.unchecked().contains(&"eks"), "{status:?}");
    Ok(())
}

#[test]
fn with_aws_silent_the_log_still_names_a_likely_cause() -> Result<()> {
    let rig = Rig::shared(&scenarios::missing_endpoints())?;
    rig.aws.set_faults(&[("*", Fault::Hang)])?;
    let status = rig.diagnose(&[])?;
    let finding = expect::only_cause(&status, "NetworkReady", "VpcEndpointMissing", &[]);
    assert_eq!((finding.subject.as_str(), finding.confidence.as_str()), ("VpcEndpoint/sts", "Likely"));
    Ok(())
}

#[test]
fn a_malformed_claim_costs_only_itself_and_a_malformed_class_is_named() -> Result<()> {
    let mut rig = Rig::shared(&scenarios::ignored_aws_auth())?;
    let nonsense = json!({"spec": {"template": 7, "subnetSelectorTerms": "all"}, "status": {"conditions": "fine"}});
    let [claim, class] = [("karpenter.sh/v1", "NodeClaim"), ("karpenter.k8s.aws/v1", "EC2NodeClass")]
        .map(|(version, kind)| rig.scene().object(version, kind, "a-malformed-one", nonsense.clone()));
    rig.change(|world| world.extra.push(claim))?;
    let _operator = rig.watch(json!({}))?;
    for status in [rig.diagnose(&[])?, rig.wait_for_ready("False")?] {
        expect::only_cause(&status, "NodesReady", "NodeRoleNotAuthorized", &[]);
    }

    rig.change(|world| world.extra.push(class))?;
    let status = rig.diagnose(&[])?;
    assert!(
        status.json["unchecked"].to_string().contains("spec.subnetSelectorTerms of EC2NodeClass a-malformed-one"),
        "{status:?}"
    );
    Ok(())
}

#[test]
fn a_malformed_log_line_costs_only_itself() -> Result<()> {
    let status = expect::diagnosis_of(|world| {
        for garbage in ["{\"level\":\"INFO\",\"message\":\"cut sho", "\u{0}\u{1b}[31m\u{fffd}", &"[".repeat(5000)] {
            world.keep_logging(garbage);
        }
        world.keep_logging(&log::quota_exceeded());
    })?;
    expect::only_cause(&status, "ProvisioningReady", "Ec2QuotaExceeded", &[]);
    Ok(())
}

#[test]
fn two_installs_ask_which_one_is_meant() -> Result<()> {
    let mut rig = Rig::shared(&World::default().with(|world| {
        world.controller.namespace = "staging".into();
        world.controller.pods.clear();
    }))?;
    let second = rig.scene().controller();
    rig.apply(&World::default().with(|world| world.extra = second))?;

    let output = rig.run(&["diagnose"])?;
    let said = format!("{}{}", output.stdout, output.stderr);
    assert!(output.code > 1 && said.contains("staging/karpenter") && said.contains("--namespace"), "{output:#?}");
    expect::healthy(&rig.diagnose(&["--namespace", "kube-system"])?);

    let _operator = rig.watch(json!({}))?;
    let asks = |status: &Status| status.condition("Ready").message.contains("spec.controller");
    assert_ne!(rig.wait_for("the question", asks)?.condition("Ready").status, "True");
    rig.patch_spec(json!({"controller": {"namespace": "staging", "name": "karpenter"}}))?;
    rig.wait_for("the chosen install", |status| status.errors().contains(&"ControllerScaledToZero")).map(drop)
}
