//! A Sizing's record of who asked for what.
//!
//! A command writes its request and the name of its user to two objects, which can reach the index in either order. A
//! request that comes with no name is recorded without one.

use jiff::{SignedDuration, Timestamp};

use super::changes::MAX_CHANGES;
use crate::api::actions::{Action, Requester, Verb};
use crate::api::sizing::{SizingStatus, TARGET_APPROVED};
use crate::index::IndexedWorkload;
use crate::model::keep_last_of_each;
use crate::model::reason::Code;
use crate::model::time::{earlier_by, stored};
use crate::model::workload::WorkloadKind;
use crate::settings::in_effect;

/// How long after a request its user's name may come.
const NAME_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);

pub fn list(
    workload: &IndexedWorkload<'_>,
    before: &SizingStatus,
    after: &SizingStatus,
    now: Timestamp,
) -> Vec<Action> {
    let requesters = workload.status().and(workload.sizing()).map(|sizing| &sizing.requested_by);
    let mut named: Vec<Action> = (requesters.into_iter().flatten())
        .map(|(verb, Requester { user, at })| Action { at: at.clone(), verb: verb.clone(), by: Some(user.clone()) })
        .collect();
    named.sort_by_key(|action| action.at.0);
    let mut all = before.actions.clone();
    let mut is_apply_named = false;
    for action in named.iter().filter(|action| !before.actions.contains(action)) {
        let is_nameless = |last: &mut Action| {
            last.verb == action.verb && last.by.is_none() && last.at.0 >= earlier_by(now, NAME_TIMEOUT)
        };
        all.pop_if(is_nameless);
        all.push(action.clone());
        is_apply_named |= action.verb() == Some(Verb::Apply);
    }

    let is_mode = |verb: &Verb| matches!(verb, Verb::Pause | Verb::Resume | Verb::Restore);
    let last_mode = all.iter().filter_map(Action::verb).rfind(is_mode);
    let mode = |status| mode(status, workload.kind());
    let is_new_mode = !before.conditions.is_empty() && mode(before) != mode(after) && last_mode != Some(mode(after));
    let is_answered = after.answer != before.answer && !is_apply_named;
    let seen = [is_new_mode.then(|| (mode(after), None)), is_answered.then_some((Verb::Apply, None))];
    let seen = seen.into_iter().flatten().chain(switch(workload, before, after));
    all.extend(seen.map(|(verb, by)| Action { at: stored(now), verb: verb.to_string(), by }));
    if let Some(off) = workload.switched_off().filter(|off| off.restore.is_some())
        && all.iter().filter_map(Action::verb).rfind(|verb| matches!(verb, Verb::Off | Verb::Restore))
            == Some(Verb::Off)
    {
        all.push(Action { at: stored(now), verb: Verb::Restore.to_string(), by: off.by.clone() });
    }

    keep_last_of_each(&mut all, MAX_CHANGES, |action| action.verb() == Some(Verb::Apply));
    // An entry that the spec still names would be taken for a new one if it were dropped.
    named.retain(|action| !all.contains(action));
    [named, all].concat()
}

/// Names the request that leads to a status's settings.
fn mode(status: &SizingStatus, kind: &WorkloadKind) -> Verb {
    match in_effect::pause_and_restore(status, kind) {
        (_, Some(_)) => Verb::Restore,
        (true, None) => Verb::Pause,
        (false, None) => Verb::Resume,
    }
}

fn switch(
    workload: &IndexedWorkload<'_>,
    before: &SizingStatus,
    after: &SizingStatus,
) -> Option<(Verb, Option<String>)> {
    let is_off = |status: &SizingStatus| status.condition_among(TARGET_APPROVED, &[Code::SwitchedOff]).is_some();
    match (is_off(before), is_off(after)) {
        (false, true) => Some((Verb::Off, workload.switched_off().and_then(|off| off.by.clone()))),
        (true, false) if workload.is_in_enabled_namespace() => Some((Verb::On, workload.switched_on_by().cloned())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::api::actions::Requester;
    use crate::fixtures::{Cluster, annotated, merged, recommendation, switched_off, workload};
    use crate::index::{CachedObject, Kind};
    use crate::model::time::stored;

    fn web(settings: &str) -> serde_json::Value {
        annotated(workload("Deployment", "web", "app 1/- 1Gi/-"), settings)
    }

    fn started() -> Cluster {
        let mut cluster = Cluster::with([web(""), recommendation("Deployment", "web", "app 500m/- -/-")]);
        cluster.reconcile("web");
        cluster
    }

    fn sign(cluster: &mut Cluster, verb: &str, user: &str) {
        cluster.requested_by.insert(verb.into(), Requester { user: user.into(), at: stored(cluster.now) });
        let status = cluster.index.workload(&cluster.id("web")).unwrap().status().unwrap().clone();
        cluster.save("web", &status);
    }

    fn record(cluster: &mut Cluster) -> String {
        let actions = cluster.status("web").actions.into_iter();
        actions.map(|one| format!("{} {}", one.verb, one.by.unwrap_or("?".into()))).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_request_and_its_users_name_make_one_entry_in_whichever_order_they_come() {
        for is_name_first in [true, false] {
            let mut cluster = started();
            for is_name in [is_name_first, !is_name_first] {
                if is_name {
                    sign(&mut cluster, "pause", "ana");
                } else {
                    cluster.apply(web("disable-proactive-update: 'true'"));
                }
                cluster.wait("1s").reconcile("web");
            }
            assert_eq!(record(&mut cluster), "pause ana");
        }
    }

    #[test]
    fn an_edit_is_not_put_down_to_whoever_last_used_a_command() {
        let mut cluster = started();
        sign(&mut cluster, "pause", "ana");
        for settings in ["disable-proactive-update: 'true'", "", "disable-proactive-update: 'true'", "restore: 'true'"]
        {
            cluster.apply(web(settings));
            cluster.wait("1h").reconcile("web");
        }
        cluster.ask("web");
        assert_eq!(record(&mut cluster), "pause ana, resume ?, pause ?, restore ?, apply ?");
    }

    #[test]
    fn the_switch_is_recorded_with_who_set_it_and_who_ended_it() {
        let mut cluster = started();
        cluster.apply(switched_off(""));
        cluster.reconcile("web");
        cluster.apply(merged(switched_off(""), &json!({"data": {"endedBy": "bo"}}).to_string()));
        cluster.record("snug-off", CachedObject::gone(&Kind::Switch));
        assert_eq!(record(&mut cluster), "off admin, on bo");
    }

    #[test]
    fn a_restore_of_the_whole_cluster_is_recorded_once() {
        let mut cluster = started();
        for restore in ["", "true", "true"] {
            cluster.apply(switched_off(restore));
            cluster.wait("1s").reconcile("web");
        }
        assert_eq!(record(&mut cluster), "off admin, restore admin");
    }

    #[test]
    fn many_applies_push_out_neither_a_pause_nor_each_other_twice() {
        let mut cluster = started();
        sign(&mut cluster, "resume", "ana");
        for _ in 0..30 {
            sign(cluster.wait("1h"), "apply", "robot");
            cluster.reconcile("web");
        }
        assert_eq!(record(&mut cluster), format!("resume ana{}", ", apply robot".repeat(20)));
        assert!(cluster.reconcile("web").sizing.is_none());
    }
}
