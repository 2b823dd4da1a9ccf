use std::time::Duration;

use serde_json::json;

use super::{BURNER_REQUESTS, RECOMMENDATION_TIMEOUT, burner};
use crate::node::{CHART, Release, Tenant};
use crate::prometheus::{DAY, Past, Prometheus, balanced, usage};
use crate::support::api::Scope;
use crate::support::manifests::{annotated, workload};
use crate::support::{await_true, await_within, run};
use crate::{is_near, name, uids};

const HOST: &str = "10.96.0.1";
/// The bcrypt hash of the password `sesame`.
const HASH: &str = "$2b$04$RjQFeM1D/TMymEo3nEss0.blW9GJpXJ0R8YutmsicjlDZFbT38Xoa";
const RAISE_TIMEOUT: Duration = Duration::from_mins(5);

#[test]
fn a_week_old_workload_is_resized_unasked_and_follows_its_load_and_a_new_one_is_measured_from_a_scrape() {
    let (tenant, lab) = (Tenant::create("scraped"), std::env::var("LAB").unwrap());
    let scope = &tenant.0;
    scope.apply(burner());
    scope.apply(annotated(workload("Deployment", "web"), "recommendation-policy: balanced"));
    let pods = scope.await_ready_pods(2);

    run("certs/generate", &[&lab, HOST]);
    let web = json!({"tls_server_config": {"cert_file": "tls.crt", "key_file": "tls.key"}, "basic_auth_users": {"snug": HASH}});
    std::fs::write(format!("{lab}/web.yml"), web.to_string()).unwrap();
    let scrape = json!({"scrape_configs": [{
        "job_name": "kubelet", "scrape_interval": "5s", "scheme": "https", "metrics_path": "/metrics/cadvisor",
        "tls_config": {"insecure_skip_verify": true, "cert_file": format!("{lab}/client.crt"), "key_file": format!("{lab}/client.key")},
        "static_configs": [{"targets": [format!("{HOST}:10250")], "labels": {"cluster": "lab"}}],
    }]});
    let elsewhere = Past::new("scraped", "web-7f9c6b5d4-zzzzz", 0..DAY, 5.0);
    let past = [
        Past::new("scraped", "web-6d4b75cb6d-x2x4z", 600..8 * DAY, 1.0),
        Past::new("scraped", "web-7f9c6b5d4-b7k2m", 0..620, 1.0),
        Past::new("scraped", "web-api-6d4b75cb6d-x2x4z", 0..DAY, 3.0),
        Past { labels: elsewhere.labels.replace(r#""lab""#, r#""other""#), ..elsewhere },
    ];
    let prometheus =
        Prometheus::start(HOST, &past, &scrape.to_string(), &["--web.config.file", &format!("{lab}/web.yml")]);

    let secret = json!({"ca": std::fs::read_to_string(format!("{lab}/ca.crt")).unwrap(), "password": "sesame\n"});
    Scope::create("snug-system", false)
        .apply(json!({"kind": "Secret", "metadata": {"name": "metrics"}, "stringData": secret}));
    let url = format!("url=https://{HOST}:{}", prometheus.port);
    let values = [
        &url,
        "clusterLabel=cluster=lab",
        "existingSecret=metrics",
        "caKey=ca",
        "passwordKey=password",
        "username=snug",
    ];
    let values = values.map(|value| format!("prometheus.{value}"));
    let release = Release::install(CHART, &values.iter().map(String::as_str).chain(["replicas=1"]).collect::<Vec<_>>());

    scope.await_recommender("web", "Computed");
    assert!(
        is_near(&scope.computed("web")["requests"], balanced(), 0.03),
        "{} for {:?}",
        scope.computed("web"),
        balanced()
    );
    await_true(|| {
        is_near(&scope.await_pod("web")["status"]["containerStatuses"][0]["resources"]["requests"], balanced(), 0.03)
    });
    assert_eq!(uids(&scope.ready_pods()), uids(&pods));
    scope.apply(workload("Deployment", "web"));
    await_true(|| scope.snug("explain -v deployment/web").1.contains("app: cpu: following the load"));
    // Usage has been falling, so the last hour's peak was at its start.
    assert!(
        is_near(&scope.computed("web")["requests"], [usage(60)[0] * 1.1, 356.0], 0.08),
        "{}",
        scope.computed("web")
    );

    // The hour's tick has been used, and a load is followed all the same.
    let pod = scope.await_pod("web");
    let in_pod = |script| run("kubectl", &["exec", name(&pod), "--namespace", &scope.0, "--", "sh", "-c", script]);
    let has = || scope.await_pod("web")["status"]["containerStatuses"][0]["resources"]["requests"].take();
    let before = has();
    in_pod("(while [ ! -e /calm ]; do :; done) >/dev/null 2>&1 &");
    await_within(RAISE_TIMEOUT, || has()["cpu"] != before["cpu"], true);
    in_pod("touch /calm");
    await_true(|| scope.events("Approved").iter().any(|message| message.contains("raises cpu with the load")));
    assert_eq!((&has()["memory"], uids(&scope.ready_pods())), (&before["memory"], uids(&pods)));

    await_within(RECOMMENDATION_TIMEOUT + Duration::from_secs(60), || scope.computed("burner").is_null(), false);
    assert!(is_near(&scope.computed("burner")["requests"], BURNER_REQUESTS, 0.2), "{}", scope.computed("burner"));
    assert!(!release.logs().contains("sesame"));
}
