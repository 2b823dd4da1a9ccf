//! Kruize's recommendations, the settings of its experiments, and its profiles.

use serde_json::{Value, json};

use super::Imports;
use crate::api::metric_profile::MetricProfileSpec;
use crate::api::recommendation_policy::{KruizeSettings, RecommendationPolicySpec, Strategy};
use crate::formats::kruize::experiments;
use crate::formats::kruize::profile::{KruizeProfile, read_profile};
use crate::formats::kruize::recommendations::{KruizeRecommendation, read_recommendations};
use crate::formats::kubernetes::parse;
use crate::formats::manifests::text;
use crate::formats::promql::{Profile, Variable};
use crate::model::resources::Resources;
use crate::recommend::kruize::{Term, Tuning};
use crate::recommend::results::pick;

impl Imports {
    pub fn add_kruize(&mut self, entry: &Value, model: Option<&str>, term: Term) -> Result<(), String> {
        if let Some(profile) = read_profile(entry) {
            return self.add_profile(profile);
        }
        let experiments = experiments(entry);
        if experiments.is_empty() {
            return Err("it has no kubernetes_objects; give Kruize's recommendations, experiments or profiles".into());
        }
        for experiment in experiments {
            let recommendations = read_recommendations(experiment)?;
            let name = text(&experiment["experiment_name"]).unwrap_or("kruize".into());
            recommendations
                .iter()
                .for_each(|recommendation| self.add_kruize_recommendation(recommendation, model, term));
            if !recommendations.is_empty() {
                continue;
            }
            self.notes.push(format!(
                "experiment {name}: it has no recommendations; snug recommend computes some from results"
            ));
            if let Some(settings) = settings(experiment)? {
                Tuning::read(&settings, false).map_err(|problem| format!("experiment {name}: {problem}"))?;
                let spec = RecommendationPolicySpec {
                    strategy_type: Some(Strategy::Kruize),
                    kruize: Some(settings),
                    ..RecommendationPolicySpec::default()
                };
                self.add_policy("RecommendationPolicy", &name, spec);
            }
        }
        Ok(())
    }

    fn add_kruize_recommendation(&mut self, recommendation: &KruizeRecommendation, model: Option<&str>, term: Term) {
        let term = term.to_string();
        let mut skipped = Vec::new();
        let answer = pick(recommendation, model.unwrap_or("performance"), &term).or_else(|why| {
            let mut offered =
                recommendation.answers.iter().filter(|answer| answer.term.as_ref().is_none_or(|has| *has == term));
            let only = match (offered.next(), offered.next()) {
                (Some(only), None) if model.is_none() => only,
                _ => return Err(why),
            };
            skipped.extend(only.model.iter().map(|model| format!("{model} is used, because it is the only model")));
            Ok(only)
        });
        let resources = match answer {
            Ok(answer) => {
                skipped.extend(answer.skipped.clone());
                answer.figures.to_resources(|why| skipped.push(why))
            }
            Err(why) => {
                skipped.push(why);
                Resources::default()
            }
        };
        if resources.is_empty() && skipped.is_empty() {
            skipped.push("Kruize gives no amounts for it".into());
        }
        let newest = self.dates.entry((recommendation.subject.clone(), recommendation.container.clone())).or_default();
        // `None` is less than any date, so an undated recommendation never replaces a dated one.
        if recommendation.at < *newest {
            return self.recommend(
                &recommendation.subject,
                &recommendation.container,
                Resources::default(),
                Some("an older experiment on it is skipped".into()),
            );
        }
        if !resources.is_empty() {
            *newest = recommendation.at;
        }
        self.recommend(&recommendation.subject, &recommendation.container, resources, skipped);
    }

    fn add_profile(&mut self, KruizeProfile { name, mut queries }: KruizeProfile) -> Result<(), String> {
        Profile::read(&queries).map_err(|problem| format!("profile {name}: {problem}"))?;
        let unused = queries.extract_if(.., |variable, functions| {
            functions.retain(|function, _| format!("{variable}.{function}").parse::<Variable>().is_ok());
            functions.is_empty()
        });
        let unused: Vec<String> = unused.map(|(variable, _)| variable).collect();
        if !unused.is_empty() {
            self.notes
                .push(format!("profile {name}: {} are left out, because snug does not query them", unused.join(", ")));
        }
        self.add_policy("MetricProfile", &name, MetricProfileSpec { queries });
        Ok(())
    }
}

/// Reads an experiment's `recommendation_settings`, if it has any.
pub fn settings(experiment: &Value) -> Result<Option<KruizeSettings>, String> {
    let Some(written) = experiment.get("recommendation_settings").filter(|written| written.is_object()) else {
        return Ok(None);
    };
    let tunables = written["model_settings"]["model_tunables"].as_object().map(|models| {
        let renamed = models.iter().map(|(model, given)| {
            let tunables = json!({
                "cpuPercentile": given["cpu_percentile"],
                "memoryPercentile": given["memory_percentile"],
                "acceleratorPercentile": given["accelerator_percentile"],
            });
            (model.clone(), tunables)
        });
        Value::Object(renamed.collect())
    });
    let settings = json!({
        "mode": experiment["mode"].as_str().unwrap_or("monitor").to_lowercase(),
        "models": written["model_settings"]["models"],
        "terms": written["term_settings"]["terms"],
        "modelTunables": tunables,
        "threshold": written["threshold"],
    });
    parse(&settings.to_string()).map(Some).map_err(|problem| format!("recommendation_settings: {problem}"))
}
