//! A vector of value codes, packed in blocks that each take only as many bits as their own range needs. These vectors
//! are much of snug's memory.

use std::ops::Range;

use super::scale::{MISSING, ValueCode, ZERO};

/// With this many codes in a block, each bit of their width takes one word.
const BLOCK: usize = u64::BITS as usize;

#[derive(Clone, Debug, Default)]
pub struct Codes {
    blocks: Box<[Block]>,
    words: Box<[u64]>,
    /// How many codes of the first block come before the vector's start.
    skipped: u32,
    len: u32,
}

#[derive(Clone, Copy, Debug)]
struct Block {
    /// [`MISSING`] and [`ZERO`] are packed as themselves, and any other code as this much less.
    offset: ValueCode,
    first_word: u16,
    width: u8,
    /// How many of its codes are not [`MISSING`].
    filled: u8,
}

impl Block {
    fn pack(codes: &[ValueCode], first_word: usize) -> (Self, Vec<u64>) {
        let least = codes.iter().copied().filter(|&code| code > ZERO).min();
        let offset = least.map_or(0, |least| least - ZERO - 1);
        let packed = codes.iter().map(|&code| if code > ZERO { code - offset } else { code });
        let width = (ValueCode::BITS - packed.clone().max().unwrap_or(0).leading_zeros()) as usize;
        let mut words = vec![0; width + 2];
        for (index, bits) in packed.enumerate() {
            let (word, shift) = (index * width / BLOCK, index * width % BLOCK);
            let shifted = u128::from(bits) << shift;
            words[word] |= shifted as u64;
            words[word + 1] |= (shifted >> BLOCK) as u64;
        }
        words.truncate(width);
        let filled = codes.iter().filter(|&&code| code != MISSING).count() as u8;
        (Self { offset, first_word: first_word as u16, width: width as u8, filled }, words)
    }

    fn words(self) -> Range<usize> {
        self.first_word.into()..usize::from(self.first_word) + usize::from(self.width)
    }

    fn get(self, words: &[u64], index: usize) -> ValueCode {
        let position = usize::from(self.first_word) * BLOCK + index * usize::from(self.width);
        let word = |number: usize| u128::from(words.get(number).copied().unwrap_or(0));
        let pair = word(position / BLOCK) | word(position / BLOCK + 1) << BLOCK;
        let bits = (pair >> (position % BLOCK) & ((1 << self.width) - 1)) as ValueCode;
        if bits > ZERO { bits + self.offset } else { bits }
    }

    fn unpack(self, words: &[u64]) -> [ValueCode; BLOCK] {
        std::array::from_fn(|index| self.get(words, index))
    }
}

impl Codes {
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Counts the codes that are not [`MISSING`].
    pub fn filled(&self) -> usize {
        self.blocks.iter().map(|block| usize::from(block.filled)).sum()
    }

    pub fn get(&self, index: usize) -> Option<ValueCode> {
        let (number, within) = self.locate(index)?;
        Some(self.blocks[number].get(&self.words, within))
    }

    pub fn all(&self) -> Vec<ValueCode> {
        let mut all = Vec::with_capacity(self.blocks.len() * BLOCK);
        self.blocks.iter().for_each(|block| all.extend(block.unpack(&self.words)));
        all.drain(..self.skipped as usize);
        all.truncate(self.len());
        all
    }

    /// Replaces the code at `index`. An index past the end is ignored.
    pub fn set(&mut self, index: usize, code: ValueCode) {
        let Some((number, within)) = self.locate(index) else { return };
        let before = self.blocks[number];
        if before.get(&self.words, within) == code {
            return;
        }
        let mut codes = before.unpack(&self.words);
        codes[within] = code;
        let (after, words) = Block::pack(&codes, before.first_word.into());
        self.blocks[number] = after;
        if after.width == before.width {
            return self.words[after.words()].copy_from_slice(&words);
        }
        self.words = [&self.words[..before.words().start], &words, &self.words[before.words().end..]].concat().into();
        for later in &mut self.blocks[number + 1..] {
            later.first_word = later.first_word + u16::from(after.width) - u16::from(before.width);
        }
    }

    /// Adds [`MISSING`] codes at each end.
    pub fn pad(&mut self, before: usize, after: usize) {
        if before == 0 && self.skipped as usize + self.len() + after <= self.blocks.len() * BLOCK {
            self.len += after as u32;
        } else {
            *self = [vec![MISSING; before], self.all(), vec![MISSING; after]].concat().into();
        }
    }

    pub fn keep(&mut self, indices: Range<usize>) {
        // A full series drops its oldest code for each new one, which must not unpack it all.
        if indices.end >= self.len() && indices.start <= 1 && indices.start < self.len() {
            (0..indices.start).for_each(|index| self.set(index, MISSING));
            (self.skipped, self.len) = (self.skipped + indices.start as u32, self.len - indices.start as u32);
        } else {
            let mut all = self.all();
            all.truncate(indices.end);
            *self = all.split_off(indices.start.min(all.len())).into();
        }
    }

    /// Returns the number of a code's block, and its place there.
    fn locate(&self, index: usize) -> Option<(usize, usize)> {
        let position = (index < self.len()).then(|| self.skipped as usize + index)?;
        Some((position / BLOCK, position % BLOCK))
    }
}

impl From<Vec<ValueCode>> for Codes {
    fn from(codes: Vec<ValueCode>) -> Self {
        let mut words = Vec::new();
        let blocks = codes.chunks(BLOCK).map(|codes| {
            let (block, packed) = Block::pack(codes, words.len());
            words.extend(packed);
            block
        });
        Self { blocks: blocks.collect(), words: words.as_slice().into(), skipped: 0, len: codes.len() as u32 }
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
    fn each_block_takes_the_bits_of_its_own_range_whatever_is_missing_or_zero() {
        let blocks = [[MISSING; 4], [MISSING, ZERO, 1000, 1005], [1000, 1253, 1000, 1000], [2, 4631, 2, 2]];
        let codes = Codes::from(blocks.map(|block| block.repeat(BLOCK / 4)).concat());
        assert_eq!(codes.blocks.iter().map(|block| block.width).collect::<Vec<_>>(), [0, 3, 8, 13]);

        let mut sliding = Codes::from(vec![1000; 100]);
        for _ in 0..1000 {
            sliding.keep(1..100);
            sliding.pad(0, 1);
            sliding.set(99, 1000);
        }
        assert_eq!((sliding.all(), sliding.blocks.len()), (vec![1000; 100], 2));
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn it_behaves_as_a_vector(
            least in prop_oneof![0..4_u16, 0..4000_u16],
            edits in prop::collection::vec((0..3_usize, 0..3_usize, 0..400_usize, 0..280_u16), 0..60),
        ) {
            let mut codes = Codes::default();
            let mut plain = Vec::new();
            for (padding, dropped, index, rise) in edits {
                codes.pad(padding / 2, padding % 2 * 30 + 2);
                plain = [vec![MISSING; padding / 2], plain, vec![MISSING; padding % 2 * 30 + 2]].concat();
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
