//! A profile's queries, and how each becomes one query for a whole namespace.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use strum::VariantArray;

use super::built_in;
use super::grouping::group_by_container;
use super::placeholders::{
    CLUSTER, MINUTES, NAMESPACE, NARROWING, cluster_matcher, is_placeholder, literal, start_of_pods,
};
use super::variable::Variable;

pub static BUILT_IN: LazyLock<Profile> = LazyLock::new(|| Profile(built_in::queries()));

/// A profile's queries as written, by variable and then by function.
pub type Queries = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Profile(pub BTreeMap<Variable, String>);

/// The namespace, workloads and cluster that a query is asked about.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub namespace: &'a str,
    /// The names of the workloads to narrow the query to, or none for all of them.
    pub workloads: &'a [String],
    pub cluster: Option<&'a (String, String)>,
    pub minutes: i64,
}

impl Profile {
    /// Checks a profile's queries. Also returns the names of the queries that snug has no use for.
    pub fn read(queries: &Queries) -> Result<(Self, Vec<String>), String> {
        let mut profile = Self(
            BUILT_IN
                .0
                .clone()
                .into_iter()
                .filter(|(variable, _)| {
                    *variable == Variable::Started || variable.is_pressure() || variable.is_of_jvm()
                })
                .collect(),
        );
        let mut unused = Vec::new();
        for (variable, function, query) in
            queries.iter().flat_map(|(name, all)| all.iter().map(move |(function, query)| (name, function, query)))
        {
            let name = format!("{variable}.{function}");
            match name.parse() {
                Ok(variable) => _ = profile.0.insert(variable, normalized(variable, query)?),
                Err(_) => unused.push(name),
            }
        }
        match [Variable::Cpu, Variable::Memory].into_iter().find(|variable| !profile.0.contains_key(variable)) {
            Some(missing) => Err(format!("{missing} is missing; add that query")),
            None => Ok((profile, unused)),
        }
    }

    pub fn is_built_in(&self) -> bool {
        *self == *BUILT_IN
    }

    pub fn of_containers(&self) -> impl Iterator<Item = Variable> {
        Variable::VARIANTS.iter().copied().filter(|variable| !variable.is_pressure() && self.0.contains_key(variable))
    }

    pub fn query(&self, variable: Variable, scope: Scope<'_>) -> String {
        let mut query = self.0.get(&variable).cloned().unwrap_or_default();
        if variable != Variable::NodePressure {
            query = group_by_container(&query);
        }
        let cluster = scope.cluster.map(cluster_matcher);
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

/// Checks a query's placeholders, and puts double quotes around those that stand for a label's value.
///
/// Placeholders are snug's syntax and not PromQL's, so the parser has no say here. It would also refuse valid queries
/// in other dialects.
fn normalized(variable: Variable, query: &str) -> Result<String, String> {
    let known = NARROWING
        .iter()
        .chain(&[NAMESPACE, MINUTES, CLUSTER])
        .fold(query.to_owned(), |rest, name| rest.replace(name, ""));
    if let Some(unknown) = known.split('$').skip(1).find(|word| is_placeholder(word)) {
        return Err(format!("{variable} has the unknown placeholder ${unknown}$; check its spelling"));
    }
    // Kruize ships a profile that leaves the quotes off.
    let with_quotes = |query: String, name: &&str| {
        query.replace(&format!("={name}"), &format!("='{name}'")).replace(&format!("'{name}'"), &literal(name))
    };
    let query = NARROWING.iter().chain(&[NAMESPACE]).fold(query.to_owned(), with_quotes);
    // Only the quoted form is ever filled in.
    let quoted = literal(NAMESPACE);
    let picks_namespace = query.contains(&quoted) && !query.split(&quoted).any(|rest| rest.contains(NAMESPACE));
    if !picks_namespace && variable != Variable::NodePressure {
        return Err(format!("{variable} does not pick one namespace; add namespace=\"{NAMESPACE}\" to its selectors"));
    }
    Ok(query)
}

#[cfg(test)]
mod tests {
    use super::*;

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
