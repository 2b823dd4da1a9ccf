use super::{BURNER_REQUESTS, RECOMMENDATION_TIMEOUT, burner};
use crate::node::{CHART, Release, Tenant};
use crate::support::api::Scope;
use crate::support::{await_eq, await_true, await_within, run};
use crate::{is_near, name, uids};

#[test]
fn a_container_gets_a_recommendation_that_matches_its_use_and_outlives_a_restart() {
    let _release = Release::install(CHART, &["replicas=1", "kubeletInsecureTLS=true"]);
    let tenant = Tenant::create("measured");
    let scope = &tenant.0;
    scope.apply(burner());
    let pod = tenant.await_running("burner");
    await_within(RECOMMENDATION_TIMEOUT, || scope.computed("burner").is_null(), false);
    let requests = scope.computed("burner")["requests"].clone();
    assert!(is_near(&requests, BURNER_REQUESTS, 0.2), "{requests}");
    scope.await_recommender("burner", "Preliminary");
    scope.await_state("deployment-burner", "LearningPeriod");
    scope.assert_snug("explain -v deployment/burner", 0, "app: cpu: p95 of");

    // Once the Pod is gone there is no new usage, so a Recommendation that returns must come from the saved history.
    scope.assert_snug("apply deployment/burner --wait", 0, "");
    let resized = scope.get("Pod", name(&pod));
    assert!(
        is_near(&resized["status"]["containerStatuses"][0]["resources"]["requests"], BURNER_REQUESTS, 0.2),
        "{resized}"
    );
    assert_eq!(uids(&scope.ready_pods()), uids(&[pod]));
    scope.patch("Deployment", "burner", serde_json::json!({"spec": {"replicas": 0}}));
    scope.await_pods("burner", 0);
    let observed = || scope.get("Recommendation", "snug-deployment-burner")["spec"]["observed"]["from"].clone();
    let (from, home) = (observed(), Scope("snug-system".into()));
    run("kubectl", &["scale", "deployment/snug", "--namespace", &home.0, "--replicas", "0"]);
    await_true(|| home.list("Pod").is_empty());
    scope.delete("Recommendation", "snug-deployment-burner");
    run("kubectl", &["scale", "deployment/snug", "--namespace", &home.0, "--replicas", "1"]);
    await_eq(observed, from);
    assert!(is_near(&scope.computed("burner")["requests"], BURNER_REQUESTS, 0.2));
}
