//! What keeps a decrease from being tried at all: a floor, a back-off, an owner's raise, or the time of day.

use jiff::SignedDuration;

use super::analysis::Analysis;
use crate::api::guard::{BackOff, ContainerFailure, Decrease, Floor, Guard, Raise};
use crate::api::target::Target;
use crate::model::history::RETENTION;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Field, Resource, Resources};
use crate::model::time::{doubling, earliest, later_by, stored};
use crate::model::workload::WorkloadKind;

const FIRST_BACK_OFF: SignedDuration = SignedDuration::from_hours(6);
pub const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_hours(7 * 24);
/// How long after its end a back-off still makes the next one longer.
pub const STRIKE_RETENTION: SignedDuration = SignedDuration::from_hours(30 * 24);
const MAX_STRIKES_OF_A_LIMIT: u32 = 6;

pub enum DecreaseHold {
    BackingOff(String),
    AwaitingReleaseUsage(String),
    /// The settings let no decrease begin now.
    Closed(Reason),
}

impl DecreaseHold {
    pub fn reason(&self) -> Reason {
        match self {
            Self::BackingOff(why) => Code::BackingOff.because(why),
            Self::AwaitingReleaseUsage(why) => Code::AwaitingReleaseUsage.because(why),
            Self::Closed(why) => why.clone(),
        }
    }
}

pub fn find(analysis: &mut Analysis<'_>, decrease: &Decrease, approved: &Target) -> Option<DecreaseHold> {
    under_a_floor(analysis, decrease)
        .or_else(|| backing_off(analysis, decrease))
        .or_else(|| recovering(analysis, decrease))
        .or_else(|| under_a_raise(analysis, decrease, approved))
        .or_else(|| closed(analysis, decrease))
}

fn under_a_floor(analysis: &Analysis<'_>, decrease: &Decrease) -> Option<DecreaseHold> {
    let mut floors = analysis.record.floors.iter().filter(|floor| floor.is_of(&decrease.container, decrease.resource));
    let floor = floors.find(|floor| floor.bars(&decrease.from, &decrease.to))?;
    let message = format!(
        "a decrease was reverted when {}; snug goes below {} only if you run snug apply",
        floor.cause,
        floor.least()
    );
    Some(DecreaseHold::BackingOff(message))
}

fn backing_off(analysis: &mut Analysis<'_>, decrease: &Decrease) -> Option<DecreaseHold> {
    let is_no_larger = |size: &Resources| {
        decrease.lowered().any(|field| decrease.to[field].zip(size[field]).is_some_and(|(to, barred)| to <= barred))
    };
    let BackOff { size, cause, until, .. } = analysis.record.back_offs.iter().find(|back_off| {
        decrease.is_of(&back_off.container, back_off.resource)
            && analysis.now < back_off.until.0
            && is_no_larger(&back_off.size)
    })?;
    let message = format!(
        "a decrease was reverted when {cause}; {size} or less is not tried \
         again until {}, unless you run snug apply",
        until.0
    );
    analysis.recheck_at(until.0);
    Some(DecreaseHold::BackingOff(message))
}

/// Blocks new decreases during a revert. Otherwise a size just above the one that did harm would replace the revert
/// before the Pods had recovered.
fn recovering(analysis: &mut Analysis<'_>, decrease: &Decrease) -> Option<DecreaseHold> {
    if !analysis.is_recovering() || analysis.is_requested() || has_begun(analysis, decrease) {
        return None;
    }
    analysis.recheck_at(analysis.observed.recovered_at);
    Some(DecreaseHold::BackingOff("Pods are still recovering from an earlier decrease that did harm".into()))
}

/// Keeps snug's own Recommendation from undoing an owner's raise before it has seen the new release's usage.
fn under_a_raise(analysis: &mut Analysis<'_>, decrease: &Decrease, approved: &Target) -> Option<DecreaseHold> {
    let release_hold = analysis.resolved.settings.guard.release_hold;
    let recommendation = analysis.workload.recommendation_named(&approved.recommendation.name);
    let own = recommendation.filter(|recommendation| recommendation.is_own)?;
    if own.origin == approved.recommendation
        && let Some(seen_until) = own.made
    {
        analysis.record.raises.retain(|raise| raise.learned_at(release_hold).is_none_or(|time| seen_until < time));
    }
    let raise = analysis.record.raises.iter().find(|raise| raise.container == decrease.container)?;
    let undoes_raise = |&field: &Field| decrease.to[field].zip(raise.to[field]).is_some_and(|(to, raised)| to < raised);
    let field = decrease.lowered().find(undoes_raise)?;
    Some(DecreaseHold::AwaitingReleaseUsage(format!(
        "a release raised the {field} to {}, and snug first wants {release_hold:#} \
         of that release's usage (guard.release-hold)",
        field.show(raise.to[field]),
    )))
}

/// Lets no decrease begin while the settings are closed to them. A soak that has its canary already goes on.
fn closed(analysis: &Analysis<'_>, decrease: &Decrease) -> Option<DecreaseHold> {
    if has_begun(analysis, decrease) { None } else { analysis.closed().map(DecreaseHold::Closed) }
}

fn has_begun(analysis: &Analysis<'_>, decrease: &Decrease) -> bool {
    let mut on_trial = analysis.record.soak.iter().flat_map(|soak| &soak.decreases);
    analysis.observed.has_canary() && on_trial.any(|tried| decrease.is_within(tried))
}

/// Bars the size that did harm, and anything smaller, for a time that doubles with each strike.
pub fn back_off(analysis: &mut Analysis<'_>, container: &str, resource: Resource, harmful: Resources, cause: &str) {
    let now = analysis.now;
    let back_offs = &mut analysis.record.back_offs;
    let earlier = back_offs.extract_if(.., |other| other.container == container && other.resource == resource).next();
    let at = stored(now);
    // Two decreases of one resource that are reverted together are one strike.
    let strikes = earlier.as_ref().map_or(1, |earlier| earlier.strikes.saturating_add((earlier.at != at).into()));
    let mut size = earlier.filter(|earlier| now < earlier.until.0).map(|earlier| earlier.size).unwrap_or_default();
    for field in Field::ALL {
        // An unset amount bars nothing, so it gives way to any other.
        size[field] = size[field].max(harmful[field]);
    }
    let until = stored(later_by(now, doubling(FIRST_BACK_OFF, strikes).min(LONGEST_BACK_OFF)));
    back_offs.push(BackOff { container: container.into(), resource, size, cause: cause.into(), at, until, strikes });
}

/// Makes a floor of a limit whose decrease keeps being reverted. A request stays with back-offs, since it kills nothing.
pub fn give_up_on_limit(analysis: &mut Analysis<'_>, decrease: &Decrease, cause: &str) {
    let Decrease { container, resource, .. } = decrease;
    let Guard { back_offs, floors, .. } = &mut analysis.record;
    let is_last = |back_off: &BackOff| {
        decrease.is_of(&back_off.container, back_off.resource) && back_off.strikes >= MAX_STRIKES_OF_A_LIMIT
    };
    let limit = resource.limit();
    if !back_offs.iter().any(is_last) || !decrease.lowered().any(|field| field == limit) {
        return;
    }
    let earlier = floors.extract_if(.., |floor| floor.is_of(container, *resource)).next();
    let mut failed = earlier.map(|earlier| earlier.failed).unwrap_or_default();
    failed[limit] = failed[limit].max(decrease.to[limit]);
    floors.push(Floor {
        container: container.clone(),
        resource: *resource,
        failed,
        failure: ContainerFailure::Reverted,
        cause: cause.into(),
        at: stored(analysis.now),
    });
}

/// Forgets old back-offs. `snug apply` ends every back-off, and leaves its strikes.
pub fn age_back_offs(analysis: &mut Analysis<'_>) {
    let now = analysis.now;
    analysis.record.back_offs.retain(|back_off| now < later_by(back_off.until.0, STRIKE_RETENTION));
    let forgotten = analysis.record.back_offs.iter().map(|back_off| later_by(back_off.until.0, STRIKE_RETENTION)).min();
    analysis.recheck = earliest(analysis.recheck, forgotten);
    if analysis.is_applied {
        for back_off in &mut analysis.record.back_offs {
            back_off.until = back_off.until.clone().min(stored(now));
        }
    }
}

/// Records each amount that the owner has raised in the template, and when a Pod first ran with it.
pub fn follow_raises(analysis: &mut Analysis<'_>) {
    let Analysis { workload, now, .. } = *analysis;
    let release_hold = analysis.resolved.settings.guard.release_hold;
    let raises = &mut analysis.record.raises;
    let baseline = workload.baseline().sizes();
    for (name, asked) in &baseline {
        let Some(before) = workload.status().and_then(|status| status.baseline.get(name)) else { continue };
        let earlier = raises.extract_if(.., |raise| raise.container == *name).next();
        // A group's runs may differ all the time, so only one that asks more than any before it is a raise.
        let approved = if *workload.kind() == WorkloadKind::Group { Some(workload.last_approved()) } else { None };
        let is_new_high = |field: Field| {
            approved.is_none_or(|target| {
                target
                    .and_then(|one| one.approved_against.get(name))
                    .is_some_and(|most| field.exceeds(asked[field], most[field]))
            })
        };
        let rises =
            |field: Field| asked[field].is_some() && field.exceeds(asked[field], before[field]) && is_new_high(field);
        let rose_earlier = |field: Field| earlier.as_ref().is_some_and(|earlier| earlier.to[field].is_some());
        let to = Resources::from_fn(|field| if rises(field) || rose_earlier(field) { asked[field] } else { None });
        let is_running = || workload.pods().iter().any(|own| !own.outgoing && own.pod.ready);
        // At the edit itself, the old Pods may not be known as outgoing yet.
        let running = match earlier {
            Some(earlier) if !Field::ALL.into_iter().any(rises) => {
                earlier.running.or_else(|| is_running().then(|| stored(now)))
            }
            _ => None,
        };
        if !to.is_empty() {
            raises.push(Raise { container: name.clone(), to, running });
        }
    }
    raises.retain(|raise| {
        baseline.contains_key(&raise.container)
            && release_hold.is_positive()
            && raise.learned_at(release_hold).is_none_or(|time| now < later_by(time, RETENTION))
    });
    let forgotten = raises.iter().filter_map(|raise| Some(later_by(raise.learned_at(release_hold)?, RETENTION))).min();
    analysis.recheck = earliest(analysis.recheck, forgotten);
}
