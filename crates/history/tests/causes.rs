//! Each cause, and the look-alike that must not be taken for it.

use karpenter_health_api::{Confidence::*, Ending, EndingCause::*};
use karpenter_health_cluster::*;
use karpenter_health_fixture::{ago, healthy};
use karpenter_health_history::{Circumstances, Known, endings_in, missed};

fn trace(says: Word, minutes: i64) -> Trace {
    Trace { time: ago(minutes), claim: Some("default-a".into()), says, ..Trace::default() }
}

/// A healthy node of an hour's age was drained and deleted five minutes ago, unless it is edited.
fn ending(
    traces: &[Trace],
    edit: impl FnOnce(&mut NodeClaim, &mut NodePool),
    then: impl FnOnce(&mut Circumstances),
) -> Ending {
    let world = healthy().kubernetes;
    let mut pool = world.pools.peek().unwrap()[0].clone();
    let (name, node, expire_after) = ("default-a".into(), Some("node-a".into()), Some("720h".into()));
    let mut claim = NodeClaim { name, node, expire_after, created: ago(65), is_drained: true, ..NodeClaim::default() };
    edit(&mut claim, &mut pool);
    let mut circumstances = Circumstances {
        claim: &claim,
        at: ago(5),
        traces: traces.iter().collect(),
        has_every_trace: true,
        pool: Fact::Present(&pool),
        class: world.classes.items().next(),
        claims_of_pool: 3,
        was_ready: None,
        is_over: true,
        changed_fields: Vec::new(),
        pods: Vec::new(),
    };
    then(&mut circumstances);
    circumstances.ending()
}

#[test]
fn what_karpenter_states_is_confirmed() {
    for (says, cause) in [
        (Word::Disrupted("empty".into()), Empty),
        (Word::SpotWarning, SpotInterrupted),
        (Word::HealthEvent, Unhealthy),
        (Word::Repaired, Unhealthy),
        (Word::InstanceStopped, InstanceLost),
    ] {
        let told = ending(&[trace(says, 5)], |_, _| {}, |_| {});
        assert_eq!((told.cause, told.confidence), (cause, Confirmed));
    }
}

#[test]
fn a_spot_warning_counts_only_if_it_came_before_the_deletion() {
    let chosen = |claim: &mut NodeClaim, _: &mut NodePool| claim.disruption_reason = Some("Underutilized".into());
    assert_eq!(
        [5, 3].map(|minutes| ending(&[trace(Word::SpotWarning, minutes)], chosen, |_| {}).cause),
        [SpotInterrupted, Underutilized]
    );
}

#[test]
fn a_drift_says_what_drifted() {
    let drifted = |kind: &str| {
        let edit = |claim: &mut NodeClaim, _: &mut NodePool| {
            (claim.disruption_reason, claim.drift) = (Some("Drifted".into()), Some((kind.into(), ago(9))))
        };
        ending(&[], edit, |it| it.changed_fields = vec!["userData".into()]).message
    };
    assert!(drifted("AMIDrift").contains("al2023@latest") && drifted("NodeClassDrift").contains("userData changed"));
}

#[test]
fn the_rest_is_inferred_from_the_objects() {
    type Edit = fn(&mut NodeClaim, &mut NodePool);
    let cases: [(Edit, _); 10] = [
        (|claim, _| claim.expire_after = Some("1h".into()), Expired),
        (|claim, _| claim.expire_after = Some("61m".into()), Deleted),
        (|_, pool| pool.deleted = Some(ago(5)), PoolDeleted),
        (|claim, _| claim.node = None, NeverRegistered),
        (|claim, _| (claim.node, claim.created) = (None, ago(8)), Deleted),
        (|claim, _| claim.is_drained = false, InstanceLost),
        (|_, pool| pool.replicas = Some(2), ScaledDown),
        (|_, pool| pool.replicas = Some(3), Deleted),
        (|claim, _| claim.forced_at = Some(ago(5)), Unhealthy),
        (|claim, _| claim.forced_at = Some(ago(-55)), Deleted),
    ];
    for (edit, cause) in cases {
        let told = ending(&[], edit, |_| {});
        assert_eq!((told.cause, told.confidence), (cause, Likely));
    }
}

#[test]
fn silence_proves_nothing_where_something_was_not_read() {
    assert_eq!(ending(&[], |_, _| {}, |it| it.has_every_trace = false).cause, Unknown);
    assert_eq!(ending(&[], |_, _| {}, |it| it.pool = Fact::NotRead).cause, Unknown);
    assert_eq!(ending(&[], |claim, _| claim.is_drained = false, |it| it.was_ready = Some(true)).cause, Deleted);
}

#[test]
fn a_missed_ending_has_only_a_cause_that_was_stated() {
    let known = Known { claim: "default-a".into(), node: None, pool: "default".into(), created: ago(900) };
    let of = |says| missed(&known, &[&trace(says, 9), &trace(Word::Gone, 8)], (ago(20), ago(0))).cause;
    assert_eq!([of(Word::SpotWarning), of(Word::Chosen("empty".into()))], [SpotInterrupted, Unknown]);
}

#[test]
fn a_decision_alone_is_no_ending() {
    assert_eq!(endings_in([trace(Word::Chosen("empty".into()), 3)].iter()), []);
}
