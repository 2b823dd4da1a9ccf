use super::{add_node, report_running};
use crate::support::api::Scope;
use crate::support::await_eq;
use crate::support::manifests::{recommendation, workload};
use crate::support::process::{Snug, free_port};
use crate::{cpu, name};

/// Starts two appliers, and returns the leader and the follower.
fn pair(home: &str) -> (Snug, Snug) {
    add_node();
    Scope::create(home, false);
    let start = || Snug::spawn(home, free_port(), &["--roles", "applier"]);
    let leader = start();
    await_eq(|| leader.metric("snug_leader"), 1);
    let follower = start();
    follower.await_ready();
    (leader, follower)
}

#[test]
fn the_leader_releases_the_lease_on_shutdown() {
    let (mut leader, follower) = pair("handover-snug");
    let holder = || Scope("handover-snug".into()).existing("Lease", "snug-applier")["spec"]["holderIdentity"].clone();
    let first = holder();
    assert_eq!(follower.metric("snug_leader"), 0);
    leader.signal("TERM");
    assert!(leader.child.wait().unwrap().success());
    assert_ne!(holder(), first);
    await_eq(|| follower.metric("snug_leader"), 1);
}

#[test]
fn a_new_leader_finishes_the_resize_of_one_that_froze() {
    let (leader, follower) = pair("frozen-snug");
    let scope = Scope::create("frozen", true);
    scope.apply(workload("Deployment", "web"));
    let pod = report_running(&scope, &scope.await_pod("web"));
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    await_eq(|| cpu(&scope.get("Pod", name(&pod))), "250m");
    scope.await_event("Resizing");

    leader.signal("STOP");
    report_running(&scope, &pod);
    scope.await_event("Resized");
    leader.signal("CONT");
    await_eq(|| leader.metric("snug_leader"), 0);
    assert_eq!(follower.metric("snug_leader"), 1);
    assert_eq!(scope.events("Resizing").len(), 1);
    assert_eq!(scope.get("Sizing", "deployment-web")["status"]["changes"].as_array().unwrap().len(), 1);
}

#[test]
fn a_recommender_of_its_own_and_one_in_a_process_with_every_role_never_lead_together() {
    let home = Scope::create("two-recommenders-snug", false);
    let holder = |role: &str| home.get("Lease", &format!("snug-{role}"))["spec"]["holderIdentity"].clone();
    let mut split = Snug::spawn(&home.0, free_port(), &["--roles", "recommender"]);
    await_eq(|| split.metric("snug_leader"), 1);
    let first = holder("recommender");
    let whole = Snug::start(&home.0, &[]);
    await_eq(|| whole.metric("snug_leader"), 1);
    assert_eq!(holder("recommender"), first);
    assert_ne!(holder("applier"), first);

    split.signal("TERM");
    assert!(split.child.wait().unwrap().success());
    await_eq(|| holder("recommender"), holder("applier"));
}
