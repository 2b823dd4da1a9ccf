//! Holds `src/` to the layout of `docs/contributing/architecture.md`. The checks read parsed source, so it does not matter how an
//! import is spelled. Code under `#[cfg(test)]` is exempt from all but the checks of style.

mod cases;
mod modules;
mod parse;
mod rules;
mod style;
mod tokens;

use walkdir::WalkDir;

use self::modules::{Crate, Sources};

fn sources() -> Sources {
    let paths = WalkDir::new("src").into_iter().map(|entry| entry.unwrap().path().display().to_string());
    let rust_files = paths.filter(|path| path.ends_with(".rs"));
    rust_files.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

#[track_caller]
fn assert_none(violations: &[String]) {
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

#[test]
fn a_module_imports_nothing_from_the_rows_below_it() {
    assert_none(&rules::imports_against_the_rows(&parse::parse(&sources())));
}

#[test]
fn no_directory_has_an_import_cycle() {
    assert_none(&rules::cycles(&parse::parse(&sources())));
}

#[test]
fn every_top_level_module_is_in_the_table() {
    assert_none(&rules::modules_outside_the_table(&parse::parse(&sources())));
}

#[test]
fn decisions_have_no_async_client_clock_or_log() {
    assert_none(&rules::impurities(&parse::parse(&sources())));
}

/// A module that was renamed would otherwise slip out of its rule unnoticed.
#[test]
fn every_module_that_a_rule_names_exists() {
    let Crate { modules } = parse::parse(&sources());
    for name in rules::ROWS.concat().into_iter().chain(rules::ROLES).chain(rules::PURE) {
        assert!(modules.keys().any(|path| path.join("::") == name), "there is no module {name}");
    }
}

#[test]
fn no_filter_stands_in_for_an_if() {
    assert_none(&style::filters_that_ignore_their_item(&sources()));
}

#[test]
fn no_function_is_called_of() {
    assert_none(&style::functions_called_of(&sources()));
}
