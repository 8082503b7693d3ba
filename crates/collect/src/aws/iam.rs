//! Roles with all their policies, instance profiles and OIDC providers.

use futures::future::join_all;
use iam_policy::Arn;
use karpenter_health_api::Source;
use karpenter_health_cluster::{Document, Fact, Gap, Role};

use super::session::{Failure, Session, present, time, whole};

/// IAM percent-encodes documents and the SDK leaves them so. One that begins as JSON is not encoded.
fn decoded(document: &str) -> String {
    if document.trim_start().starts_with('{') {
        document.into()
    } else {
        percent_encoding::percent_decode_str(document).decode_utf8_lossy().into()
    }
}

/// A part that cannot be read makes the whole unknown.
pub fn all_of<T>(parts: impl IntoIterator<Item = Fact<T>>) -> Fact<Vec<T>> {
    let mut whole = Vec::new();
    for part in parts {
        whole.push(present!(part));
    }
    Fact::Present(whole)
}

/// Something that was just listed and is now gone was changed in the middle of the read.
fn listed<T>(fact: Fact<T>) -> Fact<T> {
    if fact.is_absent() {
        Fact::Unreadable(Gap::failed(Source::Iam, "A policy changed while it was being read"))
    } else {
        fact
    }
}

fn next_marker(is_truncated: bool, marker: Option<String>) -> Result<Option<String>, Failure> {
    is_truncated.then(|| whole(marker)).transpose()
}

impl Session<'_> {
    /// IAM looks a name up in the caller's account, so another account's would seem absent, or be a namesake.
    async fn in_this_account(&self, arn: &Arn) -> Fact<()> {
        let home = match self.eks_cluster().await {
            Fact::Present(cluster) => cluster.arn,
            _ => match self.caller().await {
                Fact::Present(caller) => caller,
                unread if self.spec.skips(Source::Iam) => return unread.dependent(),
                unread => {
                    return unread
                        .gap()
                        .map_or(Fact::NotRead, |gap| Fact::Unreadable(Gap { source: Source::Iam, ..gap.clone() }));
                }
            },
        };
        if Arn::parse(&home).is_some_and(|home| home.account == arn.account) {
            return Fact::Present(());
        }
        Fact::Unreadable(Gap::out_of_sight(
            Source::Iam,
            format!("{} is in account {}, whose IAM cannot be read from this one", arn.resource, arn.account),
        ))
    }

    /// By ARN or by name.
    pub async fn role(&self, reference: &str) -> Fact<Role> {
        let arn = Arn::parse(reference);
        if let Some(arn) = &arn {
            present!(self.in_this_account(arn).await);
        }
        let Some(name) = arn.as_ref().map_or(Some(reference), Arn::role_name) else { return Fact::NotRead };
        if !is_name(name, 64) {
            return Fact::Absent;
        }
        let (head, inline, attached) =
            tokio::join!(self.role_head(name), self.inline_policies(name), self.attached_policies(name));
        let Fact::Present((role, boundary)) = head else { return head.map(|(role, _)| role) };
        let boundary = match boundary {
            Some(arn) => listed(self.managed_policy(&arn).await),
            None => Fact::Absent,
        };
        Fact::Present(Role {
            policies: all_of([listed(inline), listed(attached)]).map(|both| both.concat()),
            boundary,
            ..role
        })
    }

    /// With its boundary's ARN.
    pub async fn role_head(&self, name: &str) -> Fact<(Role, Option<String>)> {
        self.ask("iam:GetRole", name, async {
            let role = whole(self.clients.iam.get_role().role_name(name).send().await?.role)?;
            let boundary = role.permissions_boundary.and_then(|boundary| boundary.permissions_boundary_arn);
            let trust = decoded(&whole(role.assume_role_policy_document)?);
            Ok((
                Role {
                    name: role.role_name,
                    arn: role.arn,
                    created: time(Some(role.create_date)),
                    trust,
                    ..Role::default()
                },
                boundary,
            ))
        })
        .await
    }

    async fn inline_policies(&self, role: &str) -> Fact<Vec<Document>> {
        let names = self.ask("iam:ListRolePolicies", role, async {
            let (mut names, mut marker) = (Vec::new(), None);
            loop {
                let page = self.clients.iam.list_role_policies().role_name(role).set_marker(marker).send().await?;
                names.extend(page.policy_names);
                marker = next_marker(page.is_truncated, page.marker)?;
                if marker.is_none() {
                    return Ok(names);
                }
            }
        });
        let read = async |name: String| {
            let document = self
                .ask("iam:GetRolePolicy", &format!("{role} {name}"), async {
                    Ok(decoded(
                        &self
                            .clients
                            .iam
                            .get_role_policy()
                            .role_name(role)
                            .policy_name(&name)
                            .send()
                            .await?
                            .policy_document,
                    ))
                })
                .await;
            listed(document).map(|json| Document { name, json, ..Document::default() })
        };
        all_of(join_all(present!(names.await).into_iter().map(read)).await)
    }

    async fn attached_policies(&self, role: &str) -> Fact<Vec<Document>> {
        let arns = self.ask("iam:ListAttachedRolePolicies", role, async {
            let (mut arns, mut marker) = (Vec::new(), None);
            loop {
                let page =
                    self.clients.iam.list_attached_role_policies().role_name(role).set_marker(marker).send().await?;
                for policy in whole(page.attached_policies)? {
                    arns.push(whole(policy.policy_arn)?);
                }
                marker = next_marker(page.is_truncated, page.marker)?;
                if marker.is_none() {
                    return Ok(arns);
                }
            }
        });
        let arns: Vec<String> = present!(arns.await);
        all_of(join_all(arns.iter().map(|arn| self.managed_policy(arn))).await.into_iter().map(listed))
    }

    pub async fn managed_policy(&self, arn: &str) -> Fact<Document> {
        let head = self.ask("iam:GetPolicy", arn, async {
            let policy = whole(self.clients.iam.get_policy().policy_arn(arn).send().await?.policy)?;
            Ok((policy.policy_id.unwrap_or_default(), whole(policy.default_version_id)?, time(policy.update_date)))
        });
        let (id, version, changed) = present!(head.await);
        // A policy that is recreated under its old name starts again at v1, with a new id.
        let json = self
            .ask_once("iam:GetPolicyVersion", &format!("{arn} {id} {version} {changed}"), async {
                let reply = self.clients.iam.get_policy_version().policy_arn(arn).version_id(&version).send().await?;
                Ok(decoded(&whole(whole(reply.policy_version)?.document)?))
            })
            .await;
        let name = arn.rsplit('/').next().unwrap_or(arn).into();
        json.map(|json| Document { name, json, changed: Some(changed), arn: Some(arn.into()), version: Some(version) })
    }

    /// The name of its role.
    pub async fn instance_profile(&self, name: &str) -> Fact<Option<String>> {
        if !is_name(name, 128) {
            return Fact::Absent;
        }
        self.ask("iam:GetInstanceProfile", name, async {
            let profile = whole(
                self.clients.iam.get_instance_profile().instance_profile_name(name).send().await?.instance_profile,
            )?;
            Ok(profile.roles.into_iter().next().map(|role| role.role_name))
        })
        .await
    }

    /// Its audiences.
    pub async fn oidc_provider(&self, arn: &str) -> Fact<Vec<String>> {
        let Some(parsed) = Arn::parse(arn) else { return Fact::NotRead };
        present!(self.in_this_account(&parsed).await);
        self.ask("iam:GetOpenIDConnectProvider", arn, async {
            whole(
                self.clients
                    .iam
                    .get_open_id_connect_provider()
                    .open_id_connect_provider_arn(arn)
                    .send()
                    .await?
                    .client_id_list,
            )
        })
        .await
    }
}

/// IAM answers any other with a validation error, though it is certain that nothing has it.
fn is_name(name: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_+=,.@-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_is_decoded_once_and_plus_stays() {
        assert_eq!(decoded("%7B%22a%22%3A%22b+%2520%22%7D"), r#"{"a":"b+%20"}"#);
    }

    #[test]
    fn a_truncated_page_without_a_marker_is_not_the_last() {
        assert!(next_marker(true, None).is_err());
        assert!(matches!(next_marker(false, Some("stale".into())), Ok(None)));
    }
}
