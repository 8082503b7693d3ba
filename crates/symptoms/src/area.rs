/// A part of Karpenter's health, with a condition of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    Controller,
    Crds,
    Identity,
    Permissions,
    Network,
    Nodes,
    Provisioning,
    Interruption,
    Scheduling,
    Disruption,
}

impl Area {
    /// Those that `Ready` sums up.
    pub const ALL: [Self; 8] = [
        Self::Controller,
        Self::Crds,
        Self::Identity,
        Self::Permissions,
        Self::Network,
        Self::Nodes,
        Self::Provisioning,
        Self::Interruption,
    ];

    /// They are about one workload or one pool's nodes, so their findings are Warnings and they are no part of `Ready`.
    pub const ADVISORY: [Self; 2] = [Self::Scheduling, Self::Disruption];

    pub fn every() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().chain(Self::ADVISORY)
    }

    pub fn is_advisory(self) -> bool {
        Self::ADVISORY.contains(&self)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Controller => "Controller",
            Self::Crds => "CRDs",
            Self::Identity => "Identity",
            Self::Permissions => "Permissions",
            Self::Network => "Network",
            Self::Nodes => "Nodes",
            Self::Provisioning => "Provisioning",
            Self::Interruption => "Interruption",
            Self::Scheduling => "Scheduling",
            Self::Disruption => "Disruption",
        }
    }

    pub fn condition(self) -> String {
        format!("{}Ready", self.name())
    }
}
