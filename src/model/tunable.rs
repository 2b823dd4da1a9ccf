//! The ceilings of Go and Node.js that an owner has written as plain numbers, which snug can keep in proportion.

use super::ceiling::CeilingSource;
use super::heap::LEAST_HEAP;
use super::quantity::Quantity;
use super::resources::{Field, Resource, Resources};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tunable {
    pub kind: TunableKind,
    /// The owner's value, in bytes or threads.
    pub own: Quantity,
    /// The value that snug has set in its place.
    pub given: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
pub enum TunableKind {
    #[strum(to_string = "GOMEMLIMIT")]
    GoMemoryLimit,
    #[strum(to_string = "GOMAXPROCS")]
    GoMaxProcs,
    #[strum(to_string = "max-old-space-size")]
    NodeOldSpace,
}

impl TunableKind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn resource(self) -> Resource {
        if self == Self::GoMaxProcs { Resource::Cpu } else { Resource::Memory }
    }

    /// The memory ceiling that this value sets.
    pub fn source(self) -> Option<CeilingSource> {
        match self {
            Self::GoMemoryLimit => Some(CeilingSource::Go),
            Self::GoMaxProcs => None,
            Self::NodeOldSpace => Some(CeilingSource::Nodejs),
        }
    }
}

impl Tunable {
    pub fn value(&self) -> Quantity {
        self.given.unwrap_or(self.own)
    }

    /// Whether snug has set the value below both the owner's and that of `next`.
    pub fn is_short_of(&self, next: &Self) -> bool {
        self.value() < self.own.min(next.value())
    }

    /// The amount that the owner is taken to have chosen the value for: the limit, or the request where there is none.
    pub fn basis(&self, original: &Resources) -> Field {
        let resource = self.kind.resource();
        if original.limits[resource].is_some() { resource.limit() } else { resource.request() }
    }

    /// Returns the value that is to `sized` as the owner's is to `original`, in whole threads or mebibytes.
    pub fn in_proportion(&self, original: &Resources, sized: &Resources) -> Quantity {
        let basis = self.basis(original);
        // A Pod with no CPU limit may use every core, and its request says nothing of its bursts.
        if basis == Resource::Cpu.request() {
            return self.own;
        }
        let Some((from, to)) = original[basis].zip(sized[basis]).filter(|&(from, to)| from != to) else {
            return self.own;
        };
        // Whole units keep the product of two amounts of memory within range.
        let scaled = Quantity::milli(self.own.as_milli() / 1000).scaled(to.as_milli() * 1000, from.as_milli());
        match self.kind.resource() {
            _ if from == Quantity::ZERO => self.own,
            Resource::Cpu => scaled.round_up(Quantity::units(1)).max(Quantity::units(1)),
            Resource::Memory => scaled.round_down(Resource::Memory.step()).max(LEAST_HEAP.min(self.own)),
        }
    }
}
