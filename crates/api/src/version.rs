use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A Karpenter or Kubernetes release. Without a patch number it stands for that minor's last patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    major: u16,
    minor: u16,
    patch: u16,
}

const LAST_PATCH: u16 = u16::MAX;

impl Version {
    pub const fn new(major: u16, minor: u16, patch: u16) -> Self {
        Self { major, minor, patch }
    }

    /// The last patch of a minor release.
    pub const fn minor(major: u16, minor: u16) -> Self {
        Self::new(major, minor, LAST_PATCH)
    }

    pub const fn without_patch(self) -> Self {
        Self::minor(self.major, self.minor)
    }

    /// The last patch of the minor release that came this many before it.
    pub const fn minors_back(self, count: u16) -> Self {
        Self::minor(self.major, self.minor.saturating_sub(count))
    }

    pub const fn next_minor(self) -> Self {
        Self::minor(self.major, self.minor.saturating_add(1))
    }

    /// Whether `running` is this release: `1.14` accepts every 1.14 patch.
    pub fn accepts(self, running: Self) -> bool {
        self == running || self == running.without_patch()
    }
}

impl FromStr for Version {
    type Err = String;

    /// Takes `1.14`, `v0.32.10` and tags with a suffix, such as `v1.34.3-eks-1234`.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.trim().trim_start_matches(['v', 'V']).split(['-', '+', '_']).next().unwrap_or_default();
        match numbers.split('.').map(str::parse).collect::<Result<Vec<u16>, _>>().as_deref() {
            Ok(&[major, minor]) => Ok(Self::minor(major, minor)),
            Ok(&[major, minor, patch]) => Ok(Self::new(major, minor, patch)),
            _ => Err(format!("{text:?} is not a version such as 1.14 or 1.14.1")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.patch {
            LAST_PATCH => write!(f, "{}.{}", self.major, self.minor),
            patch => write!(f, "{}.{}.{patch}", self.major, self.minor),
        }
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_tags_as_people_write_them() {
        assert_eq!("v0.32.10".parse(), Ok(Version::new(0, 32, 10)));
        assert_eq!("v1.34.3-eks-4096722".parse(), Ok(Version::new(1, 34, 3)));
        assert_eq!(" 1.14 ".parse::<Version>().unwrap().to_string(), "1.14");
        assert!("latest".parse::<Version>().is_err());
        assert!("1".parse::<Version>().is_err());
    }

    #[test]
    fn a_minor_is_its_last_patch() {
        assert!(Version::minor(1, 8) > Version::new(1, 8, 3));
        assert!(Version::minor(1, 8) < Version::new(1, 9, 0));
        assert!(Version::minor(1, 8).accepts(Version::new(1, 8, 3)));
        assert!(!Version::new(1, 8, 2).accepts(Version::new(1, 8, 3)));
    }
}
