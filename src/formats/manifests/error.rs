//! Why a file of manifests is refused, and the limits on one.

pub const MAX_BYTES: usize = 64 << 20;
/// The most memory that one file's values may take once they are read.
pub const MAX_FOOTPRINT: usize = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("it is larger than {} MiB; split it into several files", MAX_BYTES >> 20)]
    TooLarge,
    #[error("its values would take more than {} GiB of memory; leave out what snug does not need", MAX_FOOTPRINT >> 30)]
    TooManyValues,
    #[error("it is not UTF-8 or UTF-16 text; save it as UTF-8")]
    Encoding,
    #[error("{0}")]
    Syntax(String),
    #[error("document {number} is not a Kubernetes object{start}; give it apiVersion, kind and metadata.name")]
    NotAnObject { number: usize, start: String },
}
