//! Keeps the source true to the pages that describe it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn sources(dir: &str) -> Vec<PathBuf> {
    let (mut found, mut dirs) = (Vec::new(), vec![Path::new(env!("CARGO_MANIFEST_DIR")).join(dir)]);
    while let Some(dir) = dirs.pop() {
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() { &mut dirs } else { &mut found }.push(path);
        }
    }
    found
}

/// What the first group of `pattern` matches in `text`.
fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn a_module_imports_only_from_the_layers_above_it() {
    let page = read("docs/architecture.md");
    let rows = Regex::new(r"(?m)^\| (\d+) \| `(\w+)` \|").unwrap();
    let layers: Vec<(u8, String)> =
        rows.captures_iter(&page).map(|row| (row[1].parse().unwrap(), row[2].into())).collect();
    let listed: BTreeSet<_> = layers.iter().map(|(_, module)| module.clone()).collect();
    assert_eq!(listed, captures(r"mod (\w+);", &read("src/lib.rs")));

    for (layer, module) in &layers {
        let allowed = layers.iter().filter(|(other, name)| other < layer || name == module);
        let allowed: BTreeSet<_> = allowed.map(|(_, name)| name.clone()).collect();
        for file in sources(&format!("src/{module}")) {
            let paths = captures(r"crate::(\w+|\{[^;]*\})", &read(&file));
            let named = captures(r"(\w+)", &Vec::from_iter(paths).join(" "));
            let against: Vec<_> =
                named.intersection(&listed).filter(|it| !allowed.contains(*it)).collect();
            assert!(against.is_empty(), "{} imports {against:?}", file.display());
        }
    }
}

#[test]
fn the_metrics_in_the_source_are_those_in_the_reference() {
    let files = sources("src").into_iter().filter(|file| !file.ends_with("catalogue.rs"));
    let reported = captures(r#""(sluicegate_\w+)""#, &files.map(read).collect::<String>());
    assert_eq!(reported, captures(r"`(sluicegate_\w+)`", &read("docs/metrics.md")));
}
