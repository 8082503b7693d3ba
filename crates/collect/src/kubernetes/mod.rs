//! The Kubernetes half of a snapshot.

mod add_ons;
mod api;
mod claims;
mod controller;
mod crds;
mod environment;
mod events;
mod nodes;
mod pods;
mod resources;

use api::Api;
pub use api::{failure, innermost_cause};
pub use claims::ClaimMemory;
pub use controller::DiscoveryError;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_diagnosis::{
    Facts,
    snapshot::{CNI_ACCOUNT, Kubernetes},
};

pub async fn read(client: &kube::Client, spec: &KarpenterHealthSpec) -> Result<Kubernetes, DiscoveryError> {
    let api = &Api::new(client);
    let of_controller = async {
        let controller = controller::discover(api, spec).await?;
        let Some(found) = controller.peek() else { return Ok((controller.dependent(), Facts::default(), controller)) };
        let accounts = add_ons::service_accounts(api, [found.account(), CNI_ACCOUNT.into()]);
        let (pods, accounts) = tokio::join!(controller::pods(api, found), accounts);
        Ok((pods, accounts, controller))
    };
    let of_crds = async {
        let (crds, webhooks) = tokio::join!(crds::read(api), crds::admission_webhooks(api));
        let (services, classes, pools, claims) = tokio::join!(
            crds::services(api, &crds, &webhooks),
            resources::classes(api, &crds),
            resources::pools(api, &crds),
            claims::read(api, &crds)
        );
        (crds, webhooks, services, classes, pools, claims)
    };
    let (of_controller, of_crds, version, others, cni, dns, aws_auth, pending_pods, events) = tokio::join!(
        of_controller,
        of_crds,
        api.version(),
        nodes::outside_karpenter(api),
        add_ons::cni(api),
        add_ons::dns(api),
        add_ons::aws_auth(api),
        pods::pending(api),
        events::read(api),
    );
    let (pods, service_accounts, controller) = of_controller?;
    let (crds, admission_webhooks, services, classes, pools, claims) = of_crds;
    let (nodes, daemons) = nodes::with_their_daemons(api, &pods, &claims, others).await;
    Ok(Kubernetes {
        version,
        controller,
        pods,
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
