//! The cards' arithmetic, for combining the ranks of one host.

use std::cmp::Ordering;

use half::{bf16, f16};
use netfold_wire::Op;
use netfold_wire::codec::Element;

trait Number: Copy + PartialOrd {
    const SIZE: usize = size_of::<Self>();

    fn read(bytes: &[u8]) -> Self;
    fn write(self, bytes: &mut [u8]);
    fn sum(self, other: Self) -> Self;
    fn product(self, other: Self) -> Self;
    /// The minimum of the two numbers if `side` is `Less`, and the maximum if it is `Greater`.
    fn extreme(self, other: Self, side: Ordering) -> Self;
}

macro_rules! numbers {
    ($($type:ty),+ => $methods:tt) => { $(numbers!(@one $type, $methods);)+ };
    (@one $type:ty, { $($methods:tt)* }) => {
        impl Number for $type {
            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().expect("one element"))
            }

            fn write(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_le_bytes());
            }

            $($methods)*
        }
    };
}

numbers!(i8, u8, i16, u16, i32, u32, i64, u64 => {
    fn sum(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    fn product(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }

    fn extreme(self, other: Self, side: Ordering) -> Self {
        if self.cmp(&other) == side { self } else { other }
    }
});

/// Replaces any NaN with the canonical one: infinity with the top bit of the fraction set.
macro_rules! canonical {
    ($value:expr) => {
        match $value {
            value if value.is_nan() => {
                Self::from_bits(Self::INFINITY.to_bits() | 1 << (Self::MANTISSA_DIGITS - 2))
            }
            value => value,
        }
    };
}

numbers!(f16, bf16, f32, f64 => {
    fn sum(self, other: Self) -> Self {
        canonical!(self + other)
    }

    fn product(self, other: Self) -> Self {
        canonical!(self * other)
    }

    fn extreme(self, other: Self, side: Ordering) -> Self {
        let keep = self.is_nan() || (!other.is_nan() && self.total_cmp(&other) == side);
        canonical!(if keep { self } else { other })
    }
});

/// Folds `input` into `partial`, with the result that a card would give. Both are whole elements, or
/// whole pairs, and of one length.
pub fn fold(op: Op, element: impl Into<Element>, partial: &mut [u8], input: &[u8]) {
    fold_elements(op, element.into(), partial, input);
}

fn fold_elements(op: Op, element: Element, partial: &mut [u8], input: &[u8]) {
    assert_eq!(partial.len(), input.len());
    match element {
        Element::I8 => fold_as::<i8, i8>(op, partial, input),
        Element::U8 => fold_as::<u8, i8>(op, partial, input),
        Element::I16 => fold_as::<i16, i16>(op, partial, input),
        Element::U16 => fold_as::<u16, i16>(op, partial, input),
        Element::F16 => fold_as::<f16, i16>(op, partial, input),
        Element::Bf16 => fold_as::<bf16, i16>(op, partial, input),
        Element::I32 => fold_as::<i32, i32>(op, partial, input),
        Element::U32 => fold_as::<u32, i32>(op, partial, input),
        Element::F32 => fold_as::<f32, i32>(op, partial, input),
        Element::I64 => fold_as::<i64, i64>(op, partial, input),
        Element::U64 => fold_as::<u64, i64>(op, partial, input),
        Element::F64 => fold_as::<f64, i64>(op, partial, input),
        _ => unreachable!("hosts have no arithmetic for {}", element.name()),
    }
}

/// `I` is the signed integer of `N`'s size.
fn fold_as<N: Number, I: Number + Ord + From<bool>>(op: Op, partial: &mut [u8], input: &[u8]) {
    use Ordering::{Greater, Less};
    let truth = |number: I| number != false.into();
    match op {
        Op::Copy => partial.copy_from_slice(input),
        Op::Sum => each(partial, input, N::sum),
        Op::Prod => each(partial, input, N::product),
        Op::Min => each(partial, input, |a: N, b| a.extreme(b, Less)),
        Op::Max => each(partial, input, |a: N, b| a.extreme(b, Greater)),
        Op::Land => each(partial, input, |a, b| (truth(a) && truth(b)).into()),
        Op::Lor => each(partial, input, |a, b| (truth(a) || truth(b)).into()),
        Op::Lxor => each(partial, input, |a, b| (truth(a) != truth(b)).into()),
        Op::Band => each(partial, input, |a: u8, b| a & b),
        Op::Bor => each(partial, input, |a: u8, b| a | b),
        Op::Bxor => each(partial, input, |a: u8, b| a ^ b),
        Op::Minloc => each_pair::<N, I>(partial, input, Less),
        Op::Maxloc => each_pair::<N, I>(partial, input, Greater),
    }
}

fn each<N: Number>(partial: &mut [u8], input: &[u8], op: impl Fn(N, N) -> N) {
    let inputs = input.chunks_exact(N::SIZE);
    for (a, b) in partial.chunks_exact_mut(N::SIZE).zip(inputs) {
        op(N::read(a), N::read(b)).write(a);
    }
}

fn each_pair<N: Number, I: Number + Ord>(partial: &mut [u8], input: &[u8], side: Ordering) {
    let read = |pair: &[u8]| (N::read(&pair[..N::SIZE]), I::read(&pair[N::SIZE..]));
    // The winning value's index is kept, or the lower index in a tie. A NaN, which has no order, beats any number.
    let wins = |a: N, b: N| a.partial_cmp(&a).is_none() || a.partial_cmp(&b) == Some(side);
    let inputs = input.chunks_exact(2 * N::SIZE);
    for (out, b) in partial.chunks_exact_mut(2 * N::SIZE).zip(inputs) {
        let (a, b) = (read(out), read(b));
        let keep = (wins(b.0, a.0), a.1) <= (wins(a.0, b.0), b.1);
        a.0.extreme(b.0, side).write(&mut out[..N::SIZE]);
        (if keep { a.1 } else { b.1 }).write(&mut out[N::SIZE..]);
    }
}
