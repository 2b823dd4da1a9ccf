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
const HINT: &str = "--verbose adds the arithmetic, every Pod and change, and the default settings.";

#[derive(Serialize)]
#[serde(transparent)]
pub struct Brief<'a>(pub &'a Explanation);

impl Brief<'_> {
    fn rows(&self) -> Vec<Vec<String>> {
        let shown = self.0.containers.iter().take(MAX_CONTAINERS).map(|container| {
            let [before, after, recommended] =
                [container.baseline.or(container.next_pod), container.next_pod, container.recommended]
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
        let set = all.settings.iter().filter(|setting| setting.source != "built-in");
        let set = set.map(|setting| format!("{}={} ({})", setting.key, setting.value, setting.source));
        let sections: [Section; 4] = [
            ("Why".into(), why),
            ("Pods".into(), pods.collect()),
            ("Latest".into(), history.take(3).collect()),
            ("Settings".into(), set.collect()),
        ];
        let readable = |line: &String| text::with_times(line, |at| text::time(at) + " UTC");
        let filled = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        filled.map(|(title, lines)| (title, lines.iter().map(readable).collect())).collect()
    }
}

impl fmt::Display for Brief<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write_answer(f)?;
        let rows = self.rows();
        // The name, the table's header, the hint and three empty lines take six.
        let room = MAX_LINES.saturating_sub(6 + self.0.summary.len() + rows.len());
        text::table(f, &[&["CONTAINER"][..], &text::FIELD_HEADINGS, &["RECOMMENDED"]].concat(), rows)?;
        writeln!(f, "{}\n{HINT}", text::notes(shortened(self.sections(), room)))
    }
}

/// Cuts the longest sections until all fit in `room` lines, each with its heading and an empty line.
fn shortened(sections: Vec<Section>, room: usize) -> impl Iterator<Item = Section> {
    let height = |most: usize| sections.iter().map(|(_, lines)| 2 + lines.len().min(most)).sum::<usize>();
    let most = (1..=room).rfind(|&most| height(most) <= room).unwrap_or(1);
    sections.into_iter().map(move |(title, mut lines)| {
        let title = if lines.len() > most { format!("{title} ({most} of {})", lines.len()) } else { title };
        lines.truncate(most);
        (title, lines)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{NOW, pod};
    use crate::tools::views::summary::Reader;

    #[test]
    fn an_injected_sidecar_is_not_shown_as_if_snug_had_added_its_requests() {
        let status =
            json!({"baseline": pod("app 1/- -/-").sizes(), "nextPod": pod("app 1/- -/-; proxy 100m/- -/-").sizes()});
        let sizing =
            json!({"metadata": {}, "spec": {"targetRef": {"kind": "Deployment", "name": "web"}}, "status": status});
        let explanation =
            Explanation::new(serde_json::from_value(sizing).unwrap(), &Default::default(), Reader::Terminal, NOW);
        let said = Brief(&explanation).to_string();
        assert!(said.contains("proxy") && !said.contains('→'), "{said}");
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
                "reasons": many(&|n| json!({"reason": "LimitRange", "message": n.to_string()})),
                "changes": many(&|_| json!({"at": NOW, "message": "changed"})),
                "pods": {"total": count, "atTarget": 0, "offTarget": many(&|_| json!({"name": "p", "reason": "Resizing", "message": "m"}))},
            });
            let sizing =
                json!({"metadata": {}, "spec": {"targetRef": {"kind": "Deployment", "name": "web"}}, "status": status});
            let explanation =
                Explanation::new(serde_json::from_value(sizing).unwrap(), &Default::default(), Reader::Terminal, NOW);
            let said = Brief(&explanation).to_string();
            assert!(said.lines().count() <= MAX_LINES, "{said}");
            assert!(said.contains("schedule=@hourly (namespace)") && !said.contains("built-in"), "{said}");
        }
    }
}
