//! The images that classes select.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{self, ArchitectureValues, Filter};
use futures::future::join_all;
use jiff::Timestamp;
use karpenter_health_cluster::{Fact, Facts, Labels, NodeClass, Term, text};
use karpenter_health_releases::{ami, behaviour};

use super::{
    iam::all_of,
    instances::{MAX_FILTER_VALUES, filter},
    session::{Session, present, whole},
};

#[derive(Clone, Default)]
pub struct Image {
    pub id: String,
    name: String,
    /// As `kubernetes.io/arch` names it.
    pub architecture: &'static str,
    created: Option<Timestamp>,
    is_deprecated: bool,
}

/// How many of the images that match are wanted.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Wanted {
    Any,
    All,
    /// For each architecture, the one that Karpenter would launch.
    Preferred,
}

fn describe(image: types::Image) -> Option<Image> {
    let time = |text: Option<String>| text?.parse::<Timestamp>().ok();
    Some(Image {
        id: image.image_id?,
        name: text::quote(&image.name.unwrap_or_default(), 200),
        architecture: match image.architecture {
            Some(ArchitectureValues::Arm64) => "arm64",
            Some(ArchitectureValues::X8664) | None => "amd64",
            // Karpenter passes over an image for a Mac or for i386.
            Some(_) => return None,
        },
        created: time(image.creation_date),
        is_deprecated: time(image.deprecation_time).is_some_and(|since| since < Timestamp::now()),
    })
}

/// Karpenter takes the newest image of each architecture, and a deprecated one last.
fn preferred(mut images: Vec<Image>) -> Vec<Image> {
    images.sort_by_key(|image| (!image.is_deprecated, image.created, std::cmp::Reverse(image.id.clone())));
    BTreeMap::from_iter(images.into_iter().map(|image| (image.architecture, image))).into_values().collect()
}

impl Session<'_> {
    fn classes_with_terms(&self) -> Vec<&NodeClass> {
        self.cluster.classes_in_use().into_iter().filter(|class| class.alias().is_none()).collect()
    }

    async fn images(&self, owners: Option<Vec<String>>, filters: Vec<Filter>, wanted: Wanted) -> Fact<Vec<Image>> {
        self.ask("ec2:DescribeImages", &format!("{owners:?} {filters:?} {wanted:?}"), async {
            let request = self
                .clients
                .ec2
                .describe_images()
                .set_owners(owners.clone())
                .set_filters(Some(filters.clone()))
                .include_deprecated(true);
            let (mut pages, mut images) = (request.max_results(1000).into_paginator().send(), Vec::new());
            while let Some(page) = pages.try_next().await? {
                images.extend(whole(page.images)?.into_iter().filter_map(describe));
                match wanted {
                    Wanted::Any if !images.is_empty() => return Ok(vec![images.remove(0)]),
                    Wanted::Preferred => images = preferred(images),
                    _ => {}
                }
            }
            Ok(images)
        })
        .await
    }

    /// The name and the date of each image that a class has resolved to, by id.
    pub async fn image_names(&self) -> (Fact<Labels>, BTreeMap<String, Timestamp>) {
        let resolved = self.classes_with_terms().into_iter().flat_map(|class| &class.resolved.images);
        let ids = BTreeSet::from_iter(resolved.map(String::as_str));
        if ids.is_empty() {
            return Default::default();
        }
        let images =
            self.images(None, vec![filter("image-id", ids.into_iter().take(MAX_FILTER_VALUES))], Wanted::All).await;
        let dates = images.items().filter_map(|image| Some((image.id.clone(), image.created?))).collect();
        (images.map(|images| images.into_iter().map(|image| (image.id, image.name)).collect()), dates)
    }

    /// As Karpenter asks: a name without an owner is sought in this account and Amazon's.
    async fn images_of(&self, term: &Term, wanted: Wanted) -> Fact<Vec<Image>> {
        let by_tag = |(key, value): (&String, &String)| {
            if value == "*" {
                filter("tag-key", [key.as_str()])
            } else {
                filter(&format!("tag:{key}"), [value.as_str()])
            }
        };
        let by_field = [("image-id", &term.id), ("name", &term.name)]
            .into_iter()
            .filter_map(|(field, value)| Some(filter(field, [value.as_deref()?])));
        let owners = term
            .owner
            .clone()
            .map(|owner| vec![owner])
            .or(term.name.as_ref().map(|_| vec!["self".into(), "amazon".into()]));
        let mut filters: Vec<Filter> = by_field.chain(term.tags.iter().map(by_tag)).collect();
        if filters.is_empty() {
            return Fact::NotRead;
        }
        let version = self.cluster.controller.peek().and_then(|controller| controller.version);
        filters.extend(
            version.is_none_or(behaviour::selects_only_available_images).then(|| filter("state", ["available"])),
        );
        self.images(owners, filters, wanted).await
    }

    async fn images_of_terms(&self, class: &NodeClass, wanted: Wanted) -> Fact<Vec<Image>> {
        all_of(join_all(class.ami_terms.iter().map(|term| self.images_of(term, wanted))).await)
            .map(|by_term| by_term.concat())
    }

    pub async fn image_matches(&self) -> Facts<Vec<String>> {
        let unresolved = self.classes_with_terms().into_iter().filter(|class| class.resolved.images.is_empty());
        join_all(unresolved.map(|class| self.matches_of(class))).await.into_iter().collect()
    }

    async fn matches_of(&self, class: &NodeClass) -> (String, Fact<Vec<String>>) {
        let images = self.images_of_terms(class, Wanted::Any).await;
        (class.name.clone(), images.map(|images| images.into_iter().map(|image| image.id).collect()))
    }

    /// What Karpenter would resolve a proposed class to. For an alias, the images for accelerators are left out.
    pub async fn resolve_images(&self, class: &NodeClass) -> Fact<Vec<Image>> {
        if class.alias().is_none() {
            return self.images_of_terms(class, Wanted::Preferred).await.map(preferred);
        }
        let mut images = Vec::new();
        for path in ami::parameters(class, present!(self.cluster.version.clone())) {
            let architecture = if path.contains("arm64") { "arm64" } else { "amd64" };
            match self.parameter_value(&path).await {
                Fact::Absent => {}
                value => images.push(Image { id: present!(value), architecture, ..Image::default() }),
            }
        }
        Fact::Present(images)
    }
}

#[test]
fn the_newest_image_of_each_architecture_is_preferred_unless_it_is_deprecated() {
    use karpenter_health_fixture::ago;
    let image = |id: &str, architecture, age, is_deprecated| Image {
        id: id.into(),
        architecture,
        created: Some(ago(age)),
        is_deprecated,
        ..Image::default()
    };
    let all = vec![
        image("old", "amd64", 9, false),
        image("retired", "amd64", 1, true),
        image("new", "amd64", 5, false),
        image("arm", "arm64", 9, true),
    ];
    assert_eq!(Vec::from_iter(preferred(all).into_iter().map(|image| image.id)), ["new", "arm"]);
}
