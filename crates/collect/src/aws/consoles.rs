//! The console of one instance of each class that does not join. Its text goes no further than this file.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use aws_sdk_ec2::error::ProvideErrorMetadata;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use jiff::Timestamp;
use karpenter_health_cluster::{
    BootFailure, Console, Fact, Facts, Kubernetes, NodeClaim,
    time::{GRACE, within},
};

use super::session::{Failure, Session};

/// The last failure of each class. Karpenter deletes an instance that does not join, and its console with it.
#[derive(Default)]
pub struct Remembered(Mutex<BTreeMap<String, Console>>);

impl Remembered {
    fn update(&self, read: Facts<Console>, cluster: &Kubernetes) -> Facts<Console> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let failed = read.0.iter().filter_map(|(class, console)| Some((class.clone(), console.peek()?.clone())));
        known.extend(failed.filter(|(_, console)| console.failure.is_some()));
        known.retain(|class, console| !is_outdated(cluster, class, console));
        let remembered = known.iter().map(|(class, console)| (class.clone(), Fact::Present(console.clone())));
        // What a console says now comes last, and so stands in place of what one said before.
        let (told, silent): (Vec<_>, Vec<_>) =
            read.0.into_iter().partition(|(_, console)| console.peek().is_some_and(|it| it.failure.is_some()));
        silent.into_iter().chain(remembered).chain(told).collect()
    }
}

/// Whether the class is gone, was changed, or has had a node join since that instance was launched.
fn is_outdated(cluster: &Kubernetes, class: &str, console: &Console) -> bool {
    let (Some(classes), Some(pools), Some(claims)) =
        (cluster.classes.peek(), cluster.pools.peek(), cluster.claims.peek())
    else {
        return false;
    };
    let joined = pools
        .iter()
        .filter(|pool| pool.class == class)
        .filter_map(|pool| claims.launches.get(&pool.name)?.joined)
        .max();
    classes
        .iter()
        .find(|other| other.name == class)
        .is_none_or(|class| joined.max(class.written.as_ref().map(|written| written.time)) > Some(console.launched))
}

impl Session<'_> {
    pub async fn consoles(&self, remembered: &Remembered) -> Facts<Console> {
        let is_late = |claim: &&NodeClaim| {
            claim.instance_id.is_some()
                && claim.vanished.is_none()
                && !claim.is("Registered")
                && !within(claim.created, Timestamp::now(), GRACE)
        };
        // The oldest claims come first, so each class is left with its newest, which says most about the class as it is.
        let claims = self.cluster.claims.peek().into_iter().flat_map(|claims| &claims.unfinished).filter(is_late);
        let by_class = BTreeMap::from_iter(claims.map(|claim| (&claim.class, claim)));
        let read = join_all(by_class.into_values().map(|claim| self.console(claim))).await;
        remembered.update(read.into_iter().collect(), self.cluster)
    }

    /// It is asked by class, so that claims which come and go cost no more than one call a round.
    async fn console(&self, claim: &NodeClaim) -> (String, Fact<Console>) {
        let read = self.ask("ec2:GetConsoleOutput", &claim.class, async {
            let request = self.clients.ec2.get_console_output().set_instance_id(claim.instance_id.clone());
            let reply = match request.clone().latest(true).send().await {
                // Only Nitro instances give their present output.
                Err(error) if error.code() == Some("UnsupportedOperation") => request.send().await?,
                Err(error) if error.code() == Some("InvalidInstanceID.NotFound") => return Err(Failure::Absent),
                reply => reply?,
            };
            let encoded: String = reply.output.unwrap_or_default().split_whitespace().collect();
            let output =
                BASE64_STANDARD.decode(encoded).map_err(|_| Failure::Of("gave a reply that cannot be read".into()))?;
            let failure = BootFailure::in_console(&String::from_utf8_lossy(&output));
            Ok(Console { instance: claim.instance_id.clone().unwrap_or_default(), launched: claim.created, failure })
        });
        (claim.class.clone(), read.await)
    }
}

#[test]
fn a_failure_is_kept_after_its_instance_until_the_class_changes() {
    use karpenter_health_cluster::Written;
    use karpenter_health_fixture::*;
    let (remembered, mut world) = (Remembered::default(), healthy());
    world.fail_to_boot("no config in chain");
    remembered.update(world.aws.consoles.clone(), &world.kubernetes);
    assert_eq!(remembered.update(Facts::default(), &world.kubernetes), world.aws.consoles);
    world.class().written = Some(Written { time: ago(1), ..Written::default() });
    assert_eq!(remembered.update(Facts::default(), &world.kubernetes), Facts::default());
}
