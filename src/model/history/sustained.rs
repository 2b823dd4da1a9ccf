//! Tells a load that lasts from a spike in one short sample.

use jiff::SignedDuration;

/// How long a load has to last before a request is raised for it.
pub const SUSTAINED: SignedDuration = SignedDuration::from_mins(2);

/// One container's CPU, minute by minute.
#[derive(Debug, Default)]
pub struct Minutes {
    core_seconds: f64,
    seconds: f64,
    last_mean: Option<f64>,
}

impl Minutes {
    /// Takes a sample, and at the end of each minute returns the cores that both it and the minute before have used.
    pub fn add(&mut self, cores: f64, length: SignedDuration) -> Option<f64> {
        if length >= SUSTAINED {
            *self = Self::default();
            return Some(cores);
        }
        self.core_seconds += cores * length.as_secs_f64();
        self.seconds += length.as_secs_f64();
        if self.seconds < SUSTAINED.as_secs_f64() / 2.0 {
            return None;
        }
        let mean = self.core_seconds / self.seconds;
        let before = std::mem::replace(self, Self { last_mean: Some(mean), ..Self::default() });
        Some(before.last_mean?.min(mean))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_counts_once_it_has_lasted_two_minutes() {
        let cases: [(i64, &[f64], f64); 5] = [
            (30, &[1.0, 1.0, 9.0, 1.0, 1.0, 1.0], 1.0),
            (30, &[1.0, 1.0, 9.0, 9.0, 9.0], 1.0),
            (30, &[1.0, 1.0, 9.0, 9.0, 9.0, 9.0], 9.0),
            (60, &[1.0, 9.0, 8.0], 8.0),
            (300, &[9.0], 9.0),
        ];
        for (seconds, samples, expected) in cases {
            let mut minutes = Minutes::default();
            let loads = samples.iter().filter_map(|&cores| minutes.add(cores, SignedDuration::from_secs(seconds)));
            assert_eq!(loads.reduce(f64::max), Some(expected), "{samples:?}");
        }
    }
}
