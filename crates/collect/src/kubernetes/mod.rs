//! The Kubernetes half of a snapshot.

mod add_ons;
mod api;
mod asked;
pub mod baseline;
mod claim_memory;
mod claims;
mod controller;
mod crds;
mod daemons;
mod events;
mod fleet;
mod item_stream;
mod lease;
mod neighbours;
mod nodes;
mod pending;
mod pods;
pub mod refusals;
mod resources;
mod spreads;
mod tenants;
#[cfg(test)]
mod tests;
mod volumes;

use std::collections::HashSet;

use api::Api;
pub use api::{failure, innermost_cause};
pub use claim_memory::ClaimMemory;
pub use controller::DiscoveryError;
pub use fleet::NodeMemory;
use karpenter_disruption::ManagedNode;
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_cluster::{CNI_ACCOUNT, Claims, Controller, Fact, Facts, Gap, Kubernetes, Pod};
use karpenter_health_objects::{
    class,
    fields::{plain, quote, time},
    pool,
};
use karpenter_health_releases::crds::{NODE_CLASSES, NODE_POOLS};

/// Which pods and nodes a snapshot holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Focus {
    /// Those that a verdict needs.
    Trouble,
    /// As `Trouble`, with what `check` always needs.
    Change,
    /// Also all that `why` and `check` could be asked about.
    Everything,
    /// As `Trouble`, with this pod, which is named `namespace/name`.
    Pod(String),
    /// As `Trouble`, with this Node or NodeClaim in place of the troubled ones.
    Node(String),
}

/// With what a limit or a missing right kept out of it.
pub async fn read(
    client: &kube::Client,
    spec: &KarpenterHealthSpec,
    focus: &Focus,
    memory: &NodeMemory,
) -> Result<(Kubernetes, Vec<Gap>), DiscoveryError> {
    let api = Api::new(client);
    let mut cluster = match focus {
        Focus::Change | Focus::Pod(_) => read_all(&api, spec, &Focus::Trouble, memory).await?,
        _ => read_all(&api, spec, focus, memory).await?,
    };
    if let Focus::Everything | Focus::Pod(_) = focus {
        // These pods have a deadline of their own, and cost the verdict nothing if they cannot be read.
        let of_pods = Api::new(client);
        let wanted = if let Focus::Pod(name) = focus { Some(name.as_str()) } else { None };
        let (pods, daemon_sets) = asked::read(&of_pods, wanted).await;
        (cluster.asked_pods, cluster.asked_pods_lack) = (pods, of_pods.into_left_out());
        if daemon_sets != Fact::NotRead {
            cluster.daemon_sets = daemon_sets;
        }
    }
    Ok((cluster, api.into_left_out()))
}

async fn read_fleet(
    api: &Api<'_>,
    claims: &Fact<Claims>,
    managed: Vec<ManagedNode>,
    focus: &Focus,
    memory: &NodeMemory,
) -> fleet::Read {
    match claims {
        Fact::Present(_) => fleet::read(api, managed, focus, memory).await,
        unread => fleet::Read { fleet: unread.dependent(), ..fleet::Read::default() },
    }
}

async fn read_all(
    api: &Api<'_>,
    spec: &KarpenterHealthSpec,
    focus: &Focus,
    memory: &NodeMemory,
) -> Result<Kubernetes, DiscoveryError> {
    let of_controller = async {
        let controller = controller::discover(api, spec).await?;
        let Some(found) = controller.peek() else {
            return Ok((controller.dependent(), Fact::NotRead, Facts::default(), controller));
        };
        let accounts = add_ons::service_accounts(api, vec![found.service_account_key(), CNI_ACCOUNT.into()]);
        let ((pods, terminating_until), lease, accounts) =
            tokio::join!(controller::pods(api, found), lease::read(api, found), accounts);
        let holder = lease.peek().and_then(|lease| lease.holder.as_ref());
        let with_role = |pod: Pod| Pod { leader: holder == Some(&pod.name), ..pod };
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
            claims::read(api, &crds)
        );
        (crds, webhooks, services, classes, pools, claims)
    };
    let (of_controller, of_crds, version, others, cni, dns, aws_auth, pending, events) = tokio::join!(
        of_controller,
        of_crds,
        api.version(),
        nodes::outside_karpenter(api),
        add_ons::cni(api),
        add_ons::dns(api),
        add_ons::aws_auth(api),
        pending::read(api),
        events::read(api),
    );
    let (pods, lease, service_accounts, controller) = of_controller?;
    let (crds, admission_webhooks, services, classes, pools, (claims, managed)) = of_crds;
    let karpenters = HashSet::<_>::from_iter(managed.iter().filter_map(|node| node.name.as_ref()));
    let crowded_daemons = pending.crowded_daemons.into_iter().filter(|it| karpenters.contains(&it.node)).collect();
    let ((nodes, daemons), failed_probes, failed_sandboxes, lease, fleet::Read { fleet, pdbs, attachments }) = tokio::join!(
        nodes::with_their_daemons(api, &pods, &claims, others),
        events::failed_probes(api, &controller, &pods),
        events::failed_sandboxes(api, &pending.without_address),
        lease::confirm_expiry(api, &controller, &pods, lease),
        read_fleet(api, &claims, managed, focus, memory)
    );
    let events = events.map(|events| [events, failed_probes, failed_sandboxes].concat());
    Ok(Kubernetes {
        version,
        controller,
        pods,
        lease,
        service_accounts,
        nodes,
        daemons,
        daemon_sets: pending.daemon_sets,
        cni,
        dns,
        aws_auth,
        crds,
        admission_webhooks,
        services,
        classes,
        pools,
        claims,
        pending_pods: pending.pods,
        crowded_daemons,
        events,
        fleet,
        pdbs,
        attachments,
        ..Kubernetes::default()
    })
}
