//! Faults that `kubectl` repairs.

use anyhow::Result;
use e2e::world::{Claim, Crds, Identity, PodState, log};
use e2e::{Rig, scenarios};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{Case, case};
use crate::shell;

const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";

pub fn cases() -> impl Iterator<Item = Case> {
    [of_the_controller(), of_its_resources(), of_nodes()].into_iter().flatten()
}

fn of_the_controller() -> Vec<Case> {
    let without_a_scheme = |world: &mut e2e::World| {
        world.controller.env.insert("CLUSTER_ENDPOINT".into(), "5EED.gr7.us-west-2.eks.amazonaws.com".into());
        world.controller.pods.fill(PodState::CrashLooping);
    };
    vec![
        case(&["PodPredatesIdentity"], |world| world.controller.identity = Identity::NodeRole),
        case(&["ControllerScaledToZero"], |world| world.controller.pods.clear()),
        case(&["ControllerOutOfMemory"], |world| world.controller.pods.fill(PodState::OutOfMemory)),
        case(&["ClusterEndpointMismatch"], |world| {
            let old = world.account.eks.endpoint.replace("5EED", "01D0");
            world.controller.env.insert("CLUSTER_ENDPOINT".into(), old);
        }),
        case(&["ControllerSettingsInvalid"], without_a_scheme),
        Case {
            prepare: |rig| {
                let expired = json!({"spec": {"leaseDurationSeconds": 15, "renewTime": "2024-01-01T00:00:00.000000Z"}});
                let lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/karpenter-leader-election";
                rig.cluster.patch(lease, &expired).map(drop)
            },
            ..case(&["LeaderNotElected"], |_| {})
        },
        Case {
            // Karpenter starts, and launches the node that CoreDNS waits for.
            new_pods: |world| (world.dns_ready, world.controller.pods) = (true, vec![PodState::Running; 2]),
            ..case(&["DnsBootstrapDeadlock"], |world| {
                world.dns_ready = false;
                world.crash_with(&log::no_credentials_at_start(
                    "dial tcp: lookup sts.us-west-2.amazonaws.com: i/o timeout",
                ));
            })
        },
    ]
}

fn of_its_resources() -> Vec<Case> {
    vec![
        case(&["InstanceMetadataDisabled"], |world| {
            world.node_class["metadataOptions"] = json!({"httpEndpoint": "disabled"});
        }),
        case(&["StaticCapacityDisabled"], |world| {
            world.claim = Claim::Ready;
            world.edit_pool(json!({"replicas": 1}));
        }),
        Case {
            prepare: |rig| {
                let service = json!({"namespace": "kube-system", "name": "gone"});
                let name = "validation.webhook.karpenter.sh";
                let body = json!({"webhooks": [{"name": name, "clientConfig": {"service": service}}]});
                let kind = "ValidatingWebhookConfiguration";
                rig.cluster.plant([rig.scene().object("admissionregistration.k8s.io/v1", kind, name, body)])
            },
            ..case(&["StaleAdmissionWebhook"], |_| {})
        },
        case(&["ConversionWebhookMisdirected"], |world| world.crds = Crds::Converting),
        case(&["ConversionWebhookMisdirected"], |world| {
            *world = scenarios::misdirected_webhook();
            world.controller.version = "1.0.11".into();
        }),
    ]
}

fn of_nodes() -> Vec<Case> {
    let of_a_node = |reasons, prepare| Case {
        prepare,
        react: |rig| {
            let is_deleted = rig.cluster.list(CLAIMS)?.is_empty();
            rig.change_cluster(|world| world.claim = if is_deleted { Claim::Absent } else { Claim::Ready })
        },
        ..case(reasons, |world| world.claim = Claim::Ready)
    };
    vec![
        of_a_node(&["NodeClaimOrphaned"], |rig| shell(rig, &format!("kubectl delete node {}", node(rig)))),
        of_a_node(&["NodeUnhealthy"], |rig| {
            let status = json!({"status": {"conditions": [long_held(rig, "Ready", "False", "KubeletNotReady")]}});
            rig.cluster.patch(&format!("/api/v1/nodes/{}/status", node(rig)), &status).map(drop)
        }),
        of_a_node(&["DriftBlocked"], |rig| {
            drift(rig)?;
            shell(rig, &format!("kubectl annotate node {} karpenter.sh/do-not-disrupt=true", node(rig)))
        }),
        of_a_node(&["DriftBlocked"], |rig| {
            drift(rig)?;
            let pinned = json!({
                "metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
                "spec": {"nodeName": node(rig), "containers": [{"name": "job", "image": "job"}]},
                "status": {"phase": "Running"},
            });
            rig.cluster.plant([rig.scene().object("v1", "Pod", "default/job", pinned)])
        }),
    ]
}

fn node(rig: &Rig) -> String {
    rig.ids.instances[2].node_name()
}

fn long_held(rig: &Rig, kind: &str, status: &str, reason: &str) -> Value {
    let since = rig.scene().ago(SignedDuration::from_hours(48));
    json!({"type": kind, "status": status, "reason": reason, "message": "", "lastTransitionTime": since})
}

fn drift(rig: &Rig) -> Result<()> {
    let mut claims = rig.cluster.list(CLAIMS)?;
    let drifted = long_held(rig, "Drifted", "True", "AMIDrift");
    claims[0]["status"]["conditions"].as_array_mut().unwrap().push(drifted);
    claims[0]["metadata"].as_object_mut().unwrap().remove("resourceVersion");
    rig.cluster.plant(claims)
}
