//! Judges the policies that Karpenter and the Terraform module publish.

use std::{error::Error, fs, path::Path};

use karpenter_health_api::{Finding, Version};
use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::{History, Rule, diagnose};
use karpenter_health_fixture::*;
use karpenter_health_releases::{
    calls::{CALLS, When},
    since,
};
use karpenter_health_symptoms::Area;
use serde_json::Value;

/// Each policy, and the releases that it was written for.
const TERRAFORM: [(&str, &[&str]); 4] = [
    ("v20.13.1", &["0.36.9", "0.37.8"]),
    ("v20.37.2-default", &["0.37.8"]),
    ("v20.37.2-v1", &["1.0.14", "1.6.8"]),
    ("v21.19.0", &["1.0.14", "1.14.1"]),
];

pub fn failures(data: &Path) -> Result<Vec<String>, Box<dyn Error>> {
    let mut pairs = Vec::new();
    for entry in fs::read_dir(data.join("policies"))? {
        let path = entry?.path();
        pairs.push((path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), path));
    }
    let official = pairs.len();
    let has_modules = data.join("terraform-policies").is_dir();
    if !has_modules {
        println!("There is no folder terraform-policies, so the Terraform module's policies are not compared.");
    }
    for (name, releases) in TERRAFORM.iter().filter(|_| has_modules) {
        pairs.extend(
            releases.iter().map(|release| (release.to_string(), data.join(format!("terraform-policies/{name}.json")))),
        );
    }

    let (mut failures, mut removals) = (Vec::new(), 0);
    for (release, path) in &pairs {
        let (version, text): (Version, _) = (release.parse()?, fs::read_to_string(path)?);
        let mut fail = |what: String| failures.push(format!("{} on {release}: {what}", path.display()));
        let raised = findings(release, &text, "demo");
        if !raised.is_empty() {
            fail(format!("raises {raised:#?}"));
        }
        let reasons: Vec<String> = findings(release, &text, "prod").into_iter().map(|finding| finding.reason).collect();
        if reasons != ["ControllerPolicyScopeMismatch"] {
            fail(format!("raises {reasons:?} under another cluster name"));
        }
        let is_optional =
            |when| matches!(when, When::Reservations | When::PlacementGroup | When::ZonalShift) && !is_official(path);
        for call in CALLS.iter().filter(|call| version >= call.since && !is_optional(call.when)) {
            removals += 1;
            let mut world = world(release, &without(serde_json::from_str(&text)?, call.action).to_string(), "demo");
            use_optional_features(&mut world, is_official(path));
            if !about_permissions(&world).iter().any(|finding| finding.message.contains(call.action)) {
                fail(format!("the loss of {} is not caught", call.action));
            }
        }
        let mut world = world(release, &text, "demo");
        use_optional_features(&mut world, is_official(path));
        if let Some(finding) = about_permissions(&world).first() {
            fail(format!("raises {finding:#?} with optional features"));
        }
    }
    println!(
        "{official} official policies, {} Terraform pairings and {removals} removed actions: {} failures",
        pairs.len() - official,
        failures.len()
    );
    if official == 0 { Err("there are no policies".into()) } else { Ok(failures) }
}

fn is_official(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("policies"))
}

fn world(release: &str, policy: &str, cluster: &str) -> Snapshot {
    let mut world = healthy();
    world.run_version(release);
    world.use_spot(&["spot", "on-demand"]);
    world.aws.roles.edit(CONTROLLER_ROLE).policies.edit()[0].json = policy.into();
    world.controller().settings.cluster_name = Some(cluster.into());
    (world.aws.cluster_name, world.aws.cluster.edit().name) = (Some(cluster.into()), cluster.into());
    world
}

fn use_optional_features(world: &mut Snapshot, wanted: bool) {
    (world.class().uses_reservations, world.class().uses_placement_group) = (wanted, wanted);
    let has_zonal_shift = world.controller().version >= Some(since(1, 12));
    let settings = &mut world.controller().settings;
    (settings.zonal_shift, settings.feature_gates) = (wanted && has_zonal_shift, Some("ReservedCapacity=true".into()));
}

fn findings(release: &str, policy: &str, cluster: &str) -> Vec<Finding> {
    about_permissions(&world(release, policy, cluster))
}

fn about_permissions(world: &Snapshot) -> Vec<Finding> {
    let status = diagnose(world, &Default::default(), &History::default());
    assert_eq!(status.unchecked, [], "a policy that cannot be judged must not pass as clean");
    let counts = |finding: &Finding| {
        finding.reason == "PricingUnavailable"
            || Rule::named(&finding.reason).is_some_and(|rule| rule.area == Area::Permissions)
    };
    status.findings.into_iter().filter(counts).collect()
}

fn without(mut policy: Value, action: &str) -> Value {
    let replace = |listed: &mut Value| {
        if *listed == action {
            *listed = "none:Nothing".into();
        }
    };
    for statement in policy["Statement"].as_array_mut().into_iter().flatten() {
        match &mut statement["Action"] {
            Value::Array(actions) => actions.iter_mut().for_each(replace),
            only => replace(only),
        }
    }
    policy
}
