//! Small made-up crates, which show that the checks catch each way around them and accept what is sound.

use super::modules::{Crate, Sources};
use super::parse::parse;
use super::{rules, style};

type Files<'a> = &'a [(&'a str, &'a str)];

/// Builds a crate from files under `src/`. Each is declared in its parent, which is added if it is not given.
fn made_up(files: Files<'_>) -> Crate {
    let mut sources: Sources = files.iter().map(|(file, text)| (format!("src/{file}"), text.to_string())).collect();
    for (file, _) in files {
        let path: Vec<&str> = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect();
        for (depth, name) in path.iter().enumerate() {
            let parent = if depth == 0 { "main".to_owned() } else { path[..depth].join("/") + "/mod" };
            let text = sources.entry(format!("src/{parent}.rs")).or_default();
            if !text.contains(&format!("mod {name};")) {
                *text += &format!("\npub mod {name};");
            }
        }
    }
    parse(&sources)
}

/// `tools/b.rs` imports `tools/a/deep.rs`, so that any mention of `b` in this code closes a cycle.
fn cycles_with(code: &str) -> Vec<String> {
    rules::cycles(&made_up(&[("tools/a/deep.rs", code), ("tools/b.rs", "use super::a::deep::A;")]))
}

#[test]
fn every_way_of_naming_a_module_is_seen() {
    let cases = [
        "use crate::tools::b::B;",
        "use crate::tools::b;",
        "use crate::{tools::{a::deep, b::{B, C}}};",
        "use {std::fmt, crate::tools::b::{self}};",
        "use crate::tools::b as other;",
        "use crate::tools::b::B as _;",
        "use crate::tools::b::*;",
        "use crate::tools::r#b::B;",
        "pub use super::super::b::B;",
        "use self::super::super::b::B;",
        "use super::super::super::tools::b::B;",
        "use crate::tools; fn f() { tools::b::f() }",
        "use crate::tools::{self as t}; use t::b::B;",
        "use crate as root; type T = root::tools::b::B;",
        "use super::super::*; fn f() { b::f() }",
        "use crate::*; use tools::*; const C: u8 = b::C;",
        "fn f() { use crate::tools::b::B; }",
        "fn f() { let _ = || crate::tools::b::f(); }",
        "fn f(x: X) { if let super::super::b::B { .. } = x {} }",
        "fn f() -> Vec<Option<crate::tools::b::B>> {}",
        "fn f() { g::<crate::tools::b::B>() }",
        "fn f() { <crate::tools::b::B as Default>::default() }",
        "impl<T: crate::tools::b::Trait> X for T {}",
        "#[derive(crate::tools::b::Derive)] struct S;",
        "#[crate::tools::b::attribute] struct S;",
        "struct S { #[arg(value_parser = crate::tools::b::parse)] x: u8 }",
        r#"struct S { #[serde(default = "super::super::b::default")] x: u8 }"#,
        r#"struct S { #[serde(with = "crate::tools::b")] x: u8 }"#,
        "mod inline { use super::super::super::b::B; }",
        "mod one { mod two { fn f() { crate::tools::b::f() } } }",
        r#"fn f() { json!({"key": [crate::tools::b::f()]}) }"#,
        r#"fn f() { html! { p.note { @if true { (super::super::b::f()) } } } }"#,
        r#"fn f() { format!("{}", crate::tools::b::C) }"#,
        "fn f() { crate::tools::b::call!() }",
        "macro_rules! m { () => { $crate::tools::b::f() } }",
        "wrap! { use crate::tools::{a, b}; }",
        "#[cfg(not(test))] use crate::tools::b::B;",
        "#[cfg(test)] mod tests {} use crate::tools::b::B;",
    ];
    for code in cases {
        let found = cycles_with(code);
        assert!(found.iter().any(|cycle| cycle.starts_with("a cycle in src/tools: a -> b -> a")), "{code}: {found:?}");
    }
}

#[test]
fn a_call_of_a_method_that_another_file_adds_to_a_type_is_an_import() {
    let addition = ("index/b.rs", "use super::a::A; impl A { pub fn added(&self) {} }");
    let cases =
        [("self.added()", 1), ("Self::added(self)", 1), (r#"format!("{}", self.added())"#, 1), ("self.own()", 0)];
    for (call, cycles) in cases {
        let own = format!("pub struct A; impl A {{ fn own(&self) {{ {call} }} }}");
        assert_eq!(rules::cycles(&made_up(&[("index/a.rs", &own), addition])).len(), cycles, "{call}");
    }
    let from_below = [
        ("model.rs", "pub struct A; fn f(a: A) { a.added() }"),
        ("cli.rs", "impl crate::model::A { pub fn added(&self) {} }"),
    ];
    assert_eq!(rules::imports_against_the_rows(&made_up(&from_below)).len(), 1);
}

#[test]
fn test_code_comments_and_strings_import_nothing() {
    let cases = [
        "",
        "#[cfg(test)] use crate::tools::b::B;",
        "#[cfg(test)] mod tests { use crate::tools::b::B; }",
        "#[cfg(test)] mod tests;",
        "#[cfg(test)] fn f() { crate::tools::b::f() }",
        "impl S { #[cfg(test)] fn f() { crate::tools::b::f() } }",
        "/// See [`crate::tools::b::B`].\nstruct S; // crate::tools::b",
        r#"fn f() { format!("crate::tools::b::B") }"#,
        "pub(in crate::tools) fn f(b: u8) -> u8 { b }",
        "use other::b; fn f() { b::f() }",
        "mod b {} fn f() { b::f() }",
    ];
    for code in cases {
        assert_eq!(cycles_with(code), [""; 0], "{code}");
    }
}

#[test]
fn a_cycle_is_found_at_any_depth_and_of_any_length() {
    let cases: [(Files<'_>, &[&str]); 9] = [
        (
            &[("api.rs", "use crate::formats::F;"), ("formats.rs", "use crate::api::A;")],
            &["src: api -> formats -> api"],
        ),
        (&[("api/x/y/a.rs", "use super::b::B;"), ("api/x/y/b.rs", "use super::a::A;")], &["src/api/x/y: a -> b -> a"]),
        (&[("api/mod.rs", "fn f() { a::f() }"), ("api/a.rs", "use super::Shared;")], &["src/api: a -> mod.rs -> a"]),
        (
            &[("api/mod.rs", "pub use self::{a::A, b::B};"), ("api/a.rs", "use super::B;"), ("api/b.rs", "")],
            &["src/api: a -> mod.rs -> a"],
        ),
        (
            &[("api/mod.rs", "mod inline { use super::a::A; }"), ("api/a.rs", "fn f() { crate::api::f() }")],
            &["src/api: a -> mod.rs -> a"],
        ),
        // A `mod.rs` may hold shared types, or call its children, as long as it does not do both.
        (&[("api/mod.rs", "pub struct Shared;"), ("api/a.rs", "use super::*;")], &[]),
        (&[("api/mod.rs", "use self::a::A;"), ("api/a.rs", "use super::b::B;"), ("api/b.rs", "")], &[]),
        // A local variable or a function may share a module's name.
        (&[("api/mod.rs", "fn a(a: u8) { self::a(a) }"), ("api/a.rs", "use super::Shared;")], &[]),
        (&[("api.rs", "mod inline { use super::*; } use self::inline::*; use a::a; fn f() { x::y() }")], &[]),
    ];
    for (files, expected) in cases {
        let found = rules::cycles(&made_up(files));
        let headings = found.iter().map(|cycle| cycle.lines().next().unwrap().trim_start_matches("a cycle in "));
        assert_eq!(headings.collect::<Vec<_>>(), expected, "{files:?}");
    }
}

#[test]
fn a_cycle_is_reported_once_with_the_file_behind_each_step() {
    let files =
        [("api/a.rs", "use super::b::B;"), ("api/b/deep.rs", "use crate::api::c;"), ("api/c.rs", "use super::a::*;")];
    let expected = "a cycle in src/api: a -> b -> c -> a
  src/api/a.rs names super::b::B
  src/api/b/deep.rs names crate::api::c
  src/api/c.rs names super::a::*";
    assert_eq!(rules::cycles(&made_up(&files)), [expected]);
}

#[test]
fn imports_go_up_the_table_and_never_between_roles() {
    let cases = [
        ("cli", "model", None),
        ("formats", "api", None),
        ("usage", "cluster", None),
        ("model", "api", Some("api is in a row below model")),
        ("settings", "recommend", Some("recommend is in a row below settings")),
        ("webhook", "applier", Some("webhook and applier meet only in cluster objects")),
        ("recommender", "webhook", Some("recommender and webhook meet only in cluster objects")),
    ];
    for (from, to, why) in cases {
        let code = format!("use super::super::{{{to}::X}};");
        let tree = made_up(&[(&format!("{from}/a.rs"), &code), (&format!("{to}.rs"), "")]);
        let expected = why.map(|why| format!("src/{from}/a.rs names super::super::{to}::X, but {why}"));
        assert_eq!(rules::imports_against_the_rows(&tree), Vec::from_iter(expected));
    }
}

#[test]
fn a_module_outside_the_table_is_named() {
    let found = rules::modules_outside_the_table(&made_up(&[("model/utils.rs", ""), ("utils.rs", "")]));
    assert_eq!(found, ["src/utils.rs: module utils is in no row of the table"]);
}

#[test]
fn async_clients_clocks_and_logs_are_found_only_where_they_are_banned() {
    let cases = [
        "async fn f() {}",
        "trait T { async fn f(); }",
        "fn f() { let _ = async {}; }",
        "fn f() { let _ = async || 1; }",
        "fn f() { g!(h().await) }",
        "fn f() -> impl std::future::Future {}",
        "use tokio::sync::Mutex;",
        "use kube::{ResourceExt, Client as Connection};",
        "use kube::*;",
        "use kube as k; fn f(_: k::Api<Pod>) {}",
        "fn f() { ::std::fs::read(path) }",
        "use std::{self as s}; fn f() { s::env::var(name) }",
        "use std::time; struct S(time::Instant);",
        "use jiff::Timestamp as T; fn f() { T::now() }",
        "fn f() { <jiff::Timestamp>::now() }",
        "fn f() { time.unwrap_or_else(Timestamp::now) }",
        r#"fn f() { json!({"at": jiff::Timestamp::now()}) }"#,
        r#"fn f() { tracing::warn!("x") }"#,
        "#[tracing::instrument] fn f() {}",
        r#"fn f() { eprintln!("x") }"#,
        "fn f() { g!(dbg!(1)) }",
        "use crate::tools::inspect::Inspector;",
    ];
    for code in cases {
        for (file, is_pure) in [("model/a.rs", true), ("tools/views/a.rs", true), ("tools/console/a.rs", false)] {
            let found = rules::impurities(&made_up(&[(file, code), ("tools/inspect.rs", "")]));
            assert_eq!(found.iter().any(|violation| violation.contains(file)), is_pure, "{file}: {code}: {found:?}");
        }
    }
}

#[test]
fn pure_code_may_take_the_time_and_use_kubernetes_types() {
    let cases = [
        "use kube::{CustomResource, ResourceExt}; use std::time::Duration;",
        "fn f(now: Timestamp, log: Log) { g!(now, log, inputs.now) }",
        r#"const HELP: &str = "async tokio::spawn Timestamp::now()";"#,
        "#[cfg(test)] mod tests { #[tokio::test] async fn f() { Timestamp::now(); } }",
    ];
    for code in cases {
        assert_eq!(rules::impurities(&made_up(&[("model.rs", code)])), [""; 0], "{code}");
    }
}

#[test]
fn what_would_hide_code_from_the_checks_is_refused() {
    for code in [r#"#[path = "x.rs"] mod x;"#, r#"include!("x.rs");"#, "extern crate self as snug;"] {
        let refusal = std::panic::catch_unwind(|| made_up(&[("model.rs", code)])).err().unwrap();
        assert!(refusal.downcast_ref::<String>().unwrap().contains("cannot follow"), "{code}");
    }
}

#[test]
fn the_checks_of_style_find_their_idioms_and_nothing_else() {
    let cases = [
        ("fn f() { x.filter(|_| y) }", [1, 0]),
        ("fn f() { x\n.filter(\nmove |&_| y) }", [1, 0]),
        ("fn f() { html! { (x.filter(|_item| y)) } }", [1, 0]),
        ("fn f() { x.filter(|(_, y)| y).filter(|x| x).map(|_| y) } // x.filter(|_| y)", [0, 0]),
        ("impl S { pub const fn of<T>() {} }", [0, 1]),
        ("#[cfg(test)] mod tests { fn of() {} }", [0, 1]),
        (r#"fn name_of(of: u8) { "fn of()" }"#, [0, 0]),
    ];
    for (code, expected) in cases {
        let sources = Sources::from([("src/a.rs".into(), code.into())]);
        let found = [style::filters_that_ignore_their_item(&sources), style::functions_called_of(&sources)];
        assert_eq!(found.map(|violations| violations.len()), expected, "{code}");
    }
}
