//! Reads what each release stored and offered, from a directory named after its commit. The offline and the cluster
//! tests share this code.

pub mod states;
pub mod surface;

use std::fs::{read_dir, read_to_string};
use std::path::PathBuf;

use serde_json::Value;

const ROOT: &str = "tests/released";

pub struct Release(PathBuf);

impl Release {
    /// Returns the release that `make lock-release` is recording, if that command is running.
    pub fn being_locked() -> Option<Self> {
        std::env::var_os("LOCK_RELEASE").map(|commit| Self(PathBuf::from(ROOT).join(commit)))
    }

    /// Lists every locked release, or during `make lock-release` only the new one.
    pub fn all() -> Vec<Self> {
        if let Some(release) = Self::being_locked() {
            return vec![release];
        }
        let paths = read_dir(ROOT).unwrap().map(|entry| entry.unwrap().path());
        let mut paths: Vec<_> = paths.filter(|path| path.is_dir() && !path.ends_with("inputs")).collect();
        assert!(!paths.is_empty(), "{ROOT} holds no release");
        paths.sort();
        paths.into_iter().map(Self).collect()
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.join(file)
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        let text = read_to_string(self.path(file)).unwrap_or_default();
        assert!(!text.is_empty(), "{} is missing or empty", self.path(file).display());
        text
    }

    /// Reads the objects that were in the cluster when the release shut down.
    pub fn stored(&self) -> Vec<Value> {
        self.read("stored.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
