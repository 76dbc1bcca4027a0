//! The ALU against the CPU, bit for bit; and the arithmetic of hosts against the ALU.

use std::collections::VecDeque;

use half::{bf16, f16};
use netfold_bridge::Alu;
use netfold_wire::Op;
use netfold_wire::codec::Element;
use netfold_wire::frame::BEAT;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

type Pairs = Vec<(u64, u64)>;

/// One element's expected result. For MINLOC and MAXLOC this is the value, without its index.
fn expected(op: Op, element: Element, a: u64, b: u64) -> u64 {
    macro_rules! int {
        ($int:ty, $bits:ty) => {{
            let (a, b) = (a as $int, b as $int);
            (match op {
                Op::Sum => a.wrapping_add(b),
                Op::Prod => a.wrapping_mul(b),
                Op::Min | Op::Minloc => a.min(b),
                _ => a.max(b),
            }) as $bits as u64
        }};
    }
    macro_rules! float {
        ($float:ty, $nan:literal) => {{
            let (a, b) = (<$float>::from_bits(a as _), <$float>::from_bits(b as _));
            let result = match op {
                Op::Sum => a + b,
                Op::Prod => a * b,
                Op::Min | Op::Minloc => std::cmp::min_by(a, b, <$float>::total_cmp),
                _ => std::cmp::max_by(a, b, <$float>::total_cmp),
            };
            match a.is_nan() || b.is_nan() || result.is_nan() {
                true => $nan,
                false => result.to_bits().into(),
            }
        }};
    }
    match (op, element) {
        (Op::Land, _) => (a != 0 && b != 0).into(),
        (Op::Lor, _) => (a != 0 || b != 0).into(),
        (Op::Lxor, _) => ((a != 0) != (b != 0)).into(),
        (Op::Band, _) => a & b,
        (Op::Bor, _) => a | b,
        (Op::Bxor, _) => a ^ b,
        (_, Element::I8) => int!(i8, u8),
        (_, Element::U8) => int!(u8, u8),
        (_, Element::I16) => int!(i16, u16),
        (_, Element::U16) => int!(u16, u16),
        (_, Element::I32) => int!(i32, u32),
        (_, Element::U32) => int!(u32, u32),
        (_, Element::I64) => int!(i64, u64),
        (_, Element::U64) => int!(u64, u64),
        (_, Element::F32) => float!(f32, 0x7fc0_0000),
        (_, Element::F64) => float!(f64, 0x7ff8_0000_0000_0000),
        (_, Element::F16) => float!(f16, 0x7e00),
        (_, Element::Bf16) => float!(bf16, 0x7fc0),
        _ => panic!("{element:?} has no expected values"),
    }
}

/// The lowest index of those whose values equal the result's, as MPI defines it.
fn expected_index(op: Op, element: Element, values: (u64, u64), indices: (u64, u64)) -> u64 {
    let best = expected(op, element, values.0, values.1);
    let alike = |a: f64, b: f64| a == b || (a.is_nan() && b.is_nan());
    let number = |bits: u64| match element {
        Element::F16 => f16::from_bits(bits as _).into(),
        Element::Bf16 => bf16::from_bits(bits as _).into(),
        Element::F32 => f32::from_bits(bits as _).into(),
        _ => f64::from_bits(bits),
    };
    let is_best =
        |value: u64| value == best || (element.is_float() && alike(number(value), number(best)));
    let both = [(values.0, indices.0), (values.1, indices.1)].into_iter();
    let indices = both.filter(|pair| is_best(pair.0)).map(|pair| pair.1);
    let signed = |index: &u64| (index << (64 - 8 * element.size())) as i64;
    indices.min_by_key(signed).unwrap()
}

fn is_indexed(op: Op) -> bool {
    matches!(op, Op::Minloc | Op::Maxloc)
}

/// Makes bit patterns that are hard for floats of one width, and so for integers too.
struct Patterns {
    exponent: u32,
    fraction: u32,
}

impl Patterns {
    fn of(element: Element) -> Self {
        let (exponent, fraction) = match element.size() {
            1 => (4, 3),
            2 if element == Element::Bf16 => (8, 7),
            2 => (5, 10),
            4 => (8, 23),
            _ => (11, 52),
        };
        Self { exponent, fraction }
    }

    fn join(&self, negative: bool, exponent: u64, fraction: u64) -> u64 {
        let exponent = exponent & ((1 << self.exponent) - 1);
        (u64::from(negative) << self.exponent | exponent) << self.fraction
            | fraction & ((1 << self.fraction) - 1)
    }

    /// Zeros, subnormals, the largest numbers, infinities, NaNs, and halves of a last place.
    fn edge_cases(&self) -> Vec<u64> {
        let (top, f) = ((1 << self.exponent) - 1, u64::from(self.fraction));
        let exponents = (0..4).chain(f - 1..f + 6).chain(top - f - 4..=top - f + 1);
        let exponents = exponents.chain([top / 2 - 1, top / 2, top / 2 + 1, top - 2, top - 1, top]);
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

    /// Factors whose product is near the least or the greatest float.
    fn factors(&self, rng: &mut ChaCha8Rng) -> (u64, u64) {
        let (bias, reach) = ((1 << (self.exponent - 1)) - 1, u64::from(self.fraction) + 5);
        let one = rng.random_range(0..=bias) * u64::from(rng.random_ratio(7, 8));
        let (one, other) = match rng.random_range(0..3) {
            0 => (
                bias + one,
                (2 * bias - one + 2).wrapping_sub(rng.random_range(0..4)),
            ),
            _ => (
                one,
                (bias - one + reach).saturating_sub(rng.random_range(0..2 * reach)),
            ),
        };
        let [a, b] = [one, other].map(|exponent| {
            let by = if exponent == 0 {
                rng.random_range(0..self.fraction)
            } else {
                0
            };
            let fraction = self.join(false, 0, self.random_fraction(rng)) >> by;
            self.join(rng.random(), exponent, fraction)
        });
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
    /// The beats in the pipeline, each with the result that the host driver computes for it.
    in_flight: VecDeque<(Op, Element, Pairs, [u8; BEAT])>,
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
        netfold_driver::fold(op, element, &mut a, &b);
        self.in_flight.push_back((op, element, pairs, a));
        if self.in_flight.len() > Alu::LAG {
            let (op, element, pairs, on_host) = self.in_flight.pop_front().unwrap();
            for (i, (&(a, b), lane)) in pairs.iter().zip(result.chunks(element.size())).enumerate()
            {
                let got = lane.iter().rev().fold(0, |n, &b| n << 8 | u64::from(b));
                let want = match is_indexed(op) && i % 2 == 1 {
                    true => expected_index(op, element, pairs[i - 1], (a, b)),
                    false => expected(op, element, a, b),
                };
                assert!(
                    got == want,
                    "{op:?} {element:?} {a:#x} {b:#x}: {got:#x}, not {want:#x}"
                );
                self.checked += 1;
            }
            assert_eq!(on_host, result, "{op:?} {element:?} {pairs:x?}");
        }
    }

    fn finish(mut self) -> usize {
        (0..Alu::LAG).for_each(|_| self.beat(Op::Sum, Element::I32, Vec::new()));
        self.checked
    }
}

fn check(op: Op, element: Element, count: usize) {
    let (patterns, mut rng) = (Patterns::of(element), ChaCha8Rng::seed_from_u64(1));
    let edge_cases = patterns.edge_cases();
    let directed = edge_cases
        .iter()
        .flat_map(|&a| edge_cases.iter().map(move |&b| (a, b)));
    let random = std::iter::repeat_with(|| match op == Op::Prod && rng.random() {
        true => patterns.factors(&mut rng),
        false => patterns.pair(&mut rng),
    });
    let mut indices = ChaCha8Rng::seed_from_u64(2);
    let mut pairs = directed.chain(random).flat_map(|values| {
        std::iter::once(values).chain(is_indexed(op).then(|| patterns.pair(&mut indices)))
    });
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
fn ten_million_products_of_floats_and_of_doubles() {
    check(Op::Prod, Element::F32, 10_000_000);
    check(Op::Prod, Element::F64, 10_000_000);
}

/// Checks SUM, MIN and MAX of both 16-bit floats, for each of these first operands with every second one.
fn check_halves(firsts: impl Iterator<Item = u16>) {
    const LANES: usize = BEAT / 2;
    let seconds = Vec::from_iter((0..=u16::MAX).flat_map(u16::to_le_bytes));
    let (mut alu, mut results) = (Alu::default(), Vec::new());
    for a in firsts {
        let beat = [a.to_le_bytes(); LANES].as_flattened().try_into().unwrap();
        for (op, element) in [Op::Sum, Op::Min, Op::Max]
            .map(|op| [(op, Element::F16), (op, Element::Bf16)])
            .concat()
        {
            let beats = seconds.as_chunks().0.iter().chain(&[[0; BEAT]; Alu::LAG]);
            results.clear();
            results.extend(
                beats
                    .map(|b| alu.cycle(op, element, &beat, b))
                    .skip(Alu::LAG),
            );
            let lanes = results.as_flattened().as_chunks().0;
            assert_eq!(lanes.len(), 1 << 16);
            for (&lane, b) in lanes.iter().zip(0..) {
                let (got, want) = (
                    u64::from(u16::from_le_bytes(lane)),
                    expected(op, element, a.into(), b),
                );
                assert!(
                    want == got,
                    "{op:?} {element:?} {a:#x} {b:#x}: {got:#x}, not {want:#x}"
                );
            }
        }
    }
}

#[test]
fn a_sample_of_16_bit_floats_with_every_other() {
    check_halves((0..=u16::MAX).step_by(1021));
}

#[test]
#[ignore = "2^32 pairs for each op and format"]
fn every_pair_of_16_bit_floats() {
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || check_halves((thread as u16..=u16::MAX).step_by(threads)));
        }
    });
}

#[test]
fn every_op_on_every_element() {
    for &element in Element::ALL {
        for &op in Op::ALL[1..].iter().filter(|&&op| element.allows(op)) {
            // Every pair of edge cases, and as many pairs again at random.
            let edge_cases = Patterns::of(element).edge_cases().len();
            check(
                op,
                element,
                edge_cases * edge_cases * if is_indexed(op) { 4 } else { 2 },
            );
        }
    }
}

#[test]
fn the_op_may_change_every_cycle() {
    let (mut checker, mut rng) = (Checker::default(), ChaCha8Rng::seed_from_u64(2));
    for _ in 0..50_000 {
        let op = Op::ALL[rng.random_range(1..Op::ALL.len())];
        let element = Element::ALL[rng.random_range(0..Element::ALL.len())];
        let op = if element.allows(op) { op } else { Op::Sum };
        let pairs = (0..BEAT / element.size()).map(|_| Patterns::of(element).pair(&mut rng));
        checker.beat(op, element, pairs.collect());
    }
    assert!(checker.finish() >= 200_000);
}
