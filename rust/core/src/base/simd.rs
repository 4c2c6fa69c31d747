//! Run-time choice of vector instructions.
//!
//! Loops are plain Rust, compiled once for each level. No level reorders a sum, and only an
//! explicit `mul_add`, which is correctly rounded everywhere, is fused. So all give the same bits.
//! Outside [`dispatch`], x86 calls the C library for a `mul_add`, which is several times slower.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// An instruction set to compile loops for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The target's baseline, which is NEON on 64-bit Arm and SSE2 on x86-64.
    Portable,
    /// 256-bit x86 vectors, with fused multiply-adds.
    Avx2,
    /// 512-bit x86 vectors.
    Avx512,
}

/// Starts on a cache line, so that no vector straddles two.
#[repr(align(64))]
pub struct Aligned<T>(pub T);

static CEILING: AtomicU8 = AtomicU8::new(Level::Avx512 as u8);

impl Level {
    /// The levels that this processor can run, narrowest first.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> {
        [Self::Portable, Self::Avx2, Self::Avx512]
            .into_iter()
            .filter(|level| level.is_supported())
    }

    /// Uses no wider level from now on, so that tests can compare them.
    pub fn set_as_ceiling(self) {
        CEILING.store(self as u8, Relaxed);
    }

    #[inline(always)]
    fn is_supported(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        match self {
            Self::Portable => true,
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            Self::Avx512 => {
                is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512vl")
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        (self == Self::Portable)
    }
}

/// Runs `body` compiled for the widest usable level.
///
/// Only inlined code is widened: mark `body` and all that it calls
/// `#[inline(always)]`.
#[inline(always)]
pub fn dispatch<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512dq,avx512vl,fma")]
        fn avx512<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[target_feature(enable = "avx2,fma")]
        fn avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        let usable = |level: Level| level as u8 <= CEILING.load(Relaxed) && level.is_supported();
        if usable(Level::Avx512) {
            // SAFETY: the processor reported each feature that `avx512` enables.
            return unsafe { avx512(body) };
        }
        if usable(Level::Avx2) {
            // SAFETY: the processor reported AVX2 and FMA.
            return unsafe { avx2(body) };
        }
    }
    body()
}

/// Replaces each value by `f` of it, vectorised. Mark `f` `#[inline(always)]`.
#[inline(always)]
pub fn map(values: &mut [f64], f: impl Fn(f64) -> f64) {
    dispatch(
        #[inline(always)]
        || {
            for value in values {
                *value = f(*value);
            }
        },
    );
}

/// Replaces each value by `f` of it and its partner in `others`, vectorised.
#[inline(always)]
pub fn zip(values: &mut [f64], others: &[f64], f: impl Fn(f64, f64) -> f64) {
    dispatch(
        #[inline(always)]
        || {
            for (value, &other) in values.iter_mut().zip(others) {
                *value = f(*value, other);
            }
        },
    );
}

/// Whether `f` holds for every value, vectorised by never stopping early.
#[inline(always)]
pub fn all<T: Copy>(values: &[T], f: impl Fn(T) -> bool) -> bool {
    dispatch(
        #[inline(always)]
        || values.iter().fold(true, |ok, &value| ok & f(value)),
    )
}

/// What `mul_add` calls at the portable level. MinGW's own version is not correctly rounded.
#[cfg(all(windows, target_env = "gnu"))]
// SAFETY: it has the signature and the meaning of the C function that it replaces.
#[unsafe(no_mangle)]
extern "C" fn fma(x: f64, y: f64, z: f64) -> f64 {
    libm::fma(x, y, z)
}
