//! What a workload's containers have used, whatever the source. A slot with no sample is missing, never zero.

mod codes;
mod container;
mod recorder;
mod run_time;
mod runs;
pub mod scale;
pub mod series;
pub mod summary;
mod sustained;
mod track;

pub use self::container::{ContainerHistory, History, Span, span};
pub use self::recorder::{JvmSample, Recorder, Sample};
pub use self::run_time::RunTime;
pub use self::sustained::SUSTAINED;
pub use self::track::{RETENTION, Track};

#[cfg(test)]
mod tests;
