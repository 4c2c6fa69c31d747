//! Arithmetic on arrays of a fixed length, which vectorises once it is inlined.

/// Coordinates, or one number from each of a few problems.
pub trait Vector: Copy + PartialEq + Send + Sync + AsRef<[f64]> {
    /// The origin.
    const ZERO: Self;

    /// The sum.
    fn add(self, other: Self) -> Self;

    /// The difference.
    fn sub(self, other: Self) -> Self;

    /// Each entry times `factor`.
    fn scale(self, factor: f64) -> Self;

    /// The inner product.
    fn dot(self, other: Self) -> f64;

    /// The squared length.
    #[inline(always)]
    fn norm2(self) -> f64 {
        self.dot(self)
    }

    /// The point `share` of the way along the straight line to `other`.
    #[inline(always)]
    fn lerp(self, other: Self, share: f64) -> Self {
        self.add(other.sub(self).scale(share))
    }

    /// The unit vector in the same direction.
    #[inline(always)]
    fn normalize(self) -> Self {
        self.scale(1.0 / self.norm2().sqrt())
    }
}

impl<const D: usize> Vector for [f64; D] {
    const ZERO: Self = [0.0; D];

    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        for k in 0..D {
            self[k] += other[k];
        }
        self
    }

    #[inline(always)]
    fn sub(mut self, other: Self) -> Self {
        for k in 0..D {
            self[k] -= other[k];
        }
        self
    }

    #[inline(always)]
    fn scale(mut self, factor: f64) -> Self {
        for k in 0..D {
            self[k] *= factor;
        }
        self
    }

    #[inline(always)]
    fn dot(self, other: Self) -> f64 {
        let mut sum = self[0] * other[0];
        for k in 1..D {
            sum += self[k] * other[k];
        }
        sum
    }
}

/// |a − b|².
#[inline(always)]
pub fn distance2<V: Vector>(a: V, b: V) -> f64 {
    a.sub(b).norm2()
}

/// a × b.
#[inline(always)]
pub fn cross(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [
        a[1] * b[2] - a[2] * b[1],
        a[2] * b[0] - a[0] * b[2],
        a[0] * b[1] - a[1] * b[0],
    ]
}
