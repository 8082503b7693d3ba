//! The JSON Schema of each output, generated from the type that is printed.

use clap::ValueEnum;
use karpenter_health_api::KarpenterHealthStatus;
use karpenter_health_diagnosis::{savings::Savings, why::Answer};
use karpenter_health_history::Timeline;
use karpenter_health_report::pages::Explanation;
use schemars::generate::SchemaSettings;

use crate::output::{Failure, Judgement, OfContext};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Output {
    /// Of diagnose and status
    Status,
    /// Of diagnose and status, for several contexts
    Fleet,
    Why,
    Savings,
    Check,
    History,
    Explain,
    /// Of any command that exits with 2
    Error,
}

impl Output {
    pub fn schema(self) -> String {
        let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
        let schema = match self {
            Self::Status => generator.into_root_schema_for::<KarpenterHealthStatus>(),
            Self::Fleet => generator.into_root_schema_for::<Vec<OfContext>>(),
            Self::Why => generator.into_root_schema_for::<Answer>(),
            Self::Savings => generator.into_root_schema_for::<Savings>(),
            Self::Check => generator.into_root_schema_for::<Judgement>(),
            Self::History => generator.into_root_schema_for::<Timeline>(),
            Self::Explain => generator.into_root_schema_for::<Explanation>(),
            Self::Error => generator.into_root_schema_for::<Failure>(),
        };
        format!("{:#}\n", schema.as_value())
    }
}

/// Each schema, with its path in the repository.
#[cfg(test)]
pub fn files() -> impl Iterator<Item = (String, String)> {
    Output::value_variants().iter().map(|output| (format!("schemas/{output:?}.json").to_lowercase(), output.schema()))
}
