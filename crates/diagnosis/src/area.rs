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
}

impl Area {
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
        }
    }

    pub fn condition(self) -> String {
        format!("{}Ready", self.name())
    }
}
