//! Checks that the webhook's certificate has time left.
//!
//! A certificate that snug issues expires with its CA, which anyone may read. The only Secret that this check reads is
//! therefore one that the user supplied.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use x509_parser::pem::Pem;

use super::check::{CheckResult, REINSTALL};
use crate::cluster::call;
use crate::tools::inspect::{Inspector, registration};
use crate::tools::views::checkup::Diagnosis;
use crate::tools::views::checkup::Health::{Failed, Ok as Passed};

const EXPIRY_WARNING_PERIOD: SignedDuration = SignedDuration::from_hours(14 * 24);

pub async fn check(inspector @ Inspector { client, own_namespace, .. }: &Inspector) -> CheckResult {
    let entries = registration(client).await?.and_then(|found| found.webhooks).unwrap_or_default();
    let bundle = entries.into_iter().next().and_then(|entry| entry.client_config.ca_bundle).unwrap_or_default();
    // The newest CA is added last. The bundle may be empty, since a certificate from a public CA needs none.
    let authority = validity_periods(&bundle.0).last();
    let pods = inspector.deployments().await.unwrap_or_default().into_iter().filter_map(|one| one.spec.template.spec);
    let mut volumes = pods.flat_map(|pod| pod.volumes.unwrap_or_default()).filter(|volume| volume.name == "tls");
    let Some(name) = volumes.find_map(|volume| volume.secret?.secret_name) else {
        let fix = format!(
            "see in snug's log why it is not renewed, or delete Secret snug-tls in {own_namespace}; renew any --cert-dir yourself"
        );
        let none = || {
            Failed
                .because("the webhook's caBundle has no certificate")
                .fix(format!("start snug, which writes one. If that fails, {REINSTALL}"))
        };
        return Ok(authority.map_or_else(none, |period| diagnose(period, Timestamp::now(), &fix)));
    };
    let secret =
        call("read the certificate's Secret", Api::<Secret>::namespaced(client.clone(), own_namespace).get_opt(&name))
            .await?;
    let chain = secret.and_then(|secret| secret.data?.remove("tls.crt")).unwrap_or_default();
    let fix = format!("put a new certificate in Secret {name} in {own_namespace}");
    Ok(match validity_periods(&chain.0).next() {
        Some(leaf) => {
            diagnose(authority.filter(|authority| authority.1 < leaf.1).unwrap_or(leaf), Timestamp::now(), &fix)
        }
        None => Failed.because(format!("Secret {name} has no certificate")).fix(fix),
    })
}

/// Returns the start and the end of each certificate's validity.
fn validity_periods(pem: &[u8]) -> impl Iterator<Item = (Timestamp, Timestamp)> {
    Pem::iter_from_buffer(pem).map_while(Result::ok).filter_map(|block| {
        let validity = block.parse_x509().ok()?.validity().clone();
        let [start, end] =
            [validity.not_before, validity.not_after].map(|time| Timestamp::from_second(time.timestamp()));
        Some((start.ok()?, end.unwrap_or(Timestamp::MAX)))
    })
}

/// snug and cert-manager both renew with a third of the lifetime left, so less than a quarter means that a renewal was
/// missed.
fn diagnose((start, end): (Timestamp, Timestamp), now: Timestamp, fix: &str) -> Diagnosis {
    match end.duration_since(now) {
        left if !left.is_positive() => Failed.because(format!("the webhook's certificate expired at {end}")).fix(fix),
        left if left < EXPIRY_WARNING_PERIOD.min(end.duration_since(start) / 4) => {
            Failed.because(format!("the webhook's certificate expires soon, at {end}")).fix(fix)
        }
        _ => Passed.because(format!("the webhook's certificate lasts until {end}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{NOW, later};

    #[test]
    fn a_certificate_is_near_its_end_in_its_last_quarter_and_its_last_two_weeks() {
        let cases = [
            ("-8000h", "337h", Passed),
            ("-8000h", "335h", Failed),
            ("-16h", "8h", Passed),
            ("-19h", "5h", Failed),
            ("-2h", "-1h", Failed),
        ];
        for (start, end, health) in cases {
            assert_eq!(diagnose((later(start), later(end)), NOW, "").result, health, "{start} {end}");
        }
    }
}
