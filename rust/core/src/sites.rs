//! Balls laid out for vector loops, and the ball-Hausdorff distance between them.

use std::sync::Arc;

use crate::Result;
use crate::base::error::require;
use crate::base::pairs::{Columns, Pairs};
use crate::space::Space;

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
        space.lift_all(centers, &mut data[..len * width]);
        let mut lifted = vec![0.0; width];
        let mut place = |point: &[f64], row: usize, ball: usize| {
            space.lift(point, &mut lifted);
            for (column, &value) in lifted.iter().enumerate() {
                data[(ball * (width + 1) + column) * len + row] = value;
            }
        };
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

/// d + `weight`·|ΔR| for each pair: the ball-Hausdorff distance at weight 1.
pub fn ball_hausdorff(space: &dyn Space, weight: f64, pairs: &Pairs<'_>, out: &mut [f64]) {
    space.ball_distances(weight, pairs, out);
}
