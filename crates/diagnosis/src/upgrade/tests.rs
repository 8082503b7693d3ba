use karpenter_health_api::{KarpenterHealthSpec, UpgradeStep};
use karpenter_health_releases::ami;

use crate::testing::*;

/// The fixture is at Kubernetes 1.30.
fn plan(karpenter: &str, kubernetes: &str, change: impl FnOnce(&mut Snapshot)) -> Checked {
    let [upgrade_to, upgrade_kubernetes_to] = [karpenter, kubernetes].map(|it| (!it.is_empty()).then(|| it.to_owned()));
    check_with(&KarpenterHealthSpec { upgrade_to, upgrade_kubernetes_to, ..KarpenterHealthSpec::default() }, change)
}

fn titles(checked: &Checked) -> Vec<&str> {
    checked.0.upgrade_steps.iter().map(|step| step.title.as_str()).collect()
}

fn step<'a>(checked: &'a Checked, start: &str) -> &'a UpgradeStep {
    checked.0.upgrade_steps.iter().find(|step| step.title.starts_with(start)).unwrap()
}

fn at(world: &mut Snapshot, kubernetes: &str, alias: &str) {
    *world.kubernetes.version.edit() = kubernetes.parse().unwrap();
    world.class().ami_terms[0].alias = Some(alias.into());
    publish(world, kubernetes, Fact::Present(()));
}

fn publish(world: &mut Snapshot, kubernetes: &str, fact: Fact<()>) {
    let paths = ami::parameters(world.class(), kubernetes.parse().unwrap());
    world.aws.parameters.0.extend(paths.into_iter().map(|path| (path, fact.clone())));
}

#[test]
fn the_karpenter_that_kubernetes_needs_comes_first() {
    let checked = plan("", "1.35", |world| {
        world.run_version("1.8.8");
        at(world, "1.33.1", "al2023@latest");
    });
    assert_eq!(checked.condition("UpgradeReady"), ("False", "KubernetesVersionUnsupported"));
    assert_eq!(checked.condition("Ready").0, "True");
    assert_eq!(checked.0.findings[0].target_version.as_deref(), Some("Kubernetes 1.35"));
    assert_eq!(
        titles(&checked),
        [
            "Install the CRDs of Karpenter 1.9",
            "Upgrade Karpenter from 1.8.8 to 1.9",
            "Upgrade the control plane to Kubernetes 1.34",
            "Upgrade the control plane to Kubernetes 1.35",
        ]
    );
}

#[test]
fn a_karpenter_that_supports_the_version_is_left_alone() {
    let checked = plan("1.14", "1.31", |_| ());
    assert_eq!(checked.condition("UpgradeReady"), ("True", "Healthy"));
    assert_eq!(titles(&checked), ["Upgrade the control plane to Kubernetes 1.31"]);
}

#[test]
fn a_step_has_the_notes_of_the_releases_that_it_passes_and_no_others() {
    let notes = |from, to| step(&plan(to, "", |world| world.run_version(from)), "Upgrade Karpenter").fix.clone();
    let mentions = |fix: String| ["1.12 drifts", "node repair"].map(|words| fix.contains(words));
    assert_eq!(mentions(notes("1.8.2", "1.14")), [true, false]);
    assert_eq!(mentions(notes("1.14.1", "1.15")), [false, true]);
}

#[test]
fn no_release_on_the_way_to_v1_is_skipped() {
    let releases = |from: &'static str| {
        let checked = plan("1.8", "", |world| world.run_version(from));
        Vec::from_iter(
            titles(&checked)
                .iter()
                .filter_map(|it| it.strip_prefix("Install the CRDs of Karpenter "))
                .map(String::from),
        )
    };
    assert_eq!(releases("0.32.10"), ["0.37.7", "1.0", "1.8"]);
    assert_eq!(releases("0.35.2"), ["0.35.12", "1.0", "1.8"]);
    assert_eq!(releases("1.0.2"), ["1.0", "1.8"]);
    assert_eq!(releases("1.0.8"), ["1.8"]);
}

#[test]
fn a_step_says_how_many_nodes_it_replaces_and_what_holds_them() {
    let with_nodes = |world: &mut Snapshot| {
        world.guard_with_a_pdb();
        world.kubernetes.placed_pods = world.kubernetes.tenants.clone();
        world
            .kubernetes
            .fleet
            .edit()
            .headcounts
            .insert("default".into(), Headcount { nodes: 3, ..Headcount::default() });
    };
    let checked = plan("", "1.31", with_nodes);
    let step = step(&checked, "Upgrade the control plane");
    assert_eq!(step.replaced_nodes, Some(3));
    assert!(step.pace[0].contains("apps/web lets no pod go"), "{step:#?}");
    let unread =
        plan("", "1.31", |world| world.kubernetes.fleet = Fact::Unreadable(Gap::failed(Source::Kubernetes, "no")));
    assert_eq!(unread.0.upgrade_steps[0].replaced_nodes, None);
}

#[test]
fn al2_is_left_before_the_version_that_has_none() {
    let on_al2 = |world: &mut Snapshot| {
        at(world, "1.32.1", "al2@latest");
        world.class().user_data = UserData::judge("#!/bin/bash\n/etc/eks/bootstrap.sh demo", Some(Os::AL2));
    };
    let checked = plan("", "1.34", on_al2);
    assert_eq!((checked.condition("UpgradeReady"), checked.0.findings.len()), (("False", "AmiNotFound"), 1));
    assert_eq!((titles(&checked)[0], titles(&checked).len()), ("Move EC2NodeClass/default off AL2", 3));
    assert!(step(&checked, "Move").fix.contains("bootstrap.sh"));
    assert!(check(on_al2).0.conditions[0].message.ends_with("end with Kubernetes 1.32."));
}

#[test]
fn a_pinned_alias_is_judged_by_what_aws_published() {
    let with = |fact: Option<Fact<()>>| {
        plan("", "1.31", |world| {
            at(world, "1.30.2", "al2023@v20240807");
            fact.into_iter().for_each(|fact| publish(world, "1.31", fact));
        })
    };
    assert_eq!(with(Some(Fact::Absent)).condition("UpgradeReady"), ("False", "AmiNotFound"));
    assert_eq!(with(Some(Fact::Present(()))).condition("UpgradeReady"), ("True", "Healthy"));
    let denied = Fact::Unreadable(Gap::failed(Source::Ssm, "it was denied"));
    assert_eq!(with(Some(denied)).condition("UpgradeReady"), ("Unknown", "SourceUnavailable"));
    assert_eq!(with(None).condition("UpgradeReady"), ("Unknown", "SourceSkipped"));
}

#[test]
fn a_version_that_cannot_be_meant_is_told_where_it_belongs() {
    for (karpenter, kubernetes, reason, words) in [
        ("1.35", "", "InvalidTarget", "--upgrade-kubernetes-to"),
        ("", "1.14", "InvalidTarget", "--upgrade-to"),
        ("", "1.29", "InvalidTarget", "The next version is 1.31"),
        ("", "1.99", "UnknownRelease", "Kubernetes 1.99"),
    ] {
        let checked = plan(karpenter, kubernetes, |_| ());
        assert_eq!(
            [checked.condition("UpgradeReady"), checked.condition("Ready")],
            [("Unknown", reason), ("True", "Healthy")]
        );
        assert!(checked.0.condition("UpgradeReady").unwrap().message.contains(words) && titles(&checked).is_empty());
    }
}
