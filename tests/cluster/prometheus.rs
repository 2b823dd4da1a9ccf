//! Runs a real Prometheus or VictoriaMetrics, loaded with synthetic usage history.

use std::f64::consts::TAU;
use std::fmt::Write;
use std::process::{Child, Command};

use jiff::Timestamp;
use tempfile::TempDir;

use crate::support::process::free_port;
use crate::support::{await_true, run};

pub const DAY: i64 = 1440;

/// The past usage of one Pod's container `app`, with a sample for each minute in `minutes_ago`.
pub struct Past {
    pub labels: String,
    pub minutes_ago: std::ops::Range<i64>,
    pub scale: f64,
    /// More series, each with its own labels and a constant number of mebibytes.
    pub gauges: Vec<(String, u64)>,
}

impl Past {
    pub fn new(namespace: &str, pod: &str, minutes_ago: std::ops::Range<i64>, scale: f64) -> Self {
        Self {
            labels: format!(r#"namespace="{namespace}",pod="{pod}",container="app",cluster="lab""#),
            minutes_ago,
            scale,
            gauges: Vec::new(),
        }
    }
}

/// Returns the millicores and mebibytes in use at a scale of 1: a daily wave, a slow rise and some noise.
pub fn usage(minutes_ago: i64) -> [f64; 2] {
    let (wave, noise) =
        ((minutes_ago as f64 * TAU / DAY as f64).sin(), fastrand::Rng::with_seed(minutes_ago as u64).f64());
    [200.0 + 100.0 * wave + 8.0 * noise, 300.0 + 40.0 * wave + 4.0 * noise]
        .map(|value| value * (1.0 - minutes_ago as f64 / 40_000.0))
}

/// Computes what the preset `balanced` should recommend, from every minute's exact usage.
pub fn balanced() -> [f64; 2] {
    [(0, DAY, 0.95, 1.1), (1, 2 * DAY, 0.99, 1.2)].map(|(resource, window, rank, buffer)| {
        let mut values: Vec<f64> = (0..window).map(|ago| usage(ago)[resource]).collect();
        values.sort_by(f64::total_cmp);
        values[(window as f64 * rank) as usize] * buffer
    })
}

pub struct Prometheus {
    child: Child,
    pub port: u16,
    directory: TempDir,
}

impl Prometheus {
    /// Starts Prometheus. Only the node tier, which has its own network, may use a host other than loopback.
    pub fn start(host: &str, past: &[Past], config: &str, flags: &[&str]) -> Self {
        Self::with(host, &open_metrics(past), config, flags)
    }

    pub fn with(host: &str, open_metrics: &str, config: &str, flags: &[&str]) -> Self {
        Self::launch("prometheus", host, open_metrics, config, flags)
    }

    pub fn version_3(open_metrics: &str, flags: &[&str]) -> Self {
        let program = run("tests/lab/debian-unstable", &["prometheus"]);
        assert!(run(program.trim(), &["--version"]).contains("version 3."));
        Self::launch(program.trim(), "127.0.0.1", open_metrics, "{}", flags)
    }

    pub fn victoria_metrics(open_metrics: &str, flags: &[&str]) -> Self {
        let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
        let [input, data, log] = ["input", "data", "log"].map(|name| format!("{}/{name}", directory.path().display()));
        std::fs::write(&input, open_metrics).unwrap();
        let mut command = Command::new(run("tests/lab/debian-unstable", &["victoria-metrics"]).trim());
        command.args([format!("-storageDataPath={data}"), format!("-httpListenAddr=127.0.0.1:{port}")]);
        let child = command.args(flags).stderr(std::fs::File::create(log).unwrap()).spawn().unwrap();
        let server = Self { child, port, directory };
        await_true(|| server.log().contains("started VictoriaMetrics") && server.log().contains("started server at"));
        let url = format!("http://127.0.0.1:{port}");
        run("curl", &["-fsS", "--data-binary", &format!("@{input}"), &format!("{url}/api/v1/import/prometheus")]);
        let rows = open_metrics.lines().count() - 1;
        let is_stored = |line: &str| line == format!("vm_rows_added_to_storage_total {rows}");
        await_true(|| run("curl", &["-fsS", &format!("{url}/metrics")]).lines().any(is_stored));
        run("curl", &["-fsS", &format!("{url}/internal/force_flush")]);
        server
    }

    fn launch(program: &str, host: &str, open_metrics: &str, config: &str, flags: &[&str]) -> Self {
        let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
        let [input, data, settings, log] =
            ["input", "data", "prometheus.yml", "log"].map(|name| format!("{}/{name}", directory.path().display()));
        std::fs::write(&input, open_metrics).unwrap();
        std::fs::write(&settings, config).unwrap();
        run("promtool", &["tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=200h", &input, &data]);
        let mut command = Command::new(program);
        command.args([
            "--config.file",
            &settings,
            "--storage.tsdb.path",
            &data,
            "--web.listen-address",
            &format!("{host}:{port}"),
        ]);
        let child = command.args(flags).stderr(std::fs::File::create(log).unwrap()).spawn().unwrap();
        let prometheus = Self { child, port, directory };
        await_true(|| prometheus.log().contains("Server is ready"));
        prometheus
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.directory.path().join("log")).unwrap()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("Prometheus's log:\n{}", self.log());
        }
    }
}

/// Writes the usage as OpenMetrics text. Each Pod starts with a minute at ten times its usage.
pub fn open_metrics(past: &[Past]) -> String {
    let (end, mut text) = (Timestamp::now().as_second() / 60 * 60 - 600, String::new());
    for metric in ["cpu_usage_seconds_total", "memory_working_set_bytes", "start_time_seconds"] {
        for Past { labels, minutes_ago, scale, .. } in past {
            let (mut counter, started) = (0.0, end - minutes_ago.end * 60);
            for ago in minutes_ago.clone().rev() {
                let [cpu, memory] =
                    usage(ago).map(|value| value * scale * if ago >= minutes_ago.end - 2 { 10.0 } else { 1.0 });
                counter += cpu * 0.06;
                let value = if metric.starts_with("cpu") {
                    counter
                } else if metric.starts_with("memory") {
                    memory * 1_048_576.0
                } else {
                    // The spike's second sample must lie inside the first minute. On its very edge, Prometheus 2 would also
                    // count it in the first steady step, in one minute out of five.
                    (started + 61) as f64
                };
                writeln!(text, "container_{metric}{{{labels}}} {value} {}", end - ago * 60).unwrap();
            }
        }
    }
    for Past { minutes_ago, gauges, .. } in past {
        for ((series, size), ago) in
            gauges.iter().flat_map(|gauge| minutes_ago.clone().rev().map(move |ago| (gauge, ago)))
        {
            writeln!(text, "{series} {} {}", size << 20, end - ago * 60).unwrap();
        }
    }
    text + "# EOF\n"
}
