//! The Kubernetes half of a snapshot.

mod add_ons;
pub mod any_object;
mod api;
mod claim_memory;
mod claims;
mod controller;
mod crds;
mod daemons;
mod events;
mod fleet;
mod further;
mod item_stream;
mod lease;
mod nodes;
mod overlays;
pub mod past;
mod pods;
pub mod proposed;
mod refusals;
mod remarks;
mod resources;
mod system_pods;
#[cfg(test)]
mod tests;
mod volumes;

pub use further::{Folders, Further};

use api::Api;
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_cluster::{CNI_ACCOUNT, Controller, Fact, Facts, Gap, Kubernetes, Question, SystemPod};
use karpenter_health_objects::{class, pool};
use karpenter_health_releases::crds::{NODE_CLASSES, NODE_POOLS};

pub use api::{failure, innermost_cause};
pub use claim_memory::ClaimMemory;
pub use controller::DiscoveryError;
pub use fleet::NodeMemory;
pub use overlays::read as overlays;

/// What every snapshot has, with what a limit or a missing right kept out of it.
pub async fn read(
    client: &kube::Client,
    spec: &KarpenterHealthSpec,
    question: &Question,
    memory: &NodeMemory,
) -> Result<(Kubernetes, Vec<Gap>, Folders), DiscoveryError> {
    let api = Api::new(client);
    let (mut cluster, folders) = read_all(&api, spec, question, memory).await?;
    folders.put_into(&mut cluster);
    Ok((cluster, api.into_left_out(), folders))
}

pub async fn controller_and_pods(
    client: &kube::Client,
    spec: &KarpenterHealthSpec,
) -> Option<(Controller, Vec<SystemPod>)> {
    let api = Api::new(client);
    let controller = controller::discover(&api, spec).await.ok()?.peek()?.clone();
    let pods = controller::pods(&api, &controller).await.0.peek()?.clone();
    Some((controller, pods))
}

async fn read_all(
    api: &Api<'_>,
    spec: &KarpenterHealthSpec,
    question: &Question,
    memory: &NodeMemory,
) -> Result<(Kubernetes, Folders), DiscoveryError> {
    let of_controller = async {
        let controller = controller::discover(api, spec).await?;
        let Some(found) = controller.peek() else {
            return Ok((controller.dependent(), Fact::NotRead, Facts::default(), controller));
        };
        let accounts = add_ons::service_accounts(api, vec![found.service_account_key(), CNI_ACCOUNT.into()]);
        let ((pods, terminating_until), lease, accounts) =
            tokio::join!(controller::pods(api, found), lease::read(api, found), accounts);
        let holder = lease.peek().and_then(|lease| lease.holder.as_ref());
        let with_role = |pod: SystemPod| SystemPod { leader: holder == Some(&pod.name), ..pod };
        Ok((
            pods.map(|pods| pods.into_iter().map(with_role).collect()),
            lease,
            accounts,
            controller.map(|found| Controller { terminating_until, ..found }),
        ))
    };
    let of_crds = async {
        let (crds, webhooks) = tokio::join!(crds::read(api), crds::admission_webhooks(api));
        let (services, classes, pools, claims) = tokio::join!(
            crds::services(api, &crds, &webhooks),
            resources::list(api, &crds, NODE_CLASSES, class::describe),
            resources::list(api, &crds, NODE_POOLS, pool::describe),
            claims::read(api, &crds, question)
        );
        (crds, webhooks, services, classes, pools, claims)
    };
    let (of_controller, of_crds, version, others, cni, dns, aws_auth, (pending, without_address), events) = tokio::join!(
        of_controller,
        of_crds,
        api.version(),
        nodes::outside_karpenter(api),
        add_ons::cni(api),
        add_ons::dns(api),
        add_ons::aws_auth(api),
        pods::pending(api, question),
        events::read(api),
    );
    let (pods, lease, service_accounts, controller) = of_controller?;
    let (crds, admission_webhooks, services, classes, pools, (claims, managed)) = of_crds;
    let folders = Folders::of_pending(pending, managed.iter().filter_map(|claim| claim.node.clone()).collect());
    let ((nodes, daemons), failed_probes, failed_sandboxes, lease, fleet) = tokio::join!(
        nodes::with_their_daemons(api, &pods, &claims, others),
        events::failed_probes(api, &controller, &pods),
        events::failed_sandboxes(api, &without_address),
        lease::confirm_expiry(api, &controller, &pods, lease),
        async {
            if claims.peek().is_some() { fleet::read(api, managed, question, memory).await } else { claims.dependent() }
        }
    );
    let events = events.map(|events| [events, failed_probes, failed_sandboxes].concat());
    let cluster = Kubernetes {
        version,
        controller,
        pods,
        lease,
        service_accounts,
        nodes,
        daemons,

        cni,
        dns,
        aws_auth,
        crds,
        admission_webhooks,
        services,
        classes,
        pools,
        claims,

        events,
        fleet,
        ..Kubernetes::default()
    };
    Ok((cluster, folders))
}
