//! The admission webhooks. `server` takes each request, and passes it to `mutation` for a Pod or to `validation` for a
//! policy. `certificates` and `registration` keep the API server calling and trusting this process.

pub mod certificates;
pub mod connections;
mod lookup;
mod mutation;
mod patch;
pub mod registration;
mod review;
pub mod server;
mod validation;

pub use self::mutation::Webhook;

#[cfg(test)]
pub use self::patch::narrow;
