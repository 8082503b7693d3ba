//! HelmReleases and Kustomizations of a small chart, each as it is first pushed and as it is then edited.

use e2e::objects::merged;
use serde_json::{Value, json};

/// `NS` in any name or text stands for the case's own namespace, and `NS-other` is a second one.
pub struct Case {
    pub name: &'static str,
    pub versions: [Files; 2],
}

/// By their paths in the case's folder. The root applies `flux/`, and the case's Kustomization applies `app/`.
pub type Files = Vec<(&'static str, Value)>;

pub const CHART: [(&str, &str); 3] = [
    ("values.yaml", "size: chart\nextra: true\nnested: {kept: chart, dropped: chart}\n"),
    (
        "templates/settings.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Release.Name }}-settings', labels: {compared: 'yes'}}\ndata:\n  \
         values: {{ toJson .Values | quote }}\n  release: '{{ .Release.Namespace }}/{{ .Release.Name }} {{ .Chart.Version }}'\n",
    ),
    (
        "templates/extra.yaml",
        "{{ if .Values.extra }}\napiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: '{{ .Release.Name }}'\n  \
         namespace: '{{ .Release.Namespace }}'\n  labels: {compared: 'yes'}\n  \
         annotations: {{ toJson (.Values.marks | default dict) }}\n{{ end }}\n",
    ),
];

/// The CRDs of each version of the chart. The second of a pair changes one, and adds one.
pub fn crds_by_version() -> Vec<(String, Vec<Value>)> {
    let crd = |family: usize, kind: &str, revision: &str| {
        let (group, plural) = (format!("family{family}.example.com"), format!("{}s", kind.to_lowercase()));
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let metadata =
            json!({"name": format!("{plural}.{group}"), "labels": {"compared": "yes", "revision": revision}});
        let spec = json!({"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})
    };
    let pair = |family| {
        [
            (format!("2.{family}.0"), vec![crd(family, "Pool", "old")]),
            (format!("2.{family}.1"), vec![crd(family, "Pool", "new"), crd(family, "Overlay", "new")]),
        ]
    };
    ["1.0.0", "1.1.0"]
        .map(|version| (version.to_owned(), Vec::new()))
        .into_iter()
        .chain((1..=4).flat_map(pair))
        .collect()
}

fn object(api_version: &str, kind: &str, name: &str, body: Value) -> Value {
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "NS"}}), body)
}

fn map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"metadata": {"labels": {"compared": "yes"}}, "data": data}))
}

/// It is not judged as an object, and is compared through the values of its release.
fn values_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

fn source() -> Value {
    json!({"kind": "HelmRepository", "name": "charts", "namespace": "flux-system"})
}

fn release(spec: Value) -> (&'static str, Value) {
    let mut usual =
        json!({"interval": "1h", "chart": {"spec": {"chart": "karpenter", "version": "1.0.0", "sourceRef": source()}}});
    json_patch::merge(&mut usual, &spec);
    ("flux/release.yaml", object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "karpenter", json!({"spec": usual})))
}

fn kustomization(spec: Value) -> (&'static str, Value) {
    let source = json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let usual =
        json!({"interval": "1h", "retryInterval": "2s", "prune": true, "path": "./cases/NS/app", "sourceRef": source});
    (
        "flux/app.yaml",
        object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "app", json!({"spec": merged(usual, spec)})),
    )
}

fn case(name: &'static str, before: Files, after: Files) -> Case {
    Case { name, versions: [before, after] }
}

pub fn all() -> Vec<Case> {
    releases().into_iter().chain(kustomizations()).collect()
}

fn releases() -> Vec<Case> {
    let edit = |name, before: Value, after: Value| case(name, vec![release(before)], vec![release(after)]);
    let version = |version: &str, spec| merged(json!({"chart": {"spec": {"version": version}}}), spec);
    let upgrade = |name, family: u8, spec: Value| {
        edit(name, version(&format!("2.{family}.0"), spec.clone()), version(&format!("2.{family}.1"), spec))
    };
    let from = |name: &str, more| merged(json!({"kind": "ConfigMap", "name": name}), more);
    let values = |path, name, text: &str| (path, values_map(name, json!({"values.yaml": text})));
    let (first, second) = (
        values("flux/1.yaml", "first", "size: first\na: 1\nb: 1"),
        values("flux/2.yaml", "second", "size: second\nb: 2"),
    );
    let ordered = |names: [&str; 2], inline| {
        release(json!({"valuesFrom": names.map(|name| from(name, json!({}))), "values": inline}))
    };
    let at = |key: &str, path: &str| from("parts", json!({"valuesKey": key, "targetPath": path}));
    let parts = (
        "flux/parts.yaml",
        values_map("parts", json!({"count": "12", "quoted": "'12'", "list": "{a,b}", "on": "true", "zero": "007"})),
    );
    let patch = |size: &str| json!({"target": {"kind": "ConfigMap"}, "patch": json!([{"op": "add", "path": "/data/patched", "value": size}]).to_string()});
    let removal = json!({"target": {"kind": "ServiceAccount"}, "patch": "$patch: delete\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: any}"});
    let chart = |version: &str| {
        let spec = json!({"interval": "1h", "chart": "karpenter", "version": version, "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
        (
            "flux/chart.yaml",
            object(
                "source.toolkit.fluxcd.io/v1",
                "HelmChart",
                "NS",
                json!({"metadata": {"namespace": "flux-system"}, "spec": spec}),
            ),
        )
    };
    let referring =
        release(json!({"chart": null, "chartRef": {"kind": "HelmChart", "name": "NS", "namespace": "flux-system"}}));
    let in_git = |values| {
        let source = json!({"kind": "GitRepository", "name": "flux-system"});
        json!({"chart": {"spec": {"chart": "./charts/karpenter", "version": null, "sourceRef": source}}, "values": values})
    };
    let mut dropping = release(json!({"values": {"nested": {"dropped": "mine"}}}));
    dropping.1["spec"]["values"]["nested"] = json!({"added": [1, {"a": 0.5}]});
    vec![
        edit("unchanged", json!({}), json!({})),
        edit("values", json!({"values": {"size": 1}}), json!({"values": {"size": "2", "mode": "0755"}})),
        case("nested values", vec![release(json!({"values": {"nested": {"dropped": "mine"}}}))], vec![dropping]),
        edit("an object leaves the chart", json!({}), json!({"values": {"extra": false}})),
        edit(
            "a kept object",
            json!({"values": {"marks": {"helm.sh/resource-policy": "keep"}}}),
            json!({"values": {"extra": false}}),
        ),
        edit("a target namespace is added", json!({}), json!({"targetNamespace": "NS-other"})),
        edit("the target is its own namespace", json!({}), json!({"targetNamespace": "NS"})),
        edit(
            "a release name with a target",
            json!({"targetNamespace": "NS-other"}),
            json!({"targetNamespace": "NS-other", "releaseName": "karpenter"}),
        ),
        edit("a release name changes", json!({"releaseName": "karpenter-a"}), json!({"releaseName": "karpenter-b"})),
        case(
            "a long name",
            vec![],
            vec![{
                let mut long = release(json!({"targetNamespace": "NS-other"}));
                long.1["metadata"]["name"] = "karpenter-with-a-name-that-is-far-too-long-for-helm".into();
                long
            }],
        ),
        edit("a newer chart", json!({}), version("1.1.0", json!({}))),
        edit("a range of versions", json!({}), version("1.x", json!({}))),
        case("a release is deleted", vec![release(json!({}))], vec![]),
        case(
            "the order of values",
            vec![first.clone(), second.clone(), ordered(["first", "second"], json!({"a": 3}))],
            vec![first.clone(), second, ordered(["second", "first"], json!({}))],
        ),
        case(
            "only a ConfigMap changes",
            vec![first, release(json!({"valuesFrom": [from("first", json!({}))]}))],
            vec![
                values("flux/1.yaml", "first", "size: edited\nextra: no"),
                release(json!({"valuesFrom": [from("first", json!({}))]})),
            ],
        ),
        edit(
            "optional values are missing",
            json!({}),
            json!({"valuesFrom": [from("absent", json!({"optional": true}))], "values": {"size": 4}}),
        ),
        case(
            "target paths",
            vec![
                parts.clone(),
                release(
                    json!({"valuesFrom": [at("count", "a.b"), at("quoted", "a.c"), at("list", "d"), at("on", "e\\.f"), at("zero", "g")]}),
                ),
            ],
            vec![
                parts,
                release(
                    json!({"valuesFrom": [at("count", "size"), at("on", "rows[1].on")], "values": {"size": "inline", "rows": [{"a": 1}, {"b": 2}]}}),
                ),
            ],
        ),
        edit(
            "post renderers",
            json!({"postRenderers": [{"kustomize": {"patches": [patch("a")]}}]}),
            json!({"postRenderers": [{"kustomize": {"patches": [patch("b")]}}, {"kustomize": {"patches": [patch("c"), removal]}}]}),
        ),
        edit("common metadata", json!({}), json!({"commonMetadata": {"labels": {"team": "a"}}})),
        case("a chartRef", vec![chart("1.0.0"), referring.clone()], vec![chart("1.1.0"), referring]),
        edit("a chart in the repository", in_git(json!({})), in_git(json!({"extra": false}))),
        upgrade("CRDs by default", 1, json!({})),
        upgrade("CRDs are replaced", 2, json!({"upgrade": {"crds": "CreateReplace"}})),
        upgrade("CRDs are skipped on upgrade", 3, json!({"upgrade": {"crds": "Skip"}})),
        upgrade("CRDs are skipped on install", 4, json!({"install": {"crds": "Skip"}, "upgrade": {"crds": "Create"}})),
    ]
}

fn kustomizations() -> Vec<Case> {
    let named = |path, name: &str| (path, map(&format!("karpenter-{name}"), json!({"name": name})));
    let (a, b, plain) = (named("app/a.yaml", "a"), named("app/deep/b.yaml", "b"), kustomization(json!({})));
    let marked = |key: &str, value: &str, data| {
        let annotations = json!({format!("kustomize.toolkit.fluxcd.io/{key}"): value});
        ("app/marked.yaml", merged(map("karpenter-marked", data), json!({"metadata": {"annotations": annotations}})))
    };
    let loses_b = |name, spec: Value| {
        case(name, vec![kustomization(spec.clone()), a.clone(), b.clone()], vec![kustomization(spec), a.clone()])
    };
    let goes = |name, spec| case(name, vec![kustomization(spec), a.clone()], vec![a.clone()]);
    let gains = |name, spec, more: Files| {
        case(
            name,
            [vec![plain.clone(), a.clone()], more.clone()].concat(),
            [vec![kustomization(spec), a.clone()], more].concat(),
        )
    };
    let patch = |value: &str| json!({"target": {"kind": "ConfigMap"}, "patch": json!([{"op": "add", "path": "/data/name", "value": value}]).to_string()});
    let own = (
        "app/kustomization.yaml",
        json!({"resources": ["a.yaml", "../shared/c.yaml"], "namePrefix": "own-", "patches": [patch("own")]}),
    );
    let component = (
        "part/kustomization.yaml",
        json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": [patch("part")]}),
    );
    let forms = json!({
        "plain": "${name}-x", "default": "${other:=none} ${blank:-filled}", "part": "${name:1:3} ${name/p/P} ${name^^}",
        "escaped": "x $${name} $name $$ $(date)", "script": "one ${name}\ntwo\n", "${name}": "key", "order": "${order}",
    });
    let using = ("app/using.yaml", map("karpenter-${name}", forms));
    let variables =
        |path, name: &str, order: &str| (path, map(name, json!({"name": "prod", "blank": "", "order": order})));
    let from = |names: [&str; 2], inline| {
        let sources = names.map(|name| json!({"kind": "ConfigMap", "name": name}));
        kustomization(json!({"postBuild": {"substituteFrom": sources, "substitute": inline}}))
    };
    let sources = vec![
        variables("flux/1.yaml", "first", "first"),
        variables("flux/2.yaml", "second", "second"),
        using,
        marked("substitute", "disabled", json!({"kept": "${name}"})),
    ];
    let typed = |count: &str| {
        let filling = kustomization(json!({"postBuild": {"substitute": {"count": count, "on": "true"}}}));
        vec![
            filling,
            (
                "app/release.yaml",
                release(json!({"values": {"size": "${count}", "extra": "${on}", "text": "n${count}"}})).1,
            ),
        ]
    };
    let generating = |level: &str| {
        let references = json!({"nameReference": [{"kind": "ConfigMap", "version": "v1", "fieldSpecs": [{"path": "spec/valuesFrom/name", "kind": "HelmRelease"}]}]});
        let generator = json!({"name": "karpenter-values", "files": ["values.yaml=mine.yaml"]});
        let own = json!({"namespace": "NS", "resources": ["release.yaml"], "configMapGenerator": [generator], "configurations": ["references.yaml"]});
        let release = release(json!({"valuesFrom": [{"kind": "ConfigMap", "name": "karpenter-values"}]})).1;
        vec![
            plain.clone(),
            ("app/kustomization.yaml", own),
            ("app/release.yaml", release),
            ("app/mine.yaml", json!({"size": level})),
            ("app/references.yaml", references),
        ]
    };
    let mut second = kustomization(json!({"path": "./cases/NS/second"}));
    (second.0, second.1["metadata"]["name"]) = ("flux/second.yaml", "second".into());
    vec![
        loses_b("a file is deleted", json!({})),
        loses_b("a file is deleted without pruning", json!({"prune": false})),
        case(
            "an object is renamed",
            vec![plain.clone(), a.clone()],
            vec![plain.clone(), named("app/a.yaml", "renamed")],
        ),
        case(
            "an object is spared",
            vec![plain.clone(), a.clone(), marked("prune", "disabled", json!({}))],
            vec![plain.clone(), a.clone()],
        ),
        case(
            "an object is only created",
            vec![plain.clone(), marked("ssa", "IfNotPresent", json!({"a": "1"}))],
            vec![plain.clone(), marked("ssa", "IfNotPresent", json!({"a": "2"}))],
        ),
        case(
            "an object is ignored",
            vec![plain.clone(), a.clone()],
            vec![plain.clone(), a.clone(), marked("ssa", "Ignore", json!({}))],
        ),
        case(
            "an object moves",
            vec![plain.clone(), a.clone(), b.clone()],
            vec![kustomization(json!({"prune": false})), second, a.clone(), ("second/b.yaml", b.1.clone())],
        ),
        goes("a Kustomization is deleted", json!({})),
        goes("a Kustomization leaves orphans", json!({"deletionPolicy": "Orphan"})),
        goes("a Kustomization deletes without pruning", json!({"prune": false, "deletionPolicy": "Delete"})),
        gains("a target namespace", json!({"targetNamespace": "NS-other"}), vec![b.clone()]),
        gains(
            "patches after its own",
            json!({"patches": [patch("flux")], "namePrefix": "flux-"}),
            vec![own, named("shared/c.yaml", "c")],
        ),
        gains(
            "a component",
            json!({"components": ["../part"], "commonMetadata": {"labels": {"team": "a"}}}),
            vec![component],
        ),
        case(
            "variables",
            [sources.clone(), vec![from(["first", "second"], json!({}))]].concat(),
            [sources, vec![from(["second", "first"], json!({"name": "place"}))]].concat(),
        ),
        case("variables take a type", typed("3"), typed("0.5")),
        case("generated values", generating("info"), generating("debug")),
    ]
}
