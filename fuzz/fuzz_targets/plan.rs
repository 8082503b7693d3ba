//! Input: a Terraform plan as JSON, or manifests. It is judged against a healthy cluster.
#![no_main]

use std::sync::LazyLock;

use karpenter_health_change::{Draft, Proposal};
use karpenter_health_cluster::{Facts, Snapshot};

static CLUSTER: LazyLock<Snapshot> = LazyLock::new(karpenter_health_fixture::healthy);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut proposal, spec) = (Proposal::default(), Default::default());
    if proposal.add(input).is_err() {
        return;
    }
    let mut draft = Draft::new(CLUSTER.clone(), &proposal, &spec, Facts::default());
    draft.do_without_reads();
    let outcome = draft.finish(Facts::default());
    assert!(outcome.added.iter().all(|finding| !finding.message.contains(char::is_control)));
    assert!(outcome.unjudged.iter().all(|it| !it.message.contains('\u{1b}') && !it.subject.contains('\u{1b}')));
});
