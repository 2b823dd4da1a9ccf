//! The slice of an NVIDIA card that covers a container's use of it.

/// Each slice's share of the card's memory, and its sevenths of the card's compute.
const SLICES: [(f64, u8); 6] = [(0.125, 1), (0.25, 1), (0.25, 2), (0.5, 3), (0.5, 4), (1.0, 7)];

/// A card, as the gigabytes in the name of each of its slices. The last slice is the whole card.
#[derive(Clone, Copy)]
pub struct Card([u8; 6]);

impl Card {
    pub fn from_model(model: &str) -> Option<Self> {
        let model = model.to_uppercase();
        let has = |part: &str| model.contains(part);
        Some(Self(match (has("A100"), has("H100")) {
            _ if has("H200") => [18, 35, 35, 71, 71, 141],
            (true, _) if !has("80G") => [5, 10, 10, 20, 20, 40],
            (_, true) if has("94G") || has("NVL") => [12, 24, 24, 47, 47, 94],
            (_, true) if has("96G") => [12, 24, 24, 48, 48, 96],
            (true, _) | (_, true) => [10, 20, 20, 40, 40, 80],
            _ => return None,
        }))
    }

    /// Converts bytes to a percentage of the card's memory. A use so small that it is the driver's own gives `None`.
    pub fn percent_of_memory(self, bytes: f64) -> Option<f64> {
        let mebibytes = bytes / 1_048_576.0;
        (mebibytes > 100.0).then(|| 100.0 * mebibytes / (1024.0 * f64::from(self.0[5])))
    }

    pub fn slice(self, core_percent: f64, memory_percent: f64) -> String {
        let covers = |&(memory, sevenths): &(f64, u8)| {
            memory * 100.0 >= memory_percent && f64::from(sevenths) * 100.0 / 7.0 >= core_percent
        };
        let index = SLICES.iter().position(covers).unwrap_or(SLICES.len() - 1);
        format!("nvidia.com/mig-{}g.{}gb", SLICES[index].1, self.0[index])
    }
}
