//! The commands of `karpenter-health`. Each is a function that returns a typed answer, which `output` prints.

pub mod arguments;
pub mod check;
pub mod cluster;
pub mod diagnose;
mod exports;
mod files;
pub mod fleet;
pub mod generated;
pub mod history;
pub mod operator;
pub mod output;
pub mod savings;
pub mod schemas;
pub mod status;
pub mod why;
