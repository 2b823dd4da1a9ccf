use serde_json::json;

use crate::ca_bundle;
use crate::steady::assert_no_pod_is_missed;
use crate::support::api::{CLUSTER, Scope};
use crate::support::process::Snug;
use crate::support::{await_eq, await_true, run};

fn certificates_served(snug: &Snug) -> usize {
    snug.log().matches("serving a certificate").count()
}

/// Checks the served certificate against `ca` on a new connection, because the API server would reuse its old one.
fn is_trusted(snug: &Snug, ca: &str) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, ca).unwrap();
    let mut curl = std::process::Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--cacert"])
        .arg(file.path())
        .arg(format!("https://127.0.0.1:{}/", snug.https));
    curl.output().unwrap().status.success()
}

#[test]
fn the_ca_and_certificate_rotate_with_overlap() {
    let snug = Snug::start("rotation-snug", &["--cert-lifetime", "15s"]);
    let first = ca_bundle();
    assert_no_pod_is_missed("rotation", || {
        let mut most_cas = 0;
        await_true(|| {
            // The CA bundle may rotate between the two reads, but together they always cover the served certificate.
            let bundle = ca_bundle();
            assert!(is_trusted(&snug, &(bundle.clone() + &ca_bundle())));
            most_cas = most_cas.max(bundle.matches("BEGIN").count());
            certificates_served(&snug) >= 3 && bundle.matches("BEGIN").count() == 1
        });
        assert!(most_cas >= 2);
    });
    assert!(!is_trusted(&snug, &first));
    assert!(!snug.log().contains("PRIVATE KEY"));
}

#[test]
fn a_deleted_secret_ca_bundle_or_registration_is_replaced() {
    let snug = Snug::start("deleted-snug", &[]);
    let home = Scope("deleted-snug".into());
    assert_eq!(home.get("Secret", "snug-tls")["metadata"]["annotations"], json!({"snug.dev/format": "1"}));
    assert_no_pod_is_missed("deleted", || {
        home.delete("Secret", "snug-tls");
        await_eq(|| certificates_served(&snug), 2);
    });

    let mut webhooks = CLUSTER.get("MutatingWebhookConfiguration", "snug")["webhooks"].clone();
    webhooks[0]["clientConfig"]["caBundle"].take();
    CLUSTER.patch("MutatingWebhookConfiguration", "snug", json!({"webhooks": webhooks}));
    await_true(|| is_trusted(&snug, &ca_bundle()));
    CLUSTER.delete("MutatingWebhookConfiguration", "snug");
    await_true(|| is_trusted(&snug, &ca_bundle()));
}

#[test]
fn a_restart_keeps_the_certificate() {
    drop(Snug::start("restart-snug", &[]));
    let secret = || Scope("restart-snug".into()).existing("Secret", "snug-tls");
    let before = secret();
    let _snug = Snug::start("restart-snug", &[]);
    assert_eq!(secret(), before);
}

#[test]
fn files_are_reloaded_without_a_restart_and_bad_ones_are_not() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name).to_str().unwrap().to_owned();
    // Updates the files as a Secret volume does: writes new files, then swaps one symlink.
    let issue = |version: &str| {
        run("certs/generate", &[&path(version), "127.0.0.1"]);
        std::os::unix::fs::symlink(path(version), path("next")).unwrap();
        std::fs::rename(path("next"), path("current")).unwrap();
        std::fs::read_to_string(path("current/ca.crt")).unwrap()
    };
    let first = issue("first");
    let snug = Snug::start("files-snug", &["--cert-dir", &path("current")]);
    assert!(is_trusted(&snug, &first));

    assert_no_pod_is_missed("files", || {
        std::fs::write(path("current/tls.key"), "half written").unwrap();
        await_true(|| snug.log().contains("tls.key holds no unencrypted PEM private key"));
        assert!(is_trusted(&snug, &first));
        let second = issue("second");
        await_true(|| is_trusted(&snug, &second));
        assert!(is_trusted(&snug, &ca_bundle()));
    });
    assert!(Scope("files-snug".into()).list("Secret").is_empty());
}
