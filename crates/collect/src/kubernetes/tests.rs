//! Reads against an API server that gives one kind of reply to everything.

use jiff::Timestamp;
use karpenter_health_fixture::{ago, healthy};
use serde_json::{Value, json};

use super::*;

fn answering(status: u16, body: impl Fn() -> String + Send + 'static) -> kube::Client {
    let reply = move |_| {
        std::future::ready(http::Response::builder().status(status).body(kube::client::Body::from(body().into_bytes())))
    };
    kube::Client::new(tower::service_fn(reply), "default")
}

fn listing(items: Vec<Value>) -> kube::Client {
    answering(200, move || json!({"metadata": {}, "items": items}).to_string())
}

#[tokio::test]
async fn a_list_that_is_not_found_or_is_a_web_page_is_a_gap_that_says_why() {
    for (status, body, words) in
        [(404, "404 page not found", "404 Not Found"), (200, "<html>Sign in</html>", "login page")]
    {
        let (cluster, ..) =
            read(&answering(status, || body.into()), &Default::default(), &Question::Verdict, &NodeMemory::default())
                .await
                .unwrap();
        for gap in [cluster.controller.gap(), cluster.pending_pods.gap(), cluster.nodes.gap(), cluster.events.gap()] {
            assert!(gap.is_some_and(|gap| !gap.is_skipped() && gap.message.contains(words)), "{gap:?}");
        }
    }
}

fn node(number: usize, group: &str) -> Value {
    json!({"metadata": {"name": format!("node-{number}"), "labels": {"eks.amazonaws.com/nodegroup": group}}})
}

#[tokio::test]
async fn a_large_node_group_hides_no_other() {
    let client = listing((0..500).map(|number| node(number, "large")).chain([node(500, "small")]).collect());
    let api = Api::new(&client);
    let names =
        nodes::outside_karpenter(&api).await.map(|nodes| Vec::from_iter(nodes.into_iter().map(|node| node.name)));
    assert_eq!((names, api.into_left_out()), (Fact::Present(vec!["node-0".into(), "node-500".into()]), vec![]));
}

#[tokio::test]
async fn every_group_is_examined_and_a_malformed_item_is_reported() {
    let client =
        listing((0..300).map(|number| node(number, &number.to_string())).chain([json!({"spec": 1})]).collect());
    let api = Api::new(&client);
    let nodes = nodes::outside_karpenter(&api).await;
    assert_eq!(nodes.peek().unwrap().len(), 300);
    let said = Vec::from_iter(api.into_left_out().into_iter().map(|gap| gap.message));

    assert_eq!(said, ["One of the nodes is malformed, and was not examined"]);
}

#[tokio::test]
async fn an_expired_lease_that_is_still_renewed_shows_a_slow_clock() {
    let lag_if_renewed_at = async |renewed: fn() -> Timestamp| {
        let client = answering(200, move || json!({"spec": {"renewTime": format!("{:.6}", renewed())}}).to_string());
        let (api, cluster) = (Api::new(&client), healthy().kubernetes);
        let first = lease::read(&api, cluster.controller.peek().unwrap()).await;
        lease::confirm_expiry(&api, &cluster.controller, &cluster.pods, first).await.peek().unwrap().clock_lag_seconds
    };
    let behind = || Timestamp::now() - jiff::SignedDuration::from_mins(6);
    let (slow, stopped) = tokio::join!(lag_if_renewed_at(behind), lag_if_renewed_at(|| ago(1_000_000)));
    assert!(slow.is_some_and(|seconds| seconds >= 360) && stopped.is_none(), "{slow:?} {stopped:?}");
}
