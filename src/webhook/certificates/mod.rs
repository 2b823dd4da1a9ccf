//! The webhook's TLS certificate. `source` loads or issues it, `rotator` makes the API server trust it, and `served`
//! hands it to the TLS server.

mod material;
mod rotator;
mod served;
mod source;

pub use self::rotator::CertificateRotator;
pub use self::served::ServedCertificate;
pub use self::source::{CertificateSource, Issuer};
