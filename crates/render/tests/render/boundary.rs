use std::os::unix::fs::symlink;

use crate::*;

#[test]
fn nothing_is_read_through_a_link_or_a_path_that_leaves_the_repository() {
    let scene = Scene::new();
    scene.write("outside/pool.yaml", pool("planted"));
    symlink(scene.path("outside"), scene.path("head/folder")).unwrap();
    symlink(scene.path("outside/pool.yaml"), scene.path("head/file.yaml")).unwrap();
    symlink(scene.path("head"), scene.path("head/circle")).unwrap();
    for (number, path) in ["../outside", "folder", scene.path("outside").to_str().unwrap()].iter().enumerate() {
        scene.write(&format!("head/flux-{number}.yaml"), kustomization(&format!("n{number}"), path, json!({})));
    }
    let summary = scene.summary("head");
    assert!(!summary.contains("planted") && summary.matches("leads out of the repository").count() == 2, "{summary}");
}

#[test]
fn aliases_are_bounded_over_all_files() {
    let scene = Scene::new();
    let aliases: String = (1..5)
        .map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(",")))
        .collect();
    for number in 0..40 {
        let text = format!("apiVersion: v1\nkind: A\n#{}\na0: &a0 [x,x,x,x,x,x,x,x,x]\n{aliases}", "p".repeat(2000));
        scene.write(&format!("head/karpenter/{number}.yaml"), text);
    }
    let proposal = scene.render("head");
    assert!((1..20).contains(&proposal.manifests.len()), "{}", proposal.manifests.len());
    says(&proposal.so_far.unjudged[0].message, "aliases expand too far");
}
