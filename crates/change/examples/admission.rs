//! Holds `check` against the published CRDs of each v1 release in `UPSTREAM_DATA`: every rule of theirs must be
//! evaluated, a usual pool and class must be admitted, and each mistake must be refused.

use std::{env, error::Error, fs, path::PathBuf};

use karpenter_health_change::{Draft, Proposal};
use karpenter_health_cluster::Facts;
use karpenter_health_fixture::healthy;

const POOL: &str = "
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: 1000, memory: 1000Gi}
  disruption:
    consolidateAfter: 1m
    budgets: [{nodes: 10%}, {nodes: '0', schedule: '@daily', duration: 8h, reasons: [Drifted]}]
  template:
    metadata: {labels: {team: shop}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: example.com/batch, effect: NoSchedule}]
      requirements:
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c5, m5], minValues: 2}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ['2']}
";
const CLASS: &str = "
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: KarpenterNodeRole-demo
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
  securityGroupSelectorTerms: [{id: sg-1}]
  tags: {owner: shop}
  kubelet: {maxPods: 110, systemReserved: {cpu: 100m}, evictionHard: {memory.available: 5%}}
  blockDeviceMappings: [{deviceName: /dev/xvda, rootVolume: true, ebs: {volumeSize: 100Gi, volumeType: gp3}}]
";
/// What each mistake writes in place of what.
const MISTAKES: [(&str, &str); 12] = [
    ("consolidateAfter", "consolidateAftr"),
    ("nodes: '0'", "nodes: 0"),
    (", duration: 8h", ""),
    ("team: shop", "karpenter.sh/nodepool: shop"),
    ("minValues: 2", "minValues: 3"),
    ("values: ['2']", "values: ['2', '3']"),
    ("instance-generation", "instance-generatoin"),
    ("al2023@latest", "al2023"),
    ("role: KarpenterNodeRole-demo", "context: none"),
    ("owner: shop", "karpenter.sh/nodepool: shop"),
    ("memory.available", "memory"),
    ("volumeType: gp3", "volumeType: gp4"),
];

fn main() -> Result<(), Box<dyn Error>> {
    let data = PathBuf::from(env::var_os("UPSTREAM_DATA").ok_or("set UPSTREAM_DATA")?);
    let (usual, mut judged, mut failures) = (format!("{POOL}---{CLASS}"), 0, Vec::new());
    for release in fs::read_dir(data.join("crds"))? {
        let release = release?;
        if !release.file_name().to_string_lossy().starts_with("v1.") {
            continue;
        }
        let files = fs::read_dir(release.path())?.map(|file| fs::read(file?.path()));
        let crds = files.collect::<Result<Vec<_>, _>>()?;
        for (from, to) in [("", "")].into_iter().chain(MISTAKES) {
            let objections = objections(&crds, &usual.replacen(from, to, 1))?;
            let is_refused = objections.iter().any(|objection| objection.contains("would not take"));
            if if from.is_empty() { !objections.is_empty() } else { !is_refused } {
                failures.push(format!("{}, with {to:?} for {from:?}: {objections:?}", release.path().display()));
            }
            judged += 1;
        }
    }
    println!("{judged} proposals against official CRDs: {} failures", failures.len());
    if judged > 0 && failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

/// The refusals, and the rules that could not be evaluated.
fn objections(crds: &[Vec<u8>], objects: &str) -> Result<Vec<String>, Box<dyn Error>> {
    let (mut proposal, spec) = (Proposal::default(), Default::default());
    crds.iter().map(Vec::as_slice).chain([objects.as_bytes()]).try_for_each(|file| proposal.add(file))?;
    let outcome = Draft::new(healthy(), &proposal, &spec, Facts::default()).finish(Facts::default());
    let messages =
        outcome.added.into_iter().map(|it| it.message).chain(outcome.unjudged.into_iter().map(|it| it.message));
    Ok(messages
        .filter(|message| ["would not take", "evaluated", "schema"].iter().any(|it| message.contains(it)))
        .collect())
}
