//! Which `autoscaling.knative.dev/` annotations Knative would refuse. Values are read as Go reads them.

use std::ops::RangeInclusive;

use super::config::{Config, HPA, KPA, shortened, value};
use crate::formats::kubernetes::knative::PREFIX;
use crate::model::selector::Labels;

/// Checks an annotation's value. The error says how to write a valid one.
type Check = fn(&str, &Context<'_>) -> Result<(), String>;

/// Lists each key, whether it has a camelCase alias, and its check.
const CHECKS: [(&str, bool, Check); 15] = [
    ("class", false, class),
    ("min-scale", true, min_scale),
    ("max-scale", true, max_scale),
    ("activation-scale", false, activation_scale),
    ("initial-scale", true, initial_scale),
    ("metric", false, metric),
    ("metric-aggregation-algorithm", true, algorithm),
    ("target", false, |text, _| number(text, 0.01..=f64::INFINITY, "of at least 0.01")),
    ("target-utilization-percentage", true, |text, _| number(text, 1.0..=100.0, "from 1 to 100")),
    ("panic-window-percentage", true, |text, _| number(text, 1.0..=100.0, "from 1 to 100")),
    ("panic-threshold-percentage", true, |text, _| number(text, 110.0..=1000.0, "from 110 to 1000")),
    ("target-burst-capacity", true, |text, _| {
        number(text, -1.0..=-1.0, "").or_else(|_| number(text, 0.0..=f64::INFINITY, "of 0 or more, or -1 for no end"))
    }),
    ("window", false, |text, _| whole_seconds(text, 6)),
    ("scale-down-delay", true, |text, _| whole_seconds(text, 0)),
    ("scale-to-zero-pod-retention-period", true, |text, _| {
        ensure(nanoseconds(text).is_some_and(|length| (0.0..=HOUR).contains(&length)), "write a duration from 0s to 1h")
    }),
];

const HOUR: f64 = 3600e9;

struct Context<'a> {
    annotations: &'a Labels,
    config: &'a Config,
}

/// Returns a problem for each key that is to blame, under the spelling that was found.
pub fn problems(annotations: &Labels, config: &Config) -> Vec<String> {
    let context = Context { annotations, config };
    let each = CHECKS.iter().filter_map(|&(name, has_alias, check)| {
        let (key, text) = context.find(name, has_alias)?;
        Some(format!("{key} is {:?}; {}", shortened(text), check(text, &context).err()?))
    });
    each.collect()
}

/// Warns of unknown keys, which Knative ignores in silence.
pub fn unknown_keys(annotations: &Labels) -> impl Iterator<Item = String> {
    annotations.keys().filter_map(|key| {
        let key = shortened(key);
        let name = key.strip_prefix(PREFIX)?;
        let is_known = CHECKS.iter().any(|&(known, has_alias, _)| known == name || (has_alias && alias(known) == name));
        let nearest = CHECKS.iter().map(|(known, ..)| known).min_by_key(|known| strsim::levenshtein(known, name))?;
        (!is_known).then(|| format!("{key} is unknown to Knative and has no effect; the nearest key is {nearest}"))
    })
}

impl Context<'_> {
    /// Finds an annotation. The dashed key wins whenever it is there, and its alias is then not even checked.
    fn find(&self, name: &str, has_alias: bool) -> Option<(&String, &String)> {
        let spelled = |name: &str| self.annotations.iter().find(|(key, _)| key.strip_prefix(PREFIX) == Some(name));
        match spelled(name) {
            None if has_alias => spelled(&alias(name)),
            found => found,
        }
    }

    /// Returns the least and the most replicas. A value that is missing or unreadable is no bound.
    fn bounds(&self) -> (i32, i32) {
        let bound = |name| self.find(name, true).and_then(|(_, text)| count(text).ok()).unwrap_or(0);
        (bound("min-scale"), Some(bound("max-scale")).filter(|&most| most > 0).unwrap_or(i32::MAX))
    }
}

fn alias(name: &str) -> String {
    let capitalised =
        |word: &str| word.get(..1).unwrap_or_default().to_ascii_uppercase() + word.get(1..).unwrap_or_default();
    name.split('-').enumerate().map(|(index, word)| if index == 0 { word.into() } else { capitalised(word) }).collect()
}

fn ensure(holds: bool, fix: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fix.into()) }
}

fn class(text: &str, _: &Context<'_>) -> Result<(), String> {
    ensure(!text.ends_with(".knative.dev") || [KPA, HPA].contains(&text), format!("write {KPA} or {HPA}"))
}

fn count(text: &str) -> Result<i32, String> {
    text.parse().ok().filter(|&count| count >= 0).ok_or_else(|| format!("write a whole number from 0 to {}", i32::MAX))
}

fn min_scale(text: &str, context: &Context<'_>) -> Result<(), String> {
    let (_, most) = context.bounds();
    ensure(count(text)? <= most, format!("write at most the upper bound of {most}"))
}

fn max_scale(text: &str, context: &Context<'_>) -> Result<(), String> {
    let written = count(text)?;
    let (least, most) = context.bounds();
    let limit = context.config.max_scale_limit;
    ensure(least <= most, format!("write at least the lower bound of {least}"))?;
    ensure(limit == 0 || (1..=limit).contains(&written), format!("write from 1 to the cluster's limit of {limit}"))
}

fn activation_scale(text: &str, context: &Context<'_>) -> Result<(), String> {
    let (least, most) = context.bounds();
    let is_within = count(text).is_ok_and(|count| (least.max(2)..=most).contains(&count));
    ensure(is_within, "write a whole number of 2 or more, within the bounds on the scale")
}

fn initial_scale(text: &str, context: &Context<'_>) -> Result<(), String> {
    let least = i64::from(!context.config.allows_zero_initial_scale);
    let fix = if least == 0 { "0 or more" } else { "1 or more; 0 needs allow-zero-initial-scale in config-autoscaler" };
    ensure(text.parse().is_ok_and(|count: i64| count >= least), format!("write a whole number of {fix}"))
}

fn metric(text: &str, context: &Context<'_>) -> Result<(), String> {
    match context.config.class(context.annotations) {
        KPA => {
            ensure(["concurrency", "rps"].contains(&text), "write concurrency or rps, which are all that the KPA knows")
        }
        HPA => ensure(!text.is_empty(), "write cpu, memory or the name of a custom one"),
        _ => Ok(()),
    }
}

fn algorithm(text: &str, context: &Context<'_>) -> Result<(), String> {
    let is_known = ["", "linear", "weighted-exponential", "weightedExponential"].contains(&text);
    ensure(is_known || value(context.annotations, "class") != Some(KPA), "write linear or weighted-exponential")
}

/// Checks a number's range as Knative does: `NaN` passes, and digits that overflow do not.
fn number(text: &str, range: RangeInclusive<f64>, words: &str) -> Result<(), String> {
    let read =
        text.parse::<f64>().ok().filter(|number| number.is_finite() || !text.contains(|c: char| c.is_ascii_digit()));
    ensure(read.is_some_and(|number| number.is_nan() || range.contains(&number)), format!("write a number {words}"))
}

fn whole_seconds(text: &str, least: u32) -> Result<(), String> {
    let is_allowed = |length: f64| (f64::from(least) * 1e9..=HOUR).contains(&length) && length % 1e9 == 0.0;
    ensure(nanoseconds(text).is_some_and(is_allowed), format!("write a duration from {least}s to 1h, in whole seconds"))
}

/// Parses a Go duration. This is stricter than snug's own durations: no days, spaces or ISO 8601.
fn nanoseconds(text: &str) -> Option<f64> {
    let is_digit = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    let mut sum = None;
    if rest == "0" {
        return Some(0.0);
    }
    while !rest.is_empty() {
        let (amount, after) = rest.split_at(rest.find(|c| !is_digit(c))?);
        let (unit, after) = after.split_at(after.find(is_digit).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => HOUR,
            _ => return None,
        };
        (rest, sum) = (after, Some(sum.unwrap_or(0.0) + (amount.parse::<f64>().ok()? * unit).round()));
    }
    sum.map(|sum| if text.starts_with('-') { -sum } else { sum })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the keys to blame among annotations written as `key=value key=value`.
    fn blamed(written: &str, data: &str) -> String {
        let pairs = written.split(' ').filter_map(|pair| pair.split_once('='));
        let annotations = pairs.map(|(key, value)| (format!("{PREFIX}{key}"), value.into())).collect();
        let problems = problems(&annotations, &Config::read(&format!(r#"{{"data": {{{data}}}}}"#)).unwrap());
        problems.iter().map(|problem| problem[PREFIX.len()..].split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_mistake_is_blamed_on_the_key_as_it_is_spelled() {
        let cases = [
            ("minScale=+1 maxScale=0 targetBurstCapacity=-1.0 target=NaN window=0.5m scaleDownDelay=-0", "", ""),
            ("minScale=3 max-scale=2", "", "minScale max-scale"),
            ("min-scale=1 minScale=x", "", ""),
            ("min-scale= minScale=1", "", "min-scale"),
            ("activation-scale=1 activationScale=x", "", "activation-scale"),
            ("target=1e999 window=1d scale-down-delay=1500ms", "", "target window scale-down-delay"),
            ("window=60 scaleToZeroPodRetentionPeriod=1.5s", "", "window"),
            ("maxScale=0 initialScale=0", r#""max-scale-limit": "5""#, "maxScale initialScale"),
            ("initial-scale=0", r#""allow-zero-initial-scale": "TRUE""#, ""),
            ("metric=memory metricAggregationAlgorithm=x", "", "metric"),
            ("metric=memory", r#""pod-autoscaler-class": "hpa.autoscaling.knative.dev""#, ""),
        ];
        for (written, data, expected) in cases {
            assert_eq!(blamed(written, data), expected, "{written}");
        }
    }
}
