//! What the commands, the console and the MCP server read from a cluster and ask of it, with their user's own
//! credentials. Anything that the user may not read is left out with a warning, as long as the rest is still of use.

pub mod bulk;
pub mod fleet;
mod inspector;
pub mod pods;
pub mod previews;
mod reflector;
pub mod requests;
mod revisions;
pub mod sizings;
pub mod snapshot;
mod switch;
mod user;
pub mod waiting;

pub use self::inspector::{Inspector, registration};
