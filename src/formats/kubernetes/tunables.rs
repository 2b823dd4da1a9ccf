//! Finds `GOMEMLIMIT`, `GOMAXPROCS` and `--max-old-space-size` in a container's spec, and rewrites them in place.
//!
//! As with a JVM's heap, the container itself says what is snug's: [`MARKER`] holds a format version, and then
//! `NAME=OWN:GIVEN` for each value that snug has replaced, in bytes or threads.

use std::ops::Range;

use strum::VariantArray;

use super::container::ContainerSpec;
use crate::model::heap::mebibytes;
use crate::model::quantity::Quantity;
use crate::model::tunable::{Tunable, TunableKind};

pub const MARKER: &str = "SNUG_CEILINGS";
const VERSION: &str = "v1";
const NODE_FLAGS: [&str; 2] = ["--max-old-space-size=", "--max_old_space_size="];

/// Where a text is in a container's spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Variable(usize),
    Command(usize),
    Argument(usize),
}

/// A value, and the part of a text that spells it.
struct Written<'a> {
    place: Place,
    text: &'a str,
    range: Range<usize>,
    value: Quantity,
}

impl ContainerSpec<'_> {
    pub(super) fn tunables(&self) -> Vec<Tunable> {
        // A variable cannot have both a source and the value that snug would write.
        if self.variable(MARKER).is_some_and(|(_, marker)| marker.value_from.is_some()) {
            return Vec::new();
        }
        let each = TunableKind::VARIANTS.iter().filter_map(|&kind| {
            let value = self.written(kind)?.value;
            // A value that someone has written since is the owner's again.
            Some(match self.marked(kind).filter(|&(_, given)| given == value) {
                Some((own, given)) => Tunable { kind, own, given: Some(given) },
                None => Tunable { kind, own: value, given: None },
            })
        });
        each.collect()
    }

    /// Returns the text that holds the tunable with its value put in, unless it has that value already.
    pub fn rewritten(&self, tunable: &Tunable) -> Option<(Place, String)> {
        let Written { place, text, range, .. } =
            self.written(tunable.kind).filter(|now| now.value != tunable.value())?;
        let mut text = text.to_owned();
        text.replace_range(range, &spelled(tunable.kind, tunable.value()));
        Some((place, text))
    }

    fn marked(&self, kind: TunableKind) -> Option<(Quantity, Quantity)> {
        let entries = self.variable(MARKER)?.1.value.0.strip_prefix(VERSION)?.strip_prefix(' ')?;
        let entry = entries.split(' ').find_map(|entry| entry.strip_prefix(kind.name())?.strip_prefix('='))?;
        let (own, given) = entry.split_once(':')?;
        Some((own.parse().ok()?, given.parse().ok()?))
    }

    fn written(&self, kind: TunableKind) -> Option<Written<'_>> {
        let found = match kind {
            TunableKind::NodeOldSpace => self.node_flag(),
            _ => self.go_variable(kind),
        };
        found.filter(|found| found.value > Quantity::ZERO)
    }

    fn go_variable(&self, kind: TunableKind) -> Option<Written<'_>> {
        let (index, variable) = self.variable(kind.name())?;
        let text = variable.value.0.as_ref();
        let value = match kind {
            // A script that names the variable may set it again.
            _ if self.arguments().any(|argument| argument.contains(kind.name())) => return None,
            TunableKind::GoMaxProcs => Quantity::units(text.parse::<u32>().ok()?.into()),
            _ => text.trim_end_matches('B').parse().ok()?,
        };
        Some(Written { place: Place::Variable(index), text, range: 0..text.len(), value })
    }

    /// Finds the last flag, since the command line outranks `NODE_OPTIONS` and a later flag an earlier one.
    fn node_flag(&self) -> Option<Written<'_>> {
        let options = self.variable("NODE_OPTIONS").map(|(index, variable)| (Place::Variable(index), &variable.value));
        let command = self.command.iter().flatten().enumerate().map(|(index, word)| (Place::Command(index), word));
        let arguments = self.args.iter().flatten().enumerate().map(|(index, word)| (Place::Argument(index), word));
        let flags = options.into_iter().chain(command).chain(arguments).filter_map(|(place, text)| {
            let start = NODE_FLAGS.iter().filter_map(|flag| Some(text.0.rfind(flag)? + flag.len())).max()?;
            Some((place, text.0.as_ref(), start))
        });
        let (place, text, start) = flags.last()?;
        let length = text[start..].find([' ', '"', '\'', ';', '\n', '\t']).unwrap_or(text.len() - start);
        let value = mebibytes(text[start..start + length].parse::<u32>().ok()?.into());
        Some(Written { place, text, range: start..start + length, value })
    }
}

/// Spells a value as its runtime reads it.
pub fn spelled(kind: TunableKind, value: Quantity) -> String {
    let whole = |unit: Quantity| value.as_milli() / unit.as_milli();
    match kind {
        TunableKind::GoMemoryLimit if value == value.round_down(mebibytes(1)) => format!("{}MiB", whole(mebibytes(1))),
        TunableKind::GoMemoryLimit | TunableKind::GoMaxProcs => whole(Quantity::units(1)).to_string(),
        TunableKind::NodeOldSpace => whole(mebibytes(1)).to_string(),
    }
}

/// Returns the value of [`MARKER`].
pub fn marker(tunables: &[Tunable]) -> String {
    let entries = tunables.iter().filter_map(|Tunable { kind, own, given }| {
        let [own, given] = [*own, (*given)?].map(|amount| amount.as_milli() / 1000);
        Some(format!(" {}={own}:{given}", kind.name()))
    });
    VERSION.to_owned() + &entries.collect::<String>()
}
