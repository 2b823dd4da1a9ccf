//! Results in the shape of Kruize's v1 API.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::model::figures::Figures;
use crate::model::intervals::{Subject, Unit};
use crate::model::resources::{Field, Resource};
use crate::recommend::analysis::OfflineAnalysis;
use crate::recommend::kruize::{Engine, Notice, Notices, Record, TermResult, Tuning, assess};

pub fn experiment(analysis: &OfflineAnalysis, tuning: &Tuning) -> Value {
    let subject = &analysis.subject;
    let mut containers = analysis.records.iter().map(|(name, record)| {
        let mut container = json!({"container_name": name, "recommendations": recommendations(record, tuning)});
        if let Some(image) = analysis.images.get(name) {
            container["container_image_name"] = image.as_str().into();
        }
        container
    });
    let object = if subject.is_namespace() {
        let recommendations = containers.next().unwrap_or_default()["recommendations"].take();
        let whole = json!({"namespace": subject.name, "recommendations": recommendations});
        json!({"namespace": subject.name, "containers": [], "namespaces": whole})
    } else {
        workload(subject, containers.collect())
    };
    envelope(subject, &analysis.experiment, object)
}

pub fn workload(Subject { kind, name, namespace, .. }: &Subject, containers: Vec<Value>) -> Value {
    json!({"type": kind, "name": name, "namespace": namespace, "containers": containers})
}

pub fn envelope(subject: &Subject, experiment: &str, object: Value) -> Value {
    let or = |name: &str, usual: String| if name.is_empty() { usual } else { name.into() };
    json!({
        "version": "v2.0",
        "experiment_name": or(experiment, subject.to_string()),
        "experiment_type": if subject.is_namespace() { "namespace" } else { "container" },
        "cluster_name": or(&subject.cluster, "default".into()),
        "kubernetes_objects": [object],
    })
}

fn recommendations(record: &Record, tuning: &Tuning) -> Value {
    let assessment = assess(record, tuning);
    let is_available = assessment.as_ref().is_some_and(|assessment| assessment.has_results());
    // An interval that was left out is worth explaining even where that leaves no result.
    let shown =
        assessment.filter(|assessment| is_available || assessment.terms.iter().any(|term| term.notices.len() > 1));
    let data = shown.map(|assessment| {
        let terms = assessment.terms.iter().map(|result| (format!("{}_term", result.term), term(result, record)));
        let mut current = json!({"resources": resources(record.current, record.memory_unit)});
        if let Some((pods, _)) = record.pods() {
            current["replicas"] = (pods.round() as u64).into();
        }
        let entry = json!({
            "notifications": notifications(&assessment.notices),
            "monitoring_end_time": time(assessment.end),
            "current": current,
            "recommendation_terms": Map::from_iter(terms),
        });
        (time(assessment.end), entry)
    });
    let notice = if is_available { Notice::Available } else { Notice::NotEnoughData };
    json!({"version": "1.0", "notifications": notifications(&[notice].into()), "data": Map::from_iter(data)})
}

fn term(result: &TermResult, record: &Record) -> Value {
    let mut term = json!({"duration_in_hours": result.hours, "notifications": notifications(&result.notices)});
    if let Some([min, avg, max]) = result.pods.map(|pods| pods.map(|count| count.round() as u64)) {
        term["metrics_info"] = json!({"pod_count": {"avg": avg, "min": min, "max": max}});
    }
    if !result.engines.is_empty() {
        let pods = result.pods.map_or(0, |[.., most]| most as u64);
        term["monitoring_start_time"] = time(result.start).into();
        term["recommendation_engines"] =
            result.engines.iter().map(|one| (one.model.clone(), engine(one, record, pods))).collect();
    }
    term
}

fn engine(engine: &Engine, record: &Record, pods: u64) -> Value {
    let variation = Figures::from_fn(|field| Some(engine.figures[field]? - record.current[field].unwrap_or(0.0)));
    let mut config = resources(engine.figures, record.memory_unit);
    engine.mig.iter().for_each(|mig| config["limits"][mig] = json!({"amount": 1.0, "format": "cores"}));
    json!({
        "pods_count": pods,
        "confidence_level": 0.0,
        "config": {"resources": config},
        "variation": {"resources": resources(variation, record.memory_unit)},
        "notifications": notifications(&engine.notices),
    })
}

pub fn resources(figures: Figures, memory_unit: Unit) -> Value {
    let mut resources = json!({});
    for field @ Field(side, resource) in Field::ALL {
        let Unit { name, size } = if resource == Resource::Cpu { Unit::CORES } else { memory_unit };
        if let Some(figure) = figures[field] {
            resources[side.key()][resource.name()] = json!({"amount": figure / size, "format": name});
        }
    }
    resources
}

fn notifications(notices: &Notices) -> Value {
    let entry =
        |notice: &Notice| json!({"type": notice.severity(), "message": notice.to_string(), "code": notice.code()});
    notices.iter().map(|notice| (notice.code().to_string(), entry(notice))).collect()
}

pub fn time(time: Timestamp) -> String {
    format!("{time:.3}")
}
