//! Amounts with their cost, as each line of a report has them.

use std::ops::AddAssign;

use serde::Serialize;

use crate::model::resources::ByResource;
use crate::tools::views::fleet::{FleetRow, Prices, Totals};

/// Cores and bytes, and what they cost for a month.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Amount {
    #[serde(flatten)]
    pub size: ByResource<f64>,
    pub cost: Option<f64>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Figures {
    pub requested: Amount,
    pub used: Amount,
    pub needed: Amount,
    /// What snug has saved already, against the templates.
    pub saved: Amount,
    /// What snug would save once its Recommendations are applied.
    pub available: Amount,
    /// What it would not save, though it is not needed.
    pub held: Amount,
    /// What it would add to the workloads that are too small.
    pub shortfall: Amount,
}

impl Amount {
    pub fn new(size: ByResource<f64>, prices: Prices) -> Self {
        Self { size, cost: prices.monthly(size) }
    }

    /// One number to sort by.
    pub fn weight(&self) -> f64 {
        self.cost.unwrap_or(self.size.in_cores())
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.size += other.size;
        self.cost = self.cost.into_iter().chain(other.cost).reduce(|a, b| a + b);
    }
}

impl Figures {
    pub const NAMES: [&str; 7] = ["requested", "used", "needed", "saved", "available", "held", "shortfall"];

    pub fn new(row: &FleetRow, prices: Prices) -> Self {
        let totals @ Totals { footprint, used, excess, shortfall, .. } = &Totals::from_rows(std::slice::from_ref(row));
        let sizes =
            [footprint.requested, *used, totals.needed(), footprint.saved(), *excess, footprint.held, *shortfall];
        Self::from_each(sizes.map(|size| Amount::new(size, prices)))
    }

    /// Lists the amounts in the order of [`Self::NAMES`].
    pub fn each(&self) -> [Amount; 7] {
        [self.requested, self.used, self.needed, self.saved, self.available, self.held, self.shortfall]
    }

    fn from_each([requested, used, needed, saved, available, held, shortfall]: [Amount; 7]) -> Self {
        Self { requested, used, needed, saved, available, held, shortfall }
    }
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        let mut sums = self.each();
        sums.iter_mut().zip(other.each()).for_each(|(sum, amount)| *sum += amount);
        *self = Self::from_each(sums);
    }
}
