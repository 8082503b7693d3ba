//! A pod of the controller or of an add-on, whose container is looked into.

use k8s_openapi::api::core::v1::{self, Container};
use karpenter_health_cluster::{Credentials, Exit, SystemPod, Waiting};
use karpenter_health_objects::{
    environment::Environment,
    fields::{plain, quote, time},
    pod::{condition, unschedulable},
};
use kube::ResourceExt;

/// None for a pod that is on its way out.
pub fn describe(pod: &v1::Pod, container: &Container) -> Option<SystemPod> {
    let spec = pod.spec.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    let status = pod.status.as_ref();
    let of_container =
        status.and_then(|status| status.container_statuses.as_ref()?.iter().find(|of| of.name == container.name));
    let state = of_container.and_then(|of| of.state.as_ref());
    let exit = state
        .and_then(|state| state.terminated.as_ref())
        .or(of_container.and_then(|of| of.last_state.as_ref()?.terminated.as_ref()));
    let credentials = match Environment::of(container).credentials(spec) {
        // kube2iam and kiam answer in place of the metadata service.
        Credentials::NodeRole if pod.annotations().contains_key("iam.amazonaws.com/role") => Credentials::Other,
        credentials => credentials,
    };
    Some(SystemPod {
        name: pod.name_any(),
        uid: pod.uid().unwrap_or_default(),
        created: time(pod.metadata.creation_timestamp.as_ref()),
        node: spec.node_name.clone(),
        scheduled: condition(pod, "PodScheduled")
            .filter(|placed| placed.status == "True")
            .and_then(|placed| Some(placed.last_transition_time.as_ref()?.0)),
        ip: status.and_then(|status| status.pod_ip.as_ref()?.parse().ok()),
        host_network: spec.host_network == Some(true),
        own_interface: pod.annotations().contains_key("vpc.amazonaws.com/pod-eni"),
        leader: false,
        container: container.name.clone(),
        image: plain(container.image.as_ref()),
        credentials,
        ready: condition(pod, "Ready").is_some_and(|ready| ready.status == "True"),
        unschedulable: unschedulable(pod).map(|condition| quote(condition.message.as_ref())),
        waiting: state.and_then(|state| state.waiting.as_ref()).map(|waiting| Waiting {
            reason: quote(waiting.reason.as_ref()),
            message: quote(waiting.message.as_ref()),
        }),
        running_since: state.and_then(|state| state.running.as_ref()).map(|running| time(running.started_at.as_ref())),
        restarts: of_container.map_or(0, |of| of.restart_count.unsigned_abs()),
        last_exit: exit.map(|exit| Exit {
            reason: quote(exit.reason.as_ref()),
            code: exit.exit_code,
            started: time(exit.started_at.as_ref()),
            finished: time(exit.finished_at.as_ref()),
        }),
    })
}

pub fn describe_first_container(pod: v1::Pod) -> Option<SystemPod> {
    describe(&pod, pod.spec.as_ref()?.containers.first()?)
}
