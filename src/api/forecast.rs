//! A Sizing's account of where its Recommendation leads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::resources::Amounts;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forecast {
    /// What one Pod requests once the Recommendation is applied in full.
    pub requests: Amounts,
    /// The savings that snug would not make, for one Pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<HeldSaving>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeldSaving {
    pub amounts: Amounts,
    /// What holds it, in words.
    pub cause: String,
    /// What would free it.
    pub fix: String,
}
