//! Certificates as values: issuing, reading and bundling them.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use time::OffsetDateTime;
use x509_parser::prelude::{GeneralName, X509Certificate, parse_x509_certificate};

/// How long before its issue a certificate is valid, for an API server whose clock is behind.
const BACKDATING: SignedDuration = SignedDuration::from_hours(1);
const MAX_OVERLAP: SignedDuration = SignedDuration::from_hours(1);

/// Why a certificate cannot be used. No message quotes a file, because the file may be a key.
#[derive(Debug, thiserror::Error)]
pub enum MaterialError {
    #[error("{0} holds no PEM certificate")]
    Certificate(&'static str),
    #[error("tls.key holds no unencrypted PEM private key")]
    Key,
    #[error("tls.key does not go with tls.crt: {0}")]
    Mismatch(rustls::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot read {0}: {1}")]
    File(&'static str, std::io::Error),
}

/// The contents of `tls.crt`, `tls.key` and `ca.crt`. The last may be empty.
#[derive(Default)]
pub struct Pems {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    pub ca: Vec<u8>,
}

#[derive(Clone)]
pub struct Material {
    pub key: Arc<CertifiedKey>,
    pub ca: Vec<u8>,
    pub names: Vec<String>,
    starts: Timestamp,
    pub expires: Timestamp,
}

impl Pems {
    /// Issues a new CA and a certificate under it. The CA's key is dropped here, so nothing else can ever
    /// be signed with it.
    pub fn issue(names: Vec<String>, now: Timestamp, lifetime: SignedDuration) -> Result<Self, MaterialError> {
        let at = |offset: SignedDuration| {
            let second = now.as_second().saturating_add(offset.as_secs());
            OffsetDateTime::from_unix_timestamp(second).map_err(|_| rcgen::Error::Time)
        };
        let params = |names: Vec<String>, common_name: String| -> Result<CertificateParams, rcgen::Error> {
            let mut params = CertificateParams::new(names)?;
            params.distinguished_name.push(DnType::CommonName, common_name);
            params.not_before = at(-BACKDATING)?;
            params.not_after = at(lifetime)?;
            Ok(params)
        };
        let mut ca = params(Vec::new(), format!("snug CA {now}"))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut leaf = params(names, "snug webhook".into())?;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: leaf.signed_by(&key, &ca)?.pem().into(),
            key: key.serialize_pem().into(),
            ca: ca.pem().into(),
        })
    }

    pub fn read(&self) -> Result<Material, MaterialError> {
        let chain = certificates(&self.certificate);
        let leaf = chain.first().and_then(|der| x509(der)).ok_or(MaterialError::Certificate("tls.crt"))?;
        if !self.ca.is_empty() && certificates(&self.ca).is_empty() {
            return Err(MaterialError::Certificate("ca.crt"));
        }
        let key = PrivateKeyDer::from_pem_slice(without_byte_order_mark(&self.key)).map_err(|_| MaterialError::Key)?;
        let key = CertifiedKey::from_der(chain.clone(), key, &aws_lc_rs::default_provider())
            .map_err(MaterialError::Mismatch)?;
        let (starts, expires) = validity(&leaf);
        Ok(Material { key: Arc::new(key), ca: self.ca.clone(), names: names(&leaf), starts, expires })
    }
}

impl Material {
    /// Returns when to renew: two thirds of the way through the certificate's life, or through `lifetime` if that is
    /// shorter.
    pub fn renewal(&self, lifetime: SignedDuration) -> Timestamp {
        self.after_issue(self.life().min(lifetime) / 3 * 2)
    }

    /// Returns the time until which other replicas may still be serving the previous certificate.
    pub fn overlap_end(&self) -> Timestamp {
        self.after_issue(MAX_OVERLAP.min(self.life() / 3))
    }

    fn life(&self) -> SignedDuration {
        self.expires.duration_since(self.starts) - BACKDATING
    }

    fn after_issue(&self, span: SignedDuration) -> Timestamp {
        self.starts.saturating_add(BACKDATING + span).unwrap_or(self.expires)
    }

    /// Returns the caBundle with this CA in it. Other CAs stay while `overlapping`, unless they have expired.
    /// The order is kept, so that replicas with different CAs do not keep rewriting it.
    pub fn bundle(&self, before: &[u8], overlapping: bool, now: Timestamp) -> Vec<u8> {
        let ours = certificates(&self.ca);
        let mut all = certificates(before);
        all.retain(|der| {
            ours.contains(der) || (overlapping && x509(der).is_some_and(|other| validity(&other).1 > now))
        });
        let missing: Vec<_> = ours.into_iter().filter(|der| !all.contains(der)).collect();
        if missing.is_empty() && all == certificates(before) {
            return before.into();
        }
        let blocks: Vec<_> = all.iter().chain(&missing).map(|der| pem::Pem::new("CERTIFICATE", der.to_vec())).collect();
        pem::encode_many_config(&blocks, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF)).into()
    }
}

fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(without_byte_order_mark(pem)).map_while(Result::ok).collect()
}

fn x509(der: &[u8]) -> Option<X509Certificate<'_>> {
    parse_x509_certificate(der).ok().map(|(_, certificate)| certificate)
}

fn validity(certificate: &X509Certificate<'_>) -> (Timestamp, Timestamp) {
    let span = certificate.validity();
    [span.not_before, span.not_after]
        .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX))
        .into()
}

fn names(certificate: &X509Certificate<'_>) -> Vec<String> {
    let extension = certificate.subject_alternative_name().ok().flatten();
    let names = extension.iter().flat_map(|extension| &extension.value.general_names).filter_map(|name| match *name {
        GeneralName::DNSName(name) => Some(name.into()),
        GeneralName::IPAddress(bytes) => {
            let address =
                <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
            address.ok().map(|address| address.to_string())
        }
        _ => None,
    });
    names.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{NOW, later};

    const DAY: SignedDuration = SignedDuration::from_hours(24);

    fn issued(now: Timestamp) -> Pems {
        Pems::issue(vec!["snug.snug-system.svc".into(), "127.0.0.1".into()], now, DAY * 3).unwrap()
    }

    #[test]
    fn a_certificate_is_renewed_after_two_thirds_of_its_life() {
        let material = issued(NOW).read().unwrap();
        assert_eq!(material.names, ["snug.snug-system.svc", "127.0.0.1"]);
        assert_eq!((material.overlap_end(), material.expires), (later("1h"), later("72h")));
        assert_eq!(material.renewal(DAY * 365), later("48h"));
        assert_eq!(material.renewal(DAY), later("16h"));
    }

    #[test]
    fn the_old_ca_stays_in_the_bundle_until_the_overlap_ends_or_it_expires() {
        let (old, new) = (issued(NOW).read().unwrap(), issued(later("48h")).read().unwrap());
        let both = new.bundle(&old.ca, true, later("48h"));
        assert_eq!(certificates(&both), [certificates(&old.ca), certificates(&new.ca)].concat());
        assert_eq!(old.bundle(&both, true, later("48h")), both);
        assert_eq!(new.bundle(&both, false, later("49h")), new.ca);
        assert_eq!(new.bundle(&both, true, later("73h")), new.ca);
    }

    #[test]
    fn files_saved_on_windows_read_like_clean_ones() {
        let windows =
            |pem: Vec<u8>| format!("\u{feff}{}", String::from_utf8(pem).unwrap().replace('\n', "\r\n")).into_bytes();
        let Pems { certificate, key, ca } = issued(NOW);
        let material = Pems { certificate: windows(certificate), key: windows(key), ca: windows(ca) }.read().unwrap();
        assert_eq!(material.expires, later("72h"));
    }

    #[test]
    fn a_key_from_another_certificate_is_refused() {
        assert!(matches!(Pems { key: issued(NOW).key, ..issued(NOW) }.read(), Err(MaterialError::Mismatch(_))));
    }
}
