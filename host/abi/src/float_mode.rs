//! The CPU's floating-point mode, for the folds that a host does itself.

use std::arch::asm;

/// Runs `job` with IEEE 754's own rounding and with subnormals. A program may have set another
/// rounding, and `-ffast-math` flushes subnormals to zero.
pub fn with_default_floats<R>(job: impl FnOnce() -> R) -> R {
    const DEFAULT: u32 = 0x1f80;
    let mut saved = 0u32;
    // SAFETY: both pointers are live, and the mode that is set is the one that Rust assumes.
    unsafe {
        asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut saved, in(reg) &DEFAULT, options(nostack))
    };
    let result = job();
    // SAFETY: the pointer is live, and netfold does no further arithmetic on floats.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &saved, options(nostack)) };
    result
}
