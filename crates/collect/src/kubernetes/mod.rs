//! The Kubernetes half of a snapshot.

mod add_ons;
mod api;
mod claim_memory;
mod claims;
mod classes;
mod controller;
mod crds;
mod environment;
mod events;
mod item_stream;
mod lease;
mod nodes;
mod pending;
mod pods;
mod pools;
mod resources;
#[cfg(test)]
mod tests;
mod volumes;

use api::Api;
pub use api::{failure, innermost_cause};
pub use claim_memory::ClaimMemory;
pub use controller::DiscoveryError;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_diagnosis::{
    Fact, Facts, Gap,
    karpenter::crds::{NODE_CLASSES, NODE_POOLS},
    snapshot::{CNI_ACCOUNT, Kubernetes, Pod},
};

/// With what a limit or a missing right kept out of it.
pub async fn read(client: &kube::Client, spec: &KarpenterHealthSpec) -> Result<(Kubernetes, Vec<Gap>), DiscoveryError> {
    let api = Api::new(client);
    let cluster = read_all(&api, spec).await?;
    Ok((cluster, api.into_left_out()))
}

async fn read_all(api: &Api<'_>, spec: &KarpenterHealthSpec) -> Result<Kubernetes, DiscoveryError> {
    let of_controller = async {
        let controller = controller::discover(api, spec).await?;
        let Some(found) = controller.peek() else {
            return Ok((controller.dependent(), Fact::NotRead, Facts::default(), controller));
        };
        let accounts = add_ons::service_accounts(api, [found.service_account_key(), CNI_ACCOUNT.into()]);
        let (pods, lease, accounts) = tokio::join!(controller::pods(api, found), lease::read(api, found), accounts);
        let holder = lease.peek().and_then(|lease| lease.holder.as_ref());
        let with_role = |pod: Pod| Pod { leader: holder == Some(&pod.name), ..pod };
        Ok((pods.map(|pods| pods.into_iter().map(with_role).collect()), lease, accounts, controller))
    };
    let of_crds = async {
        let (crds, webhooks) = tokio::join!(crds::read(api), crds::admission_webhooks(api));
        let (services, classes, pools, claims) = tokio::join!(
            crds::services(api, &crds, &webhooks),
            resources::list(api, &crds, NODE_CLASSES, classes::describe),
            resources::list(api, &crds, NODE_POOLS, pools::describe),
            claims::read(api, &crds)
        );
        (crds, webhooks, services, classes, pools, claims)
    };
    let (of_controller, of_crds, version, others, cni, dns, aws_auth, (pending_pods, daemon_sets), events) = tokio::join!(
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
    let (crds, admission_webhooks, services, classes, pools, claims) = of_crds;
    let ((nodes, daemons), failed_probes, lease) = tokio::join!(
        nodes::with_their_daemons(api, &pods, &claims, others),
        events::failed_probes(api, &controller, &pods),
        lease::confirm_expiry(api, &controller, &pods, lease)
    );
    let events = events.map(|events| [events, failed_probes].concat());
    Ok(Kubernetes {
        version,
        controller,
        pods,
        lease,
        service_accounts,
        nodes,
        daemons,
        daemon_sets,
        cni,
        dns,
        aws_auth,
        crds,
        admission_webhooks,
        services,
        classes,
        pools,
        claims,
        pending_pods,
        events,
    })
}

fn time(time: Option<&Time>) -> Timestamp {
    time.map(|time| time.0).unwrap_or_default()
}

/// Free text from an object, which may hold anything.
fn quote(text: Option<&String>) -> String {
    karpenter_health_diagnosis::text::quote(text.map_or("", String::as_str), 1500)
}

/// A name, which is used as it is and so must not be redacted.
fn plain(name: Option<&String>) -> String {
    karpenter_health_diagnosis::text::plain(name.map_or("", String::as_str), 1500)
}
