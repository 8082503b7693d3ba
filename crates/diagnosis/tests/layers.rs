//! Imports run one way through the crate, and every fact about a release lives in `karpenter/`.

use std::{fs, path::Path};

use regex::Regex;

/// A module may use those before it. Each is followed by the names that the crate's root exports from it.
const LAYERS: &[&[&str]] = &[
    &["text"],
    &["time"],
    &["area", "Area"],
    &["aws_names"],
    &["command"],
    &["fact", "Fact", "Facts", "Gap", "Known", "Unknown"],
    &["subject", "Subject"],
    &["snapshot", "Snapshot"],
    &["karpenter"],
    &["symptom"],
    &["logs"],
    &["model"],
    &["cause"],
    &["rule", "Rule", "Page"],
    &["rules", "RULES"],
    &["correlate"],
    &["verdict", "History", "diagnose"],
    &["why"],
    &["compat"],
    &["fixture"],
];

/// Each file's path under `src`, and its code without comments and tests.
fn sources(folder: &Path, root: &Path) -> Vec<(String, String)> {
    let tests = Regex::new(r"(?s)#\[cfg\(test\)\]\n(?:pub )?mod tests \{.*|//[^\n]*").unwrap();
    let mut sources_found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            sources_found.extend(sources(&path, root));
        } else if !["tests.rs", "testing.rs", "lib.rs"].iter().any(|name| path.ends_with(name)) {
            let code = tests.replace_all(&fs::read_to_string(&path).unwrap(), "").into_owned();
            sources_found.push((path.strip_prefix(root).unwrap().display().to_string(), code));
        }
    }
    sources_found
}

fn all_sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    sources(&root, &root)
}

/// The first segment of each path that starts at the crate's root, also inside a group of imports.
fn imports(code: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let (mut depth, mut starts) = (0, vec![0]);
        for (at, character) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match depth {
                0 => break,
                1 if "{,".contains(character) => starts.push(at + 1),
                _ => {}
            }
        }
        let word = |start: usize| rest[start..].trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
        names.extend(starts.into_iter().filter_map(word).filter(|name| !name.is_empty()));
    }
    names
}

#[test]
fn no_module_uses_a_later_one() {
    let layer = |name: &str| {
        LAYERS.iter().position(|names| names.contains(&name)).unwrap_or_else(|| panic!("{name} is in no layer"))
    };
    for (path, code) in all_sources() {
        let own = layer(path.split(['/', '.']).next().unwrap());
        imports(&code).into_iter().for_each(|name| assert!(layer(name) <= own, "{path} uses {name}"));
    }
}

#[test]
fn only_the_tables_name_a_release() {
    let release = Regex::new(r"\bsince\([0-9]|Version::(?:new|minor)\(").unwrap();
    for (path, code) in all_sources() {
        assert!(path.starts_with("karpenter/") || path.starts_with("fixture/") || !release.is_match(&code), "{path}");
    }
}
