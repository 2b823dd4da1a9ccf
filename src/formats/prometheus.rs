//! Answers of Prometheus and of servers like it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use strum::VariantArray;

use super::kubernetes::Text;
use super::promql::{CLUSTER_LABELS, Variable};
use crate::model::history::{JvmSample, Sample};
use crate::model::usage::{MemoryParts, STARTUP};

/// The statuses of a query that is valid and that the server will not run, which is nearly always for its size.
const REFUSED: [u16; 2] = [413, 422];
const RATE_LIMITED: u16 = 429;
const UNAVAILABLE: [u16; 2] = [502, 503];
/// The phrases in which servers say, under another status, that a query asks for too much at once.
const TOO_MUCH: [&str; 12] = [
    "exceeded maximum resolution",
    "exceeded the maximum",
    "too many samples",
    "too many points",
    "maximum number of",
    "exceeds the limit",
    "larger than",
    "too large",
    "resourceexhausted",
    "maxsamplesperquery",
    "maxpointspertimeseries",
    "limit exceeded",
];

const MAX_ERROR_LENGTH: usize = 300;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum QueryError {
    /// The query exceeded a limit of the server's. A shorter span may work.
    #[error("{0}")]
    TooMuch(String),
    /// The query timed out. A shorter span may work, but the server could also be stuck.
    #[error("{0}")]
    Slow(String),
    /// The server cannot answer just now. The same query may work later.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Failed(String),
}

#[derive(Debug, Default, PartialEq)]
pub struct Series {
    pub labels: BTreeMap<String, String>,
    /// Each point's time in Unix seconds, and its value, which is always finite.
    pub points: Vec<(i64, f64)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    status: String,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default)]
    is_partial: bool,
    #[serde(borrow)]
    data: Option<Data<'a>>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: Vec<Entry<'a>>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    metric: BTreeMap<String, String>,
    #[serde(borrow, default)]
    values: Vec<(f64, Text<'a>)>,
    value: Option<(f64, Text<'a>)>,
}

/// Reads the reply to a query. A partial answer is an error, because what it lacks would never be asked for again.
pub fn read_reply(status: u16, body: &[u8]) -> Result<Vec<Series>, QueryError> {
    if matches!(status, 408 | 504) {
        return Err(QueryError::Slow(format!("it answered {status}, because the query took too long")));
    }
    let Ok(reply) = serde_json::from_slice::<Reply<'_>>(body) else {
        return Err(unreadable(status, body));
    };
    // Warnings that start like this are the engine's remarks on the query, and do not mean that data is missing.
    let warning = reply.warnings.iter().find(|warning| !warning.starts_with("PromQL "));
    let data = match (reply.data, warning) {
        (Some(data), None) if reply.status == "success" && !reply.is_partial => data,
        (Some(_), _) if reply.status == "success" => {
            return Err(QueryError::Failed(format!(
                "its answer is partial: {:.200}",
                warning.map_or("a part of it is down", String::as_str)
            )));
        }
        _ => return Err(reply.error.map_or_else(|| unreadable(status, body), |error| refusal(status, &error))),
    };
    let each = data.result.into_iter().map(|Entry { metric, values, value }| {
        let points =
            values.into_iter().chain(value).filter_map(|(at, text)| Some((at.round() as i64, text.0.parse().ok()?)));
        Series { labels: metric, points: points.filter(|(_, value): &(i64, f64)| value.is_finite()).collect() }
    });
    Ok(each.collect())
}

/// Explains a reply that is not in Prometheus's form, such as a gateway's page or a cloud's own error.
fn unreadable(status: u16, body: &[u8]) -> QueryError {
    let text = String::from_utf8_lossy(&body[..body.len().min(4 * MAX_ERROR_LENGTH)]);
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match status {
        401 if text.contains("no org id") => {
            QueryError::Failed("it answered 401, and wants a tenant; send that in the header X-Scope-OrgID".into())
        }
        403 if text.contains("services/proxy") => QueryError::Failed(
            "you may not get services/proxy there; ask for that right, or forward its port and give its URL".into(),
        ),
        // A refusal of credentials may repeat them.
        401 => QueryError::Failed("it answered 401; check the credentials".into()),
        403 => {
            QueryError::Failed(format!("it answered 403; check the credentials. It said: {text:.MAX_ERROR_LENGTH$}"))
        }
        ..=399 | 404 => QueryError::Failed(format!(
            "it answered {status} with no result of a query; check the URL. It said: {text:.MAX_ERROR_LENGTH$}"
        )),
        _ => refusal(status, &text),
    }
}

fn refusal(status: u16, reason: &str) -> QueryError {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| reason.to_lowercase().contains(phrase));
    // VictoriaMetrics repeats the query before it gives the cause, so a long reason loses its middle.
    let end = &reason[reason.ceil_char_boundary(reason.len().saturating_sub(MAX_ERROR_LENGTH))..];
    let start =
        if end == reason { String::new() } else { format!("{:.100} ... ", &reason[..reason.len() - end.len()]) };
    let error = format!("it answered {status}: {start}{end}");
    match (says(&TOO_MUCH), says(&["timed out", "timeout", "deadline exceeded"])) {
        _ if status == RATE_LIMITED || says(&["rate limit"]) => QueryError::Busy(error),
        (false, true) => QueryError::Slow(error),
        (false, false) if UNAVAILABLE.contains(&status) => QueryError::Busy(error),
        (false, false) if !REFUSED.contains(&status) => QueryError::Failed(error),
        _ => QueryError::TooMuch(error),
    }
}

/// Refuses an answer that mixes clusters, in which staging would be taken for production.
pub fn require_one_cluster(answer: &[Series]) -> Result<(), QueryError> {
    CLUSTER_LABELS.iter().try_for_each(|&label| {
        let names: BTreeSet<&String> = answer.iter().filter_map(|series| series.labels.get(label)).collect();
        match Vec::from_iter(names)[..] {
            [one, other, ..] => Err(QueryError::Failed(format!(
                "it holds this namespace of several clusters, such as {one:.100} and {other:.100}; pick this one with \
                 --prometheus-cluster-label {label}=NAME, or the chart's prometheus.clusterLabel"
            ))),
            _ => Ok(()),
        }
    })
}

/// Joins each variable's answer by Pod, container and time. The samples come in order of time.
pub fn samples(answers: Vec<(Variable, Vec<Series>)>, step: SignedDuration) -> Result<Vec<Sample>, QueryError> {
    type Values = [Option<f64>; Variable::VARIANTS.len()];
    let mut joined: BTreeMap<(Arc<str>, Arc<str>), BTreeMap<i64, Values>> = BTreeMap::new();
    for (variable, mut answer) in answers {
        if variable.is_of_jvm() {
            answer.retain_mut(|series| name_container(series, joined.keys()));
        }
        let is_named = |series: &Series| ["pod", "container"].iter().all(|&label| series.labels.contains_key(label));
        if !answer.is_empty() && !answer.iter().any(is_named) {
            return Err(QueryError::Failed(format!("{variable} gives no pod and container labels; change that query")));
        }
        for Series { labels, points } in answer.into_iter().filter(is_named) {
            let values =
                joined.entry((labels["pod"].as_str().into(), labels["container"].as_str().into())).or_default();
            for (at, value) in points {
                let known = &mut values.entry(at).or_default()[variable as usize];
                *known = Some(known.map_or(value, |known| known.max(value)));
            }
        }
    }
    let each = joined.into_iter().flat_map(|((pod, container), values)| {
        values.into_iter().filter_map(move |(at, values)| {
            let value = |variable: Variable| values[variable as usize];
            let end = Timestamp::from_second(at).ok()?;
            // Kruize takes the larger swing, of the working set or of the RSS.
            let by_rss = || Some(value(Variable::Memory)? - (value(Variable::RssPeak)? - value(Variable::RssLow)?));
            let by_difference = || Some(value(Variable::Memory)? - value(Variable::HeapCommitted)?);
            Some(Sample {
                pod: pod.clone(),
                container: container.clone(),
                end,
                length: step,
                // A series that is too young for a rate can be ahead of its start time.
                is_startup: value(Variable::Started).map_or(value(Variable::Cpu).is_none(), |started| {
                    at as f64 - started < (step + STARTUP).as_secs_f64()
                }),
                is_run: false,
                cpu: value(Variable::Cpu),
                cpu_peak: value(Variable::CpuPeak),
                throttle: value(Variable::Throttle),
                memory: value(Variable::Memory),
                memory_low: value(Variable::MemoryLow).into_iter().chain(by_rss()).reduce(f64::min),
                parts: MemoryParts { rss: value(Variable::RssPeak), inactive_file: value(Variable::InactiveFile) },
                jvm: JvmSample {
                    heap_used: value(Variable::HeapUsed),
                    heap_live: value(Variable::HeapLive),
                    // Heap that is committed and untouched is in no working set, and would hide as much of the rest.
                    non_heap: by_difference().into_iter().chain(value(Variable::NonHeapCommitted)).reduce(f64::max),
                },
            })
        })
    });
    let mut samples: Vec<Sample> = each.collect();
    samples.sort_by_key(|sample| sample.end);
    Ok(samples)
}

/// Adds the `container` label that a scrape of an application may lack, which is possible only in a Pod with one
/// container. Returns whether the series has the label now.
fn name_container<'a>(series: &mut Series, known: impl Iterator<Item = &'a (Arc<str>, Arc<str>)>) -> bool {
    let Some(pod) = series.labels.get("pod") else { return false };
    if series.labels.contains_key("container") {
        return true;
    }
    let containers: Vec<_> = known.filter(|(other, _)| **other == **pod).collect();
    let [(_, only)] = containers[..] else { return false };
    series.labels.insert("container".into(), only.to_string());
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_refusal_for_size_asks_for_a_shorter_span() {
        let error = |text: &str| format!(r#"{{"status": "error", "error": "{text}"}}"#);
        for (status, body) in [
            (422, error("not enough memory for processing 9 data points")),
            (422, error("the number of matching timeseries exceeds 300000")),
            (422, error("limit 1000 violated (got 1001)")),
            (422, error("the query exceeded the aggregated chunks size limit")),
            (500, error("rpc error: code = ResourceExhausted desc = exceeded series limit")),
            (413, "<html>Request Entity Too Large</html>".into()),
            (500, "received message larger than max".into()),
        ] {
            assert!(matches!(read_reply(status, body.as_bytes()), Err(QueryError::TooMuch(_))), "{body}");
        }
    }

    #[test]
    fn a_rate_limit_or_an_outage_is_no_refusal_for_size() {
        for (status, body) in [(429, "API rate limit exceeded"), (400, "Rate limit exceeded"), (503, "starting")] {
            assert!(matches!(read_reply(status, body.as_bytes()), Err(QueryError::Busy(_))), "{body}");
        }
    }

    #[test]
    fn an_error_in_another_form_is_shown_unless_it_may_repeat_credentials() {
        let shown = |status, body: &str| read_reply(status, body.as_bytes()).unwrap_err().to_string();
        let of_google = "{\n  \"error\": {\n    \"code\": 400,\n    \"message\": \"Unknown name\"\n  }\n}";
        assert_eq!(
            shown(400, of_google),
            r#"it answered 400: { "error": { "code": 400, "message": "Unknown name" } }"#
        );
        assert!(
            shown(403, r#"{"status": "Failure", "message": "cannot get services/proxy"}"#).contains("services/proxy")
        );
        assert!(shown(404, "no such workspace").ends_with("no such workspace"));
        assert!(shown(401, "no org id").contains("X-Scope-OrgID"));
        let long = format!(r#"{{"status": "error", "error": "{} raise the flag"}}"#, "é".repeat(900));
        assert!(shown(422, &long).ends_with("raise the flag"));
        assert!(!shown(401, "bad token sesame").contains("sesame"));
        assert!(shown(502, &"x".repeat(1 << 20)).len() < 2 * MAX_ERROR_LENGTH);
    }

    fn answer(values: &str) -> Vec<Series> {
        let body = format!(
            r#"{{"status":"success","data":{{"result":[{{"metric":{{"pod":"p","container":"app"}},"values":{values}}}]}}}}"#
        );
        read_reply(200, body.as_bytes()).unwrap()
    }

    #[test]
    fn what_is_partial_or_no_answer_is_a_failure_and_a_limit_asks_for_less() {
        let cases = [
            (200, r#"{"status":"success","warnings":["a store is down"],"data":{"result":[]}}"#, false),
            (200, r#"{"status":"success","isPartial":true,"data":{"result":[]}}"#, false),
            (200, r#"{"status":"success"}"#, false),
            (200, r#"{"status":"success","data":{"result":[{"met"#, false),
            (200, "", false),
            (502, "<html>", false),
            (400, r#"{"status":"error","error":"exceeded maximum resolution of 11,000 points"}"#, true),
        ];
        for (status, body, is_too_much) in cases {
            assert_eq!(
                matches!(read_reply(status, body.as_bytes()).unwrap_err(), QueryError::TooMuch(_)),
                is_too_much,
                "{body}"
            );
        }
    }

    #[test]
    fn non_heap_is_what_the_heap_leaves_of_memory_and_at_least_what_the_jvm_reports() {
        let answers = vec![
            (Variable::Memory, answer(r#"[[60,"900"],[120,"520"]]"#)),
            (Variable::HeapCommitted, answer(r#"[[60,"500"],[120,"500"]]"#)),
            (Variable::NonHeapCommitted, answer(r#"[[60,"100"],[120,"100"]]"#)),
        ];
        let samples = samples(answers, SignedDuration::from_mins(1)).unwrap();
        assert_eq!(samples.iter().map(|sample| sample.jvm.non_heap).collect::<Vec<_>>(), [Some(400.0), Some(100.0)]);
    }

    #[test]
    fn answers_are_joined_in_order_with_the_first_minute_set_apart() {
        let answers = vec![
            (Variable::Cpu, answer(r#"[[180,"NaN"],[120,"0.5"],[60,"2"],[240,"+Inf"]]"#)),
            (Variable::Memory, answer(r#"[[180,"100"]]"#)),
            (Variable::Started, answer(r#"[[60,"0"],[120,"0"],[180,"0"]]"#)),
        ];
        let samples = samples(answers, SignedDuration::from_mins(1)).unwrap();
        assert_eq!(
            samples.iter().map(|sample| (sample.is_startup, sample.cpu, sample.memory)).collect::<Vec<_>>(),
            [(true, Some(2.0), None), (false, Some(0.5), None), (false, None, Some(100.0))]
        );
    }
}
