//! The CRC-32C of a frame.
//!
//! `crc-fast` is tuned for long buffers, and takes a quarter of a full frame eight bytes at a time. That
//! costs a tenth of the driver's time, so CPUs with AVX-512's carry-less multiply use the routine here.

use std::arch::x86_64::*;

const POLYNOMIAL: u32 = 0x82f6_3b78;
/// Bytes in a vector.
const VECTOR: usize = 64;

#[inline]
pub fn crc32c(bytes: &[u8]) -> u32 {
    if bytes.len() >= 2 * VECTOR
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("vpclmulqdq")
    {
        // SAFETY: the CPU has both features.
        unsafe { crc32c_avx512(bytes) }
    } else {
        crc_fast::crc32_iscsi(bytes)
    }
}

/// x to a power, modulo the polynomial, with its bits reflected.
const fn power_of_x(mut exponent: usize) -> i64 {
    let mut value = 1u32 << 31;
    while exponent > 0 {
        value = (value >> 1) ^ ((value & 1) * POLYNOMIAL);
        exponent -= 1;
    }
    value as i64
}

/// Folds `earlier` into `later`, which lies `BITS` further on in the message, without changing the CRC.
#[target_feature(enable = "avx512f,vpclmulqdq")]
fn fold_vector<const BITS: usize>(earlier: __m512i, later: __m512i) -> __m512i {
    let (low, high) = const { (power_of_x(BITS + 31), power_of_x(BITS - 33)) };
    let factors = _mm512_broadcast_i32x4(_mm_set_epi64x(high, low));
    let low = _mm512_clmulepi64_epi128::<0x00>(earlier, factors);
    let high = _mm512_clmulepi64_epi128::<0x11>(earlier, factors);
    _mm512_xor_si512(_mm512_xor_si512(low, later), high)
}

/// `bytes` must be at least two vectors long.
#[target_feature(enable = "avx512f,vpclmulqdq")]
fn crc32c_avx512(bytes: &[u8]) -> u32 {
    let (head, pairs) = bytes.as_rchunks::<{ 2 * VECTOR }>();
    let (odd, words) = head.as_rchunks();
    let state = odd.iter().fold(!0, |crc, &byte| _mm_crc32_u8(crc, byte));
    let add_word = |crc, word| _mm_crc32_u64(crc, word);
    let words = words.iter().copied().map(u64::from_le_bytes);
    let state = words.fold(state.into(), add_word);

    let mut pairs = pairs.iter().map(|pair| {
        // SAFETY: a pair has the size of two vectors, and any bits are a vector.
        unsafe { std::mem::transmute::<[u8; 2 * VECTOR], [__m512i; 2]>(*pair) }
    });
    let [mut first, mut second] = pairs.next().expect("there are two vectors");
    first = _mm512_xor_si512(first, _mm512_maskz_set1_epi64(1, state as i64));
    for [next_first, next_second] in pairs {
        first = fold_vector::<{ 16 * VECTOR }>(first, next_first);
        second = fold_vector::<{ 16 * VECTOR }>(second, next_second);
    }
    // SAFETY: a vector has the size of eight words, and any bits are a word.
    let words: [u64; 8] =
        unsafe { std::mem::transmute(fold_vector::<{ 8 * VECTOR }>(first, second)) };
    !(words.into_iter().fold(0, add_word) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_has_the_crc_that_bit_by_bit_division_gives() {
        let bytes =
            Vec::from_iter((0..1600u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8));
        let mut state = !0u32;
        for (length, &byte) in bytes.iter().enumerate() {
            assert_eq!(crc32c(&bytes[..length]), !state, "{length} bytes");
            state ^= u32::from(byte);
            (0..8).for_each(|_| state = (state >> 1) ^ ((state & 1) * POLYNOMIAL));
        }
        assert_eq!(crc32c(b"123456789"), 0xe306_9283);
    }
}
