//! Balls laid out for vector loops, and the ball-Hausdorff distance between them.

use std::sync::Arc;

use crate::error::require;
use crate::space::Space;
use crate::{Result, simd};

/// Balls in one space, stored by column: the lifted centre, then the radius.
/// Each sample point of a set, if it has any, follows as a ball of radius 0.
#[derive(Clone)]
pub struct Sites {
    space: Arc<dyn Space>,
    len: usize,
    data: Vec<f64>,
}

impl Sites {
    /// Takes `centers`, and equally many `samples` for each, row by row in the
    /// space's input coordinates.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] unless there is one centre for each radius.
    pub fn new(
        space: Arc<dyn Space>,
        centers: &[f64],
        radii: &[f64],
        samples: &[f64],
    ) -> Result<Self> {
        let (len, dimension, width) = (radii.len(), space.dimension(), space.width());
        let each = samples.len().checked_div(centers.len()).unwrap_or(0);
        require(
            centers.len() == len * dimension && samples.len() == each * centers.len(),
            "each radius needs one centre",
        )?;
        let mut data = vec![0.0; len * (width + 1) * (each + 1)];
        data[len * width..][..len].copy_from_slice(radii);
        let mut lifted = vec![0.0; width];
        let mut place = |point: &[f64], row: usize, ball: usize| {
            space.lift(point, &mut lifted);
            for (column, &value) in lifted.iter().enumerate() {
                data[(ball * (width + 1) + column) * len + row] = value;
            }
        };
        for (row, center) in centers.chunks_exact(dimension).enumerate() {
            place(center, row, 0);
        }
        for (at, sample) in samples.chunks_exact(dimension).enumerate() {
            place(sample, at / each, 1 + at % each);
        }
        Ok(Self { space, len, data })
    }

    /// The given rows, with only their first `columns` columns.
    pub fn select(&self, rows: &[u32], columns: usize) -> Self {
        let taken = (0..columns).flat_map(|column| {
            let values = self.from(0).column(column, self.len);
            rows.iter().map(|&row| values[row as usize])
        });
        Self {
            space: self.space.clone(),
            len: rows.len(),
            data: taken.collect(),
        }
    }

    /// The number of columns, samples included.
    pub fn columns(&self) -> usize {
        self.data
            .len()
            .checked_div(self.len)
            .unwrap_or(self.space.width() + 1)
    }

    /// The number of balls.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no balls.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The space that they lie in.
    pub fn space(&self) -> &dyn Space {
        &*self.space
    }

    /// The rows from `start` on.
    pub fn from(&self, start: usize) -> Columns<'_> {
        Columns::new(&self.data, self.len).skip(start)
    }

    /// An error unless the columns of `other` mean what these do.
    pub fn require_like(&self, other: &Self) -> Result<()> {
        let alike = self.space.width() == other.space.width();
        require(alike, "the two sets of balls lie in different spaces")
    }
}

/// A view of rows that are stored by column.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    data: &'a [f64],
    stride: usize,
}

impl<'a> Columns<'a> {
    /// Columns that start `stride` values apart.
    pub fn new(data: &'a [f64], stride: usize) -> Self {
        Self { data, stride }
    }

    /// The view without its first `rows` rows.
    pub fn skip(self, rows: usize) -> Self {
        Self::new(&self.data[rows..], self.stride)
    }

    /// The first `rows` values of a column.
    #[inline(always)]
    pub fn column(self, column: usize, rows: usize) -> &'a [f64] {
        &self.data[column * self.stride..][..rows]
    }

    /// One value.
    #[inline(always)]
    pub fn get(self, row: usize, column: usize) -> f64 {
        self.data[column * self.stride + row]
    }
}

/// A run of pairs of rows. The slice that receives the results sets its length.
#[derive(Clone, Copy)]
pub struct Pairs<'a> {
    left: Columns<'a>,
    right: Columns<'a>,
    left_repeats: bool,
}

impl<'a> Pairs<'a> {
    /// The first row of `one` with each row of `many`.
    pub fn fan(one: Columns<'a>, many: Columns<'a>) -> Self {
        Self {
            left: one,
            right: many,
            left_repeats: true,
        }
    }

    /// Row i of `left` with row i of `right`.
    pub fn zip(left: Columns<'a>, right: Columns<'a>) -> Self {
        Self {
            left,
            right,
            left_repeats: false,
        }
    }

    /// The pairs with each side's columns counted from the given one.
    pub fn starting_at(&self, left: usize, right: usize) -> Self {
        Self {
            left: self.left.skip(left * self.left.stride),
            right: self.right.skip(right * self.right.stride),
            ..*self
        }
    }

    /// The two values of one pair in one column.
    pub fn get(&self, pair: usize, column: usize) -> (f64, f64) {
        let left = if self.left_repeats { 0 } else { pair };
        (self.left.get(left, column), self.right.get(pair, column))
    }

    /// Sets each `out[i]` to `f(out[i], a, b)`, vectorised, where `a` and `b` are
    /// pair i's `D` columns from `first` on. Mark `f` `#[inline(always)]`.
    #[inline(always)]
    pub fn update<const D: usize>(
        &self,
        first: usize,
        out: &mut [f64],
        f: impl Fn(f64, [f64; D], [f64; D]) -> f64,
    ) {
        simd::dispatch(
            #[inline(always)]
            || {
                let n = out.len();
                let right = take::<D>(self.right, first, n);
                if self.left_repeats {
                    let a = row(&take::<D>(self.left, first, 1), 0);
                    for i in 0..n {
                        out[i] = f(out[i], a, row(&right, i));
                    }
                } else {
                    let left = take::<D>(self.left, first, n);
                    for i in 0..n {
                        out[i] = f(out[i], row(&left, i), row(&right, i));
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn take<const D: usize>(columns: Columns<'_>, first: usize, rows: usize) -> [&[f64]; D] {
    let mut taken = [&[][..]; D];
    for k in 0..D {
        taken[k] = columns.column(first + k, rows);
    }
    taken
}

/// Row `i` of `D` columns.
#[inline(always)]
pub fn row<const D: usize>(columns: &[&[f64]; D], i: usize) -> [f64; D] {
    let mut values = [0.0; D];
    for k in 0..D {
        values[k] = columns[k][i];
    }
    values
}

/// d + `weight`·|ΔR| for each pair: the ball-Hausdorff distance at weight 1.
pub fn ball_hausdorff(space: &dyn Space, weight: f64, pairs: &Pairs<'_>, out: &mut [f64]) {
    space.distances(pairs, out);
    pairs.update(
        space.width(),
        out,
        #[inline(always)]
        move |d, [a], [b]| d + weight * (a - b).abs(),
    );
}
