use super::*;

const TREE: [&str; 5] = ["a", "a.b", "a.b.c", "ab", "b"];

fn selected(selector: Result<Selector, SelectorError>) -> Vec<&'static str> {
    let selector = selector.unwrap();
    TREE.into_iter().filter(|topic| selector.selects(topic)).collect()
}

#[track_caller]
fn check_filter(text: &str, expected: &[&str]) {
    assert_eq!(selected(Selector::from_filter(text)), expected);
}

#[track_caller]
fn check_selector(text: &str, expected: &[&str]) {
    assert_eq!(selected(Selector::from_selector(text)), expected);
}

fn refusal(text: &str) -> String {
    Selector::from_selector(text).unwrap_err().to_string()
}

#[test]
fn a_final_star_takes_all_that_remains_but_not_nothing() {
    check_filter("a.*", &["a.b", "a.b.c"]);
    check_filter("a*", &["a.b", "a.b.c", "ab"]);
    check_filter("*", &TREE);
}

#[test]
fn an_inner_star_stays_within_its_level() {
    check_filter("a.*.c", &["a.b.c"]);
    check_filter("*.b", &["a.b"]);
    check_filter("*.c", &[]);
    assert!(Selector::from_filter("e*.gold").unwrap().selects("eu.gold"));
}

#[test]
fn a_filter_is_a_list_whose_dots_are_only_dots() {
    check_filter(" b , a.b", &["a.b", "b"]);
    assert!(!Selector::from_filter("a.*").unwrap().selects("axb"));
}

#[test]
fn a_filter_that_could_select_nothing_is_refused() {
    for text in ["", "a,", "a*b", "**", "a/b", "?a//", "a b"] {
        assert!(Selector::from_filter(text).is_err(), "{text:?}");
    }
}

#[test]
fn a_path_is_one_topic() {
    for text in [">a/b", ">a.b", "a/b", "a.b"] {
        check_selector(text, &["a.b"]);
    }
}

#[test]
fn a_question_mark_takes_one_whole_regex_per_level() {
    check_selector("?a/.*", &["a.b"]);
    check_selector("?a|ab", &["a", "ab"]);
    check_selector("?.*", &["a", "ab", "b"]);
}

#[test]
fn a_star_takes_one_regex_over_the_whole_name() {
    check_selector("*a.*", &["a", "a.b", "a.b.c", "ab"]);
    check_selector("*b", &["b"]);
}

#[test]
fn trailing_slashes_reach_descendants() {
    check_selector("?a/", &["a.b", "a.b.c"]);
    check_selector("?a//", &["a", "a.b", "a.b.c"]);
    check_selector(r"*a\.b/", &["a.b.c"]);
    check_selector("*a//", &["a", "a.b", "a.b.c"]);
}

#[test]
fn a_hash_joins_selectors() {
    check_selector("#?a//////>b", &["a", "a.b", "a.b.c", "b"]);
    check_selector("#?a/////b////ab", &["a.b", "a.b.c", "ab", "b"]);
}

#[test]
fn descendants_of_a_path_are_refused_with_the_cure() {
    assert!(refusal(">a//").ends_with(r#"write "?a//""#));
    assert!(refusal("a.b/").ends_with(r#"write "?a/b/""#));
}

#[test]
fn a_malformed_selector_is_refused_in_one_line() {
    for text in ["", "?", "*", "#", "#a////", "?a///", "?a//b", "?(", "*a)|(b", "##a", "a.*"] {
        assert_eq!(refusal(text).lines().count(), 1, "{text:?}");
    }
}

#[test]
fn size_is_bounded() {
    assert!(refusal("*(a{1000}){1000}").contains("size limit"));
    assert_eq!(Selector::from_filter(&"a,".repeat(9000)).unwrap_err(), SelectorError::TooLong);
    check_selector(r"*\w{1,249}", &["a", "ab", "b"]);
}

#[test]
fn internal_topics_are_never_selected() {
    let all = Selector::from_filter("*, __consumer_offsets").unwrap();
    assert!(!all.selects("__consumer_offsets"));
    assert!(!all.selects("__transaction_state"));
    assert!(all.selects("_schemas"));
}
