//! Everything that one check read, as plain data that is free of secrets.

mod amounts;
mod authorship;
mod aws;
mod aws_auth;
pub mod aws_names;
mod baseline;
mod claim;
mod class;
mod condition;
mod console;
mod controller;
mod fact;
mod file;
mod fleet;
mod instance_type;
mod kubernetes;
pub mod labels;
mod log_entry;
mod migration;
mod need;
mod node;
mod past;
mod pod_needs;
mod pods;
mod pool;
mod prices;
mod requirement;
mod selector;
mod snapshot;
mod subject;
pub mod text;
pub mod time;
mod user_data;
mod volume;
mod vpc;
mod wants;

pub use amounts::*;
pub use authorship::*;
pub use aws::*;
pub use aws_auth::*;
pub use baseline::*;
pub use claim::*;
pub use class::*;
pub use condition::*;
pub use console::*;
pub use controller::*;
pub use fact::*;
pub use file::*;
pub use fleet::*;
pub use instance_type::*;
pub use kubernetes::*;
pub use log_entry::*;
pub use need::*;
pub use node::*;
pub use past::*;
pub use pod_needs::*;
pub use pods::*;
pub use pool::*;
pub use prices::*;
pub use requirement::*;
pub use selector::*;
pub use snapshot::*;
pub use subject::*;
pub use user_data::*;
pub use volume::*;
pub use vpc::*;
pub use wants::*;

pub type Labels = std::collections::BTreeMap<String, String>;

/// Declares snapshot types. Every field has a default, so that a file from before the field opens.
macro_rules! data {
    ($($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct $name { $($fields)* }
    )*};
}
pub(crate) use data;
