//! Which of Kruize's models and terms are asked for.

use strum::VariantArray;

use crate::api::policy::Scalar;
use crate::api::recommendation_policy::{KruizeMode, KruizeSettings};
use crate::model::resources::ByResource;
use crate::settings::values::{self, Read, excerpt};

#[derive(Clone, Debug, PartialEq)]
pub struct Tuning {
    pub models: Vec<Model>,
    pub terms: Vec<Term>,
    /// The largest change, in percent, that counts as no change.
    pub threshold: f64,
    pub reports_only: bool,
    pub cluster: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub name: String,
    pub percentiles: ByResource<f64>,
    pub accelerator_percentile: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Term {
    Short,
    Medium,
    Long,
}

impl Term {
    pub fn read(text: &str) -> Read<Self> {
        values::one_of(text.trim_end_matches("_term"))
    }
}

impl Tuning {
    /// Checks and compiles the settings. `is_served` means that a Kruize server runs the models, with its own tunables.
    pub fn read(settings: &KruizeSettings, is_served: bool) -> Read<Self> {
        let reports_only = settings.mode == Some(KruizeMode::Monitor);
        let listed = |names: &Option<Vec<String>>| names.clone().filter(|names| !names.is_empty());
        let usual = if reports_only { &["cost", "performance"][..] } else { &["performance"] };
        let mut names = listed(&settings.models).unwrap_or(usual.iter().map(|&name| name.into()).collect());
        names.dedup();
        let term = |name: &String| Term::read(name).map_err(|fix| format!("terms has {:?}; {fix}", excerpt(name)));
        let mut terms = match listed(&settings.terms) {
            Some(names) => names.iter().map(term).collect::<Read<_>>()?,
            None if reports_only => Term::VARIANTS.to_vec(),
            None => vec![Term::Short],
        };
        terms.sort();
        terms.dedup();
        if !reports_only && (names.len() > 1 || terms.len() > 1) {
            return Err("models and terms name several, and only a report can have that; give one of each".into());
        }
        if is_served && (settings.model_tunables.is_some() || settings.threshold.is_some()) {
            return Err("modelTunables and threshold are the server's own; set them in its experiments".into());
        }
        if let Some(unused) =
            settings.model_tunables.iter().flatten().map(|(name, _)| name).find(|name| !names.contains(name))
        {
            return Err(format!(
                "modelTunables has {:?}, which is not among the models; add it there",
                excerpt(unused)
            ));
        }
        if !is_served && settings.cluster_name.is_some() {
            return Err("clusterName is for the source kruize; remove it".into());
        }
        Ok(Self {
            models: names.into_iter().map(|name| Model::read(name, settings, is_served)).collect::<Read<_>>()?,
            terms,
            threshold: percent("threshold", &settings.threshold)?.unwrap_or(0.1),
            reports_only,
            cluster: settings.cluster_name.clone(),
        })
    }
}

impl Model {
    fn read(name: String, settings: &KruizeSettings, is_served: bool) -> Read<Self> {
        let tunables = settings.model_tunables.as_ref().and_then(|all| all.get(&name)).cloned();
        let usual = match name.as_str() {
            "cost" => 60.0,
            _ if name == "performance" || tunables.is_some() || is_served => 98.0,
            _ => {
                return Err(format!(
                    "models has {:?}; write cost, performance, or one that has tunables",
                    excerpt(&name)
                ));
            }
        };
        let tunables = tunables.unwrap_or_default();
        let read =
            |field: &str, written| percent(&format!("modelTunables.{}.{field}Percentile", excerpt(&name)), written);
        let cpu = read("cpu", &tunables.cpu_percentile)?.unwrap_or(usual);
        let memory = read("memory", &tunables.memory_percentile)?.unwrap_or(100.0);
        let accelerator_percentile = read("accelerator", &tunables.accelerator_percentile)?.unwrap_or(usual);
        Ok(Self { name, percentiles: ByResource { cpu, memory }, accelerator_percentile })
    }
}

fn percent(name: &str, written: &Option<Scalar>) -> Read<Option<f64>> {
    let read = |Scalar(text): &Scalar| {
        let number = text.trim().trim_end_matches('%').parse().ok().filter(|number| (0.0..=100.0).contains(number));
        number.ok_or_else(|| format!("{name} is {:?}; write a number from 0 to 100", excerpt(text)))
    };
    written.as_ref().map(read).transpose()
}
