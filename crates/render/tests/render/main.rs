//! Repositories that need no tool, or only a script in the place of one. The real tools run in `e2e`.

mod boundary;
mod deletions;
mod folders;
mod releases;

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use karpenter_health_change::{Fate, Id, Proposal};
use karpenter_health_cluster::{Fact, Snapshot};
use karpenter_health_fixture::healthy;
use karpenter_health_render::{Cluster, Input, Options, render};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A checkout in `head`, with room beside it for a base and for tools.
struct Scene {
    scratch: TempDir,
    snapshot: Snapshot,
    live: Vec<Value>,
    options: Options,
}

impl Cluster for Scene {
    fn get(&self, id: &Id, _: &str) -> Fact<Value> {
        assert_ne!(id.kind, "Secret");
        self.live.iter().find(|object| Id::of(object) == *id).cloned().map_or(Fact::Absent, Fact::Present)
    }

    fn list(&self, like: &Id, _: &str) -> Fact<Vec<Value>> {
        Fact::Present(self.live.iter().filter(|object| object["kind"] == *like.kind).cloned().collect())
    }
}

impl Scene {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let options = Options { tool_path: Some(scratch.path().join("tools").into()), ..Options::default() };
        let scene = Self { scratch, snapshot: healthy(), live: Vec::new(), options };
        scene.write("head/.git/HEAD", "");
        scene
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn write(&self, name: &str, content: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content.to_string()).unwrap();
    }

    fn write_base(&mut self, name: &str, content: impl ToString) {
        self.write("base/.git/HEAD", "");
        self.write(&format!("base/{name}"), content);
        self.options.base = vec![self.path("base")];
    }

    fn install(&self, tool: &str, script: &str) {
        self.write(&format!("tools/{tool}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.path(&format!("tools/{tool}")), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn render(&self, name: &str) -> Proposal {
        render(Input::read(&[self.path(name)], self.options.clone()).unwrap(), &self.snapshot, self).unwrap()
    }

    /// Each object, after `-` if it is deleted and `?` if it is unfilled, and then each doubt.
    fn summary(&self, name: &str) -> String {
        let proposal = self.render(name);
        let mark = |fate: &Fate| match fate {
            Fate::Deleted => "-",
            Fate::Unfilled(_) => "?",
            _ => "",
        };
        let objects = proposal.manifests.iter().map(|it| format!("{}{}", mark(&it.fate), it.id()));
        Vec::from_iter(objects.chain(proposal.so_far.unjudged.iter().map(|it| format!("({})", it.message)))).join(" ")
    }
}

fn merged(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

fn pool(name: &str) -> Value {
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": {}})
}

fn map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "flux-system"}, "data": data})
}

fn kustomization(name: &str, path: &str, spec: Value) -> Value {
    let usual = json!({"path": path, "prune": true, "sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
    let metadata = json!({"name": name, "namespace": "flux-system"});
    json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": merged(usual, spec)})
}

fn owned(object: Value, owner: &str) -> Value {
    let labels =
        json!({"kustomize.toolkit.fluxcd.io/name": owner, "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    merged(object, json!({"metadata": {"labels": labels}}))
}

#[track_caller]
fn says(summary: &str, words: &str) {
    assert!(summary.contains(words), "{summary}");
}
