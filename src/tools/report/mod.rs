//! The savings report: what is requested, used and needed, what holds the rest, and how many nodes could go.
//!
//! ```text
//! Estate ─► the console's rows ─► Report ─► sections ─► a table, Markdown or HTML
//! Inventory ─► residents ─► packing ─┘  └─► CSV, JSON
//! ```

pub mod figures;
pub mod html;
pub mod inventory;
mod nodes;
mod packing;
pub mod plain;
pub mod pricing;
mod residents;
mod sections;
pub mod summary;

#[cfg(test)]
mod tests;
