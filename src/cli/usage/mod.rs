//! Usage for `snug recommend` and `snug backtest`.

mod files;
mod scan;

pub use self::files::UsageInput;
pub use self::scan::scan;
