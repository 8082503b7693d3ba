//! What an upgrade of Karpenter, of Kubernetes or of both would break, and the steps that lead there.

mod route;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use karpenter_health_api::{Upgrade, UpgradeStep, Version};
use karpenter_health_cluster::{NodeClass, Os, text::list};
use karpenter_health_releases::{
    ami,
    behaviour::{self, NEWEST},
    upgrades,
};

use crate::{
    Rule,
    correlate::{Correlation, prove},
    model::Context,
    rules::{BEFORE_AN_UPGRADE, OF_IMAGES, controller::kubernetes_version},
};

/// EKS has no cluster older than this, and Karpenter is years from the number.
const OLDEST_ON_EKS: Version = Version::new(1, 23, 0);

#[derive(Default)]
pub struct Foresight<'a> {
    /// Each later state of the cluster that was judged, with what it is the first to break.
    pub runs: Vec<(Context<'a>, Correlation)>,
    /// What all of those could not tell.
    pub unknowns: Correlation,
    /// Why a version cannot be what was meant.
    pub misfit: Option<String>,
    pub past_the_tables: Option<String>,
    /// A sentence to follow another, or nothing.
    pub remark: String,
    pub steps: Vec<UpgradeStep>,
}

impl<'a> Foresight<'a> {
    pub fn of(cx: &Context<'a>, asked: Upgrade) -> Self {
        let present = cx.kubernetes_version().ok();
        let mut foresight =
            Self { misfit: misfit(asked, present), past_the_tables: past_the_tables(asked), ..Self::default() };
        if foresight.misfit.is_some() {
            return foresight;
        }
        let running = cx.controller().ok().and_then(|controller| controller.version).or(cx.version().ok());
        let [of_karpenter, of_kubernetes] = asked.labels();
        let kubernetes = asked.kubernetes.filter(|version| behaviour::first_to_support(*version).is_some());
        let needed =
            kubernetes.and_then(behaviour::first_to_support).filter(|first| running.is_some_and(|it| it < *first));
        let karpenter = asked.karpenter.or(needed.map(Version::without_patch));

        let mut judge = |karpenter, kubernetes, labels: [&Option<String>; 2], rules: &[&'static Rule]| {
            let later = cx.upgraded(Upgrade { karpenter, kubernetes }, labels.into_iter().flatten().next().cloned());
            foresight.add(later, rules);
        };
        if kubernetes.is_some() || karpenter.is_some() {
            let labels = [&kubernetes.and(of_kubernetes.clone()), &of_karpenter];
            judge(asked.karpenter, kubernetes, labels, &[&kubernetes_version::RULE]);
        }
        if karpenter.is_some() {
            judge(karpenter, None, [&of_karpenter, &of_kubernetes], BEFORE_AN_UPGRADE);
        }
        for minor in present.into_iter().flat_map(|present| upgrades::kubernetes_minors(present, kubernetes)) {
            judge(None, Some(minor), [&of_kubernetes, &None], OF_IMAGES);
        }

        if let (Some(running), Some(present), None) = (running, present, &foresight.past_the_tables) {
            foresight.steps = steps::along(cx, &route::find(running, present, Upgrade { karpenter, kubernetes }));
        }
        if let Some((running, older)) = running.zip(asked.karpenter).filter(|(running, asked)| asked < running) {
            foresight.remark =
                format!(" Karpenter {older} is older than the {running} that runs, so there are no steps to it.");
        }
        foresight
    }

    fn add(&mut self, later: Context<'a>, rules: &[&'static Rule]) {
        let mut run = prove(&later, rules);
        let earlier = self.runs.iter().flat_map(|(_, run)| &run.causes);
        let known = HashSet::<_>::from_iter(earlier.map(|cause| (cause.reason, &cause.subject)));
        run.causes.retain(|cause| !known.contains(&(cause.reason, &cause.subject)));
        self.unknowns.unknowns.append(&mut run.unknowns);
        self.runs.push((later, run));
    }
}

fn misfit(asked: Upgrade, present: Option<Version>) -> Option<String> {
    let is_of_kubernetes = |version: &Version| (OLDEST_ON_EKS..Version::minor(1, 60)).contains(version);
    if let Some(version) = asked.karpenter.filter(is_of_kubernetes) {
        return Some(format!(
            "{version} is a version of Kubernetes, and not of Karpenter. Give it to --upgrade-kubernetes-to, or to \
             spec.upgradeKubernetesTo."
        ));
    }
    match asked.kubernetes? {
        version if version < OLDEST_ON_EKS || version >= Version::new(2, 0, 0) => Some(format!(
            "{version} is not a version of Kubernetes on EKS, such as 1.35. Give one of Karpenter to --upgrade-to, or to \
             spec.upgradeTo."
        )),
        version => present.filter(|present| version < *present).map(|present| {
            format!(
                "Kubernetes {version} is older than this cluster's {present}. The next version is {}.",
                present.next_minor()
            )
        }),
    }
}

fn past_the_tables(asked: Upgrade) -> Option<String> {
    let of_karpenter = asked.karpenter.filter(|version| *version > NEWEST).map(|version| {
        format!("Nothing was found, but the needs of Karpenter {version} are not known; {NEWEST} is the newest.")
    });
    let unlisted = asked.kubernetes.filter(|version| behaviour::first_to_support(*version).is_none());
    of_karpenter.or(unlisted.map(|version| format!("It is not known which Karpenter supports Kubernetes {version}.")))
}

/// A sentence to follow another, if this is the last Kubernetes version for the images in use. It is empty otherwise.
pub fn last_call(cx: &Context) -> String {
    let Ok(present) = cx.kubernetes_version() else { return String::new() };
    let ends = |os| !ami::is_discontinued(os, present) && ami::is_discontinued(os, present.next_minor());
    let is_ending = |class: &&NodeClass| class.alias().and_then(|(family, _)| Os::of_family(family)).is_some_and(ends);
    match Vec::from_iter(cx.k8s.classes_in_use().into_iter().filter(is_ending).map(NodeClass::subject))[..] {
        [] => String::new(),
        ref classes => format!(" The images of {} end with Kubernetes {present}.", list(classes, 3)),
    }
}
