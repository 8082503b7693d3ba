//! A change judged from a snapshot alone. What it newly names is then unknown, and never absent.

use std::collections::BTreeSet;

use karpenter_health_api::Source;
use karpenter_health_cluster::{CNI_ACCOUNT, Fact, Facts, Gap, NodeClass, Snapshot, Term};
use karpenter_health_releases::ami;

use crate::Draft;

pub(crate) fn lacking<T>(source: Source, what: &str) -> Fact<T> {
    Fact::Unreadable(Gap::failed(source, format!("{what} is not in this snapshot")))
}

fn ensure<T>(facts: &mut Facts<T>, name: &str, source: Source, kind: &str) {
    facts.0.entry(name.into()).or_insert_with(|| lacking(source, &format!("The {kind} {name}")));
}

/// A snapshot keeps only the tags that its classes select by.
fn can_answer(before: &Snapshot, after: &Snapshot, terms: fn(&NodeClass) -> &Vec<Term>) -> bool {
    let keys = |snapshot: &Snapshot| -> BTreeSet<String> {
        snapshot
            .kubernetes
            .classes_in_use()
            .into_iter()
            .flat_map(terms)
            .flat_map(|term| term.tags.keys().cloned())
            .collect()
    };
    keys(after).is_subset(&keys(before))
}

impl Draft<'_> {
    /// Stands in for the reads of a cluster.
    pub fn do_without_reads(&mut self) {
        if !can_answer(&self.before, &self.after, |class| &class.subnet_terms) {
            self.after.aws.subnets = lacking(Source::Ec2, "A tag by which a class would select subnets");
        }
        if !can_answer(&self.before, &self.after, |class| &class.security_group_terms) {
            self.after.aws.security_groups =
                lacking(Source::Ec2, "A tag by which a class would select security groups");
        }
        self.mark_accounts();
        let (cluster, aws) = (&self.after.kubernetes, &mut self.after.aws);
        for class in cluster.classes_in_use() {
            if let Some(role) = class.role_name() {
                let known = aws.roles.present().find(|known| known.name == role).cloned();
                aws.roles.0.entry(role.into()).or_insert_with(|| {
                    known.map_or_else(|| lacking(Source::Iam, &format!("The role {role}")), Fact::Present)
                });
                ensure(&mut aws.access_entries, &role.to_lowercase(), Source::Eks, "access entry of");
            }
            class
                .instance_profile
                .iter()
                .for_each(|name| ensure(&mut aws.instance_profiles, name, Source::Iam, "instance profile"));
            if self.new_images.contains(&class.name) {
                let paths = cluster.version.peek().into_iter().flat_map(|version| ami::parameters(class, *version));
                paths.for_each(|path| ensure(&mut aws.parameters, &path, Source::Ssm, "parameter"));
                ensure(&mut aws.image_matches, &class.name, Source::Ec2, "image of the class");
            }
        }
    }

    /// Stands in for the reads with those of another draft, as far as this one asks for the same names.
    pub(crate) fn take_reads_from(&mut self, read: &Snapshot) {
        fn take<T: Clone>(own: &mut Facts<T>, read: &Facts<T>) {
            own.0.iter_mut().for_each(|(name, fact)| read.0.get(name).into_iter().for_each(|it| fact.clone_from(it)));
        }
        self.do_without_reads();
        let aws = &mut self.after.aws;
        (aws.subnets, aws.security_groups) = (read.aws.subnets.clone(), read.aws.security_groups.clone());
        take(&mut aws.roles, &read.aws.roles);
        take(&mut aws.access_entries, &read.aws.access_entries);
        take(&mut aws.instance_profiles, &read.aws.instance_profiles);
        take(&mut aws.associations, &read.aws.associations);
        take(&mut aws.parameters, &read.aws.parameters);
        take(&mut aws.image_matches, &read.aws.image_matches);
        take(&mut self.after.kubernetes.service_accounts, &read.kubernetes.service_accounts);
    }

    fn mark_accounts(&mut self) {
        let (cluster, aws) = (&mut self.after.kubernetes, &mut self.after.aws);
        let Some(key) = cluster.controller.peek().map(|controller| controller.service_account_key()) else { return };
        ensure(&mut cluster.service_accounts, &key, Source::Kubernetes, "ServiceAccount");
        if let Some(accounts) =
            self.before.baseline.associated_accounts.peek().filter(|accounts| !accounts.contains(&key))
        {
            if aws.other_associations == Fact::NotRead {
                aws.other_associations = Fact::Present(
                    aws.associations
                        .present()
                        .filter(|known| accounts.contains(&known.service_account_key()))
                        .cloned()
                        .collect(),
                );
            }
            aws.associations.set(&key, Fact::Absent);
        }
        ensure(&mut aws.associations, &key, Source::Eks, "association of");
        for arn in [&key, CNI_ACCOUNT]
            .into_iter()
            .filter_map(|account| cluster.service_accounts.peek(account)?.role_arn.as_ref())
        {
            ensure(&mut aws.roles, arn, Source::Iam, "role");
        }
    }
}
