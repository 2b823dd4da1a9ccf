use super::Fate::*;
use super::fallbacks::provoke;
use super::methods::check_table;
use super::{SMALL, web};

#[test]
fn each_method_does_what_the_table_says_with_no_resize() {
    check_table("old-method", [Held("Deferred"), Held("ResizeUnsupported"), Rolled, Patched, Evicted, Evicted]);
}

#[test]
fn a_cluster_that_cannot_resize() {
    provoke("unsupported", "ResizeUnsupported", web("Deployment", 2, SMALL), "", "cpu: 20m", |_| {});
}

#[test]
fn no_pod_is_boosted_and_the_sizing_and_the_doctor_say_why() {
    let starting = super::boosts::Starting::start("unboosted", SMALL, "");
    assert_eq!(crate::cpu(&starting.pod), "20m");
    starting.tenant.0.assert_snug("doctor", 1, "failed   resize");
    starting.tenant.0.assert_snug(
        "explain -v deployment/web",
        0,
        "ResizeUnsupported: a startup boost could not be taken back",
    );
}
