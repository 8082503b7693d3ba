//! A `helm_release` in a plan.

use karpenter_health_change::{Proposal, ResourceChange, State};
use karpenter_health_objects::fields::items;
use serde_json::{Value, json};

use super::{Change, Chart, Crds, Release, values};
use crate::Attempt;

const VALUES: [&str; 4] = ["values", "set", "set_list", "set_sensitive"];

/// Takes the releases of Karpenter's charts out of the plans.
pub fn changes(proposal: &mut Proposal) -> Vec<Change> {
    let taken = proposal.take_helm_releases(|change| change.states().any(|state| chart_of(state).is_karpenters()));
    let describe = |change: &ResourceChange| {
        let open = change.without_sensitive_values();
        let side = |state: Option<State>, open: Option<State>| Some(describe(state?, open?));
        let (old, mut new) = (side(change.old_state(), open.old_state()), side(change.new_state(), open.new_state()));
        // A release that is replaced is uninstalled first, even if it keeps its name.
        new.iter_mut().filter(|_| change.does("delete")).for_each(|new| new.storage = "anew".into());
        Change { subject: change.address.clone(), old, new }
    };
    taken.iter().map(describe).collect()
}

fn chart_of(state: State) -> Chart {
    Chart::in_repository(
        state.text("repository").unwrap_or_default(),
        state.text("chart").unwrap_or_default(),
        state.text("version"),
    )
}

/// `open` is the same without its sensitive values. Only that is rendered, so no object can hold one.
fn describe(state: State, open: State) -> Release {
    let mut release = Release {
        name: open.text("name").unwrap_or_default().into(),
        namespace: open.text("namespace").unwrap_or("default").into(),
        chart: chart_of(open),
        crds_on_install: if *open.get("skip_crds") == true { Crds::Skip } else { Crds::Create },
        crds_on_upgrade: Crds::Skip,
        prunes: true,
        uninstalls: true,
        ..Release::default()
    };
    let decisive = [&VALUES[..], &["name", "namespace", "repository", "chart", "version"]].concat();
    let is_set = |name: &&str| ![json!(null), json!(false), json!([]), json!({})].contains(state.get(name));
    let values = if let Some(name) = state.first_unknown(&decisive) {
        Err(format!("its {name} is known only after apply"))
    } else if let Some(name) = decisive.iter().find(|name| is_set(name) && state.get(name) != open.get(name)) {
        Err(format!("its {name} holds a sensitive value, and none is given to Helm"))
    } else if let Some(name) =
        ["postrender", "reuse_values", "set_sensitive", "set_wo_revision"].into_iter().find(is_set)
    {
        Err(format!("it has {name}, which is not followed"))
    } else {
        values_of(open)
    };
    // What is not known may differ on the two sides.
    release.unread.extend(values.is_err().then(|| json!(state.is_new)));
    release.values = release.or_obstructed(values);
    release
}

fn values_of(state: State) -> Attempt<Value> {
    let mut merged = json!({});
    state.texts("values").iter().try_for_each(|text| values::merge_text(&mut merged, text))?;
    for setting in items(state.get("set")).chain(items(state.get("set_list"))) {
        let value = match (&setting["value"], setting["type"].as_str()) {
            (Value::Array(list), _) => list.iter().filter_map(Value::as_str).map(values::typed).collect(),
            (Value::String(text), Some("literal")) => text.as_str().into(),
            (Value::String(text), Some("string")) => values::unescaped(text)?.into(),
            (other, _) => values::typed(&values::unescaped(other.as_str().unwrap_or_default())?),
        };
        values::set(&mut merged, setting["name"].as_str().unwrap_or_default(), value)?;
    }
    Ok(merged)
}
