//! Runs of pairs of rows, which every formula is evaluated on.

use super::simd;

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
        self.update_checked(
            first,
            out,
            #[inline(always)]
            move |value, a, b| (f(value, a, b), true),
        );
    }

    /// As [`Pairs::update`], where `f` also says if its value is sound. True if all are.
    #[inline(always)]
    pub fn update_checked<const D: usize>(
        &self,
        first: usize,
        out: &mut [f64],
        f: impl Fn(f64, [f64; D], [f64; D]) -> (f64, bool),
    ) -> bool {
        simd::dispatch(
            #[inline(always)]
            move || {
                // A count as wide as the floats keeps the loop at their vector width.
                let n = out.len();
                let mut faults = 0_u64;
                let mut is_sound;
                let right = take::<D>(self.right, first, n);
                if self.left_repeats {
                    let a = row(&take::<D>(self.left, first, 1), 0);
                    for i in 0..n {
                        (out[i], is_sound) = f(out[i], a, row(&right, i));
                        faults += u64::from(!is_sound);
                    }
                } else {
                    let left = take::<D>(self.left, first, n);
                    for i in 0..n {
                        (out[i], is_sound) = f(out[i], row(&left, i), row(&right, i));
                        faults += u64::from(!is_sound);
                    }
                }
                faults == 0
            },
        )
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

#[inline(always)]
fn row<const D: usize>(columns: &[&[f64]; D], i: usize) -> [f64; D] {
    let mut values = [0.0; D];
    for k in 0..D {
        values[k] = columns[k][i];
    }
    values
}
