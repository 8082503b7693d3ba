use crate::*;

fn release(spec: Value) -> Value {
    let usual = json!({"chartRef": {"kind": "OCIRepository", "name": "chart"}, "valuesFrom": [{"kind": "ConfigMap", "name": "settings"}]});
    let metadata = json!({"name": "karpenter", "namespace": "flux-system"});
    json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata, "spec": merged(usual, spec)})
}

fn source(url: &str, tag: &str) -> Value {
    let metadata = json!({"name": "chart", "namespace": "flux-system"});
    json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "OCIRepository", "metadata": metadata, "spec": {"url": url, "ref": {"tag": tag}}})
}

/// The cluster has the release, and Helm prints what it was given as an object.
fn installed() -> Scene {
    let mut scene = Scene::new();
    scene.live = vec![
        release(json!({})),
        source("oci://127.0.0.1/karpenter", "1.14.0"),
        map("settings", json!({"values.yaml": "a: 1"})),
    ];
    let script = r#"read -r values <values.json; echo "{apiVersion: v1, kind: Call, metadata: {name: a}, line: '$*', values: $values}""#;
    scene.install("helm", script);
    scene.write("head/release.yaml", release(json!({})));
    scene
}

#[test]
fn a_release_that_has_not_changed_is_not_rendered() {
    let scene = installed();
    scene.install("helm", "exit 1");
    scene.write("head/release.yaml", release(json!({"interval": "1m"})));
    assert_eq!((scene.summary("head").as_str(), scene.render("head").so_far.judged.len()), ("", 1));
}

#[test]
fn a_new_tag_or_new_values_change_it() {
    let scene = installed();
    scene.write("head/source.yaml", source("oci://127.0.0.1/karpenter", "1.15.0"));
    scene.write("head/values.yaml", map("settings", json!({"values.yaml": "a: 2\nmode: 0755"})));
    let [call] = &scene.render("head").manifests[..] else { panic!("{}", scene.summary("head")) };
    assert_eq!(call.body["values"], json!({"a": 2, "mode": 493}));
    says(call.body["line"].as_str().unwrap(), "--version=1.15.0 -- karpenter oci://127.0.0.1/karpenter");
}

#[test]
fn the_values_of_the_running_release_are_enough_as_input() {
    let mut scene = installed();
    scene.write("values.yaml", map("settings", json!({"values.yaml": "a: 2"})));
    assert_eq!(scene.summary("values.yaml"), "ConfigMap/flux-system/settings");
    let (object, namespace) = (Some("HelmRelease karpenter".into()), Some("flux-system".into()));
    let owner = karpenter_health_cluster::Owner { object, namespace, ..Default::default() };
    karpenter_health_fixture::EditFact::edit(&mut scene.snapshot.kubernetes.controller).owner = Some(owner);
    assert_eq!(scene.summary("values.yaml"), "Call/a");
}

#[test]
fn values_in_a_secret_cost_a_verdict_only_if_something_changes() {
    let (mut scene, hidden) = (installed(), json!({"valuesFrom": [{"kind": "Secret", "name": "hidden"}]}));
    scene.write("head/release.yaml", release(hidden.clone()));
    says(&scene.summary("head"), "Secret/flux-system/hidden, and no Secret is read");
    scene.write_base("release.yaml", release(hidden));
    assert_eq!(scene.summary("head"), "");
    scene.write("head/secret.yaml", merged(map("hidden", json!({"values.yaml": "ENC[x]"})), json!({"kind": "Secret"})));
    says(&scene.summary("head"), "no Secret is read");
}

#[test]
fn a_repository_that_needs_a_plugin_is_not_pulled() {
    let scene = installed();
    let chart = json!({"spec": {"chart": "karpenter", "sourceRef": {"kind": "HelmRepository", "name": "chart"}}});
    scene.write("head/release.yaml", release(json!({"chartRef": null, "chart": chart})));
    scene.write("head/source.yaml", merged(source("s3://charts", ""), json!({"kind": "HelmRepository"})));
    says(&scene.summary("head"), "needs a plugin of Helm");
}
