//! Keeps the tables of `docs/compatibility.md` true. `UPDATE_DOCS=1` rewrites them.

use std::{env, fs};

use kafka_protocol::messages::ApiKey;

use crate::intended::INTENDED;
use crate::support::{Server, requests};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/compatibility.md");

#[test]
fn the_compatibility_page_is_true() {
    let page = fs::read_to_string(PAGE).unwrap();
    let fresh = with_rows(&page, "| Request | Key | Versions |", &request_rows());
    let fresh =
        with_rows(&fresh, "| Difference | What Sluicegate does, and why |", &difference_rows());
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(PAGE, fresh).unwrap();
    }
    assert!(page == fresh, "the page is stale: run UPDATE_DOCS=1 cargo test --test differential");
}

fn request_rows() -> Vec<String> {
    let mut served = Server::start("").client().ask(&requests::api_versions()).api_keys;
    served.sort_by_key(|request| request.api_key);
    let row = |request: &kafka_protocol::messages::api_versions_response::ApiVersion| {
        let (key, min, max) = (request.api_key, request.min_version, request.max_version);
        let versions = if min == max { min.to_string() } else { format!("{min} to {max}") };
        format!("| {:?} | {key} | {versions} |", ApiKey::try_from(key).unwrap())
    };
    served.iter().map(row).collect()
}

fn difference_rows() -> Vec<String> {
    INTENDED.iter().map(|intended| format!("| {} | {} |", intended.name, intended.reason)).collect()
}

/// Replaces the rows of the table that has this heading.
fn with_rows(page: &str, heading: &str, rows: &[String]) -> String {
    let lines: Vec<_> = page.lines().collect();
    let first = lines.iter().position(|line| *line == heading).expect(heading) + 2;
    let after = lines[first..].iter().copied().skip_while(|line| line.starts_with('|'));
    let all = lines[..first].iter().copied().chain(rows.iter().map(String::as_str)).chain(after);
    all.flat_map(|line| [line, "\n"]).collect()
}
