//! `karpenter-health why`.

use anyhow::{Result, anyhow, bail};
use karpenter_health_cluster::{Question, Snapshot};
use karpenter_health_diagnosis::why::{Answer, why_node, why_pod};

use crate::{
    arguments::Why,
    cluster::{self, Target},
    files,
};

const PODS: [&str; 3] = ["pod", "pods", "po"];
const NODES: [&str; 6] = ["node", "nodes", "no", "nodeclaim", "nodeclaims", "nodeclaim.karpenter.sh"];

pub fn run(target: &Target, arguments: &Why) -> Result<Answer> {
    let mut question = parse(&arguments.object)?;
    let mut place = |usual: &str| {
        if let Question::Pod(name) = &mut question
            && !name.contains('/')
        {
            *name = format!("{}/{name}", arguments.namespace.as_deref().unwrap_or(usual));
        }
        question.clone()
    };
    let snapshot = match &arguments.source.from {
        Some(path) => {
            let mut snapshot = files::snapshot(path)?;
            // A snapshot has no context, so a bare name is sought in every namespace.
            let bare = arguments.object.last().and_then(|last| last.rsplit('/').next());
            let namesake =
                pod_names(&snapshot).filter_map(|key| key.split_once('/')).find(|(_, name)| Some(*name) == bare);
            let question = place(namesake.map_or("default", |(namespace, _)| namespace));
            snapshot.report_wants_as_gaps(&question);
            snapshot
        }
        None => cluster::snapshot(target, &arguments.source.spec()?, place)?,
    };
    let place = if arguments.source.from.is_some() { " in this snapshot" } else { "" };
    match &question {
        Question::Pod(name) => {
            why_pod(&snapshot, name).ok_or_else(|| missing("pod", name, place, pod_names(&snapshot)))
        }
        Question::Node(name) => {
            why_node(&snapshot, name).ok_or_else(|| missing("Node or NodeClaim", name, place, node_names(&snapshot)))
        }
        _ => unreachable!("`parse` gives a pod or a node"),
    }
}

/// Takes the object as kubectl does, and also as kubectl prints it.
fn parse(words: &[String]) -> Result<Question> {
    let joined = Vec::from_iter(words.iter().map(|word| word.trim())).join("/");
    let parts = Vec::from_iter(joined.split('/'));
    let is = |kinds: &[&str], word: &str| kinds.contains(&word.to_ascii_lowercase().as_str());
    let is_name = |name: &&str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
    };
    if !parts.iter().all(is_name) {
        bail!("{joined} is not the name of a Kubernetes object");
    }
    Ok(match parts[..] {
        [kind, again, ref name @ ..] if is(&PODS, kind) && is(&PODS, again) && matches!(name.len(), 1 | 2) => {
            Question::Pod(name.join("/"))
        }
        [kind, ref name @ ..] if is(&PODS, kind) && matches!(name.len(), 1 | 2) => Question::Pod(name.join("/")),
        [kind, name] if is(&NODES, kind) => Question::Node(name.into()),
        [kind, again, name] if is(&NODES, kind) && is(&NODES, again) => Question::Node(name.into()),
        _ => bail!("ask `why pod [NAMESPACE/]NAME` or `why node NAME`"),
    })
}

fn pod_names(snapshot: &Snapshot) -> impl Iterator<Item = &str> {
    snapshot.kubernetes.known_pods().map(|member| member.pod.name.as_str())
}

fn node_names(snapshot: &Snapshot) -> impl Iterator<Item = &str> {
    snapshot.kubernetes.fleet.peek().into_iter().flat_map(|fleet| {
        let claims = fleet.claims.iter().flat_map(|claim| claim.node.iter().chain([&claim.name]));
        claims.chain(fleet.nodes.iter().map(|node| &node.name)).map(String::as_str).filter(|name| !name.is_empty())
    })
}

fn missing<'a>(kind: &str, name: &str, place: &str, known: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let nearest = known.min_by_key(|other| (!other.starts_with(name), strsim::levenshtein(name, other)));
    anyhow!(
        "there is no {kind} {name}{place}{}",
        nearest.map(|other| format!("; the nearest is {other}")).unwrap_or_default()
    )
}

#[test]
fn an_object_is_named_as_in_kubectl() {
    let parsed = |line: &str| parse(&Vec::from_iter(line.split(' ').map(String::from))).ok();
    for line in ["pod web", "pod/web", "po pod/web", "Pod web"] {
        assert_eq!(parsed(line), Some(Question::Pod("web".into())), "{line}");
    }
    assert_eq!(
        [parsed("pod apps/web"), parsed("Pod/apps/web")],
        [0; 2].map(|_| Some(Question::Pod("apps/web".into())))
    );
    assert_eq!(parsed("node nodeclaim.karpenter.sh/spot-x7k2p"), Some(Question::Node("spot-x7k2p".into())));
    assert_eq!(["pod", "deployment web", "node a/b", "pod a,b=c"].map(parsed), [const { None }; 4]);
}
