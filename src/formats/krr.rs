//! The output of KRR's JSON formatter.

use serde_json::Value;

use super::manifests::{number, text};
use crate::model::figures::Figures;
use crate::model::intervals::Subject;
use crate::model::quantity::Quantity;
use crate::model::resources::Field;

pub struct Scan {
    pub subject: Subject,
    pub container: String,
    pub figures: Figures,
    pub skipped: Vec<String>,
}

pub fn read_scans(result: &Value) -> Result<Vec<Scan>, String> {
    let scans = result["scans"].as_array().ok_or("it has no scans; give the output of krr with --formatter json")?;
    scans
        .iter()
        .enumerate()
        .map(|(index, scan)| read_scan(scan).map_err(|field| format!("scans[{index}].object has no {field}; add it")))
        .collect()
}

fn read_scan(scan: &Value) -> Result<Scan, &'static str> {
    let field = |name| text(&scan["object"][name]).ok_or(name);
    let recommended = &scan["recommended"];
    let mut skipped = Vec::new();
    let figures = Figures::from_fn(|field @ Field(side, resource)| {
        let entry = &recommended[side.key()][resource.name()];
        let value = Some(entry.get("value").unwrap_or(entry)).filter(|value| !value.is_null())?;
        let figure = number(value).or_else(|| value.as_str()?.parse().ok().map(Quantity::as_f64));
        if figure.is_none() {
            let why = text(&recommended["info"][resource.name()]).map(|why| format!(" ({why})")).unwrap_or_default();
            skipped.push(format!("the {field} is left out, because KRR gives {value}{why}"));
        }
        figure
    });
    let subject = Subject::new(&field("namespace")?, &field("kind")?, &field("name")?);
    let subject = Subject { cluster: field("cluster").unwrap_or_default(), ..subject };
    Ok(Scan { subject, container: field("container")?, figures, skipped })
}
