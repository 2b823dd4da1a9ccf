//! What `snug doctor` finds.

use std::fmt;

use serde::Serialize;

use super::text::printable;

#[derive(Serialize)]
pub struct Checkup {
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    pub result: Health,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    Failed,
    /// The check could not be made, for example for lack of permissions.
    Skipped,
}

impl Health {
    pub fn because(self, message: impl Into<String>) -> Diagnosis {
        Diagnosis { result: self, message: message.into(), fix: None }
    }
}

impl Diagnosis {
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

impl Checkup {
    pub fn is_healthy(&self) -> bool {
        self.checks.iter().all(|check| check.diagnosis.result != Health::Failed)
    }
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.checks.iter().try_for_each(|Check { name, diagnosis: Diagnosis { result, message, fix } }| {
            writeln!(f, "{result:<9}{name:<13}{}", printable(message))?;
            fix.iter().try_for_each(|fix| writeln!(f, "{:22}Fix: {}", "", printable(fix)))
        })
    }
}
