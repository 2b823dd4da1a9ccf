//! The error that makes a command exit with 2.

/// Bad usage that clap cannot detect, such as two flags whose values clash.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(String);

pub fn misuse(message: impl Into<String>) -> anyhow::Error {
    Misuse(message.into()).into()
}
