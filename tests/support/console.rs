//! Runs `snug console` as a process on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::process::SNUG;
use super::run;

pub struct Console {
    pub child: Child,
    pub url: String,
}

impl Console {
    pub fn start(args: &[&str]) -> Self {
        let mut child =
            Command::new(SNUG).args(["console", "--listen=:0"]).args(args).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = line.split(' ').find(|word| word.starts_with("http://127.0.0.1:")).unwrap().trim_end_matches('.');
        Self { child, url: url.into() }
    }

    /// Requests a page, and returns its status and body. `args` are passed to curl.
    pub fn fetch(&self, path: &str, args: &[&str]) -> (u16, String) {
        let url = format!("{}{path}", self.url);
        let answer =
            run("curl", &[&["--silent", "--noproxy", "*", "--write-out", "%{http_code}", &url], args].concat());
        let (body, status) = answer.split_at(answer.len() - 3);
        (status.parse().unwrap(), body.into())
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
