//! Turns Kubernetes objects into snapshot data. An object that was read from a cluster and one that is only proposed
//! go through the same functions, so the rules cannot tell them apart.

pub mod add_ons;
pub mod claim;
pub mod class;
pub mod controller;
pub mod crd;
pub mod environment;
pub mod fields;
pub mod fingerprint;
pub mod folding;
pub mod needs;
pub mod node;
pub mod overlay;
pub mod pod;
pub mod pool;
pub mod writer;
