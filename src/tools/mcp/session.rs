//! What a tool is given, and what it returns.

use serde_json::Value;

use crate::tools::inspect::Inspector;
use crate::tools::inspect::fleet::Fleet;

pub struct Session {
    pub inspector: Inspector,
    pub fleet: Fleet,
}

pub struct ToolOutput {
    pub data: Value,
    /// Any warning marks the result as partial.
    pub warnings: Vec<String>,
}

impl From<Value> for ToolOutput {
    fn from(data: Value) -> Self {
        Self { data, warnings: Vec::new() }
    }
}
