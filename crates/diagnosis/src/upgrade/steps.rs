//! What to do at each hop of a route, and which nodes that replaces.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use karpenter_health_api::{Step, Upgrade, UpgradeStep, Version};
use karpenter_health_cluster::{
    NodeClass, Os, Subject,
    text::{self, list},
};
use karpenter_health_fixes::Reader;
use karpenter_health_releases::{ami, behaviour, upgrades};
use karpenter_health_symptoms::Area;

use super::route::Hop;
use crate::{
    cause::Cause,
    command::sh,
    correlate::prove,
    model::Context,
    pace::{Tenancy, pace},
    rules::{BEFORE_AN_UPGRADE, OF_IMAGES, advice::regional, crds},
};

/// Of one step's different paces, and of the causes that it lists.
const MAX_LINES: usize = 5;

struct Plan<'c, 'a> {
    cx: &'c Context<'a>,
    steps: Vec<UpgradeStep>,
    /// The classes whose images an earlier step has changed.
    changed: HashSet<&'a str>,
}

pub fn along(cx: &Context, route: &[Hop]) -> Vec<UpgradeStep> {
    let mut plan = Plan { cx, steps: Vec::new(), changed: HashSet::new() };
    for hop in route {
        match hop {
            Hop::Karpenter { from, to, why } => plan.raise_karpenter(*from, *to, why.as_deref()),
            Hop::Kubernetes { to, is_last } => plan.raise_kubernetes(*to, *is_last),
        }
    }
    plan.steps
}

fn say(words: impl AsRef<str>) -> Step {
    Step::say(text::quote(words.as_ref(), 700))
}

fn names(classes: &[&NodeClass]) -> String {
    list(classes.iter().map(|class| class.subject()), 5)
}

impl<'a> Plan<'_, 'a> {
    fn add(&mut self, title: String, steps: Vec<Step>, replaced: &[&NodeClass]) {
        let (replaced_nodes, mut pace) = self.nodes_of(replaced).unzip();
        // It is the same at each minor of the control plane.
        pace.take_if(|pace| self.steps.iter().any(|earlier| earlier.pace == *pace));
        let (title, fix) = (text::plain(&title, 700), Reader::default().text(&steps));
        self.steps.push(UpgradeStep { title, fix, steps, replaced_nodes, pace: pace.unwrap_or_default() });
    }

    fn raise_karpenter(&mut self, from: Version, to: Version, why: Option<&str>) {
        let cx = self.cx;
        let causes =
            prove(&cx.upgraded(Upgrade { karpenter: Some(to), kubernetes: None }, None), BEFORE_AN_UPGRADE).causes;
        let of_iam = Vec::from_iter(causes.iter().filter(|cause| cause.area == Area::Permissions).take(MAX_LINES));
        if !of_iam.is_empty() {
            let how =
                [say("This prints the policy to add:"), sh!("karpenter-health diagnose --upgrade-to {}", to).into()];
            let steps = of_iam.iter().map(|cause| say(&cause.message)).chain(how);
            self.add(format!("Grant the controller's role what Karpenter {to} calls"), steps.collect(), &[]);
        }
        let by_chart = [
            say("Helm does not upgrade the main chart's CRDs. Use their own chart:"),
            crds::install_crds(cx, to).into(),
        ];
        self.add(format!("Install the CRDs of Karpenter {to}"), by_chart.into(), &[]);

        let mut steps = Vec::from_iter(why.map(say).into_iter().chain(upgrades::notes(from, to).map(say)));
        steps.push(say(
            "Set the chart's version where the release is declared, and its image too if your values pin one.",
        ));
        if let Some(release) = cx.controller().ok().and_then(|controller| controller.helm_release.as_ref()) {
            let upgrade = sh!(
                "helm upgrade {} oci://public.ecr.aws/karpenter/karpenter --version {} -n {} --reset-then-reuse-values",
                release,
                behaviour::chart_tag(to),
                cx.deployment_key().0,
            );
            steps.extend([say("If it was installed by hand:"), upgrade.into()]);
        }
        self.add(format!("Upgrade Karpenter from {from} to {to}"), steps, &[]);
        if let Some(step) = self.steps.last_mut().filter(|_| upgrades::may_replace_nodes(from, to)) {
            step.replaced_nodes = None;
        }
    }

    fn raise_kubernetes(&mut self, to: Version, is_last: bool) {
        let (cx, classes) = (self.cx, self.cx.k8s.classes_in_use());
        let causes = prove(&cx.upgraded(Upgrade { karpenter: None, kubernetes: Some(to) }, None), OF_IMAGES).causes;
        let is_named = |class: &&NodeClass| causes.iter().any(|cause: &Cause| cause.subject == Subject::from(*class));
        let in_the_way =
            Vec::from_iter(classes.iter().copied().filter(is_named).filter(|class| self.changed.insert(&class.name)));
        let ends = |class: &&NodeClass| class.family().is_some_and(|os| ami::is_discontinued(os, to));
        let (ending, others): (Vec<_>, Vec<_>) = in_the_way.into_iter().partition(ends);
        if !ending.is_empty() {
            self.add(format!("Move {} off AL2", names(&ending)), leave_al2(&ending), &ending);
        }
        if !others.is_empty() {
            let advice = format!(
                "Their present images do not serve Kubernetes {to}. Choose a release that AWS publishes for \
                the cluster's version and for each later one up to your target, or use the alias's latest."
            );
            self.add(format!("Select newer images in {}", names(&others)), vec![say(advice)], &others);
        }

        let (following, fixed): (Vec<_>, Vec<_>) = classes.into_iter().partition(|class| class.alias().is_some());
        let drift = (!following.is_empty()).then(|| {
            say(format!(
                "The images of {} follow the control plane, so their nodes drift as soon as it changes.",
                names(&following)
            ))
        });
        let update =
            regional!(cx, "aws eks update-cluster-version --name {} --kubernetes-version {}", cx.cluster_name(), to);
        let first = say("Check your add-ons and the APIs that this version removes, which are not judged here. Then:");
        self.add(
            format!("Upgrade the control plane to Kubernetes {to}"),
            drift.into_iter().chain([first, update.into()]).collect(),
            &following,
        );

        if is_last && !fixed.is_empty() {
            let mut steps = vec![say(
                "Images that are selected by id, name or tag do not follow the control plane. Change spec.amiSelectorTerms.",
            )];
            let ending = Vec::from_iter(fixed.iter().copied().filter(ends));
            steps.extend((!ending.is_empty()).then(|| leave_al2(&ending)).into_iter().flatten());
            self.add(format!("Select images for Kubernetes {to} in {}", names(&fixed)), steps, &fixed);
        }
    }

    /// How many nodes these classes have, and each pool's pace. None if the nodes were not read.
    fn nodes_of(&self, classes: &[&NodeClass]) -> Option<(i32, Vec<String>)> {
        if classes.is_empty() {
            return self.cx.classes().ok().map(|_| (0, Vec::new()));
        }
        let (cluster, fleet) = (self.cx.k8s, self.cx.fleet().ok()?);
        let tenancy = Tenancy::of(&cluster.placed_pods, &cluster.pdbs);
        let claims = fleet.managed().map(|node| node.claim).into_group_map_by(|claim| claim.pool.as_str());
        let (mut total, mut by_pace) = (0, BTreeMap::<_, Vec<_>>::new());
        for pool in cluster.own_pools().filter(|pool| classes.iter().any(|class| class.name == pool.class)) {
            let Some(nodes) = fleet.headcounts.get(&pool.name).map(|count| count.nodes).filter(|nodes| *nodes > 0)
            else {
                continue;
            };
            let moving =
                tenancy.as_ref().zip(claims.get(pool.name.as_str())).map(|(it, claims)| it.moving_from(claims));
            by_pace.entry(pace(self.cx.snapshot, Some(pool), nodes, moving.as_ref())).or_default().push(&pool.name);
            total += nodes;
        }
        // The longest account has the most that holds.
        let mut lines = Vec::from_iter(by_pace);
        lines.sort_by_key(|(pace, _)| std::cmp::Reverse(pace.len()));
        let rest = Vec::from_iter(lines.iter().skip(MAX_LINES).flat_map(|(_, pools)| pools));
        let rest = (!rest.is_empty())
            .then(|| format!("NodePool {}: `karpenter-health why node` says what holds a node.", list(rest, 5)));
        let shown = lines.iter().take(MAX_LINES).map(|(pace, pools)| format!("NodePool {}: {pace}", list(pools, 5)));
        Some((total.try_into().ok()?, shown.chain(rest).map(|line| text::plain(&line, 1000)).collect()))
    }
}

fn leave_al2(classes: &[&NodeClass]) -> Vec<Step> {
    let scripted = Vec::from_iter(classes.iter().copied().filter(|class| class.user_data.written_for == Some(Os::AL2)));
    let rewrite = (!scripted.is_empty()).then(|| {
        say(format!(
            "The user data of {} calls bootstrap.sh, which AL2023 does not have. Move its arguments to spec.kubelet \
            or to a NodeConfig.",
            names(&scripted)
        ))
    });
    [say("AWS publishes no AL2 image after Kubernetes 1.32. Use the alias al2023 or bottlerocket.")]
        .into_iter()
        .chain(rewrite)
        .collect()
}
