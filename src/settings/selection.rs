//! Matches workloads against one entry of a policy's `targetRefs`.

use globset::{GlobBuilder, GlobMatcher};

use super::values::{Read, excerpt};
use crate::api::policy::{LabelExpression, PolicyTarget, Scalar};
use crate::model::selector::{Operator, Requirement, Selector};
use crate::model::workload::{WorkloadKind, WorkloadRef};

#[derive(Debug)]
pub struct Selection {
    pub kind: WorkloadKind,
    name: Option<GlobMatcher>,
    namespace: Option<GlobMatcher>,
    labels: Selector,
}

impl Selection {
    pub fn matches<'a>(
        &self,
        namespace: &str,
        workload: &WorkloadRef,
        label: &dyn Fn(&str) -> Option<&'a str>,
    ) -> bool {
        let matches = |glob: &Option<GlobMatcher>, text: &str| glob.as_ref().is_none_or(|glob| glob.is_match(text));
        self.kind == workload.kind
            && matches(&self.namespace, namespace)
            && matches(&self.name, &workload.name)
            && self.labels.matches(label)
    }

    pub fn read(target: &PolicyTarget) -> Read<Self> {
        let kind = WorkloadKind::checked(&target.api_version, &target.kind).map_err(|problem| format!(".{problem}"))?;
        if kind == WorkloadKind::ReplicaSet {
            return Err(".kind is ReplicaSet; name its Deployment, or annotate a bare one".into());
        }
        let selector = target.label_selector.clone().unwrap_or_default();
        let equalities =
            selector.match_labels.into_iter().flatten().map(|(key, value)| Ok(Requirement::equals(key, value.0)));
        let labels = equalities.chain(selector.match_expressions.into_iter().flatten().map(requirement));
        Ok(Self {
            kind,
            name: glob("name", &target.name)?,
            namespace: glob("namespace", &target.namespace)?,
            labels: Selector(labels.collect::<Read<_>>()?),
        })
    }
}

fn glob(field: &str, pattern: &Option<Scalar>) -> Read<Option<GlobMatcher>> {
    let Some(Scalar(pattern)) = pattern.as_ref().filter(|pattern| !pattern.0.is_empty()) else { return Ok(None) };
    match GlobBuilder::new(pattern).build() {
        Ok(glob) if pattern.len() <= 253 => Ok(Some(glob.compile_matcher())),
        _ => Err(format!(".{field} is {:?}; write a name, or a glob such as web-*, db-? or [a-c]*", excerpt(pattern))),
    }
}

fn requirement(LabelExpression { key, operator, values }: LabelExpression) -> Read<Requirement> {
    let values: Vec<String> = values.into_iter().flatten().map(|value| value.0).collect();
    let operator = match (operator.as_str(), values.is_empty()) {
        ("In", false) => Operator::In,
        ("NotIn", false) => Operator::NotIn,
        ("Exists", true) => Operator::Exists,
        ("DoesNotExist", true) => Operator::DoesNotExist,
        _ => {
            return Err(format!(
                ".labelSelector has the operator {:?} with {} values; write In or NotIn with some, or Exists or DoesNotExist with none",
                excerpt(&operator),
                values.len()
            ));
        }
    };
    Ok(Requirement { key, operator, values })
}
