//! The first page: what is wasted, what is saved, and what needs a person.

use crate::tools::views::text::capitalized;
use crate::tools::views::text::counted;
use axum::response::Response;
use jiff::Timestamp;
use maud::{Markup, html};
use strum::VariantArray;

use super::chart;
use super::layout::{KILLS, OVERVIEW, Page};
use super::parts;
use super::state::{Console, ConsoleState};
use crate::model::resources::{ByResource, Resource};
use crate::reconcile::fleet_summary::Phase;
use crate::tools::inspect::fleet::FleetSnapshot;
use crate::tools::views::fleet::{Filter, FleetRow, Order, Totals, holds, kills_by_day, with_problems};
use crate::tools::views::text::grouped;
use crate::tools::views::text::roughly;

const DAYS: i64 = 14;
const LISTED: usize = 5;

pub async fn page(console: ConsoleState) -> Response {
    console.respond(console.fleet.snapshot().await.map(|FleetSnapshot { rows, warnings }| {
        Page::in_tab(OVERVIEW, warnings, if rows.is_empty() { parts::no_workloads() } else { body(&console, &rows) })
    }))
}

fn body(console: &Console, rows: &[FleetRow]) -> Markup {
    let totals = Totals::from_rows(rows);
    let kills = kills_by_day(rows, DAYS, Timestamp::now());
    let killed: usize = kills.iter().map(|(_, count)| count).sum();
    html! {
        h1 { "Overview" }
        div.grid.three {
            (saving(console, "Saved", "against the templates' requests", totals.footprint.saved()))
            (saving(console, "Still available", "saved once the recommendations are applied", totals.excess))
            section.card.stat {
                h2 { "Workloads" }
                p.figure { (grouped(rows.len() as u64)) }
                p.states {
                    @for &phase in Phase::VARIANTS {
                        @let count = rows.iter().filter(|row| row.phase == phase).count();
                        @if count > 0 {
                            @let key = <&str>::from(phase);
                            a class={ "badge " (key) } title=(parts::phase_meaning(phase)) href=(parts::search([("state", key)])) { (parts::phase_name(phase)) " " (grouped(count as u64)) }
                        }
                    }
                }
            }
        }
        div.grid.three {
            @for resource in Resource::ALL { (requests(resource, &totals)) }
            section.card {
                header { h2 { "OOM kills" } a href=(KILLS.0) { (killed) " in " (DAYS) " days" } }
                (chart::days(&kills))
            }
        }
        div.grid.two { (attention(console, rows)) (largest_savings(console, rows)) }
        (held(console, rows))
    }
}

fn saving(console: &Console, title: &str, meaning: &str, amounts: ByResource<f64>) -> Markup {
    html! {
        section.card.stat {
            h2 { (title) }
            @if let Some(money) = console.money(amounts) {
                p.figure { (money) small { " a month" } }
                p.sub { (parts::both(amounts)) ", " (meaning) }
            } @else {
                p.figure { (parts::both(amounts)) }
                p.sub { (capitalized(meaning)) ". " code { "--cpu-price" } " and " code { "--memory-price" } " show it in money." }
            }
        }
    }
}

fn requests(resource: Resource, totals @ Totals { footprint, used, unmeasured, shortfall, .. }: &Totals) -> Markup {
    let bars = [
        ("In templates, before snug", "baseline", footprint.baseline[resource]),
        ("Requested by the Pods now", "request", footprint.requested[resource]),
        ("Needed, as recommended", "recommended", totals.needed()[resource]),
        ("Used, on average", "usage", used[resource]),
    ];
    let most = bars.iter().map(|(.., value)| *value).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        section.card {
            header {
                h2 { (parts::title(resource)) }
                @if *unmeasured > 0 { span.sub { "No usage yet for " (counted(*unmeasured, "workload")) } }
            }
            dl.bars {
                @for (label, class, value) in bars {
                    dt { (label) }
                    dd.num { @if class == "usage" && value == 0.0 { "–" } @else { (roughly(resource, value)) } }
                    dd.bar { (chart::bar(class, value / most)) }
                }
            }
            @if shortfall[resource] > 0.0 { p.sub { "Workloads that are too small need " (roughly(resource, shortfall[resource])) " more." } }
        }
    }
}

fn attention(console: &Console, rows: &[FleetRow]) -> Markup {
    let all = with_problems(rows, console.prices);
    html! {
        section.card {
            header {
                h2 { "Needs attention" }
                @if all.len() > LISTED { a href=(parts::search([("state", "attention")])) { "See all " (all.len()) } }
            }
            @if all.is_empty() { p.quiet { "Nothing does. No OOM kill in the last day, no invalid setting, and no Pod is stuck." } }
            ul.rows {
                @for (row, problem, message) in all.iter().take(LISTED) {
                    li {
                        div.who { (parts::link(&row.id)) }
                        div.why { span.badge.attention { (parts::problem_name(*problem)) } span.sub { (parts::prose(message)) } }
                    }
                }
            }
        }
    }
}

fn largest_savings(console: &Console, rows: &[FleetRow]) -> Markup {
    let mut all = Filter { sort: Order::Savings, ..Filter::default() }.pick(rows, console.prices);
    all.retain(|row| console.prices.weigh(row.footprint.available()) > 0.0);
    html! {
        section.card {
            header { h2 { "Largest savings available" } a href=(parts::search([("sort", "savings")])) { "See all" } }
            @if all.is_empty() { p.quiet { "snug has nothing more to save." } }
            ul.rows {
                @for row in all.iter().take(LISTED) {
                    li { div.who { (parts::link(&row.id)) } div.num { (console.saving(row.footprint.available())) } }
                }
            }
        }
    }
}

fn held(console: &Console, rows: &[FleetRow]) -> Markup {
    let all = holds(rows);
    html! {
        @if !all.is_empty() {
            section.card #held {
                header { h2 { "Savings that are held" } span.sub { "snug does not make these until you free them" } }
                ul.rows {
                    @for hold in &all {
                        li {
                            div {
                                strong { (capitalized(hold.cause)) }
                                span.sub { (counted(hold.parts.len(), "workload")) ". To free it, " (hold.fix) "." }
                            }
                            div.num { (console.saving(hold.amounts)) }
                        }
                    }
                }
            }
        }
    }
}
