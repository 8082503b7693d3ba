//! Gives pods the identity that they would get once they are recreated. A fault that waits for a restart is a fault.

use karpenter_health_api::{Finding, KarpenterHealthSpec, Severity};
use karpenter_health_cluster::{CNI_ACCOUNT, Credentials, Fact, Snapshot, SystemPod};
use karpenter_health_diagnosis::difference::Difference;

/// Pods keep IRSA until something restarts them, so a change that moves to Pod Identity can break it under them.
pub fn errors_of_running_pods(before: &Snapshot, after: &Snapshot, spec: &KarpenterHealthSpec) -> Vec<Finding> {
    let Some(controller) = after.kubernetes.controller.peek() else { return Vec::new() };
    let has_irsa = after.kubernetes.pods.items().any(|pod| irsa_account(&pod.credentials).is_some());
    let moves = injected(after, &controller.service_account_key()) == Some(Credentials::PodIdentity);
    if !(has_irsa && moves && before.kubernetes.controller == after.kubernetes.controller) {
        return Vec::new();
    }
    // The association is no concern of these pods.
    let mut meanwhile = after.clone();
    meanwhile.aws.associations = before.aws.associations.clone();
    meanwhile.kubernetes.service_accounts = before.kubernetes.service_accounts.clone();
    let mut difference = Difference::default();
    difference.add_for_the_set_up(before, &meanwhile, spec);
    difference.added.retain(|finding| finding.severity == Severity::Error);
    difference.added
}

pub fn recreate_pods(before: &Snapshot, after: &mut Snapshot) {
    let account = |snapshot: &Snapshot| {
        snapshot
            .kubernetes
            .controller
            .peek()
            .filter(|controller| !controller.own_credentials)
            .map(|it| it.service_account_key())
    };
    let now = after.taken_at;
    let recreate = |pod: &mut SystemPod, credentials: &Credentials| {
        // It has been on its node as long as before, so that what it has logged counts on both sides alike.
        (pod.scheduled, pod.created, pod.credentials) = (pod.scheduled.or(Some(pod.created)), now, credentials.clone());
    };
    if let Some(new) = account(after)
        && let Some(credentials) = injected(after, &new)
        && account(before).is_none_or(|old| old != new || injected(before, &old).as_ref() != Some(&credentials))
        && let Fact::Present(pods) = &mut after.kubernetes.pods
    {
        let has_untried_account = pods.iter().all(|pod| irsa_account(&pod.credentials) != irsa_account(&credentials));
        pods.iter_mut().for_each(|pod| recreate(pod, &credentials));
        if let Fact::Present(controller) = &mut after.kubernetes.controller {
            controller.has_untried_account = has_untried_account;
        }
    }
    if let Some(credentials) =
        injected(after, CNI_ACCOUNT).filter(|new| injected(before, CNI_ACCOUNT).as_ref() != Some(new))
    {
        for daemons in after.kubernetes.daemons.0.values_mut() {
            if let Fact::Present(daemons) = daemons {
                daemons.cni.iter_mut().for_each(|pod| recreate(pod, &credentials));
            }
        }
    }
}

fn irsa_account(credentials: &Credentials) -> Option<&str> {
    let Credentials::Irsa { role_arn, .. } = credentials else { return None };
    role_arn.split(':').nth(4)
}

/// What EKS's webhook would add. It prefers an association to an annotation. None if that is not known.
fn injected(snapshot: &Snapshot, account: &str) -> Option<Credentials> {
    if snapshot.aws.associations.known(account).ok()?.is_some() {
        return Some(Credentials::PodIdentity);
    }
    Some(match snapshot.kubernetes.service_accounts.known(account).ok()?.and_then(|account| account.role_arn.clone()) {
        Some(role_arn) => Credentials::Irsa { role_arn, audience: "sts.amazonaws.com".into() },
        None => Credentials::NodeRole,
    })
}
