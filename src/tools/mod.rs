//! What people run: plan, report, backtest, import, export, doctor, their views, the console and MCP.

pub mod backtest;
pub mod console;
pub mod doctor;
pub mod estate;
pub mod export;
pub mod import;
pub mod inspect;
mod made_up;
pub mod mcp;
pub mod preview;
pub mod report;
pub mod requests;
pub mod restoration;
pub mod sizing_state;
pub mod update;
pub mod views;
