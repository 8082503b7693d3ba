//! Karpenter's own condition reasons, Event reasons and error messages, each with the sign that it must give.

use crate::{
    Detail,
    Sign::{self, *},
    classify,
};

fn signs(text: &str) -> Vec<Sign> {
    classify(text).iter().map(|symptom| symptom.sign).collect()
}

#[test]
fn each_known_reason_and_message_gives_its_sign() {
    let due_to = |policy| format!("Unauthorized: User is not authorized to perform this operation due to a {policy}");
    let known: &[(Sign, &[&str])] = &[
        (NoImages, &["AMINotFound", "UnsupportedAlias", "InvalidAMIID", "AMIAuthorizationFailure"]),
        (NoSubnets, &["SubnetsNotFound"]),
        (NoSecurityGroups, &["SecurityGroupsNotFound"]),
        (
            AuthCheckFailed,
            &["CreateFleetAuthCheckFailed", "CreateLaunchTemplateAuthCheckFailed", "RunInstancesAuthCheckFailed"],
        ),
        (ClassInvalid, &["TagValidationFailed", "UserDataSizeLimitExceeded", "PlacementGroupNotFound"]),
        (
            ClassInvalid,
            &["PlacementGroupResolutionFailed", "InvalidKubeletConfiguration", "UnsupportedKubeletConfiguration"],
        ),
        (ClassNotReady, &["NodeClassNotReady", "NodeClassRef not ready"]),
        (SpotRoleRefused, &["SpotSLRCreationFailed"]),
        (Denied, &[&due_to("service control policy"), &due_to("permission boundary")]),
        (CrossVpc, &["SecurityGroupSubnetVPCMismatch"]),
        (ProfileInvalid, &["InstanceProfileNameInvalid"]),
        (Quota, &["FleetQuotaExceeded", "SpotQuotaExceeded", "VCPULimitExceeded"]),
        (SubnetFull, &["InsufficientFreeAddressesInSubnet"]),
        (LaunchRefused, &["FreeTierIneligible: not eligible", "AccountPendingVerification: being verified"]),
        (Throttled, &["RequestLimitExceeded"]),
        (LaunchFailing, &["LaunchTemplateNotFound", "failed launching nodeclaim"]),
        (PoolEmpty, &["NoCompatibleInstanceTypes"]),
        (NoReadyPool, &["no nodepools found", "no dynamic nodepools found", "ignoring nodepool, not ready"]),
        (BadSettings, &["panic: validating cli flags / env vars, invalid CPU_REQUESTS 0"]),
        (NoZonalShift, &["panic: Unable to find Cluster arn in Zonal Shift"]),
        (KubernetesVersion, &["karpenter version is not compatiable with K8s version 1.31"]),
        (KindNotServed, &["unable to retrieve the complete list of server APIs: karpenter.sh/v1: not found"]),
        (Panic, &["Observed a panic", "panic: runtime error: index out of range"]),
        (SyncWaiting, &["cluster is waiting on sync for extended duration"]),
        (RemovalFailing, &["removing termination finalizer, spec is immutable", "failed terminating instances"]),
        (PodUnschedulable, &["could not schedule pod", "0/3 nodes are available: 3 Insufficient cpu."]),
        (NeverRegistered, &["Registered Unknown NodeNotFound Node not registered with cluster"]),
        (PoolRefused, &[r#"The NodePool "default" is invalid: spec.disruption.consolidateAfter: Required value"#]),
        (
            ClassRefused,
            &[r#"Error: EC2NodeClass.karpenter.k8s.aws "default" is invalid: spec.amiSelectorTerms: Required"#],
        ),
        (ProbeFailing, &["Unhealthy: Liveness probe failed: connection refused"]),
    ];
    for (sign, texts) in known {
        texts.iter().for_each(|text| assert_eq!(signs(text), [*sign], "{text}"));
    }
}

#[test]
fn what_healthy_installs_log_as_errors_gives_none() {
    for text in [
        "failed parsing interruption message",
        "failed while checking on-demand fallback",
        "offering price unknown",
        r#"refreshing pricing info, applying nodeoverlays, nodepool "default" is awaiting evaluation"#,
        "awaiting nodeoverlay evaluation, nodepool default",
        "please correct found invalid values, proceeding with valid values",
        "received more instances than requested, ignoring instance",
        "failed parsing pod deletion cost",
        "removing termination finalizer, the object has been modified",
    ] {
        assert_eq!(signs(text), [], "{text}");
    }
}

#[test]
fn only_ec2s_own_codes_say_that_a_fleet_lacked_capacity() {
    let fleet = |errors: &str| {
        signs(&format!("launching nodeclaim, with fleet error(s), {errors} (aws-error-code=UnfulfillableCapacity)"))
    };
    assert_eq!(fleet("InvalidBlockDeviceMapping: Volume of size 2GB is smaller than snapshot"), [LaunchRefused]);
    assert_eq!(fleet("InvalidParameterValue: no such size; InsufficientInstanceCapacity: none left"), [NoCapacity]);
}

#[test]
fn digits_in_a_digest_are_no_answer_from_a_registry() {
    let is_refused = |error: &str| {
        let pull = classify(&format!(r#"Failed to pull image "ecr/karpenter@sha256:ab403cd401": {error}"#));
        matches!(pull[0].detail, Detail::Image { is_refused: true, .. })
    };
    assert!(is_refused("unexpected status: 403 Forbidden") && !is_refused("dial tcp 99.83.145.10:443: i/o timeout"));
}
