//! What people run: plan, report, backtest, import, export, doctor, their views, the console and MCP.

pub mod backtest;
pub mod console;
pub mod doctor;
pub mod export;
pub mod import;
pub mod inspect;
pub mod mcp;
pub mod preview;
pub mod requests;
pub mod restoration;
pub mod sizing_state;
pub mod views;
