//! Label selectors, and indexes that keep matching many of them against many pods linear.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::{Labels, Requirement};

/// All of its requirements must hold, so an empty one selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Selector(pub Vec<Requirement>);

type Label<'a> = (&'a str, &'a str);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { key, operator, values, .. }| match (operator.as_str(), labels.get(key)) {
            ("In", value) => value.is_some_and(|value| values.contains(value)),
            ("NotIn", value) => value.is_none_or(|value| !values.contains(value)),
            ("Exists", value) => value.is_some(),
            (_, value) => value.is_none(),
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|requirement| requirement.key.as_str())
    }

    /// The labels that everything it selects must have.
    fn equalities(&self) -> impl Iterator<Item = Label<'_>> {
        self.0.iter().filter_map(|requirement| match &requirement.values[..] {
            [value] if requirement.operator == "In" => Some((requirement.key.as_str(), value.as_str())),
            _ => None,
        })
    }
}

/// As the API server takes it.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |Requirement { key, operator, values, .. }: &Requirement| match (operator.as_str(), &values[..]) {
            ("In", [value]) => format!("{key}={value}"),
            ("In" | "NotIn", _) => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
            ("Exists", _) => key.clone(),
            _ => format!("!{key}"),
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(shown)).join(","))
    }
}

/// Finds the items whose selector matches some labels. Each item is for one namespace, or for all.
pub struct SelectorIndex<'a, T> {
    items: Vec<(&'a Selector, T)>,
    places: HashMap<(Option<&'a str>, Option<Label<'a>>), Vec<usize>>,
}

impl<'a, T> SelectorIndex<'a, T> {
    pub fn of(items: impl IntoIterator<Item = (Option<&'a str>, &'a Selector, T)>) -> Self {
        let mut index = Self { items: Vec::new(), places: HashMap::new() };
        for (namespace, selector, item) in items {
            let rarest = selector
                .equalities()
                .min_by_key(|label| index.places.get(&(namespace, Some(*label))).map_or(0, Vec::len));
            index.places.entry((namespace, rarest)).or_default().push(index.items.len());
            index.items.push((selector, item));
        }
        index
    }

    /// In the order in which they were given.
    pub fn matching(&self, namespace: &str, labels: &Labels) -> Vec<&T> {
        let held = labels.iter().map(|(key, value)| Some((key.as_str(), value.as_str()))).chain([None]);
        let keys = held.flat_map(|label| [(Some(namespace), label), (None, label)]);
        let places = BTreeSet::from_iter(keys.filter_map(|key| self.places.get(&key)).flatten().copied());
        places
            .into_iter()
            .map(|place| &self.items[place])
            .filter(|(selector, _)| selector.matches(labels))
            .map(|(_, item)| item)
            .collect()
    }
}

/// Finds the items whose labels a selector matches.
pub struct LabelIndex<'a, T> {
    items: Vec<(&'a Labels, T)>,
    places: HashMap<(Option<&'a str>, Option<Label<'a>>), Vec<usize>>,
}

impl<'a, T> LabelIndex<'a, T> {
    /// Each comes with its namespace.
    pub fn of(items: impl IntoIterator<Item = (&'a str, &'a Labels, T)>) -> Self {
        let mut index = Self { items: Vec::new(), places: HashMap::new() };
        for (namespace, labels, item) in items {
            let held = labels.iter().map(|(key, value)| Some((key.as_str(), value.as_str()))).chain([None]);
            for key in held.flat_map(|label| [(Some(namespace), label), (None, label)]) {
                index.places.entry(key).or_default().push(index.items.len());
            }
            index.items.push((labels, item));
        }
        index
    }

    /// Those of one namespace, or of all.
    pub fn selected(&self, namespace: Option<&str>, selector: &Selector) -> Vec<&T> {
        let holding = |label| self.places.get(&(namespace, label)).map_or(&[][..], Vec::as_slice);
        let fewest = selector.equalities().map(Some).chain([None]).map(holding).min_by_key(|places| places.len());
        let items = fewest.into_iter().flatten().map(|place| &self.items[*place]);
        items.filter(|(labels, _)| selector.matches(labels)).map(|(_, item)| item).collect()
    }
}

#[test]
fn both_indexes_agree_with_matching_one_by_one() {
    let of = |operator: &str, values: &[&str]| {
        Selector(vec![Requirement { operator: operator.into(), ..Requirement::one_of("app", values.iter().copied()) }])
    };
    let selectors =
        [of("In", &["a"]), of("In", &["a", "b"]), of("NotIn", &["a"]), of("Exists", &[]), of("DoesNotExist", &[])];
    let pods = [Some("a"), Some("b"), None].map(|app| Labels::from_iter(app.map(|app| ("app".into(), app.into()))));
    let by_selector =
        SelectorIndex::of(selectors.iter().zip(0..).map(|(selector, number)| (Some("shop"), selector, number)));
    let by_label = LabelIndex::of(pods.iter().zip(0..).map(|(labels, number)| ("shop", labels, number)));
    assert_eq!(
        pods.each_ref().map(|labels| by_selector.matching("shop", labels)),
        [vec![&0, &1, &3], vec![&1, &2, &3], vec![&2, &4]]
    );
    assert_eq!(
        selectors.each_ref().map(|it| by_label.selected(None, it)),
        [vec![&0], vec![&0, &1], vec![&1, &2], vec![&0, &1], vec![&2]]
    );
    assert!(
        by_selector.matching("other", &pods[0]).is_empty()
            && by_label.selected(Some("other"), &selectors[3]).is_empty()
    );
}
