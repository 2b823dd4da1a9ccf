//! snug keeps Kubernetes Pods at the right size. `docs/contributing/architecture.md` is the map of these modules.

mod api;
mod applier;
mod cli;
mod cluster;
#[cfg(test)]
mod fixtures;
mod formats;
mod index;
mod model;
mod recommend;
mod recommender;
mod reconcile;
mod settings;
#[cfg(test)]
mod simulation;
mod sizing;
mod telemetry;
mod tools;
mod usage;
mod webhook;

/// Admission makes many small allocations, which mimalloc serves faster than the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::run()
}
