pub mod ami_architecture;
pub mod ami_not_found;
pub mod capacity;
pub mod claim_refused;
pub mod class_invalid;
pub mod class_not_found;
pub mod class_terminating;
pub mod crosses_vpc;
pub mod launch_refused;
pub mod no_pool;
pub mod no_security_groups;
pub mod no_subnets;
pub mod on_demand_fallback;
pub mod pool_invalid;
pub mod pool_limit;
pub mod pool_unsatisfiable;
pub mod quota;
mod selectors;
pub mod stalled;
pub mod static_disabled;
pub mod subnet_full;

use super::prelude::*;

/// An object that was refused is not in the cluster, so only pasted text can show it.
fn refused_on_apply(cx: &Context, symptom: &Symptom, sign: Sign, subject: Subject) -> Option<Cause> {
    let words = symptom.refusal().filter(|_| symptom.is(sign) && cx.is_pasted())?;
    let cause = Cause::likely(subject, format!("The API server refuses the object: {words}."))
        .fix("Correct the field that it names. If your Karpenter release has that field, its CRDs are out of date: Helm does not upgrade them.");
    Some(cause.causing([Effect::like(symptom)]))
}
