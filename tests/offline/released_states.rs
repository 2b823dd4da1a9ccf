//! Checks that the stored fixtures hold every state and kind that the tests which load them rely on.

use crate::released::Release;
use crate::released::states::{STATES, missing};

#[test]
fn every_named_state_is_among_the_stored_fixtures() {
    let stored: Vec<_> = Release::all().iter().flat_map(Release::stored).collect();
    assert_eq!(missing(STATES, &stored), [""; 0]);
}

#[test]
fn each_release_stored_an_object_of_each_of_its_crds() {
    for release in Release::all() {
        let (crds, stored) = (release.read("crds.txt"), release.stored());
        let kinds: Vec<&str> = crds.lines().filter_map(|line| Some(line.split_once(": scope ")?.0)).collect();
        assert!(kinds.len() >= 6, "{kinds:?}");
        kinds.iter().for_each(|kind| assert!(stored.iter().any(|object| object["kind"] == *kind), "{kind}"));
    }
}
