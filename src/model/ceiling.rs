//! The memory that a container says it may come to use, whatever it uses now. A JVM's own flags are in `heap`.

use super::quantity::Quantity;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ceiling {
    pub source: CeilingSource,
    pub amount: CeilingAmount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum CeilingSource {
    #[strum(to_string = "GOMEMLIMIT")]
    Go,
    #[strum(to_string = "its Node.js heap")]
    Nodejs,
    #[strum(to_string = "its .NET heap")]
    Dotnet,
    #[strum(to_string = "its buildpack's JVM")]
    Buildpack,
    #[strum(to_string = "a variable that holds limits.memory")]
    DownwardApi,
    #[strum(to_string = "a memory-backed volume")]
    Volume,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CeilingAmount {
    /// The memory that it takes, with any margin. One that cannot be read takes [`Quantity::MAX`].
    Fixed(Quantity),
    /// The ceiling is worked out from the memory limit at the container's start, and does not follow a resize.
    FromLimit,
}

/// Returns the least memory limit that holds every fixed ceiling, and the source of the largest. Volumes count on top
/// of the process, which takes `used` where it has no ceiling of its own.
pub fn least_limit(ceilings: &[Ceiling], used: Quantity) -> Option<(Quantity, CeilingSource)> {
    let fixed = ceilings.iter().filter_map(|ceiling| match ceiling.amount {
        CeilingAmount::Fixed(amount) => Some((amount, ceiling.source)),
        CeilingAmount::FromLimit => None,
    });
    let (_, largest) = fixed.clone().max_by_key(|&(amount, _)| amount)?;
    let amounts = |of_volumes: bool| {
        fixed
            .clone()
            .filter(move |&(_, source)| (source == CeilingSource::Volume) == of_volumes)
            .map(|(amount, _)| amount)
    };
    Some((amounts(false).max().unwrap_or(used) + amounts(true).sum(), largest))
}

/// Finds a ceiling that a running container took from its limit.
pub fn taken_from_limit(ceilings: &[Ceiling]) -> Option<CeilingSource> {
    ceilings.iter().find(|ceiling| ceiling.amount == CeilingAmount::FromLimit).map(|ceiling| ceiling.source)
}
