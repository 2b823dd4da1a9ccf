//! What `snug validate` found in manifests.

use std::fmt;

use serde::Serialize;

use super::text::printable;

#[derive(Default, Serialize)]
pub struct Findings {
    /// How many objects were checked.
    pub objects: usize,
    pub findings: Vec<Finding>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Place {
    pub file: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Findings {
    pub fn add(&mut self, severity: Severity, place: &Place, messages: impl IntoIterator<Item = String>) {
        self.findings.extend(messages.into_iter().map(|message| Finding { severity, place: place.clone(), message }));
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { file, kind, name, .. } = &self.place;
        write!(f, "{file}: {}: {}", format!("{kind} {name}").trim_end(), self.message)
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings
            .iter()
            .try_for_each(|finding| writeln!(f, "{}: {}", finding.severity, printable(&finding.to_string())))?;
        let [errors, warnings] = [Severity::Error, Severity::Warning].map(|severity| self.count(severity));
        writeln!(f, "Objects checked: {}. Errors: {errors}. Warnings: {warnings}.", self.objects)
    }
}
