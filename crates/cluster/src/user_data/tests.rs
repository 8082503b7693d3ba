use super::{Harm, Os, UserData};

const CONFIG: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    flags: [--v=2]\n";
const SCRIPT: &str = "#!/bin/bash\nset -euo pipefail\ncat <<EOF >/etc/app.yaml\ntoken: hunter2\nEOF\n";

fn archive(kind: &str, body: &str) -> String {
    format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n--//\nContent-Type: {kind}\n\n{body}\n--//--\n"
    )
}

fn script_archive() -> String {
    archive("text/x-shellscript; charset=\"us-ascii\"", SCRIPT)
}

#[track_caller]
fn harm(text: &str, family: Option<Os>) -> Option<Harm> {
    let judged = UserData::judge(text, family);
    assert!(!format!("{judged:?}").contains("hunter2"), "{judged:?}");
    judged.flaws.first().map(|flaw| flaw.harm)
}

#[test]
fn working_user_data_has_no_flaw() {
    let toml = "[settings.kubernetes]\nmax-pods = 110\n[settings.kubernetes.node-labels]\nteam = \"web\"\n";
    let unclosed = script_archive().replace("--//--", "--//");
    for text in [
        SCRIPT,
        CONFIG,
        "",
        "\n",
        &script_archive(),
        &script_archive().replace('\n', "\r\n"),
        &unclosed,
        &archive("application/node.eks.aws", CONFIG),
    ] {
        assert_eq!(harm(text, Some(Os::AL2023)), None, "{text}");
    }
    assert_eq!(harm(&format!("#!/bin/bash\ncat <<EOF >/etc/node.yaml\n{CONFIG}EOF\n"), Some(Os::AL2023)), None);
    assert_eq!(harm("#cloud-config\npackages: [htop]\n", Some(Os::AL2)), None);
    assert_eq!([harm(toml, Some(Os::Bottlerocket)), harm(toml, None), harm("anything: [at all", None)], [None; 3]);
}

#[test]
fn mime_that_go_refuses_stops_the_launch() {
    let whole = script_archive();
    for text in [
        whole.replace("; boundary=\"//\"", ""),
        whole.replace("\"//\"", "//"),
        whole.replace("--//--\n", ""),
        whole.replace("multipart/mixed", "text/plain"),
        whole.replace("us-ascii\"\n\n", "us-ascii\"\n"),
        whole.replace("\"//\"\n\n", "\"//\"\n"),
        format!("\n{whole}"),
    ] {
        assert_eq!([Os::AL2, Os::AL2023].map(|os| harm(&text, Some(os))), [Some(Harm::NoLaunch); 2], "{text}");
    }
    assert_eq!(harm(&whole.replace("\n--//", "\n--other"), Some(Os::AL2023)), Some(Harm::Ignored));
}

#[test]
fn whatever_is_a_yaml_map_goes_to_nodeadm() {
    for text in [
        "#cloud-config\npackages: [hunter2]\n",
        "#!/bin/bash\n# Nothing yet\n",
        "#!/bin/bash\necho token: hunter2\n",
        &CONFIG.replace("[--v=2]", "hunter2"),
        &CONFIG.replace("v1alpha1", "v1"),
        &archive("application/node.eks.aws", "spec: [hunter2"),
    ] {
        assert_eq!(harm(text, Some(Os::AL2023)), Some(Harm::NoJoin), "{text}");
    }
    for text in [
        CONFIG.replace("[--v=2]", "[hunter2"),
        CONFIG.replace("flags", "flag"),
        "[settings.kubernetes]\nmax-pods = 1\n".into(),
    ] {
        assert_eq!(harm(&text, Some(Os::AL2023)), Some(Harm::Ignored), "{text}");
    }
}

#[test]
fn bottlerocket_takes_only_its_own_toml() {
    let of = |text| harm(text, Some(Os::Bottlerocket));
    assert_eq!([of(SCRIPT), of("[settings.kubernetes]\nmax-pods = \"hunter2\"")], [Some(Harm::NoLaunch); 2]);
    assert_eq!(
        [of("[setting.kubernetes]\nmax-pods = 1"), of("[settings.kubernetes]\nmax_pods = 1")],
        [Some(Harm::Ignored); 2]
    );
}

#[test]
fn its_size_and_its_cluster_are_noted() {
    assert_eq!(harm(&SCRIPT.repeat(300), Some(Os::AL2023)), Some(Harm::TooLarge));
    let custom = UserData::judge(&format!("{CONFIG}  cluster:\n    name: staging\n"), None);
    assert_eq!((custom.cluster.as_deref(), custom.lacks_unregistered_taint), (Some("staging"), true));
}

#[test]
fn a_boundary_is_judged_by_its_quotes_and_not_by_its_spelling() {
    for boundary in ["==BOUNDARY==", "==MYBOUNDARY==", "boundary=/", "a b", "[a]"] {
        let quoted = script_archive().replace("//", boundary);
        assert_eq!(harm(&quoted, Some(Os::AL2023)), None, "{quoted}");
        let bare = quoted.replace(&format!("\"{boundary}\""), boundary);
        assert_eq!(harm(&bare, Some(Os::AL2023)), Some(Harm::NoLaunch), "{bare}");
    }
    assert_eq!(harm(&script_archive().replace("\"//\"", "//").replace("//", "BOUNDARY"), Some(Os::AL2)), None);
}

#[test]
fn what_only_karpenter_refuses_is_no_flaw_under_custom() {
    let encoded = archive("application/node.eks.aws\nContent-Transfer-Encoding: base64", "a2luZDogTm9kZUNvbmZpZw==");
    for (text, family, expected) in [
        ("[settings.kubernetes]\nimage-gc-high-threshold-percent = 75\n".into(), Os::Bottlerocket, Harm::NoLaunch),
        ("[settings.kubernetes]\ncluster-dns-ip = [\"10.0.0.2\"]\n".into(), Os::Bottlerocket, Harm::NoLaunch),
        (format!("#!/bin/bash\n{}", "echo 0123456789\n".repeat(1010)), Os::AL2023, Harm::TooLarge),
        (encoded, Os::AL2023, Harm::NoJoin),
    ] {
        assert_eq!([harm(&text, Some(family)), harm(&text, None)], [Some(expected), None], "{text}");
    }
    assert_eq!(harm(&format!("#!/bin/bash\n{}", "echo 0123456789\n".repeat(900)), Some(Os::AL2023)), None);
}
