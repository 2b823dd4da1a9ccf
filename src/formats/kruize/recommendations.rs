//! Kruize's recommendations, in every shape that its API has had.

use jiff::Timestamp;
use serde_json::Value;

use super::{Part, members, parts, unit};
use crate::formats::manifests::number;
use crate::model::figures::Figures;
use crate::model::intervals::{Flaw, Subject};
use crate::model::resources::{Field, Resource};

/// Kruize's newest recommendation for one container, with an answer for each model and term.
#[derive(Clone, Debug, PartialEq)]
pub struct KruizeRecommendation {
    pub subject: Subject,
    pub container: String,
    pub at: Option<Timestamp>,
    pub answers: Vec<KruizeAnswer>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KruizeAnswer {
    /// The model's name. It and the term are unset in a shape that does not have them.
    pub model: Option<String>,
    pub term: Option<String>,
    /// The hours of usage behind the answer.
    pub hours: f64,
    pub figures: Figures,
    /// What else the answer holds, and why snug does not use it.
    pub skipped: Vec<String>,
}

pub fn read_recommendations(experiment: &Value) -> Result<Vec<KruizeRecommendation>, String> {
    let parts = parts(experiment)?.into_iter().filter(|part| !part.body["recommendations"].is_null());
    let each = parts.map(|Part { subject, container, body }| {
        let dated =
            members(&body["recommendations"]["data"]).map(|(key, entry)| (key.and_then(|key| key.parse().ok()), entry));
        let (at, newest) = dated.max_by_key(|(at, _)| *at).unwrap_or((None, &Value::Null));
        KruizeRecommendation { subject, container, at, answers: answers(newest) }
    });
    Ok(each.collect())
}

fn answers(entry: &Value) -> Vec<KruizeAnswer> {
    let terms = members(&entry["recommendation_terms"]).chain(members(&entry["duration_based"])).chain([(None, entry)]);
    let each = terms.flat_map(|(term, body)| {
        let engines = members(&body["recommendation_engines"]).chain([(None, body)]);
        engines.filter(|(_, engine)| engine["config"].is_object()).map(move |(model, engine)| KruizeAnswer {
            model: model.map(String::from),
            term: term.map(|term| term.trim_end_matches("_term").into()),
            hours: number(&body["duration_in_hours"]).unwrap_or(0.0),
            ..config(&engine["config"])
        })
    });
    each.collect()
}

fn config(config: &Value) -> KruizeAnswer {
    let resources = config.get("resources").unwrap_or(config);
    let mut skipped = Vec::new();
    let figures = Figures::from_fn(|field @ Field(side, resource)| {
        let leaf = resources[side.key()].get(resource.name()).filter(|leaf| members(leaf).next().is_some())?;
        let amount = number(&leaf["amount"]).ok_or(Flaw::AmountMissing);
        let figure = amount.and_then(|amount| Ok(amount * unit(&leaf["format"], Some(resource))?.size));
        figure.map_err(|flaw| skipped.push(format!("the {field} {leaf} is left out, because {flaw}"))).ok()
    });
    let extended_resources = members(&resources["limits"]).filter_map(|(name, _)| name);
    let extended_resources =
        extended_resources.filter(|&name| Resource::ALL.iter().all(|resource| resource.name() != name));
    skipped.extend(
        extended_resources.map(|name| format!("Kruize recommends {name}, which snug reports and never applies")),
    );
    let variables: Vec<&str> = members(&config["env"]).filter_map(|(_, variable)| variable["name"].as_str()).collect();
    if !variables.is_empty() {
        skipped.push(format!("{} are left out, because a Recommendation sets no variables", variables.join(", ")));
    }
    KruizeAnswer { figures, skipped, ..KruizeAnswer::default() }
}
