//! An explanation cut down to one screen.

use std::fmt;

use serde::Serialize;

use super::explanation::{Explanation, Section};
use super::text;
use crate::api::sizing::{READY, TARGET_APPROVED};
use crate::model::reason::Code;
use crate::model::resources::Resource;

const MAX_LINES: usize = 30;
const MAX_CONTAINERS: usize = 6;
const WHY: &str = "Why";
const HINT: &str = "--verbose adds the arithmetic, every Pod and change, and the default settings.";

#[derive(Serialize)]
#[serde(transparent)]
pub struct Brief<'a>(pub &'a Explanation);

impl Brief<'_> {
    fn rows(&self) -> Vec<Vec<String>> {
        let shown = self.0.containers.iter().take(MAX_CONTAINERS).map(|container| {
            let [before, after, recommended] = [
                container.baseline.or(container.next_pod),
                container.running.or(container.next_pod),
                container.recommended,
            ]
            .map(Option::unwrap_or_default);
            let amounts = text::transitions(&before, &after);
            let recommended =
                Resource::ALL.map(|resource| text::amount(resource.request(), recommended.requests[resource]));
            [container.name.clone()]
                .into_iter()
                .chain(amounts)
                .chain([if container.recommended.is_some() { recommended.join(", ") } else { "-".into() }])
                .collect()
        });
        let hidden = self.0.containers.len().saturating_sub(MAX_CONTAINERS);
        shown.chain((hidden > 0).then(|| vec![format!("and {hidden} more")])).collect()
    }

    fn sections(&self) -> Vec<Section> {
        let all = self.0;
        // `Ready` repeats the line of a Pod that is off target.
        let is_worth_saying =
            |kind: &str| kind != READY || all.pods.as_ref().is_none_or(|pods| pods.off_target.is_empty());
        let mut why: Vec<String> = Vec::new();
        let unmet = all.conditions.iter().filter(|one| one.status != "True" && is_worth_saying(&one.r#type));
        let held =
            all.conditions.iter().filter(|one| one.r#type == TARGET_APPROVED && !Code::Approved.is(&one.note.reason));
        let notes = held.chain(unmet).map(|one| one.note.to_string());
        for line in notes.chain(all.adjustments().into_iter().flat_map(|(_, lines)| lines)) {
            if !why.contains(&line) {
                why.push(line);
            }
        }
        let pods = all.pods.iter().flat_map(|pods| &pods.off_target).chain(&all.boosts);
        let pods = pods.map(|pod| format!("{}: {}", pod.name, super::pods::sentence(&pod.note.to_string(), &pod.next)));
        let history = all.history().into_iter().map(|(at, message)| format!("{at}  {message}"));
        let mut set: Vec<_> = all.settings.iter().filter(|setting| setting.source != "built-in").collect();
        set.sort_by_key(|setting| (setting.source != "workload", setting.source == "cluster-defaults"));
        let set = set.into_iter().map(|setting| format!("{}={} ({})", setting.key, setting.value, setting.source));
        let sections: [Section; 4] = [
            (WHY.into(), why),
            ("Pods".into(), pods.collect()),
            ("Latest".into(), history.take(3).collect()),
            ("Settings".into(), set.collect()),
        ];
        let filled = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        filled.map(|(title, lines)| (title, lines.iter().map(|line| text::with_utc_times(line)).collect())).collect()
    }
}

impl fmt::Display for Brief<'_> {
    /// Cuts the longest sections, and then leaves out the last ones, until the whole fits a terminal of the format's width.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (width, sections) = (f.width().unwrap_or(0), self.sections());
        let top = fmt::from_fn(|f| {
            self.0.write_answer(f)?;
            text::table(f, &[&["CONTAINER"][..], &text::FIELD_HEADINGS, &["RECOMMENDED"]].concat(), self.rows())
        });
        let top = format!("{top:width$}");
        let screen = |(count, most)| format!("{top}{}\n{HINT}\n", text::notes(shortened(&sections, most).take(count)));
        let cut = (1..=MAX_LINES).rev().map(|most| (sections.len(), most));
        let mut screens = cut.chain((1..sections.len()).rev().map(|count| (count, 1))).map(screen);
        f.write_str(&screens.find(|screen| height(screen, width) <= MAX_LINES).unwrap_or_else(|| screen((0, 0))))
    }
}

/// Keeps at most this many lines of each section, and three times as many of the reasons, which matter most.
fn shortened(sections: &[Section], most: usize) -> impl Iterator<Item = Section> {
    sections.iter().map(move |(title, lines)| {
        let most = if title == WHY { 3 * most } else { most };
        let title = if lines.len() > most { format!("{title} ({most} of {})", lines.len()) } else { title.clone() };
        (title, lines.iter().take(most).cloned().collect())
    })
}

/// Counts the lines that a text takes in a terminal which wraps it. A width of zero is a pipe, which does not.
fn height(text: &str, width: usize) -> usize {
    text.lines().map(|line| line.chars().count().saturating_sub(1).checked_div(width).unwrap_or(0) + 1).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{NOW, pod};
    use crate::tools::views::summary::Reader;

    fn explain(status: serde_json::Value) -> Explanation {
        let sizing =
            json!({"metadata": {}, "spec": {"targetRef": {"kind": "Deployment", "name": "web"}}, "status": status});
        Explanation::new(serde_json::from_value(sizing).unwrap(), &Default::default(), Reader::Terminal, NOW)
    }

    #[test]
    fn a_users_recommendation_takes_the_place_of_snugs_arithmetic() {
        let recommender =
            json!({"policy": "adaptive", "source": "", "reason": "Computed", "message": "", "workings": ["p98"]});
        let status = json!({"userRecommendation": "mine", "recommended": pod("app 1/- -/-").sizes(), "recommender": recommender});
        let said = explain(status).to_string();
        assert!(said.contains("From your Recommendation mine") && !said.contains("p98"), "{said}");
    }

    #[test]
    fn an_injected_sidecar_is_not_shown_as_if_snug_had_added_its_requests() {
        let status =
            json!({"baseline": pod("app 1/- -/-").sizes(), "nextPod": pod("app 1/- -/-; proxy 100m/- -/-").sizes()});
        let explanation = explain(status);
        let said = Brief(&explanation).to_string();
        assert!(said.contains("proxy") && !said.contains('→'), "{said}");
    }

    #[test]
    fn the_table_of_a_paused_workload_has_the_size_that_its_pods_have_kept() {
        let [template, kept] = ["app 1/- -/-", "app 120m/- -/-"].map(|sizes| pod(sizes).sizes());
        let status = json!({"baseline": template, "nextPod": template, "running": kept});
        let explanation = explain(status);
        assert!(Brief(&explanation).to_string().contains("1 → 120m"));
    }

    #[test]
    fn any_workload_fits_in_thirty_lines_and_lists_only_the_settings_that_someone_set() {
        for count in [0, 1, 3, 7, 100] {
            let many = |one: &dyn Fn(usize) -> serde_json::Value| (0..count).map(one).collect::<Vec<_>>();
            let sizes = pod("app 1/- 1Gi/-").sizes()["app"];
            let containers: serde_json::Map<_, _> = (0..count).map(|n| (format!("c{n}"), json!(sizes))).collect();
            let status = json!({
                "baseline": containers, "nextPod": containers,
                "settings": {"schedule": {"value": "@hourly", "source": "namespace"}},
                "reasons": many(&|n| json!({"reason": "LimitRange", "message": format!("{n:090}")})),
                "changes": many(&|_| json!({"at": NOW, "message": "changed"})),
                "pods": {"total": count, "atTarget": 0, "offTarget": many(&|_| json!({"name": "p", "reason": "Resizing", "message": "m"}))},
            });
            let explanation = explain(status);
            let narrow = format!("{:80}", Brief(&explanation));
            assert!(
                narrow.lines().map(|line| line.chars().count().div_ceil(80).max(1)).sum::<usize>() <= MAX_LINES,
                "{narrow}"
            );
            let said = Brief(&explanation).to_string();
            assert!(said.lines().count() <= MAX_LINES, "{said}");
            assert!(said.contains("schedule=@hourly (namespace)") && !said.contains("built-in"), "{said}");
        }
    }
}
