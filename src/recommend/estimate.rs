//! What an estimator makes of one resource's usage.

pub struct Estimate {
    /// In cores or bytes.
    pub value: f64,
    /// The arithmetic, in words.
    pub working: String,
    /// How many slots of usage it rests on.
    pub slots: usize,
}
