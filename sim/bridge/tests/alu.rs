//! The ALU against the CPU, bit for bit.

use std::collections::VecDeque;

use netfold_bridge::Alu;
use netfold_wire::frame::BEAT;
use netfold_wire::{Element, Op};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

type Pairs = Vec<(u64, u64)>;

fn expected(op: Op, element: Element, a: u64, b: u64) -> u64 {
    macro_rules! int {
        ($int:ty, $bits:ty) => {{
            let (a, b) = (a as $int, b as $int);
            (match op {
                Op::Sum => a.wrapping_add(b),
                Op::Min => a.min(b),
                _ => a.max(b),
            }) as $bits as u64
        }};
    }
    macro_rules! float {
        ($float:ty, $nan:literal) => {{
            let (a, b) = (<$float>::from_bits(a as _), <$float>::from_bits(b as _));
            let result = match op {
                Op::Sum => a + b,
                Op::Min => std::cmp::min_by(a, b, <$float>::total_cmp),
                _ => std::cmp::max_by(a, b, <$float>::total_cmp),
            };
            match a.is_nan() || b.is_nan() || result.is_nan() {
                true => $nan,
                false => result.to_bits().into(),
            }
        }};
    }
    match element {
        Element::I32 => int!(i32, u32),
        Element::U32 => int!(u32, u32),
        Element::I64 => int!(i64, u64),
        Element::U64 => int!(u64, u64),
        Element::F32 => float!(f32, 0x7fc0_0000),
        Element::F64 => float!(f64, 0x7ff8_0000_0000_0000),
    }
}

/// Makes bit patterns that are hard for floats of one width, and so for integers too.
struct Patterns {
    exponent: u32,
    fraction: u32,
}

impl Patterns {
    fn of(element: Element) -> Self {
        let (exponent, fraction) = if element.size() == 4 {
            (8, 23)
        } else {
            (11, 52)
        };
        Self { exponent, fraction }
    }

    fn join(&self, negative: bool, exponent: u64, fraction: u64) -> u64 {
        let exponent = exponent & ((1 << self.exponent) - 1);
        (u64::from(negative) << self.exponent | exponent) << self.fraction
            | fraction & ((1 << self.fraction) - 1)
    }

    /// Zeros, subnormals, the largest numbers, infinities, NaNs, and halves of a last place.
    fn edges(&self) -> Vec<u64> {
        let (top, f) = ((1 << self.exponent) - 1, u64::from(self.fraction));
        let exponents = (0..4).chain(f - 1..f + 6).chain(top - f - 4..=top - f + 1);
        let exponents = exponents.chain([top / 2, top - 2, top - 1, top]);
        let half = 1 << (f - 1);
        let fractions = [0, 1, 2, 3, half - 1, half, half + 1, !2, !1, !0];
        exponents
            .flat_map(|e| fractions.map(|f| [false, true].map(|s| self.join(s, e, f))))
            .flatten()
            .collect()
    }

    fn pair(&self, rng: &mut ChaCha8Rng) -> (u64, u64) {
        let reach = u64::from(self.fraction) + 5;
        let exponent = match rng.random_range(0..4) {
            0 => rng.random_range(0..reach),
            1 => !rng.random_range(0..4),
            _ => rng.random(),
        };
        let fraction = self.random_fraction(rng);
        let (other_exponent, other_fraction) = match rng.random_range(0..5) {
            0 => (rng.random(), rng.random()),
            // Cancellation, where the signs differ.
            1 => (
                exponent,
                fraction ^ rng.random::<u64>() >> rng.random_range(0..64),
            ),
            2 => (exponent.wrapping_sub(1), self.random_fraction(rng)),
            _ => (
                exponent.wrapping_sub(rng.random_range(0..reach)),
                self.random_fraction(rng),
            ),
        };
        let a = self.join(rng.random(), exponent, fraction);
        let b = self.join(rng.random(), other_exponent, other_fraction);
        if rng.random() { (a, b) } else { (b, a) }
    }

    /// Runs of zeros and of ones make ties and long carries.
    fn random_fraction(&self, rng: &mut ChaCha8Rng) -> u64 {
        let (bits, by) = (rng.random::<u64>(), rng.random_range(0..self.fraction));
        match rng.random_range(0..5) {
            0 => bits << by,
            1 => !(bits << by),
            2 => !(bits >> (63 - by)),
            3 => 1 << by | bits & 1,
            _ => bits,
        }
    }
}

/// Feeds the ALU a beat every cycle, and checks each result as it comes out.
#[derive(Default)]
struct Checker {
    alu: Alu,
    inside: VecDeque<(Op, Element, Pairs)>,
    checked: usize,
}

impl Checker {
    fn beat(&mut self, op: Op, element: Element, pairs: Pairs) {
        let (mut a, mut b, size) = ([0; BEAT], [0; BEAT], element.size());
        for (lane, (x, y)) in pairs.iter().enumerate() {
            a[lane * size..][..size].copy_from_slice(&x.to_le_bytes()[..size]);
            b[lane * size..][..size].copy_from_slice(&y.to_le_bytes()[..size]);
        }
        let result = self.alu.cycle(op, element, &a, &b);
        self.inside.push_back((op, element, pairs));
        if self.inside.len() > Alu::LAG {
            let (op, element, pairs) = self.inside.pop_front().unwrap();
            for ((a, b), lane) in pairs.into_iter().zip(result.chunks(element.size())) {
                let got = lane.iter().rev().fold(0, |n, &b| n << 8 | u64::from(b));
                let want = expected(op, element, a, b);
                assert!(
                    got == want,
                    "{op:?} {element:?} {a:#x} {b:#x}: {got:#x}, not {want:#x}"
                );
                self.checked += 1;
            }
        }
    }

    fn finish(mut self) -> usize {
        (0..Alu::LAG).for_each(|_| self.beat(Op::Sum, Element::I32, Vec::new()));
        self.checked
    }
}

fn check(op: Op, element: Element, count: usize) {
    let (patterns, mut rng) = (Patterns::of(element), ChaCha8Rng::seed_from_u64(1));
    let edges = patterns.edges();
    let directed = edges
        .iter()
        .flat_map(|&a| edges.iter().map(move |&b| (a, b)));
    let random = std::iter::repeat_with(|| patterns.pair(&mut rng));
    let mut pairs = directed.chain(random);
    let (mut checker, lanes) = (Checker::default(), BEAT / element.size());
    for _ in 0..count / lanes {
        checker.beat(op, element, pairs.by_ref().take(lanes).collect());
    }
    assert_eq!(checker.finish(), count);
}

#[test]
fn ten_million_float_sums() {
    check(Op::Sum, Element::F32, 10_000_000);
}

#[test]
fn ten_million_double_sums() {
    check(Op::Sum, Element::F64, 10_000_000);
}

#[test]
fn every_op_on_every_element() {
    for &element in Element::ALL {
        for op in [Op::Sum, Op::Min, Op::Max] {
            check(op, element, 400_000);
        }
    }
}

#[test]
fn the_op_may_change_every_cycle() {
    let (mut checker, mut rng) = (Checker::default(), ChaCha8Rng::seed_from_u64(2));
    for _ in 0..50_000 {
        let op = Op::ALL[rng.random_range(1..Op::ALL.len())];
        let element = Element::ALL[rng.random_range(0..Element::ALL.len())];
        let pairs = (0..BEAT / element.size()).map(|_| Patterns::of(element).pair(&mut rng));
        checker.beat(op, element, pairs.collect());
    }
    assert!(checker.finish() >= 200_000);
}
