//! Choosing an instruction set at run time, and compiling plain loops for it.

use crate::base::{Element, OnDrop};

/// The instruction sets that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

#[cfg(test)]
impl Level {
    pub(super) const ALL: &[Self] = &[
        Self::Portable,
        #[cfg(target_arch = "x86_64")]
        Self::Avx2,
        #[cfg(target_arch = "x86_64")]
        Self::Avx512,
        #[cfg(target_arch = "aarch64")]
        Self::Neon,
    ];
}

/// The best instruction set that this CPU has.
#[inline]
pub(crate) fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = forced_level() {
        return level;
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c") {
        return if is_x86_feature_detected!("avx512f") { Level::Avx512 } else { Level::Avx2 };
    }
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("neon") {
        return Level::Neon;
    }
    Level::Portable
}

/// Runs `body` compiled for the widest vectors. The closure and all that it calls must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn widest<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if level() == Level::Avx512 {
        // SAFETY: the CPU has these features.
        return unsafe { with_avx512(body) };
    }
    wide(body)
}

/// Like `widest`, but stops at 256 bits: one copy less to compile, for loops that memory or short rows limit.
#[inline(always)]
pub(crate) fn wide<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if level() >= Level::Avx2 {
        // SAFETY: the CPU has these features.
        return unsafe { with_avx2(body) };
    }
    body()
}

/// `wide` for loops over floats. Integers make do with the default instructions, which halves the code to compile.
#[inline(always)]
pub(crate) fn wide_for<T: Element, R>(body: impl FnOnce() -> R) -> R {
    if const { T::DTYPE.is_float() } { wide(body) } else { body() }
}

/// Runs `body` with the target's default instructions only.
#[inline(always)]
pub(crate) fn baseline<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c")]
pub(super) fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c,avx512f")]
pub(super) fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// A thread's floating-point control register. XLA flushes subnormals on the threads that run its programs; workers
/// must do as their caller does, or a result would depend on which thread computed it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FloatMode(u64);

/// Runs `body` in the floating-point mode that XLA runs a program in.
#[inline]
pub(crate) fn flushing_subnormals<R>(body: impl FnOnce() -> R) -> R {
    let outer = FloatMode::current();
    let _restore = OnDrop(|| outer.adopt());
    outer.flushing().adopt();
    body()
}

/// Runs `body` in the usual floating-point mode, even within such a program.
#[cfg(feature = "linalg")]
pub(super) fn keeping_subnormals<R>(body: impl FnOnce() -> R) -> R {
    let outer = FloatMode::current();
    let _restore = OnDrop(|| outer.adopt());
    FloatMode(outer.0 & !FloatMode(0).flushing().0).adopt();
    body()
}

impl FloatMode {
    pub fn current() -> Self {
        #[allow(unused_mut, unused_assignments)]
        let mut bits = 0u64;
        #[cfg(target_arch = "x86_64")]
        {
            const STATUS_FLAGS: u64 = 0x3f;
            // SAFETY: writes four bytes to a local.
            unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
            bits &= !STATUS_FLAGS;
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: only reads a register.
        unsafe {
            std::arch::asm!("mrs {}, fpcr", out(reg) bits, options(nomem, nostack, preserves_flags));
        }
        Self(bits)
    }

    /// With subnormal operands and results taken as zero.
    fn flushing(self) -> Self {
        Self(self.0 | if cfg!(target_arch = "x86_64") { 0x8040 } else { 1 << 24 })
    }

    pub fn adopt(self) {
        if self != Self::current() {
            // SAFETY: the value came from this register on the thread whose code is about to run here.
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            unsafe {
                #[cfg(target_arch = "x86_64")]
                std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack, readonly));
                #[cfg(target_arch = "aarch64")]
                std::arch::asm!("msr fpcr, {}", in(reg) self.0, options(nomem, nostack));
            }
        }
    }
}

#[cfg(test)]
thread_local! {
    static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) };
}

#[cfg(test)]
pub(super) fn forced_level() -> Option<Level> {
    FORCED.get()
}

/// Runs `body` on this thread alone, with an instruction set that the CPU has.
#[cfg(test)]
pub(super) fn serially_at<R>(forced: Level, body: impl FnOnce() -> R) -> R {
    assert!(forced <= level());
    FORCED.set(Some(forced));
    let result = body();
    FORCED.set(None);
    result
}
