//! Which Pods may join a group, and the names that their containers go by there.

use super::pod::Pod;
use super::workload::{OwnerRef, WorkloadKind};

/// What a container is called if all of its name is generated.
pub const MAIN_CONTAINER: &str = "main";

/// Whether a Pod with this controller may have no lasting owner. A CronJob's Job does last, which only the Job shows.
pub fn may_be_a_run(controller: Option<&OwnerRef>) -> bool {
    controller.is_none_or(|owner| owner.reference.kind == WorkloadKind::Job || owner.reference.kind.is_custom())
}

/// Drops the generated words from the end of a container's name, as in `build-x7k2p` and `task-2026-12-31`.
pub fn lasting_name(name: &str) -> &str {
    let is_generated = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit())
            || (word.len() == 5 && !word.contains(['a', 'e', 'i', 'o', 'u', 'y']))
    };
    match name.rsplit_once('-') {
        Some((start, last)) if is_generated(last) => lasting_name(start),
        _ => name,
    }
}

/// Returns the name that each container has from run to run. One that is named after its Pod or its Job, as kubectl
/// does it, is [`MAIN_CONTAINER`]. Containers that would come to share a name keep their own.
pub fn lasting_names<'a>(names: &[&'a str], run_names: &[&str]) -> Vec<&'a str> {
    let shortened: Vec<&str> =
        names.iter().map(|name| if run_names.contains(name) { MAIN_CONTAINER } else { lasting_name(name) }).collect();
    let is_shared = |short: &str| shortened.iter().filter(|other| **other == short).count() > 1;
    let is_taken = |short: &str| is_shared(short) || names.contains(&short);
    names.iter().zip(&shortened).map(|(&name, &short)| if is_taken(short) { name } else { short }).collect()
}

impl Pod {
    /// Gives the containers their lasting names. `run_names` are the names of the Pod and of its controller.
    pub fn take_lasting_names(&mut self, run_names: &[&str]) {
        let names: Vec<&str> = self.containers.iter().map(|container| container.name.as_str()).collect();
        let lasting: Vec<String> = lasting_names(&names, run_names).into_iter().map(String::from).collect();
        for (container, lasting) in self.containers.iter_mut().zip(lasting).filter(|(one, name)| one.name != *name) {
            container.generated_name = Some(std::mem::replace(&mut container.name, lasting));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containers_of_different_runs_get_the_same_names() {
        let cases = [
            ("base", "base"),
            ("build-x7k2p helper", "build helper"),
            ("build-bcdfg", "build"),
            ("task-2026-12-31", "task"),
            ("oauth2-proxy", "oauth2-proxy"),
            ("fix-login", "main"),
            ("svc-0 svc-1 build-12", "svc-0 svc-1 build"),
            ("step step-1", "step step-1"),
            ("fix-login main", "fix-login main"),
        ];
        for (written, lasting) in cases {
            let names: Vec<&str> = written.split(' ').collect();
            assert_eq!(lasting_names(&names, &["fix-login"]).join(" "), lasting, "{written}");
        }
    }
}
