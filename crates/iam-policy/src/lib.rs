//! Evaluates IAM policies to allow, deny or cannot tell, and says which statement decided.
//!
//! A [`Request`] holds only what its author knows. An answer that depends on anything else, or on behaviour
//! that AWS does not document, is [`Decision::CannotTell`].
//!
//! ```
//! use iam_policy::{Decision, Policy, Request, evaluate};
//!
//! let policies = [Policy::parse("controller", r#"{"Version": "2012-10-17", "Statement": {
//!     "Effect": "Allow", "Action": "ec2:Terminate*", "Resource": "*",
//!     "Condition": {"StringEquals": {"aws:ResourceTag/cluster": "prod"}}}}"#)?];
//! let request = Request::new("ec2:TerminateInstances", "arn:aws:ec2:us-west-2:111122223333:instance/i-1");
//! assert!(matches!(evaluate(&policies, &request), Decision::CannotTell { .. }));
//!
//! let tagged = request.with("aws:ResourceTag/cluster", "prod");
//! assert!(matches!(evaluate(&policies, &tagged), Decision::Allowed(_)));
//! # Ok::<(), iam_policy::ParseError>(())
//! ```

mod arn;
mod compare;
mod condition;
mod decision;
mod evaluate;
mod json;
mod operator;
mod parse;
mod permissions;
mod policy;
mod principal;
mod request;
mod resource;
mod template;
mod truth;
mod wildcard;

pub use arn::Arn;
pub use decision::{Decision, Mismatch, NearMiss, StatementRef};
pub use evaluate::evaluate;
pub use json::MAX_NESTING;
pub use parse::{MAX_POLICY_BYTES, ParseError};
pub use permissions::{Layer, Permissions};
pub use policy::Policy;
pub use principal::Principal;
pub use request::Request;
pub use wildcard::wildcard_match;
