//! Input: the `mapRoles` of `aws-auth`.
#![no_main]

use karpenter_health_cluster::AwsAuth;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let auth = AwsAuth::parse(input);
    assert!(auth.error.is_none() || auth.roles.is_empty());
});
