//! Balls laid out for vector loops, and the ball-Hausdorff distance between them.

use std::sync::Arc;

use crate::Result;
use crate::base::error::require;
use crate::base::pairs::{Columns, Pairs};
use crate::space::Space;

/// Balls in one space, stored by column: the lifted centre, then the radius.
#[derive(Clone)]
pub struct Sites {
    space: Arc<dyn Space>,
    len: usize,
    data: Vec<f64>,
}

impl Sites {
    /// Takes `centers` row by row, in the space's input coordinates.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] unless there is one centre for each radius.
    pub fn new(space: Arc<dyn Space>, centers: &[f64], radii: &[f64]) -> Result<Self> {
        let len = radii.len();
        let width = space.width();
        require(
            centers.len() == len * space.dimension(),
            "each radius needs one centre",
        )?;
        let mut data = vec![0.0; len * (width + 1)];
        let (lifted, sizes) = data.split_at_mut(len * width);
        space.lift_all(centers, lifted);
        sizes.copy_from_slice(radii);
        Ok(Self { space, len, data })
    }

    /// The given rows.
    pub fn select(&self, rows: &[u32]) -> Self {
        let mut data = Vec::with_capacity(rows.len() * (self.space.width() + 1));
        for values in self.data.chunks_exact(self.len.max(1)) {
            data.extend(rows.iter().map(|&row| values[row as usize]));
        }
        Self {
            space: self.space.clone(),
            len: rows.len(),
            data,
        }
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
