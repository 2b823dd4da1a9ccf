//! Reads usage from Prometheus, a namespace at a time and in spans that the server accepts.

use crate::formats::promql::costs::{self, NodeCost};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::endpoint::{Endpoint, REQUEST_TIMEOUT};
use crate::formats::prometheus::{QueryError, Series, read_reply, require_one_cluster, samples};
use crate::formats::promql::{Profile, Scope, Variable, about_workload, describe_pods, scrape};
use crate::model::history::{RETENTION, Sample};
use crate::model::workload::WorkloadId;

/// The two steps that history keeps, in seconds.
const COARSE_STEP: i64 = 300;
const FINE_STEP: i64 = 60;
/// The most points in a page. It is far below the 11,000 that servers allow, because each series has this many.
const MAX_POINTS: i64 = 576;
const MIN_POINTS: i64 = 6;
/// The most values of one variable in a page of several steps. Joined and turned into samples, they take under 30 MiB.
const MAX_PAGE_VALUES: usize = 40_000;
/// The largest answer that is read. One step of 40,000 containers fits.
const MAX_ANSWER_BYTES: usize = 8 << 20;
const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(2), Duration::from_secs(5)];
/// A query for more workloads than this asks for the whole namespace.
const MAX_NAMED_WORKLOADS: usize = 20;

pub struct Prometheus {
    endpoint: Endpoint,
    /// The label and value that pick this cluster's series.
    cluster: Option<(String, String)>,
    /// How many points to ask for in each namespace whose reads have been too slow.
    reduced_points: Mutex<HashMap<String, i64>>,
    has_checked_series: AtomicBool,
    clock: fn() -> Timestamp,
}

/// Reads one namespace's samples from some time until now, a page at a time.
pub struct Pages<'a> {
    prometheus: &'a Prometheus,
    profile: &'a Profile,
    scope: Scope<'a>,
    /// The Unix second up to which samples have been returned.
    cursor: i64,
    /// The Unix second at which the last page began.
    page_start: i64,
    end: i64,
    pace: Pace,
    points: i64,
    /// The limit on `points`, which falls when the server refuses a page as too large.
    max_points: i64,
}

/// How near the present to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// Reads whole five-minute slots, once all their scrapes have arrived. A rate over less time tends to come out low.
    Settled,
    /// Reads the last ten minutes one by one, for a workload that has no usage yet.
    Eager,
}

impl Pace {
    /// Returns the time up to which there is something to read.
    pub fn horizon(self, now: Timestamp) -> Timestamp {
        let (lag, step) = if self == Self::Eager { (30, FINE_STEP) } else { (60, COARSE_STEP) };
        Timestamp::from_second((now.as_second() - lag) / step * step).unwrap_or(now)
    }

    /// Returns the step and the last point of the page after `cursor`. Fine steps lead up to a slot's edge, coarse
    /// steps cover the past, and fine steps cover what is left.
    fn next_span(self, cursor: i64, end: i64, points: i64) -> (i64, i64) {
        let past = (end - if self == Self::Eager { 600 } else { 0 }) / COARSE_STEP * COARSE_STEP;
        let (step, last) = match (cursor < past, cursor % COARSE_STEP == 0) {
            (true, true) => (COARSE_STEP, past),
            (true, false) => (FINE_STEP, (cursor / COARSE_STEP + 1) * COARSE_STEP),
            (false, _) => (FINE_STEP, end),
        };
        (step, last.min(cursor + step * points))
    }
}

impl Prometheus {
    pub fn new(endpoint: Endpoint, cluster: Option<(String, String)>) -> Self {
        Self::with_clock(endpoint, cluster, Timestamp::now)
    }

    pub fn with_clock(endpoint: Endpoint, cluster: Option<(String, String)>, clock: fn() -> Timestamp) -> Self {
        Self { endpoint, cluster, reduced_points: Mutex::default(), has_checked_series: false.into(), clock }
    }

    /// Hashes the server and the queries. The hash differs whenever the same time could give other samples.
    pub fn fingerprint(&self, profile: &Profile) -> String {
        let queries = [Variable::Cpu, Variable::Memory].map(|variable| profile.0.get(&variable));
        let identity = serde_json::to_vec(&(&self.endpoint.address, &self.cluster, queries)).unwrap_or_default();
        format!("{:08x}", crc32fast::hash(&identity))
    }

    /// Starts a read of a namespace's usage at `from`, or as far back as history goes if that is `None`.
    pub fn pages<'a>(
        &'a self,
        profile: &'a Profile,
        namespace: &'a str,
        workloads: &'a [String],
        from: Option<Timestamp>,
        pace: Pace,
    ) -> Pages<'a> {
        let workloads = if workloads.len() > MAX_NAMED_WORKLOADS { &[] } else { workloads };
        let now = (self.clock)();
        let oldest = (now.as_second() - RETENTION.as_secs()) / COARSE_STEP * COARSE_STEP;
        let cursor = from.map_or(oldest, |from| from.as_second().max(oldest) / FINE_STEP * FINE_STEP);
        let points = self.reduced_points.lock().get(namespace).copied().unwrap_or(MAX_POINTS);
        let scope = Scope { namespace, workloads, cluster: self.cluster.as_ref(), minutes: 0 };
        Pages {
            prometheus: self,
            profile,
            scope,
            cursor,
            page_start: cursor,
            end: pace.horizon(now).as_second(),
            pace,
            points,
            max_points: MAX_POINTS,
        }
    }

    /// Reads the latest value of each series.
    pub async fn latest(
        &self,
        profile: &Profile,
        variable: Variable,
        namespace: &str,
    ) -> Result<Vec<Series>, QueryError> {
        let scope = Scope { namespace, workloads: &[], cluster: self.cluster.as_ref(), minutes: 1 };
        self.query("query", &[("query", &profile.query(variable, scope))]).await
    }

    /// Reads each container's CPU in each of the last two minutes.
    pub async fn last_minutes(&self, profile: &Profile, namespace: &str) -> Result<Vec<Series>, QueryError> {
        let scope = Scope { namespace, workloads: &[], cluster: self.cluster.as_ref(), minutes: 1 };
        let now = (self.clock)().as_second();
        let [start, end, step] = [now - FINE_STEP, now, FINE_STEP].map(|number| number.to_string());
        let query = profile.query(Variable::Cpu, scope);
        self.query("query_range", &[("query", &query), ("start", &start), ("end", &end), ("step", &step)]).await
    }

    /// Runs a query about one workload, at the given time or else now.
    pub async fn query_workload(
        &self,
        id: &WorkloadId,
        query: &str,
        at: Option<Timestamp>,
    ) -> Result<Vec<Series>, QueryError> {
        let query = about_workload(query, &id.namespace, &id.workload.whole().name, self.cluster.as_ref());
        let time = at.map(|at| at.as_second().to_string());
        let mut form = vec![("query", query.as_str())];
        form.extend(time.as_deref().map(|time| ("time", time)));
        self.query("query", &form).await
    }

    /// Whether the server has containers' usage, as one that only scrapes applications has not.
    pub async fn has_usage(&self) -> Result<bool, QueryError> {
        let query = scrape::any_usage(self.cluster.as_ref());
        Ok(!self.query("query", &[("query", &query)]).await?.is_empty())
    }

    /// Reads each node's prices over the last day. There are none where OpenCost is not scraped.
    pub async fn node_costs(&self) -> Result<BTreeMap<String, NodeCost>, String> {
        let answer = self.query("query", &[("query", &costs::query(self.cluster.as_ref()))]).await;
        let answer = answer.map_err(|error| self.cannot_read(&error))?;
        Ok(costs::read(answer.iter().filter_map(|series| Some((&series.labels, series.points.last()?.1)))))
    }

    pub fn address(&self) -> &str {
        &self.endpoint.address
    }

    /// Warns of the series that the built-in queries use and the scrape drops. The first namespace with usage speaks
    /// for all, and later calls give nothing.
    pub async fn missing_series(&self, profile: &Profile, namespace: &str) -> Vec<String> {
        if !profile.is_built_in() || self.has_checked_series.load(Ordering::Relaxed) {
            return Vec::new();
        }
        let query = scrape::present_series(namespace, self.cluster.as_ref());
        // A server that fails here fails the reads of usage too, which report it.
        let answer = self.query("query", &[("query", &query)]).await.unwrap_or_default();
        let present: Vec<&str> = answer.iter().filter_map(|one| Some(one.labels.get("series")?.as_str())).collect();
        if present.is_empty() || self.has_checked_series.swap(true, Ordering::Relaxed) {
            return Vec::new();
        }
        scrape::warnings(&present)
    }

    fn cannot_read(&self, error: &QueryError) -> String {
        format!("cannot read Prometheus at {}: {error}", self.endpoint.address)
    }

    async fn query(&self, route: &str, form: &[(&str, &str)]) -> Result<Vec<Series>, QueryError> {
        // The server's timeout is shorter than snug's, so that the server gives up first and says why. No parameter
        // goes beyond Prometheus's own API, because Google's service refuses any that it does not know.
        let timeout = format!("{}s", REQUEST_TIMEOUT.as_secs() - 5);
        let form = [form, &[("timeout", &timeout)]].concat();
        let (status, body) =
            self.endpoint.request_within(MAX_ANSWER_BYTES, &format!("/api/v1/{route}"), Some(&form)).await?;
        read_reply(status, &body)
    }
}

impl Pages<'_> {
    /// Reads the next page, and returns its samples and the time that they reach.
    pub async fn next(&mut self) -> Result<Option<(Vec<Sample>, Timestamp)>, String> {
        self.next_within(&[]).await
    }

    /// Like [`Self::next`], for a command, which has no later round. A server that is slow or busy is asked again.
    pub async fn next_or_retry(&mut self) -> Result<Option<(Vec<Sample>, Timestamp)>, String> {
        self.next_within(&RETRY_PAUSES).await
    }

    async fn next_within(&mut self, pauses: &[Duration]) -> Result<Option<(Vec<Sample>, Timestamp)>, String> {
        let mut pauses = pauses.iter();
        while self.cursor < self.end {
            let (step, until) = self.pace.next_span(self.cursor, self.end, self.points);
            match self.read(step, until).await {
                Ok(samples) => {
                    if until - self.cursor == step * self.points {
                        self.set_page_size((self.points + self.points / 4).min(self.max_points));
                    }
                    (self.page_start, self.cursor) = (self.cursor, until);
                    return Ok(Some((samples, Timestamp::from_second(until).unwrap_or_default())));
                }
                Err(QueryError::TooMuch(_)) if until - self.cursor > step => {
                    self.max_points = (until - self.cursor) / step / 2;
                    self.points = self.max_points;
                }
                Err(error) => {
                    if matches!(error, QueryError::Slow(_)) {
                        self.set_page_size((self.points / 2).max(MIN_POINTS));
                    }
                    match (&error, pauses.next()) {
                        (QueryError::Slow(_), Some(_)) => self.max_points = self.points,
                        (QueryError::Busy(_), Some(&pause)) => tokio::time::sleep(pause).await,
                        _ => return Err(self.prometheus.cannot_read(&error)),
                    }
                }
            }
        }
        Ok(None)
    }

    /// Reads these labels of each Pod in the last page. There are none where kube-state-metrics is not scraped.
    pub async fn describe_pods(&self, labels: &[String]) -> Result<Vec<Series>, String> {
        if labels.is_empty() {
            return Ok(Vec::new());
        }
        let seconds = self.cursor - self.page_start + COARSE_STEP;
        let query = describe_pods(self.scope.namespace, self.scope.cluster, labels, seconds);
        let answer = self.prometheus.query("query", &[("query", &query), ("time", &self.cursor.to_string())]).await;
        answer.map_err(|error| self.prometheus.cannot_read(&error))
    }

    /// Sets the size of the next page, and remembers it for the namespace's next read. Pages shrink when the server is
    /// slow, and grow with each full one that it answers.
    fn set_page_size(&mut self, points: i64) {
        self.points = points;
        let mut reduced_points = self.prometheus.reduced_points.lock();
        if points < MAX_POINTS {
            reduced_points.insert(self.scope.namespace.into(), points.max(MIN_POINTS));
        } else {
            reduced_points.remove(self.scope.namespace);
        }
    }

    async fn read(&self, step: i64, until: i64) -> Result<Vec<Sample>, QueryError> {
        let [start, end, seconds] = [self.cursor + step, until, step].map(|number| number.to_string());
        let mut answers = Vec::new();
        for variable in self.profile.of_containers().collect::<Vec<_>>() {
            // A namespace that reports no heap has no JVM, so the other JVM queries are skipped.
            if variable.is_of_jvm()
                && answers
                    .last()
                    .is_some_and(|(last, answer): &(_, Vec<_>)| *last == Variable::HeapUsed && answer.is_empty())
            {
                break;
            }
            let query = self.profile.query(variable, Scope { minutes: step / 60, ..self.scope });
            let form = [("query", query.as_str()), ("start", &start), ("end", &end), ("step", &seconds)];
            let mut answer = self.prometheus.query("query_range", &form).await?;
            let values: usize = answer.iter().map(|series| series.points.len()).sum();
            if values > MAX_PAGE_VALUES && until - self.cursor > step {
                return Err(QueryError::TooMuch(format!(
                    "its answer has {values} values, which is too many for one query"
                )));
            }
            if self.scope.cluster.is_none() {
                require_one_cluster(&answer)?;
            }
            answer.iter_mut().for_each(|series| series.points.retain(|(at, _)| (self.cursor + 1..=until).contains(at)));
            answers.push((variable, answer));
            // The other variables are of no use for a page that has neither CPU nor memory.
            if variable == Variable::Memory && answers.iter().all(|(_, answer)| answer.is_empty()) {
                break;
            }
        }
        samples(answers, SignedDuration::from_secs(step))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    #[tokio::test]
    async fn pages_that_a_slow_spell_has_shrunk_grow_back() {
        let empty = async || r#"{"status": "success", "data": {"resultType": "matrix", "result": []}}"#;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::new(&format!("http://{}", listener.local_addr().unwrap()), Default::default());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(empty)).into_future());
        let prometheus = Prometheus::new(endpoint.unwrap(), None);
        prometheus.reduced_points.lock().insert("shop".into(), MIN_POINTS);

        let mut pages = prometheus.pages(&crate::formats::promql::BUILT_IN, "shop", &[], None, Pace::Settled);
        let mut count = 0;
        while pages.next().await.unwrap().is_some() {
            count += 1;
        }
        assert!((20..40).contains(&count) && prometheus.reduced_points.lock().is_empty(), "{count} pages");
    }

    #[tokio::test]
    async fn a_command_asks_a_slow_server_again_for_less() {
        let slow = async |axum::Form(form): axum::Form<HashMap<String, String>>| {
            let [start, end] = ["start", "end"].map(|name| form[name].parse::<i64>().unwrap());
            if end - start > 25 * 3600 {
                return r#"{"status": "error", "error": "query timed out"}"#;
            }
            r#"{"status": "success", "data": {"result": []}}"#
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::new(&format!("http://{}", listener.local_addr().unwrap()), Default::default());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(slow)).into_future());
        let prometheus = Prometheus::new(endpoint.unwrap(), None);
        let mut pages = prometheus.pages(&crate::formats::promql::BUILT_IN, "shop", &[], None, Pace::Settled);
        assert!(pages.next_or_retry().await.unwrap().is_some());
        assert_eq!(pages.points, MAX_POINTS / 2);
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn spans_cover_the_time_once_in_whole_steps(from in 0..30_000_i64, until in 30_000..30_100_i64, points in 1..600_i64) {
            let mut cursor = from * FINE_STEP;
            let end = until * FINE_STEP;
            while cursor < end {
                let (step, next) = [Pace::Eager, Pace::Settled][from as usize % 2].next_span(cursor, end, points);
                prop_assert!(next > cursor && next <= end && next % step == 0 && cursor % step == 0 && next - cursor <= step * points);
                cursor = next;
            }
        }
    }

    #[tokio::test]
    async fn a_wide_namespace_is_read_in_pages_of_bounded_size() {
        const SERIES: usize = 300;
        let wide = async |axum::Form(form): axum::Form<HashMap<String, String>>| {
            let [start, end, step] = ["start", "end", "step"].map(|name| form[name].parse::<usize>().unwrap());
            let values: Vec<_> = (start..=end).step_by(step).map(|at| format!(r#"[{at},"1"]"#)).collect();
            let series =
                |pod| format!(r#"{{"metric":{{"pod":"p{pod}","container":"app"}},"values":[{}]}}"#, values.join(","));
            let count = if form["query"].contains("cluster_name") { SERIES } else { 0 };
            format!(
                r#"{{"status":"success","data":{{"result":[{}]}}}}"#,
                Vec::from_iter((0..count).map(series)).join(",")
            )
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::new(&format!("http://{}", listener.local_addr().unwrap()), Default::default());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(wide)).into_future());
        let prometheus = Prometheus::with_clock(endpoint.unwrap(), None, || Timestamp::from_second(86_460).unwrap());

        let mut pages = prometheus.pages(
            &crate::formats::promql::BUILT_IN,
            "shop",
            &[],
            Some(Timestamp::UNIX_EPOCH),
            Pace::Settled,
        );
        let mut sizes = Vec::new();
        while let Some((samples, _)) = pages.next().await.unwrap() {
            sizes.push(samples.len());
        }
        assert!(sizes.iter().all(|&size| size <= MAX_PAGE_VALUES), "{sizes:?}");
        assert_eq!(sizes.iter().sum::<usize>(), SERIES * 288);
    }
}
