//! KRR's scans.

use serde_json::Value;

use super::Imports;
use crate::formats::krr::read_scans;

impl Imports {
    pub fn add_krr(&mut self, entry: &Value) -> Result<(), String> {
        for mut scan in read_scans(entry)? {
            let resources = scan.figures.to_resources(|why| scan.skipped.push(why));
            self.recommend(&scan.subject, &scan.container, resources, scan.skipped);
        }
        Ok(())
    }
}
