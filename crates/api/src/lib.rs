//! The `KarpenterHealth` resource. Doc comments on its fields are what `kubectl explain` prints.

mod crd;
mod ending;
mod source;
#[allow(clippy::duplicated_attributes, reason = "each printer column has a type")]
mod spec;
mod status;
mod step;
mod upgrade;
mod version;

pub use crd::{definition, history_definition};
pub use ending::{EndedNode, Ending, EndingCause, KarpenterHistory, KarpenterHistorySpec};
pub use source::Source;
pub use spec::{ControllerRef, Ignore, InvalidSpec, KarpenterHealth, KarpenterHealthSpec};
pub use status::{
    Changed, Confidence, Evidence, Finding, FindingKey, KarpenterHealthStatus, KarpenterInfo, Occurrences,
    OperatorInfo, PoolStatus, Resolved, Severity, Unchecked,
};
pub use step::{Argument, AwsCall, Command, Step, Target};
pub use upgrade::{Upgrade, UpgradeStep};
pub use version::Version;

/// The `reportingController` of the operator's Events.
pub const REPORTER: &str = "karpenterhealth.io/operator";

/// Flux's request for an immediate check; its value is echoed in `status.lastHandledReconcileAt`.
pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
