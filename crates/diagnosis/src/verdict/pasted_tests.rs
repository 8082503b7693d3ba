//! Text as people paste it.

use karpenter_health_logs::{MAX_ENTRIES, read};

use crate::testing::*;

const ERROR: &str = r#"getting amis, operation error SSM: GetParameter, request send failed, Post \"https://ssm.eu-west-1.amazonaws.com/\": dial tcp 52.95.1.1:443: i/o timeout"#;

fn json_line() -> String {
    format!(
        r#"{{"level":"ERROR","time":"2026-01-02T03:04:05.000Z","logger":"controller","message":"Reconciler error","error":"{ERROR}"}}"#
    )
}

fn subjects(text: impl AsRef<[u8]>) -> Vec<String> {
    paste(text).0.findings.into_iter().map(|finding| format!("{} {}", finding.reason, finding.subject)).collect()
}

#[test]
fn every_form_of_one_error_gives_one_finding() {
    let (line, bare) = (json_line(), ERROR.replace('\\', ""));
    let wrapped: Vec<_> = line.as_bytes().chunks(70).map(String::from_utf8_lossy).collect();
    for text in [
        line.clone(),
        bare.clone(),
        format!("[pod/karpenter-0/controller] 2026-01-02T03:04:05.123456789Z \x1b[31m{line}\x1b[0m\r\n"),
        format!("\u{feff}Here is my log:\r\r> ```\r> {line}\r> ```"),
        format!("karpenter-849c9 controller {line}"),
        format!(
            "2026-01-02T03:04:05.000Z\tERROR\tcontroller.provisioning\t{}\t{{\"commit\": \"5047f3c\"}}",
            bare.replace("failed, ", "failed\ncaused by: ")
        ),
        serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(&line).unwrap()).unwrap(),
        json!({"log": line, "stream": "stdout"}).to_string(),
        line[40..line.len() - 2].into(),
        wrapped.join("\n"),
        bare.replace("eu-west-1", "<region>").replace("52.95.1.1", "<ip>"),
        bare.replace('"', "”"),
    ] {
        assert_eq!(subjects(&text), ["VpcEndpointMissing VpcEndpoint/ssm"], "{text}");
    }
    assert_eq!(subjects([b"\xff\xfe\x00", line.as_bytes()].concat()).len(), 1);
}

#[test]
fn the_innermost_error_is_the_cause() {
    let webidentity = "ec2 api connectivity check failed, WebIdentityErr: failed to retrieve credentials\ncaused by: ";
    for (text, reason) in [
        (
            format!(
                "{webidentity}RequestError: Post \"https://sts.us-east-1.amazonaws.com/\": dial tcp: lookup \
                 sts.us-east-1.amazonaws.com: i/o timeout"
            ),
            "DnsResolutionFailed",
        ),
        (
            format!("{webidentity}AccessDenied: Not authorized to perform sts:AssumeRoleWithWebIdentity"),
            "IrsaTrustMismatch",
        ),
        (
            "panic: operation error ec2imds: GetRegion, canceled\n\ngoroutine 1 [running]:\nmain.main()".into(),
            "ControllerIdentityMissing",
        ),
        (
            "insufficient capacity, with fleet error(s), UnfulfillableCapacity: no; MaxSpotInstanceCountExceeded: max"
                .into(),
            "Ec2QuotaExceeded",
        ),
        (
            "Warning MissingIAMPermissions aws-node Unauthorized operation: failed to call ec2:CreateNetworkInterface \
             due to missing permissions"
                .into(),
            "CniPermissionsMissing",
        ),
        (denial("KarpenterNodeRole-x/1727240630100000000", "ec2:CreateTags", NO_ALLOW), "ControllerActionMissing"),
        ("ipamd init: failed to retrieve attached ENIs info: UnauthorizedOperation".into(), "CniPermissionsMissing"),
        ("receiving sqs messages, AccessDenied: Access to the resource is denied".into(), "ControllerActionMissing"),
        (denial("x/i-0abc", "ec2:CreateTags", NO_ALLOW), "ControllerIdentityMissing"),
    ] {
        let status = paste(&text).0;
        assert_eq!(
            status.findings.iter().map(|finding| finding.reason.as_str()).collect::<Vec<_>>(),
            [reason],
            "{text}"
        );
    }
}

#[test]
fn what_healthy_installs_log_is_no_finding() {
    for message in [
        "http: TLS handshake error from 10.0.0.1:3: EOF",
        "could not schedule pod, configured to not run on a Karpenter provisioned node",
        "context canceled",
    ] {
        let checked = paste(json!({"level": "ERROR", "message": message}).to_string());
        assert_eq!((checked.0.findings.len(), checked.condition("Ready").0), (0, "Unknown"), "{message}");
    }
}

#[test]
fn an_ambiguous_message_is_not_given_a_cause() {
    for text in
        ["failed to discover any AMIs for alias", "no subnets found", "timeout: failed to connect service \":50051\""]
    {
        assert_eq!(subjects(text), ["Undetermined Deployment/karpenter"], "{text}");
    }
}

#[test]
fn a_flood_a_huge_line_and_deep_nesting_cost_only_themselves() {
    let word = |number: usize| number.to_string().bytes().map(|digit| char::from(digit + 55)).collect::<String>();
    let flood: String = (0..3 * MAX_ENTRIES)
        .map(|number| format!("{{\"level\":\"ERROR\",\"message\":\"odd {}\"}}\n", word(number)))
        .collect();
    let text = format!(
        "{}\n{flood}ERROR {}\n{{\"level\":\"ERROR\",\"NodePool\":{}\n",
        json_line(),
        "x".repeat(10 << 20),
        "[".repeat(50_000)
    );
    assert_eq!(read(text.as_bytes()).unwrap().len(), MAX_ENTRIES);
    assert_eq!(subjects(text)[0], "VpcEndpointMissing VpcEndpoint/ssm");
}

#[test]
fn damage_to_one_line_never_costs_the_next() {
    let (mut random, line) = (fastrand::Rng::with_seed(3), json_line().into_bytes());
    for _ in 0..300 {
        let mut damaged = line[..random.usize(1..line.len())].to_vec();
        for _ in 0..random.usize(..6) {
            damaged.insert(random.usize(..damaged.len()), random.u8(..));
        }
        let text = [&damaged[..], b"\n", &line].concat();
        assert!(
            subjects(&text).contains(&"VpcEndpointMissing VpcEndpoint/ssm".into()),
            "{}",
            String::from_utf8_lossy(&text)
        );
    }
}

#[test]
fn names_that_differ_only_in_a_digit_stay_apart() {
    let line = |pool| {
        format!(
            r#"{{"level":"ERROR","error":"all available instance types exceed limits for nodepool (NodePool={pool})"}}"#
        )
    };
    assert_eq!(
        subjects(["pool1", "pool2"].map(line).join("\n")),
        ["NodePoolLimitReached NodePool/pool1", "NodePoolLimitReached NodePool/pool2"]
    );
}

#[test]
fn a_flood_of_one_kind_does_not_push_out_another() {
    let letters =
        |number: usize| format!("{}{}", char::from(b'a' + (number / 26) as u8), char::from(b'a' + (number % 26) as u8));
    let denials =
        (0..2 * MAX_ENTRIES).map(|number| format!("ERROR is not authorized to perform: s3:Get{}", letters(number)));
    let text = ["ERROR launching nodeclaim".to_owned()].into_iter().chain(denials).collect::<Vec<_>>().join("\n");
    assert!(read(text.as_bytes()).unwrap().iter().any(|entry| entry.text.contains("launching nodeclaim")));
}

#[test]
fn pasted_trouble_always_gives_one_finding() {
    for (text, reason) in [
        (
            "  Normal  DisruptionBlocked  4m  karpenter  Cannot disrupt Node: state node is marked for deletion",
            "NodeTerminationStuck",
        ),
        ("  Normal  DisruptionBlocked  4m  karpenter  Words of a later release", "DriftBlocked"),
        ("  Warning  SomethingNew  4m  karpenter  A thing went wrong", "Undetermined"),
        (r#"{"level":"DEBUG","message":"terminating due to registration ttl","ttl":"15m0s"}"#, "Undetermined"),
        (
            "│ Error: resource [karpenter.sh/v1/NodePool] isn't valid for cluster, check the APIVersion",
            "CrdVersionSkew",
        ),
        (
            r#"NodePool in version "v1" cannot be handled as a NodePool: strict decoding error: unknown field "spec.disruption.expireAfter""#,
            "NodePoolInvalid",
        ),
        (
            "  Warning  FailedScheduling  2m  default-scheduler  0/4 nodes are available: 4 Insufficient cpu.\n  \
             Warning  FailedScheduling  1m  karpenter  Failed to schedule pod, no instance type has enough resources",
            "PodFitsNoInstanceType",
        ),
    ] {
        let findings = paste(text).0.findings;
        assert_eq!(Vec::from_iter(findings.iter().map(|finding| finding.reason.as_str())), [reason], "{text}");
    }
}
