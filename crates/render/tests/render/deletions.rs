use karpenter_health_cluster::Owner;
use karpenter_health_fixture::EditFact;

use crate::*;

/// Flux applies the fixture's pool from the folder `nodes`, where it has been renamed.
fn renamed(spec: Value) -> Scene {
    let mut scene = Scene::new();
    let owner = Owner { tool: "Flux".into(), object: Some("Kustomization nodes".into()), ..Owner::default() };
    scene.snapshot.kubernetes.pools.edit()[0].owner = Some(owner);
    scene.live.push(kustomization("nodes", "./nodes", spec));
    scene.write("head/nodes/pool.yaml", pool("general"));
    scene
}

#[test]
fn what_a_kustomization_no_longer_has_goes_if_that_prunes() {
    assert_eq!(renamed(json!({})).summary("head/nodes"), "NodePool/general -NodePool/default");
    assert_eq!(renamed(json!({"prune": false})).summary("head/nodes"), "NodePool/general");
    let mut spared = renamed(json!({}));
    spared.snapshot.kubernetes.pools.edit()[0].owner.as_mut().unwrap().spares_it = true;
    assert_eq!(spared.summary("head/nodes"), "NodePool/general");
}

#[test]
fn a_file_deletes_only_if_it_has_the_labels_of_a_whole_build() {
    let mut scene = renamed(json!({}));
    assert_eq!(scene.summary("head/nodes/pool.yaml"), "NodePool/general");
    scene.write("exported.yaml", merged(owned(pool("general"), "nodes"), json!({"metadata": {"uid": "1"}})));
    assert_eq!(scene.summary("exported.yaml"), "NodePool/general");
    scene.write("built.yaml", owned(pool("general"), "nodes"));
    assert_eq!(scene.summary("built.yaml"), "NodePool/general -NodePool/default");
    scene.live.clear();
    says(&scene.summary("built.yaml"), "-NodePool/default (Kustomization/flux-system/nodes was not read");
}

#[test]
fn a_folder_that_cannot_be_built_deletes_nothing() {
    let scene = renamed(json!({}));
    scene.write("head/nodes/other.yaml", "a: [");
    let summary = scene.summary("head/nodes");
    assert!(!summary.contains("-NodePool") && summary.contains("nodes/other.yaml: line 1"), "{summary}");
    scene.write("head/nodes/other.yaml", pool("${name}"));
    says(&scene.summary("head/nodes"), "NodePool/default may have a variable in its name");
}

#[test]
fn a_deleted_kustomization_takes_its_objects_although_its_folder_stays() {
    let mut scene = renamed(json!({}));
    let entry = json!({"id": "flux-system_nodes_kustomize.toolkit.fluxcd.io_Kustomization", "v": "v1"});
    let parent =
        merged(kustomization("parent", "./cluster", json!({})), json!({"status": {"inventory": {"entries": [entry]}}}));
    scene.live = vec![owned(scene.live[0].clone(), "parent"), parent];
    scene.write("head/nodes/pool.yaml", pool("default"));
    scene.write("head/cluster/other.yaml", map("other", json!({})));
    assert_eq!(scene.summary("head"), "ConfigMap/flux-system/other -NodePool/default");
    scene.live[0]["spec"]["deletionPolicy"] = "Orphan".into();
    assert_eq!(scene.summary("head"), "ConfigMap/flux-system/other");
}

#[test]
fn what_only_the_base_has_goes_and_what_has_moved_stays() {
    let mut scene = Scene::new();
    scene.write_base("nodes/a.yaml", pool("default"));
    scene.write_base("nodes/b.yaml", pool("moved"));
    scene.write_base("elsewhere/c.yaml", pool("unrelated"));
    scene.write("head/nodes/deep/b.yaml", pool("moved"));
    assert_eq!(scene.summary("head/nodes"), "NodePool/moved -NodePool/default");
}
