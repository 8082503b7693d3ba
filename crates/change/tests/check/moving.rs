//! Whose pods move, what holds them, and whether they would find a node again.

use std::sync::Arc;

use crate::{
    plans::{delete, plan_for},
    *,
};

/// `apps/web` runs on the first two nodes, under a PodDisruptionBudget that lets this many go.
fn with_web(allowed: u32) -> Snapshot {
    let mut world = cluster();
    let claims = world.kubernetes.fleet.edit().claims.iter_mut();
    claims.zip(0..).for_each(|(claim, number)| claim.node = Some(format!("node-{number}")));
    let pod = |number| Pod {
        name: format!("apps/web-{number}"),
        place: Place::On(format!("node-{number}")),
        ..Pod::default()
    };
    world.kubernetes.placed_pods.edit().0.push(PodGroup {
        namespace: "apps".into(),
        workload: Subject::Deployment("apps/web".into()),
        needs: Arc::new(PodNeeds { requests: Resources::default().with("cpu", 1), ..PodNeeds::default() }),
        is_on_karpenters_nodes: true,
        pods: vec![pod(0), pod(1)],
        ..PodGroup::default()
    });
    world.kubernetes.pdbs =
        Fact::Present(vec![Pdb { name: "apps/guard".into(), disruptions_allowed: allowed, ..Pdb::default() }]);
    world
}

fn relabel(world: Snapshot) -> karpenter_health_change::Replaced {
    check_text(world, &pool(json!({"template": {"metadata": {"labels": {"a": "b"}}}})).to_string()).replaced.remove(0)
}

#[test]
fn the_pace_names_the_budget_of_pods_that_sets_it() {
    let [stopped, slowed, free] = [0, 1, 2].map(|allowed| relabel(with_web(allowed)));
    assert!(stopped.pace.starts_with("PodDisruptionBudget apps/guard lets no pod go"), "{stopped:?}");
    assert!(
        slowed.pace.contains("apps/guard lets 1 of its pods go") && slowed.pod_disruption_budgets == ["apps/guard"],
        "{slowed:?}"
    );
    assert!(!free.pace.contains("guard") && free.workloads == ["Deployment/apps/web"], "{free:?}");
    let mut unread = with_web(0);
    unread.kubernetes.pdbs = Fact::NotRead;
    assert!(relabel(unread).pace.ends_with("was not read."));
}

#[test]
fn a_deleted_pool_takes_even_the_nodes_that_have_drifted() {
    let mut world = with_web(2);
    world.kubernetes.fleet.edit().claims[5].drift = Some(Default::default());
    let deleted =
        plan_for(world, &[delete("kubernetes_manifest", json!({"manifest": pool(json!({}))}))]).replaced.remove(0);
    assert!(
        deleted.pool_deleted && deleted.nodes == 12 && deleted.pace.starts_with("They all go at once"),
        "{deleted:?}"
    );
}

#[test]
fn limits_must_admit_a_node_for_the_pods_that_run() {
    let limited = |memory: &str| {
        let mut world = with_web(2);
        world.pool().usage = labels([("memory", "200Gi")]);
        world.baseline.schemas.edit(NODE_POOLS)["properties"]["limits"] =
            json!({"x-kubernetes-preserve-unknown-fields": true});
        check_text(world, &pool(json!({"limits": {"memory": memory}})).to_string())
    };
    adds(&limited("1000"), &["NodePoolLimitReached"]);
    adds(&limited("100Gi"), &[]);
}
