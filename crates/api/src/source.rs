use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Where a fact is read from. The schema keeps these as open strings, as Helm does not upgrade CRDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Kubernetes,
    Logs,
    Eks,
    Iam,
    Ec2,
    Sts,
    Sqs,
    Ssm,
    Eventbridge,
}

impl Source {
    pub const ALL: [Self; 9] = [
        Self::Kubernetes,
        Self::Logs,
        Self::Eks,
        Self::Iam,
        Self::Ec2,
        Self::Sts,
        Self::Sqs,
        Self::Ssm,
        Self::Eventbridge,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Kubernetes => "kubernetes",
            Self::Logs => "logs",
            Self::Eks => "eks",
            Self::Iam => "iam",
            Self::Ec2 => "ec2",
            Self::Sts => "sts",
            Self::Sqs => "sqs",
            Self::Ssm => "ssm",
            Self::Eventbridge => "eventbridge",
        }
    }

    pub fn is_aws(self) -> bool {
        !matches!(self, Self::Kubernetes | Self::Logs)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|source| source.as_str().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            format!("{text:?} is not a source; the sources are {}", Self::ALL.map(Self::as_str).join(", "))
        })
    }
}
