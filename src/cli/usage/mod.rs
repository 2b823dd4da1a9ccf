//! Workloads and their usage, for `snug report`, `recommend` and `backtest`.

mod files;
mod scan;
mod survey;

pub use self::files::UsageInput;
pub use self::scan::{analyses, scan};
pub use self::survey::Survey;
