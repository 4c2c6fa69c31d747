//! Eight small problems at once, one in each lane of a vector.

use crate::base::vector::Vector;

/// Problems solved together.
pub const LANES: usize = 8;

/// One number from each problem.
pub type Lanes = [f64; LANES];

pub const ZERO: Lanes = [0.0; LANES];

/// `f` of each lane of `a` and `b`.
#[inline(always)]
pub fn each(mut a: Lanes, b: Lanes, f: impl Fn(f64, f64) -> f64) -> Lanes {
    for lane in 0..LANES {
        a[lane] = f(a[lane], b[lane]);
    }
    a
}

#[inline(always)]
pub fn times(a: Lanes, b: Lanes) -> Lanes {
    each(a, b, |a, b| a * b)
}

/// a·b + c, rounded once.
#[inline(always)]
pub fn multiply_add(a: Lanes, b: Lanes, mut c: Lanes) -> Lanes {
    for lane in 0..LANES {
        c[lane] = a[lane].mul_add(b[lane], c[lane]);
    }
    c
}

#[inline(always)]
pub fn half(a: Lanes) -> Lanes {
    a.scale(0.5)
}

/// Σ aᵢ·bᵢ over the shorter of the two.
#[inline(always)]
pub fn inner(a: &[Lanes], b: &[Lanes]) -> Lanes {
    let mut sum = ZERO;
    for (&a, &b) in a.iter().zip(b) {
        sum = sum.add(times(a, b));
    }
    sum
}

/// Zeroed lanes that start on a cache line, so that none straddles two.
pub struct Buffer {
    data: Vec<f64>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub fn new(len: usize) -> Self {
        let data = vec![0.0; (len + 1) * LANES];
        let start = data.as_ptr().align_offset(size_of::<Lanes>()).min(LANES);
        Self { data, start, len }
    }
}

impl std::ops::Deref for Buffer {
    type Target = [Lanes];

    #[inline(always)]
    fn deref(&self) -> &[Lanes] {
        self.data[self.start..][..self.len * LANES].as_chunks().0
    }
}

impl std::ops::DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Lanes] {
        self.data[self.start..][..self.len * LANES]
            .as_chunks_mut()
            .0
    }
}
