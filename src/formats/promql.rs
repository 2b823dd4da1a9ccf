//! A profile's queries, and how each becomes one query for a whole namespace.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use strum::VariantArray;

use crate::model::pod_names::LONGEST_START;

/// By variable, and then by function.
pub type Queries = BTreeMap<String, BTreeMap<String, String>>;

const NAMESPACE: &str = "$NAMESPACE$";
const MINUTES: &str = "$MEASUREMENT_DURATION_IN_MIN$";
const CLUSTER: &str = "$CLUSTER$";
const OF_A_WORKLOAD: [&str; 4] = ["NAMESPACE", "WORKLOAD", "PODS", "CLUSTER"];
/// Kruize fills these in for one container at a time. snug lets them match anything, and sorts the answer out by Pod.
const NARROWING: [&str; 6] =
    ["$CONTAINER_NAME$", "$WORKLOAD$", "$WORKLOAD_TYPE$", "$POD$", "$UUID$", "$GPU_I_PROFILE$"];

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString, strum::VariantArray,
)]
pub enum Variable {
    #[strum(to_string = "cpuUsage.avg")]
    Cpu,
    #[strum(to_string = "cpuUsage.max")]
    CpuPeak,
    #[strum(to_string = "cpuThrottle.max")]
    Throttle,
    #[strum(to_string = "memoryUsage.max")]
    Memory,
    #[strum(to_string = "memoryUsage.min")]
    MemoryLow,
    #[strum(to_string = "memoryRSS.max")]
    RssPeak,
    #[strum(to_string = "memoryRSS.min")]
    RssLow,
    #[strum(to_string = "containerStartTime.min")]
    Started,
    #[strum(to_string = "jvmHeapUsed.max")]
    HeapUsed,
    #[strum(to_string = "jvmHeapCommitted.max")]
    HeapCommitted,
    #[strum(to_string = "jvmHeapLive.max")]
    HeapLive,
    #[strum(to_string = "jvmNonHeapCommitted.max")]
    NonHeapCommitted,
    #[strum(to_string = "nodeCpuPressure.avg")]
    NodePressure,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Profile(pub BTreeMap<Variable, String>);

/// For a standard scrape of kubelets. Where a scrape is slower than a step, the latest samples stand in.
pub static BUILT_IN: LazyLock<Profile> = LazyLock::new(|| {
    let of = |metric: &str| format!(r#"container_{metric}{{namespace="{NAMESPACE}",container!="",container!="POD"}}"#);
    let cpu = of("cpu_usage_seconds_total");
    let memory = of("memory_working_set_bytes");
    let per_pod = [
        (Variable::Cpu, format!("rate({cpu}[{MINUTES}m]) or (irate({cpu}[11m]) and {cpu})")),
        (Variable::CpuPeak, format!("max_over_time(irate({cpu}[3m])[{MINUTES}m:1m])")),
        (Variable::Throttle, format!("rate({}[5m])", of("cpu_cfs_throttled_seconds_total"))),
        (Variable::Memory, format!("max_over_time({memory}[{MINUTES}m]) or {memory}")),
        (Variable::MemoryLow, format!("min_over_time({memory}[{MINUTES}m])")),
    ];
    let stalls = |metric: &str, labels: &str| {
        format!("rate({metric}_pressure_cpu_waiting_seconds_total{{{labels}{CLUSTER}}}[2m])")
    };
    let pressure = format!("100 * ({} or {})", stalls("container", r#"id="/","#), stalls("node", ""));
    // The oldest run in a step decides, so that the peak before a restart is not taken for the start after it.
    let started = of("start_time_seconds");
    let started = format!("min by (pod, container) (min_over_time({started}[{MINUTES}m]) or {started})");
    let queries = per_pod.map(|(variable, query)| (variable, format!("max by (pod, container) ({query})")));
    let others = [(Variable::Started, started), (Variable::NodePressure, pressure)];
    Profile(queries.into_iter().chain(others).chain(jvm_queries()).collect())
});

/// Under the names of Micrometer, jmx_exporter old and new, and OpenTelemetry. A JVM may report through several.
fn jvm_queries() -> [(Variable, String); 4] {
    let sum = |metric: &str, label: &str| {
        format!(r#"sum by (pod, container, job, instance) (jvm_{metric}{{namespace="{NAMESPACE}",{label}}})"#)
    };
    let any = |sums: [String; 3]| format!("max by (pod, container) ({})", sums.join(" or "));
    let of_area = |measure: &str, area: &str, kind: &str| {
        let name = format!("memory_{measure}_bytes");
        let area = format!(r#"area="{area}""#);
        any([
            sum(&name, &area),
            sum(&format!("memory_bytes_{measure}"), &area),
            sum(&name, &format!(r#"jvm_memory_type="{kind}""#)),
        ])
    };
    // A young collection says nothing of what the old generation holds.
    let old = r#"=~"(?i).*(old|tenured|zheap|shenandoah).*""#;
    let live = [
        sum("memory_used_after_last_gc_bytes", &format!("jvm_memory_pool_name{old}")),
        sum("memory_pool_collection_used_bytes", &format!("pool{old}")),
        sum("gc_live_data_size_bytes", ""),
    ];
    [
        (Variable::HeapUsed, of_area("used", "heap", "heap")),
        (Variable::HeapCommitted, of_area("committed", "heap", "heap")),
        (Variable::HeapLive, any(live)),
        (Variable::NonHeapCommitted, of_area("committed", "nonheap", "non_heap")),
    ]
}

impl Variable {
    pub fn is_of_jvm(self) -> bool {
        (Self::HeapUsed..=Self::NonHeapCommitted).contains(&self)
    }
}

/// What a query is asked about.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub namespace: &'a str,
    /// The names of workloads to narrow it to. Empty for all.
    pub workloads: &'a [String],
    pub cluster: Option<&'a (String, String)>,
    pub minutes: i64,
}

impl Profile {
    /// Also returns the names of the queries that snug has no use for.
    pub fn read(queries: &Queries) -> Result<(Self, Vec<String>), String> {
        let kept = [Variable::Started, Variable::NodePressure];
        let mut profile = Self(
            BUILT_IN
                .0
                .clone()
                .into_iter()
                .filter(|(variable, _)| kept.contains(variable) || variable.is_of_jvm())
                .collect(),
        );
        let mut unused = Vec::new();
        for (variable, function, query) in
            queries.iter().flat_map(|(name, all)| all.iter().map(move |(function, query)| (name, function, query)))
        {
            let name = format!("{variable}.{function}");
            match name.parse() {
                Ok(variable) => _ = profile.0.insert(variable, checked(variable, query)?),
                Err(_) => unused.push(name),
            }
        }
        match [Variable::Cpu, Variable::Memory].into_iter().find(|variable| !profile.0.contains_key(variable)) {
            Some(missing) => Err(format!("{missing} is missing; add that query")),
            None => Ok((profile, unused)),
        }
    }

    pub fn of_containers(&self) -> impl Iterator<Item = Variable> {
        Variable::VARIANTS
            .iter()
            .copied()
            .filter(|variable| *variable != Variable::NodePressure && self.0.contains_key(variable))
    }

    pub fn query(&self, variable: Variable, scope: Scope<'_>) -> String {
        let mut query = self.0.get(&variable).cloned().unwrap_or_default();
        if variable != Variable::NodePressure {
            query = by_pod(&query);
        }
        let cluster = scope.cluster.map(|(name, value)| format!("{name}={}", literal(value)));
        let starts: Vec<String> = scope.workloads.iter().map(|name| start_of_pods(name)).collect();
        let pods = (!starts.is_empty()).then(|| format!("pod=~{}", literal(&format!("({}).*", starts.join("|")))));
        for quote in ['"', '\''] {
            for name in NARROWING {
                query = query.replace(&format!("={quote}{name}"), &format!("=~{quote}{name}"));
            }
        }
        let query = NARROWING.iter().fold(query, |query, name| query.replace(name, ".+"));
        let query = query.replace(MINUTES, &scope.minutes.to_string());

        // Users' text goes in last and in one pass, so that none of it is taken for a placeholder.
        let namespace =
            [Some(literal(scope.namespace)), cluster.clone(), pods].into_iter().flatten().collect::<Vec<_>>().join(",");
        let pieces = query.split(CLUSTER).map(|piece| piece.replace(&literal(NAMESPACE), &namespace));
        pieces.collect::<Vec<_>>().join(&cluster.unwrap_or_default())
    }
}

/// In half of all periods or, where those are not scraped, for half of the time.
pub const HEAVY_THROTTLING: &str = r#"max by (pod, container) (
    rate(container_cpu_cfs_throttled_periods_total{namespace="$NAMESPACE$",pod=~"$PODS$",$CLUSTER$}[2m])
    / rate(container_cpu_cfs_periods_total{namespace="$NAMESPACE$",pod=~"$PODS$",$CLUSTER$}[2m])
    or rate(container_cpu_cfs_throttled_seconds_total{namespace="$NAMESPACE$",pod=~"$PODS$",$CLUSTER$}[2m])) >= 0.5"#;

/// For a query that goes through [`about_workload`].
pub fn check_placeholders(query: &str) -> Result<(), String> {
    let unknown = query.split('$').skip(1).find(|word| is_placeholder(word) && !OF_A_WORKLOAD.contains(word));
    unknown.map_or(Ok(()), |word| {
        Err(format!("has the unknown placeholder ${word}$; write one of ${}$", OF_A_WORKLOAD.join("$, $")))
    })
}

/// Fills the placeholders in one pass. All but `$CLUSTER$` stand inside double quotes.
pub fn about_workload(query: &str, namespace: &str, workload: &str, cluster: Option<&(String, String)>) -> String {
    let quoted = |text: &str| {
        let literal = literal(text);
        literal[1..literal.len() - 1].to_owned()
    };
    let cluster = cluster.map(|(name, value)| format!("{name}={}", literal(value))).unwrap_or_default();
    let values = [quoted(namespace), quoted(workload), format!("{}.*", start_of_pods(workload)), cluster];
    let mut filled = String::new();
    let mut rest = query;
    while let Some((before, after)) = rest.split_once('$') {
        let mut known = OF_A_WORKLOAD.iter().zip(&values);
        let found =
            known.find_map(|(name, value)| Some((value.as_str(), after.strip_prefix(name)?.strip_prefix('$')?)));
        let (value, after) = found.unwrap_or(("$", after));
        filled.extend([before, value]);
        rest = after;
    }
    filled + rest
}

fn is_placeholder(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_uppercase() || c == '_')
}

fn checked(variable: Variable, query: &str) -> Result<String, String> {
    let known = NARROWING
        .iter()
        .chain(&[NAMESPACE, MINUTES, CLUSTER])
        .fold(query.to_owned(), |rest, name| rest.replace(name, ""));
    if let Some(unknown) = known.split('$').skip(1).find(|word| is_placeholder(word)) {
        return Err(format!("{variable} has the unknown placeholder ${unknown}$; check its spelling"));
    }
    // One of Kruize's own profiles leaves the quotes off.
    let with_quotes = |query: String, name: &&str| {
        query.replace(&format!("={name}"), &format!("='{name}'")).replace(&format!("'{name}'"), &literal(name))
    };
    let query = NARROWING.iter().chain(&[NAMESPACE]).fold(query.to_owned(), with_quotes);
    let quoted = query.matches(&literal(NAMESPACE)).count();
    match (quoted > 0 && quoted == query.matches(NAMESPACE).count()) || variable == Variable::NodePressure {
        true => Ok(query),
        false => Err(format!("{variable} does not pick one namespace; add namespace=\"{NAMESPACE}\" to its selectors")),
    }
}

/// Adds `pod` and `container` to each `by` clause. Without them, workloads whose containers share a name would be mixed.
fn by_pod(query: &str) -> String {
    let mut result = String::new();
    for piece in query.split_inclusive('(') {
        let before = result.strip_suffix('(').and_then(|before| before.trim_end().strip_suffix("by"));
        if before.is_some_and(|before| !before.ends_with(|c: char| c.is_alphanumeric() || c == '_')) {
            let labels: Vec<&str> = piece.split(')').next().unwrap_or_default().split(',').map(str::trim).collect();
            result.extend(
                ["pod", "container"]
                    .into_iter()
                    .filter(|label| !labels.contains(label))
                    .flat_map(|label| [label, ", "]),
            );
        }
        result += piece;
    }
    result
}

/// A regular expression. A name has no special character but the dot.
fn start_of_pods(workload: &str) -> String {
    workload.chars().take(LONGEST_START).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '.' }).collect()
}

/// JSON's escapes are among PromQL's.
fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workloads_name_stays_text_in_a_condition() {
        let query = r#"up{n="$NAMESPACE$",w="$WORKLOAD$",pod=~"$PODS$",x=~"a$",$CLUSTER$}"#;
        let filled = about_workload(query, "shop", r#"a"$PODS$"#, Some(&("c".into(), "eu".into())));
        assert_eq!(filled, r#"up{n="shop",w="a\"$PODS$",pod=~"a..PODS..*",x=~"a$",c="eu"}"#);
        assert_eq!(check_placeholders(query), Ok(()));
        assert!(check_placeholders("up{n='$NS$'}").unwrap_err().contains("$NS$; write one of $NAMESPACE$"));
    }

    fn profile(cpu: &str) -> Result<Profile, String> {
        let one = |function: &str, query: &str| [(function.to_owned(), query.to_owned())].into();
        let queries = [("cpuUsage".into(), one("avg", cpu)), ("memoryUsage".into(), one("max", "m{n='$NAMESPACE$'}"))];
        Profile::read(&queries.into()).map(|(profile, _)| profile)
    }

    #[test]
    fn a_query_for_one_container_becomes_one_for_every_pod_of_a_namespace() {
        let written = r#"avg by(container, namespace)(nearby(c{namespace="$NAMESPACE$",container="$CONTAINER_NAME$",w=~'$WORKLOAD$'}[$MEASUREMENT_DURATION_IN_MIN$m]))"#;
        let scope = Scope { namespace: "shop", minutes: 5, ..Scope::default() };
        assert_eq!(
            profile(written).unwrap().query(Variable::Cpu, scope),
            r#"avg by(pod, container, namespace)(nearby(c{namespace="shop",container=~".+",w=~".+"}[5m]))"#
        );
    }

    #[test]
    fn a_users_text_stays_text() {
        let cluster = ("cluster".into(), r#"a"} or $CLUSTER$\"#.into());
        let scope =
            Scope { namespace: "shop", workloads: &["web".into(), "a|b".into()], cluster: Some(&cluster), minutes: 1 };
        assert_eq!(
            profile("c{n=$NAMESPACE$}").unwrap().query(Variable::Cpu, scope),
            r#"c{n="shop",cluster="a\"} or $CLUSTER$\\",pod=~"(web|a.b).*"}"#
        );
    }

    #[test]
    fn a_query_that_could_not_work_is_refused() {
        assert!(profile("c").unwrap_err().starts_with("cpuUsage.avg does not pick one namespace; add"));
        assert!(profile("c{n='$NAMESPACE$',p='$PODS$'}").unwrap_err().contains("placeholder $PODS$"));
        assert_eq!(Profile::read(&Queries::new()), Err("cpuUsage.avg is missing; add that query".into()));
    }
}
