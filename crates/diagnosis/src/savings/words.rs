//! The sentences about consolidation that `why node` and `savings` share.

use karpenter_consolidation::{Consolidator, Doubt, Keep, Lever, Move, Obstacle};
use karpenter_health_cluster::{Member, Unknown, dollars, text::list};
use karpenter_scheduling::{Applicant, Fit, Judge, Plan, Site};

use crate::model::Context;

/// To a hundredth of a cent, so that sums of prices show no noise.
pub fn rounded(amount: f64) -> f64 {
    (amount * 1e4).round() / 1e4 + 0.0
}

pub fn of_doubt(cx: &Context, doubt: &Doubt) -> String {
    match doubt {
        Doubt::Pod(member, what) => {
            format!("Where pod {} can go turns on {what}, which is not known.", member.pod.name)
        }
        Doubt::Prices(_) => format!(
            "Whether a new node is cheaper is not known. {}",
            cx.market().err().as_ref().map(Unknown::sentence).unwrap_or_default()
        ),
        Doubt::Other(what) => format!("The decision turns on {what}, which is not known."),
    }
}

/// It follows "Karpenter would".
pub fn of_move(found: &Move) -> String {
    let them = match found.nodes.len() {
        1 => "it".into(),
        _ => format!("{} at once", list(found.nodes.iter().map(|it| &it.node.name), 4)),
    };
    let targets = found
        .plan
        .placements
        .iter()
        .filter_map(|(_, site)| if let Site::Existing { node, .. } = site { Some(&node.name) } else { None });
    let targets = list(std::collections::BTreeSet::from_iter(targets), 3);
    let deed = match &found.replacement {
        None if targets.is_empty() => format!("delete {them}, as no pod needs another node"),
        None => format!("delete {them}, as the pods fit on {targets}"),
        Some(new) => {
            let (of, bought) = new.cheapest();
            format!(
                "replace {them} with a node as cheap as {} {} at {}",
                bought.capacity_type,
                of.name,
                dollars(bought.list_price)
            )
        }
    };
    deed + &found.saving.map(|it| format!(", which saves {} an hour at list prices", dollars(it))).unwrap_or_default()
}

/// It names a pod that one of the levers is for, or else the one that came nearest to another node.
pub fn need_of_a_new_node(plan: &Plan, levers: &[Lever]) -> Option<String> {
    let is_meant = |member: Member| levers.iter().any(|it| matches!(it, Lever::Waive(waiver) if waiver.is_for(member)));
    let (member, hindrance) =
        plan.hindrances.iter().rev().max_by_key(|(member, it)| (is_meant(*member), it.nearness().0))?;
    Some(match member.pod.node() {
        Some(_) => format!("{} {hindrance}, so pod {} needs a new node", member.subject(), member.pod.name),
        None => format!("Pod {} waits for a new node, which Karpenter counts against every move", member.pod.name),
    })
}

pub fn of_keep<'a>(model: &Consolidator<'a>, Keep { plan, obstacle }: &Keep<'a>, levers: &[Lever]) -> String {
    let need = need_of_a_new_node(plan, levers).unwrap_or("Its pods fit on the other nodes".into());
    let pool = plan.new_nodes.first().map_or("", |new| &new.pool.spec.name);
    match obstacle {
        Obstacle::Unplaced(member) => unplaced(model, plan, *member),
        Obstacle::Starting(member, node) => {
            format!("Pod {} would go to {}, which has not initialized yet.", member.pod.name, node.name)
        }
        Obstacle::SeveralNodes => {
            let second = plan.new_nodes.last().and_then(|new| new.pods.first()).map_or("", |it| &it.pod.name);
            format!(
                "{need}, and pod {second} cannot share the first new node. Karpenter never replaces one node with two."
            )
        }
        Obstacle::NotCheaper { cheapest: Some((of, price)), present } => format!(
            "{need}, and NodePool {pool} allows nothing that holds the pods under {} ({}), where this node costs {}.",
            dollars(*price),
            of.name,
            dollars(*present)
        ),
        Obstacle::NotCheaper { .. } | Obstacle::SameType => {
            format!("{need}, and NodePool {pool} has no cheaper type for the pods.")
        }
        Obstacle::SpotToSpotIsOff => format!(
            "{need}, and Karpenter replaces Spot with Spot only under the feature gate SpotToSpotConsolidation."
        ),
        Obstacle::TooFewSpotTypes { found, wanted } => {
            format!(
                "{need}. SpotToSpotConsolidation wants {wanted} cheaper types to choose from, and NodePool {pool} has {found}."
            )
        }
        Obstacle::MinValues { key, wanted, found } => {
            format!(
                "{need}. The minValues of NodePool {pool} demand {wanted} values of {key}, and the cheaper types have {found}."
            )
        }
        Obstacle::NotWorthIt { pool, score } => format!(
            "{need}, and the policy Balanced of NodePool {pool} finds the saving too small for the disruption: it scores {score:.2}, and needs 0.5."
        ),
        Obstacle::Refused => format!("{need}, and Karpenter finds no cheaper one."),
    }
}

fn unplaced<'a>(model: &Consolidator<'a>, plan: &Plan, member: Member<'a>) -> String {
    let around = model.scheduler.surroundings();
    let hindrance =
        plan.hindrances.iter().find(|(it, _)| std::ptr::eq(it.pod, member.pod)).map(|(_, it)| it.to_string());
    let objection = match Judge::fits_of_all(&Applicant::new(member, around), around).first() {
        Some((pool, Fit::Refused(objections))) => format!(" For NodePool {}, {}.", pool.spec.name, list(objections, 2)),
        Some((pool, _)) if !pool.is_ready => format!(" NodePool {} launches nothing now.", pool.spec.name),
        _ => String::new(),
    };
    format!(
        "{} {}, and no pool gives pod {} a new node.{objection}",
        member.subject(),
        hindrance.unwrap_or("fits on no other node".into()),
        member.pod.name
    )
}
