use crate::*;

fn with_variables(sources: Value) -> Scene {
    let scene = Scene::new();
    scene.write(
        "head/cluster/nodes.yaml",
        kustomization("nodes", "./nodes", json!({"postBuild": {"substituteFrom": sources}})),
    );
    scene.write("head/nodes/a.yaml", merged(pool("${team}"), json!({"spec": {"weight": "${weight:=5}"}})));
    scene.write("head/nodes/b.yaml", pool("plain"));
    scene
}

#[test]
fn variables_come_from_the_cluster_and_then_the_input_and_then_the_flags() {
    let mut scene = with_variables(json!([{"kind": "ConfigMap", "name": "settings"}]));
    assert_eq!(scene.summary("head/cluster"), "?NodePool/${team} NodePool/plain");
    scene.live.push(map("settings", json!({"team": "live"})));
    assert_eq!(scene.summary("head/cluster"), "NodePool/live NodePool/plain");
    assert_eq!(scene.render("head/cluster").manifests[0].body["spec"]["weight"], 5);
    scene.write("head/nodes/z.yaml", map("settings", json!({"team": "git"})));
    says(&scene.summary("head/cluster"), "NodePool/git ");
    scene.options.variables.insert("team".into(), "flag".into());
    says(&scene.summary("head/cluster"), "NodePool/flag ");
}

#[test]
fn a_secret_may_hold_any_variable_unless_the_input_shows_its_names() {
    let mut scene =
        with_variables(json!([{"kind": "ConfigMap", "name": "settings"}, {"kind": "Secret", "name": "hidden"}]));
    scene.live.push(map("settings", json!({"team": "live"})));
    assert_eq!(scene.summary("head/cluster"), "?NodePool/${team} NodePool/plain");
    scene.write(
        "head/cluster/secret.yaml",
        merged(map("hidden", json!({"token": "ENC[x]"})), json!({"kind": "Secret"})),
    );
    says(&scene.summary("head/cluster"), "NodePool/live ");
    scene.write(
        "head/cluster/secret.yaml",
        merged(map("hidden", json!({"weight": "ENC[x]"})), json!({"kind": "Secret"})),
    );
    says(&scene.summary("head/cluster"), "?NodePool/live ");
}

#[test]
fn of_several_clusters_only_this_ones_is_judged() {
    let mut scene = Scene::new();
    for cluster in ["prod", "staging"] {
        scene.write(&format!("head/{cluster}/sync.yaml"), kustomization("flux-system", cluster, json!({})));
        scene.write(&format!("head/{cluster}/pool.yaml"), pool(cluster));
    }
    says(&scene.summary("head"), "give the folder of one cluster");
    assert_eq!(scene.summary("head/prod"), "NodePool/prod");
    scene.live.push(kustomization("flux-system", "staging", json!({})));
    assert_eq!(scene.summary("head"), "NodePool/staging");
}

#[test]
fn only_what_names_karpenter_is_missed_if_it_cannot_be_read() {
    let scene = Scene::new();
    scene.write("head/pool.yaml", format!("\u{feff}---\r\n{}\r\n", pool("default")));
    for (name, text) in [
        ("web/broken.yaml", "a: ["),
        ("web/empty.yaml", ""),
        ("chart/Chart.yaml", "name: web"),
        ("chart/templates/a.yaml", "{{ if }}"),
        ("shop/kustomization.yaml", "resources: []"),
    ] {
        scene.write(&format!("head/{name}"), text);
    }
    assert_eq!(scene.summary("head"), "NodePool/default");
    for (name, text, words) in [
        ("web/broken.yaml", "kind: NodePool\napiVersion: karpenter.sh/v1\na: [", "web/broken.yaml: line 3"),
        ("chart/templates/a.yaml", "apiVersion: karpenter.sh/v1", "The chart in chart names Karpenter"),
        ("shop/kustomization.yaml", "resources: [../pool.yaml]", "neither kustomize nor kubectl"),
    ] {
        scene.write(&format!("head/{name}"), text);
        says(&scene.summary("head"), words);
    }
}

#[test]
fn a_tool_that_fails_gives_its_last_words() {
    let scene = Scene::new();
    scene.write("head/karpenter/kustomization.yaml", "secretGenerator: [{name: a, literals: [pin=PLANTED]}]");
    scene.install("kustomize", "echo first >&2; echo 'Error: no such thing as PLANTED' >&2; exit 1");
    assert_eq!(
        scene.summary("head"),
        "(karpenter could not be judged: kustomize failed: Error: no such thing as [redacted])"
    );
}

#[test]
fn kustomizations_that_take_each_other_in_do_not_pass() {
    let scene = Scene::new();
    scene.write("head/karpenter/kustomization.yaml", "resources: [../other]");
    scene.write("head/other/kustomization.yaml", "resources: [../karpenter]");
    says(&scene.summary("head"), "refers to itself");
}
