//! The report as one HTML file, which fetches nothing and runs no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::figures::Amount;
use super::sections::{Section, Wording};
use super::summary::Report;
use crate::model::resources::Resource;
use crate::tools::console::{STYLE, bar};
use crate::tools::views::text::{both, roughly};

const MAX_BARS: usize = 8;
const OWN_STYLE: &str = "main > p { max-width: 90ch; font-size: 15px; } .card > p { margin: 6px 0; color: var(--soft); } \
    .bars .bar { margin-bottom: 6px; } td { font-variant-numeric: tabular-nums; } td:not(.long) { white-space: nowrap; } \
    @media print { .card { break-inside: avoid; } .scroll { overflow: visible; } td:not(.long) { white-space: normal; } }";
/// A cell with more characters than this may wrap.
const LONG_CELL: usize = 40;

pub fn page(report: &Report) -> String {
    let wording = Wording(report);
    let (nodes, spare, saving) = wording.spare_nodes();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (wording.title()) }
                style { (PreEscaped(STYLE)) (PreEscaped(OWN_STYLE)) }
            }
            body {
                main {
                    h1 { (wording.title()) }
                    p { (wording.headline().join(" ")) }
                    div.grid.three {
                        (stat(&wording, "Can be saved", &report.total.available))
                        (stat(&wording, "Held by autoscalers or settings", &report.total.held))
                        @if nodes > 0 {
                            section.card.stat {
                                h2 { "Nodes that could go" }
                                p.figure { (spare) small { " of " (nodes) } }
                                @if let Some(saving) = saving { p.sub { (wording.money(saving)) " a month" } }
                            }
                        } @else {
                            (stat(&wording, "Requested", &report.total.requested))
                        }
                    }
                    div.grid.three {
                        @for resource in Resource::ALL { (requests(report, resource)) }
                        (savings_by_group(&wording))
                    }
                    @for section in wording.sections() { (card(&section)) }
                }
                footer { "snug " (env!("CARGO_PKG_VERSION")) " · " (report.generated_at.strftime("%Y-%m-%d %H:%M UTC")) }
            }
        }
    };
    page.into_string() + "\n"
}

fn stat(wording: &Wording<'_>, title: &str, amount: &Amount) -> Markup {
    html! {
        section.card.stat {
            h2 { (title) }
            @if let Some(cost) = amount.cost {
                p.figure { (wording.money(cost)) small { " a month" } }
                p.sub { (both(amount.size, " · ")) }
            } @else {
                p.figure { (both(amount.size, " · ")) }
            }
        }
    }
}

/// Draws a bar for each label, class, value and caption.
fn chart(title: &str, bars: &[(&str, &str, f64, String)]) -> Markup {
    let most = bars.iter().map(|(_, _, value, _)| *value).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        section.card {
            header { h2 { (title) } }
            dl.bars { @for (label, class, value, caption) in bars { dt { (label) } dd.num { (caption) } dd.bar { (bar(class, value / most)) } } }
        }
    }
}

fn requests(Report { total, .. }: &Report, resource: Resource) -> Markup {
    let with_snug = total.requested.size[resource] - total.available.size[resource] + total.shortfall.size[resource];
    let bars = [
        ("Requested", "request", total.requested.size[resource]),
        ("With snug", "sized", with_snug),
        ("Needed", "recommended", total.needed.size[resource]),
        ("Used", "baseline", total.used.size[resource]),
    ];
    let title = if resource == Resource::Cpu { "CPU" } else { "Memory" };
    chart(title, &bars.map(|(label, class, value)| (label, class, value, roughly(resource, value))))
}

fn savings_by_group(wording: &Wording<'_>) -> Markup {
    let bars = wording.0.groups.iter().take(MAX_BARS).map(|group| {
        let saving = group.figures.available;
        (
            group.name.as_str(),
            "sized",
            saving.weight(),
            saving.cost.map_or(both(saving.size, " · "), |cost| wording.money(cost)),
        )
    });
    chart("Where the savings are", &bars.collect::<Vec<_>>())
}

fn card(Section { title, paragraphs, header, rows }: &Section) -> Markup {
    html! {
        section.card {
            h2 { (title) }
            @for paragraph in paragraphs { p { (paragraph) } }
            @if !rows.is_empty() {
                div.scroll tabindex="0" {
                    table {
                        thead { tr { @for title in header { th { (title) } } } }
                        tbody { @for row in rows { tr { @for cell in row { td.long[cell.len() > LONG_CELL] { (cell) } } } } }
                    }
                }
            }
        }
    }
}
