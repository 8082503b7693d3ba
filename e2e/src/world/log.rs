//! Karpenter's log lines, and the AWS errors inside them.
//!
//! When a line is written, `{time}` becomes its time and `{instance}` the id of its pod's instance.

use serde_json::json;

use super::{ACCOUNT, CLUSTER, CONTROLLER_ROLE, REGION, SYSTEM_ROLE};

const REQUEST_ID: &str = "9d2f6c1a-4b7e-4c3d-8a55-0e1f2a3b4c5d";

/// A line in the JSON format of 0.37 and later.
pub fn line(level: &str, message: &str, fields: &[(&str, &str)]) -> String {
    let common = [("level", level), ("time", "{time}"), ("logger", "controller"), ("message", message)];
    let pairs = common.iter().chain(&[("commit", "c0ffee1")]).chain(fields);
    // Joined by hand to keep Karpenter's order of fields.
    format!("{{{}}}", pairs.map(|(name, value)| format!("\"{name}\":{}", json!(value))).collect::<Vec<_>>().join(","))
}

/// An error that one of Karpenter's controllers, such as `nodeclass`, returned.
pub fn reconciler_error(controller: &str, error: &str) -> String {
    line("ERROR", "Reconciler error", &[("controller", controller), ("error", error)])
}

/// The last line of a controller whose first call to EC2 could get no credentials, because of `cause`.
pub fn no_credentials_at_start(cause: &str) -> String {
    let error = format!(
        "operation error EC2: DescribeInstanceTypes, get identity: get credentials: \
         failed to refresh cached credentials, failed to retrieve credentials, {cause}"
    );
    line("ERROR", "ec2 api connectivity check failed", &[("error", &error)])
}

/// The caller in a denial when the pod has fallen back to its node's role.
pub fn node_session() -> String {
    format!("arn:aws:sts::{ACCOUNT}:assumed-role/{SYSTEM_ROLE}/{{instance}}")
}

/// The caller in a denial when Pod Identity works.
pub fn controller_session() -> String {
    format!("arn:aws:sts::{ACCOUNT}:assumed-role/{CONTROLLER_ROLE}/eks-{CLUSTER}-karpenter--{REQUEST_ID}")
}

/// IAM's words for a call that nothing allows.
pub fn not_authorized(caller: &str, action: &str) -> String {
    format!(
        "User: {caller} is not authorized to perform: {action} \
         because no identity-based policy allows the {action} action"
    )
}

/// A refusal of `operation`, such as `EC2: DescribeImages`, as the SDK of Karpenter 1.1 and later words it.
pub fn refused(operation: &str, status: u16, code: &str, message: &str) -> String {
    format!(
        "operation error {operation}, https response error StatusCode: {status}, RequestID: {REQUEST_ID}, \
         api error {code}: {message}"
    )
}

/// A refusal as the SDK of Karpenter 1.0 and earlier words it.
pub fn refused_before_1_1(status: u16, code: &str, message: &str) -> String {
    format!("{code}: {message}\n\tstatus code: {status}, request id: {REQUEST_ID}")
}

/// A call to the public address of `service`, such as `sts`, that found no route.
pub fn timed_out(operation: &str, service: &str) -> String {
    format!(
        "operation error {operation}, exceeded maximum number of attempts, 3, https response error StatusCode: 0, \
         RequestID: , request send failed, Post \"https://{service}.{REGION}.amazonaws.com/\": \
         dial tcp 52.119.164.21:443: i/o timeout"
    )
}

/// A launch that EC2 refused because the account has used up its vCPU quota.
pub fn quota_exceeded() -> String {
    let error = "creating instance, insufficient capacity, with fleet error(s), VcpuLimitExceeded: You have requested \
        more vCPU capacity than your current vCPU limit of 32 allows for the instance bucket that the specified \
        instance type belongs to.";
    line("ERROR", "failed launching nodeclaim", &[("controller", "nodeclaim.lifecycle"), ("error", error)])
}

/// A launch that EC2 refused because the subnet has run out of addresses.
pub fn subnet_full() -> String {
    let error = "creating instance, with fleet error(s), InsufficientFreeAddressesInSubnet: There are not enough free \
        addresses in subnet 'subnet-0a1b2c3d4e5f60718' to satisfy the requested number of instances.";
    line("ERROR", "failed launching nodeclaim", &[("controller", "nodeclaim.lifecycle"), ("error", error)])
}
