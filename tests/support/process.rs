//! Runs `snug serve` as a process on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::Once;
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::NamedTempFile;

use super::{await_eq, await_true, metrics, run};

/// `make lock-release` may name a release's own binary in place of the one that Cargo builds.
pub const SNUG: &str = match option_env!("LOCK_BINARY") {
    Some(binary) => binary,
    None => env!("CARGO_BIN_EXE_snug"),
};

pub struct Snug {
    pub child: Child,
    pub https: u16,
    pub http: u16,
    log: NamedTempFile,
}

/// Finds a free port below the kernel's ephemeral range, where an outgoing connection could take it first.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(30_000);
    let share: u16 = std::env::var("LAB_SHARE").map_or(0, |share| share.parse().unwrap());
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed) + 900 * share)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

pub fn install_crds() {
    static CRDS: Once = Once::new();
    CRDS.call_once(|| {
        run("sh", &["-c", r#""$0" crds | kubectl apply --server-side --filename -"#, SNUG]);
        run("kubectl", &["wait", "crd", "--all", "--for", "condition=Established"]);
    });
}

impl Snug {
    /// Starts a snug that registers as the webhook, and waits until it is ready. `home` is snug's own namespace, and so
    /// decides which Lease and Secret it uses.
    pub fn start(home: &str, args: &[&str]) -> Self {
        let https = free_port();
        let snug =
            Self::spawn(home, https, &[args, &["--webhook-url", &format!("https://127.0.0.1:{https}")]].concat());
        snug.await_ready();
        snug
    }

    pub fn spawn(home: &str, https: u16, args: &[&str]) -> Self {
        install_crds();
        let (http, log) = (free_port(), NamedTempFile::new().unwrap());
        let mut command = Command::new(SNUG);
        command.args(["serve", "--namespace", home]).args(args).stderr(log.reopen().unwrap());
        let host = if args.iter().any(|arg| arg.contains("//[::1]:")) { "[::1]" } else { "127.0.0.1" };
        command.args([format!("--listen={host}:{https}"), format!("--http-listen=127.0.0.1:{http}")]);
        Self { child: command.spawn().unwrap(), https, http, log }
    }

    #[track_caller]
    pub fn await_ready(&self) {
        await_eq(|| self.get("/readyz"), "ok\n");
    }

    /// Fetches a path from the plain HTTP port. Returns the body, or an empty string if the port is closed.
    pub fn get(&self, path: &str) -> String {
        let mut response = String::new();
        if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", self.http)) {
            let _ = write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut response));
        }
        response.split_once("\r\n\r\n").map_or("", |(_, body)| body).into()
    }

    /// Sums the series that the selector matches. Waits for a whole response, so a snug that is down never reads as 0.
    #[track_caller]
    pub fn metric(&self, selector: &str) -> u64 {
        let mut served = String::new();
        await_true(|| {
            served = self.get("/metrics");
            served.ends_with("# EOF\n")
        });
        metrics::sum(&served, selector)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }
}

impl Drop for Snug {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("the end of snug's log:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}
