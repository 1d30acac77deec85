//! Keeps the manual's table of requests true. `UPDATE_DOCS=1` rewrites it.

use std::{env, fs};

use crate::api::table::{Row, TABLE};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/acls.md");
const HEADING: &str = "| Request | Needs |\n|---|---|\n";

fn line(row: &Row) -> String {
    let needs = row.needs.iter().map(|need| format!("`{:?}` on {}", need.operation, need.scope));
    let needs = needs.reduce(|all, next| format!("{all}; {next}"));
    format!("| {} | {} |\n", row.name(), needs.as_deref().unwrap_or("Nothing"))
}

#[test]
fn the_page_is_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once(HEADING).unwrap();
    let after: String = rest.split_inclusive('\n').skip_while(|it| it.starts_with('|')).collect();
    let mut lines: Vec<_> = TABLE.iter().map(line).collect();
    lines.sort();
    let fresh = [before, HEADING, &lines.concat(), &after].concat();
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(PAGE, fresh).unwrap();
    }
    assert!(page == fresh, "docs/acls.md is stale: run UPDATE_DOCS=1 cargo test --lib page");
}
