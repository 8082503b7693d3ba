//! Required pod affinity and anti-affinity, for a new node.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Fit, Objection, Requirement, labels, requirement::Constraints};

/// So many domains are named in a message.
const SHOWN: usize = 5;

/// The pods that one required term names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Neighbours {
    /// The label whose value the pod must share with them, or must not.
    pub key: String,
    /// It is a term of affinity, rather than of anti-affinity.
    pub is_wanted: bool,
    pub selector: String,
    /// None is all of them.
    pub namespaces: Option<BTreeSet<String>>,
    pub selects_itself: bool,
    /// The values of the label on their nodes, if they were read.
    pub domains: Option<BTreeSet<String>>,
    /// Some have no node yet.
    pub has_waiting_pods: bool,
}

impl Neighbours {
    /// What the term demands of a new node that meets `offer`, or else why there is no such node. `own` is what the
    /// pod itself selects.
    pub(crate) fn demand(&self, own: &Constraints, offer: &Constraints) -> Result<Option<Requirement>, Fit> {
        let unknown = || Fit::CannotTell(format!("where the pods with {} are, or will be", self.selector));
        let domains = self.domains.as_ref().ok_or_else(unknown)?;
        let refused = || Fit::Refused(vec![Objection::Neighbours(self.clone())]);
        // Karpenter may place them in the same batch, and this pod beside them.
        let unmet =
            || if self.is_wanted && self.has_waiting_pods && !self.selects_itself { unknown() } else { refused() };
        let is_the_first = self.selects_itself && domains.is_empty();
        if self.key == labels::HOSTNAME {
            return if !self.is_wanted || is_the_first { Ok(None) } else { Err(unmet()) };
        }
        let offered = match offer.get(&self.key) {
            None if !labels::is_well_known(&self.key) => {
                let (key, wanted) = (self.key.clone(), "a value".into());
                return Err(Fit::Refused(vec![Objection::Label { key, wanted, offered: None }]));
            }
            allowed => allowed.and_then(|allowed| allowed.listed()).ok_or_else(unknown)?,
        };
        let is_open = |domain: &&String| is_the_first || domains.contains(*domain) == self.is_wanted;
        let open = Vec::from_iter(offered.iter().filter(is_open));
        // Newer releases start the group anew if the pod's own selector rules out all of its domains.
        let starts_anew = self.is_wanted && self.selects_itself && !domains.iter().any(|it| own.admits(&self.key, it));
        match open[..] {
            [] if starts_anew && !is_the_first => Err(unknown()),
            [] => Err(unmet()),
            _ => Ok(Some(Requirement::one_of(&self.key, open))),
        }
    }

    /// What stands in the way, as a clause.
    pub(crate) fn objection(&self) -> String {
        let Self { key, selector, .. } = self;
        let domains = Vec::from_iter(self.domains.iter().flatten().map(String::as_str));
        let more = if domains.len() > SHOWN { format!(" and {} more", domains.len() - SHOWN) } else { String::new() };
        let shown = format!("{}{more}", domains[..domains.len().min(SHOWN)].join(", "));
        match (self.is_wanted, domains.is_empty()) {
            (true, true) => format!("the pod's affinity needs it beside pods with {selector}, and none runs"),
            (true, false) => {
                format!("the pod's affinity needs it beside pods with {selector}, which run only in {shown} of {key}")
            }
            (false, _) => {
                format!("the pod's anti-affinity keeps it away from pods with {selector}, which hold {shown} of {key}")
            }
        }
    }

    pub(crate) fn remedy(&self, pool: &str) -> String {
        let first = match (self.is_wanted, self.domains.iter().flatten().next()) {
            (true, None) => "Start those pods, or correct the term's selector and namespaces".into(),
            (true, Some(_)) if self.key == labels::HOSTNAME => "Make room on a node that has such a pod".into(),
            (true, Some(domain)) => format!("Let NodePool {pool} offer {domain} for {}", self.key),
            (false, _) => format!("Let NodePool {pool} offer another value of {}, or run fewer such pods", self.key),
        };
        format!("{first}. Or make the term a preference.")
    }
}
