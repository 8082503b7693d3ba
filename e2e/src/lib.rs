//! A cluster and an AWS account on loopback, in which to run the real `karpenter-health` binary.
//!
//! A [`World`] says as plain data what the cluster and the account hold. A [`Rig`] makes a real
//! kube-apiserver, a stand-in kubelet and moto hold it, and runs the binary, `kubectl` and `helm` there.
//! In its [`live`] mode the real Karpenter runs there too.
//!
//! ```no_run
//! use e2e::{Rig, World, scenarios};
//!
//! let mut rig = Rig::shared(&scenarios::renamed_release())?;
//! let _operator = rig.watch(serde_json::json!({}))?;
//! rig.wait_for_errors(&["PodIdentityAssociationMismatch"])?;
//!
//! rig.apply(&World::default())?;
//! rig.wait_for_ready("True")?;
//! # anyhow::Ok(())
//! ```

pub mod aws;
pub mod cluster;
mod http;
pub mod live;
pub mod narration;
pub mod objects;
pub mod process;
pub mod product;
pub mod repository;
mod rig;
pub mod scenarios;
pub mod tools;
pub mod wait;
pub mod world;

pub use aws::Fault;
pub use product::{Operator, Status};
pub use rig::Rig;
pub use world::World;
