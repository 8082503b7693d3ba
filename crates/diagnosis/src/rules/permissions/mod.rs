pub mod action_missing;
pub mod boundary;
pub mod organization;
pub mod pass_role;
pub mod policy_denies;
pub(super) mod refusals;
pub mod scope_mismatch;
pub mod spot_role;
