//! The logarithmic scale on which usage is stored.

/// A value on a scale whose steps are 1% apart. Codes sort as their values do.
pub type ValueCode = u16;

pub const MISSING: ValueCode = 0;

pub const ZERO: ValueCode = 1;

/// The code of 10^15, which is the highest value that can be stored.
pub const HIGHEST: ValueCode = 4631;

const LEAST: f64 = 1e-5;

const STEP: f64 = 1.01;

pub fn code_of(value: f64, round: fn(f64) -> f64) -> ValueCode {
    if value < LEAST {
        ZERO
    } else {
        (round((value / LEAST).log(STEP)) as ValueCode).saturating_add(ZERO + 1).min(HIGHEST)
    }
}

pub fn value_of(code: ValueCode) -> Option<f64> {
    match code {
        MISSING => None,
        ZERO => Some(0.0),
        _ => Some(LEAST * STEP.powi((code - ZERO - 1).into())),
    }
}
