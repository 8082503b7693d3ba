use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ClusterEndpointMismatch",
    area: Area::Nodes,
    page: Page {
        meaning: "`CLUSTER_ENDPOINT` is not this cluster's, so nodes try to join another. The controller starts and \
            launches without complaint.",
        proof: "It differs from what EKS reports. A name of your own may lead to the same place, so that counts \
            only once a node fails to join.",
        fix: "Remove `settings.clusterEndpoint`, so that Karpenter discovers it.",
        example: pinned!("ClusterEndpointMismatch"),
    },
    needs: needs![Cluster],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Some(told) = cx.controller()?.settings.cluster_endpoint.as_ref().filter(|told| told.contains("://")) else {
        return Ok(());
    };
    let real = &cx.eks_cluster()?.endpoint;
    let host = |url: &str| {
        url.split("://").last().and_then(|rest| rest.split(['/', ':']).next()).unwrap_or_default().to_ascii_lowercase()
    };
    let is_of_eks =
        [".eks.amazonaws.com", ".amazonaws.com.cn", ".api.aws"].iter().any(|suffix| host(told).ends_with(suffix));
    if host(told) != host(real) && (is_of_eks || cx.lasting_symptom(Sign::Unregistered).is_some()) {
        proof.add(
            Cause::confirmed(
                cx.deployment_subject(),
                format!("Nodes are told to join {told}, which is not this cluster."),
            )
            .likely_if(!is_of_eks)
            .seen(Kubernetes, format!("CLUSTER_ENDPOINT is {told}"))
            .seen(Eks, format!("The endpoint of {} is {real}", cx.cluster_name()))
            .edit(format!(
                "Set the Helm value settings.clusterEndpoint to {real}, or remove it so that it is discovered:"
            ))
            .run(set_cluster_endpoint(cx, real))
            .causing([Effect::NodesCannotJoin(Subject::Unnamed)]),
        );
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn tell(world: &mut Snapshot, url: &str) {
        world.controller().settings.cluster_endpoint = Some(url.into());
    }

    pub fn fault(world: &mut Snapshot) {
        tell(world, "https://OLD999.gr7.us-west-2.eks.amazonaws.com");
    }

    #[test]
    fn a_former_clusters_url() {
        check(|world| {
            fault(world);
            world.launch_without_joining();
        })
        .proves(&RULE)
        .mentions(&["OLD999", "ABC123", "has not joined"]);
    }

    #[test]
    fn the_same_url_written_otherwise() {
        check(|world| tell(world, "https://abc123.gr7.us-west-2.eks.amazonaws.com:443/")).is_quiet();
    }
}
