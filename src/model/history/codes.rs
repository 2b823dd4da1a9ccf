//! A vector of value codes that takes one byte for each, while the values lie within a factor of twelve. These vectors
//! are most of snug's memory.

use std::borrow::Cow;
use std::iter::repeat_n;
use std::ops::Range;

use super::scale::{MISSING, ValueCode, ZERO};

/// The spare capacity that a vector grows by. Doubling it instead would waste up to half of the memory.
const SPARE: usize = 12;

#[derive(Clone, Debug)]
pub enum Codes {
    /// [`MISSING`] and [`ZERO`] are themselves, and any other code is `offset` more than its byte.
    Narrow {
        offset: ValueCode,
        bytes: Vec<u8>,
    },
    Wide(Vec<ValueCode>),
}

fn widen(byte: u8, offset: ValueCode) -> ValueCode {
    ValueCode::from(byte) + if ValueCode::from(byte) > ZERO { offset } else { 0 }
}

fn narrow(code: ValueCode, offset: ValueCode) -> Option<u8> {
    let byte = if code > ZERO { code.checked_sub(offset).filter(|&byte| byte > ZERO)? } else { code };
    byte.try_into().ok()
}

impl Codes {
    pub fn len(&self) -> usize {
        match self {
            Self::Narrow { bytes, .. } => bytes.len(),
            Self::Wide(codes) => codes.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Counts the codes that are not [`MISSING`].
    pub fn filled(&self) -> usize {
        match self {
            Self::Narrow { bytes, .. } => bytes.iter().filter(|&&byte| ValueCode::from(byte) != MISSING).count(),
            Self::Wide(codes) => codes.iter().filter(|&&code| code != MISSING).count(),
        }
    }

    pub fn get(&self, index: usize) -> Option<ValueCode> {
        match self {
            Self::Narrow { offset, bytes } => bytes.get(index).map(|&byte| widen(byte, *offset)),
            Self::Wide(codes) => codes.get(index).copied(),
        }
    }

    pub fn all(&self) -> Cow<'_, [ValueCode]> {
        match self {
            Self::Narrow { offset, bytes } => bytes.iter().map(|&byte| widen(byte, *offset)).collect(),
            Self::Wide(codes) => codes.into(),
        }
    }

    /// Replaces the code at `index`. An index past the end is ignored.
    pub fn set(&mut self, index: usize, code: ValueCode) {
        match self {
            _ if index >= self.len() => {}
            Self::Wide(codes) => codes[index] = code,
            Self::Narrow { offset, bytes } if let Some(byte) = narrow(code, *offset) => bytes[index] = byte,
            Self::Narrow { .. } => {
                let mut codes = self.all().into_owned();
                codes[index] = code;
                *self = codes.into();
            }
        }
    }

    /// Adds [`MISSING`] codes at each end.
    pub fn pad(&mut self, before: usize, after: usize) {
        fn pad<T: Copy + Default>(all: &mut Vec<T>, before: usize, after: usize) {
            if all.len() + before + after > all.capacity() {
                all.reserve_exact(before + after + SPARE);
            }
            all.splice(..0, repeat_n(T::default(), before));
            all.extend(repeat_n(T::default(), after));
        }
        match self {
            Self::Narrow { bytes, .. } => pad(bytes, before, after),
            Self::Wide(codes) => pad(codes, before, after),
        }
    }

    pub fn keep(&mut self, indices: Range<usize>) {
        fn keep<T>(all: &mut Vec<T>, indices: Range<usize>) {
            all.truncate(indices.end);
            all.drain(..indices.start.min(all.len()));
        }
        match self {
            Self::Narrow { bytes, .. } => keep(bytes, indices),
            Self::Wide(codes) => keep(codes, indices),
        }
    }
}

impl From<Vec<ValueCode>> for Codes {
    /// Centres the codes in a byte's range, so that later values can be either higher or lower.
    fn from(codes: Vec<ValueCode>) -> Self {
        let nonzero = || codes.iter().copied().filter(|&code| code > ZERO);
        let middle = nonzero().min().unwrap_or(0).midpoint(nonzero().max().unwrap_or(0));
        let offset = middle.saturating_sub(128);
        let mut bytes = Vec::with_capacity(codes.len() + SPARE);
        bytes.extend(codes.iter().map_while(|&code| narrow(code, offset)));
        if bytes.len() == codes.len() { Self::Narrow { offset, bytes } } else { Self::Wide(codes) }
    }
}

impl Default for Codes {
    fn default() -> Self {
        Self::Narrow { offset: 0, bytes: Vec::new() }
    }
}

impl PartialEq for Codes {
    fn eq(&self, other: &Self) -> bool {
        self.all() == other.all()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    #[test]
    fn a_twelvefold_range_takes_a_byte_each_whatever_is_missing_or_zero() {
        assert!(matches!(vec![MISSING, ZERO, 1000, 1253].into(), Codes::Narrow { .. }));
        assert!(matches!(vec![1000, 1254].into(), Codes::Wide(_)));
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn it_behaves_as_a_vector(
            least in prop_oneof![0..4_u16, 0..4000_u16],
            edits in prop::collection::vec((0..3_usize, 0..2_usize, 0..8_usize, 0..280_u16), 0..30),
        ) {
            let mut codes = Codes::default();
            let mut plain = Vec::new();
            for (padding, dropped, index, rise) in edits {
                codes.pad(padding / 2, padding % 2 + 1);
                plain = [vec![MISSING; padding / 2], plain, vec![MISSING; padding % 2 + 1]].concat();
                let index = index % plain.len();
                let code = if rise < 20 { rise % 2 } else { least + rise - 20 };
                codes.set(index, code);
                plain[index] = code;
                codes.keep(dropped..plain.len());
                plain.drain(..dropped);
                prop_assert_eq!(&*codes.all(), &plain[..]);
                prop_assert_eq!((codes.get(index), codes.filled()), (plain.get(index).copied(), plain.iter().filter(|&&code| code != MISSING).count()));
            }
        }
    }
}
