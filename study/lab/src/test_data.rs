//! The simulated ranks' data, and what it should fold to.

use std::ops::Range;

use half::{bf16, f16};
use netfold_wire::Op;
use netfold_wire::codec::Element;

/// The inputs of one call. Integers use all bits of their type. Floats are whole and small,
/// so that no order of folding rounds them. For that, only a few ranks add to each sum of 16-bit floats.
pub struct TestData {
    pub op: Op,
    pub element: Element,
    pub call: usize,
}

impl TestData {
    /// Fills `out` with a rank's pseudo-random bytes, for a call that does no arithmetic.
    pub fn random_bytes(&self, rank: usize, out: &mut [u8]) {
        for (index, word) in out.chunks_mut(8).enumerate() {
            word.copy_from_slice(&self.bits(rank, index).to_le_bytes()[..word.len()]);
        }
    }

    /// Fills `out` with the fold of the inputs of `ranks`. With one rank, that is the rank's input.
    pub fn fold(&self, ranks: Range<usize>, out: &mut [u8]) {
        // The default op and element get a copy of the loop in which both are constants.
        match (self.op, self.element) {
            (op @ Op::Sum, element @ Element::F64) => Self {
                op,
                element,
                ..*self
            }
            .fold_each(ranks, out),
            _ => self.fold_each(ranks, out),
        }
    }

    #[inline(always)]
    fn fold_each(&self, ranks: Range<usize>, out: &mut [u8]) {
        for (index, out) in out.chunks_exact_mut(self.element.size()).enumerate() {
            let is_index = self.has_index_pairs() && index % 2 == 1;
            let number = match is_index {
                true => self.holder(ranks.clone(), index - 1),
                false => self.folded(ranks.clone(), index),
            };
            let bits = match self.element {
                _ if is_index => number as u64,
                Element::F16 => f16::from_f32(number as f32).to_bits().into(),
                Element::Bf16 => bf16::from_f32(number as f32).to_bits().into(),
                Element::F32 => (number as i64 as f32).to_bits().into(),
                Element::F64 => (number as i64 as f64).to_bits(),
                _ => number as u64,
            };
            out.copy_from_slice(&bits.to_le_bytes()[..out.len()]);
        }
    }

    fn has_index_pairs(&self) -> bool {
        matches!(self.op, Op::Minloc | Op::Maxloc)
    }

    /// The lowest of the ranks that have the best value at `index`, as an index of a pair.
    fn holder(&self, ranks: Range<usize>, index: usize) -> i128 {
        let best = self.folded(ranks.clone(), index);
        let holders = ranks.filter(|&rank| self.number(rank, index) == best);
        holders.map(|rank| rank as i128 % 128).min().unwrap_or(0)
    }

    #[inline(always)]
    fn folded(&self, mut ranks: Range<usize>, index: usize) -> i128 {
        let mut a = ranks.next().map_or(0, |rank| self.number(rank, index));
        for rank in ranks {
            let b = self.number(rank, index);
            a = match self.op {
                Op::Sum | Op::Copy => a + b,
                Op::Prod => a.wrapping_mul(b),
                Op::Min | Op::Minloc => a.min(b),
                Op::Max | Op::Maxloc => a.max(b),
                Op::Land => (a != 0 && b != 0).into(),
                Op::Lor => (a != 0 || b != 0).into(),
                Op::Lxor => ((a != 0) != (b != 0)).into(),
                Op::Band => a & b,
                Op::Bor => a | b,
                Op::Bxor => a ^ b,
            };
        }
        a
    }

    #[inline(always)]
    fn number(&self, rank: usize, index: usize) -> i128 {
        let (bits, unused) = (self.bits(rank, index), 64 - 8 * self.element.size());
        let number = match self.element {
            Element::F32 | Element::F64 if self.op == Op::Prod && rank > 0 => {
                (bits as i64 >> 63).into()
            }
            Element::F16 | Element::Bf16 if self.op == Op::Sum => {
                let is_added = rank < 16 || (rank < 16_384 && rank % 1024 == index % 1024);
                i128::from(bits as i64 >> 60) * i128::from(is_added)
            }
            Element::F16 | Element::Bf16 => (bits as i64 >> 56).into(),
            Element::F32 => (bits as i64 >> 54).into(),
            Element::F64 => (bits as i64 >> 26).into(),
            Element::U8 | Element::U16 | Element::U32 | Element::U64 => (bits >> unused).into(),
            _ => i128::from(bits as i64 >> unused),
        };
        match self.op {
            // Even factors would soon make every product zero.
            Op::Prod => number | 1,
            Op::Land | Op::Lor | Op::Lxor if (bits >> 20) % 16 <= index as u64 % 16 => 0,
            _ => number,
        }
    }

    fn bits(&self, rank: usize, index: usize) -> u64 {
        let seed = ((self.call as u64) << 44 ^ (rank as u64) << 30 ^ index as u64).wrapping_add(1);
        (0..2).fold(seed, |x, _| {
            (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        })
    }
}
