//! Amazon Resource Names.

use std::fmt;

/// `arn:partition:service:region:account:resource`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Arn {
    pub partition: String,
    pub service: String,
    pub region: String,
    pub account: String,
    pub resource: String,
}

impl Arn {
    /// Only the region and the account may be empty. The resource may hold colons.
    pub fn parse(text: &str) -> Option<Arn> {
        let mut fields = text.strip_prefix("arn:")?.splitn(5, ':').map(str::to_owned);
        Some(Arn {
            partition: fields.next().filter(|field| !field.is_empty())?,
            service: fields.next().filter(|field| !field.is_empty())?,
            region: fields.next()?,
            account: fields.next()?,
            resource: fields.next().filter(|field| !field.is_empty())?,
        })
    }

    /// The `name` of `role/path/name` or of `assumed-role/name/session`.
    pub fn role_name(&self) -> Option<&str> {
        let name = match self.resource.split_once('/')? {
            ("role", path_and_name) => path_and_name.rsplit('/').next(),
            ("assumed-role", name_and_session) => name_and_session.split('/').next(),
            _ => None,
        };
        name.filter(|name| !name.is_empty())
    }

    /// The `session` of `assumed-role/name/session`.
    pub fn session_name(&self) -> Option<&str> {
        let (_, session) = self.resource.strip_prefix("assumed-role/")?.split_once('/')?;
        Some(session).filter(|session| !session.is_empty())
    }

    /// Whether both name one role, each as a role or as one of its sessions.
    ///
    /// An account's role names are unique whatever their case or path, and a session's ARN drops the path.
    pub fn same_role(&self, other: &Arn) -> bool {
        self.partition == other.partition
            && self.account == other.account
            && self.role_name().zip(other.role_name()).is_some_and(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs))
    }
}

impl fmt::Display for Arn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Arn { partition, service, region, account, resource } = self;
        write!(f, "arn:{partition}:{service}:{region}:{account}:{resource}")
    }
}
