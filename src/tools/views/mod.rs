//! What people see. A command's view serializes as it is for `-o json`, and renders itself as text. The console and the
//! MCP server draw on the same ones.

pub mod backtest;
pub mod brief;
pub mod checkup;
pub mod coverage;
pub mod explanation;
pub mod export;
pub mod findings;
pub mod fleet;
pub mod kruize;
pub mod markdown;
pub mod outcomes;
pub mod plan;
pub mod pods;
pub mod policies;
pub mod preview;
pub mod savings;
pub mod status;
pub mod summary;
pub mod switch;
pub mod text;
pub mod timeline;
