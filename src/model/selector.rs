//! Label requirements, as workload selectors, node affinities and quota scopes write them.

use serde::Deserialize;

use super::small_map::SmallMap;

pub type Labels = SmallMap<String>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Requirement {
    #[serde(alias = "scopeName")]
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Requirement {
    pub fn equals(key: String, value: String) -> Self {
        Self { key, operator: Operator::In, values: vec![value] }
    }

    /// Whether the key's value, if it has one, meets the requirement.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = value.is_some_and(|value| self.values.iter().any(|candidate| candidate == value));
        let compared = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => compared().is_some_and(|order| order.is_gt()),
            Operator::Lt => compared().is_some_and(|order| order.is_lt()),
        }
    }
}

/// Requirements that must all hold. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| requirement.accepts(label(&requirement.key)))
    }
}

#[cfg(test)]
mod tests {
    use super::Operator::*;
    use super::*;

    #[test]
    fn each_operator_treats_a_missing_label_as_kubernetes_does() {
        let cases = [
            (In, Some("4"), true),
            (In, None, false),
            (NotIn, Some("4"), false),
            (NotIn, None, true),
            (Exists, None, false),
            (DoesNotExist, None, true),
            (Gt, Some("10"), true),
            (Gt, Some("ten"), false),
            (Lt, Some("4"), false),
            (Lt, None, false),
        ];
        for (operator, value, accepted) in cases {
            let requirement = Requirement { key: "k".into(), operator, values: vec!["4".into()] };
            assert_eq!(requirement.accepts(value), accepted, "{operator:?} {value:?}");
        }
    }
}
