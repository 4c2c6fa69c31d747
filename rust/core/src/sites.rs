//! Rows that are each one ball or a weighted set of balls, laid out for vector loops.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::base::error::require;
use crate::base::matrix::RUN;
use crate::base::pairs::Columns;
use crate::space::Space;

/// The values that may follow a ball's radius: the middle of its period, half that
/// period's length, and its source.
pub(crate) const LABELS: usize = 3;

/// Balls in one space, stored by column: the lifted centre, the radius and any labels.
#[derive(Clone)]
pub struct Sites {
    space: Arc<dyn Space>,
    columns: usize,
    ball_count: usize,
    data: Vec<f64>,
    /// `None` if row i is ball i.
    sets: Option<Sets>,
}

/// Row i is the weighted sum of the balls `offsets[i]..offsets[i + 1]`.
#[derive(Clone)]
struct Sets {
    weights: Vec<f64>,
    offsets: Vec<usize>,
}

impl Sites {
    /// One ball in each row. Takes the `centers` row by row, in the space's input coordinates.
    /// `labels` are empty, or hold a time, half a period and a source for each ball.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if the lengths disagree.
    pub fn new(
        space: Arc<dyn Space>,
        centers: &[f64],
        radii: &[f64],
        labels: &[f64],
    ) -> Result<Self> {
        let count = radii.len();
        require(
            centers.len() == count * space.dimension()
                && [0, LABELS * count].contains(&labels.len()),
            "the centres, radii and labels do not match",
        )?;
        let columns = space.width() + 1 + if labels.is_empty() { 0 } else { LABELS };
        let mut data = vec![0.0; count * columns];
        let (lifted, rest) = data.split_at_mut(count * space.width());
        transpose(centers, space.dimension(), lifted);
        space.lift(lifted);
        rest[..count].copy_from_slice(radii);
        transpose(labels, LABELS, &mut rest[count..]);
        Ok(Self {
            space,
            columns,
            ball_count: count,
            data,
            sets: None,
        })
    }

    /// Makes row i the balls `offsets[i]..offsets[i + 1]`, with `weights` that sum to 1.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] unless each row has a ball, and each ball a weight.
    pub fn in_sets(mut self, weights: Vec<f64>, offsets: Vec<usize>) -> Result<Self> {
        require(
            weights.len() == self.ball_count
                && offsets.is_sorted_by(|a, b| a < b)
                && offsets.first() == Some(&0)
                && offsets.last() == Some(&self.ball_count),
            "the weights and offsets do not match the balls",
        )?;
        self.sets = Some(Sets { weights, offsets });
        Ok(self)
    }

    /// The given `balls`, each as a row of its own.
    pub(crate) fn select(&self, balls: &[u32]) -> Self {
        let mut data = Vec::with_capacity(balls.len() * self.columns);
        for column in 0..self.columns {
            let values = self.column(column);
            data.extend(balls.iter().map(|&ball| values[ball as usize]));
        }
        Self {
            space: self.space.clone(),
            ball_count: balls.len(),
            data,
            sets: None,
            ..*self
        }
    }

    /// Some `rows` of sites that are like these, each with a factor on its weights.
    pub(crate) fn gather<'a>(
        &self,
        rows: impl Iterator<Item = (&'a Self, usize, f64)> + Clone,
    ) -> Self {
        let mut weights = Vec::with_capacity(rows.size_hint().0);
        let mut offsets = Vec::with_capacity(weights.capacity() + 1);
        offsets.push(0);
        for (sites, row, factor) in rows.clone() {
            weights.extend(sites.balls_of(row).map(|ball| factor * sites.weight(ball)));
            offsets.push(weights.len());
        }
        let mut data = Vec::with_capacity(weights.len() * self.columns);
        for column in 0..self.columns {
            for (sites, row, _) in rows.clone() {
                data.extend(sites.balls_of(row).map(|ball| sites.get(ball, column)));
            }
        }
        Self {
            space: self.space.clone(),
            ball_count: weights.len(),
            data,
            sets: Some(Sets { weights, offsets }),
            ..*self
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        (self.sets.as_ref()).map_or(self.ball_count, |sets| sets.offsets.len() - 1)
    }

    /// The space that they lie in.
    pub fn space(&self) -> &dyn Space {
        &*self.space
    }

    pub(crate) fn columns(&self) -> usize {
        self.columns
    }

    pub(crate) fn ball_count(&self) -> usize {
        self.ball_count
    }

    /// Whether row i is ball i, with no weight.
    pub(crate) fn has_single_balls(&self) -> bool {
        self.sets.is_none()
    }

    #[inline(always)]
    pub(crate) fn first_ball(&self, row: usize) -> usize {
        self.sets.as_ref().map_or(row, |sets| sets.offsets[row])
    }

    /// The balls of some rows.
    #[inline(always)]
    pub(crate) fn balls(&self, rows: Range<usize>) -> Range<usize> {
        self.first_ball(rows.start)..self.first_ball(rows.end)
    }

    /// The balls of one row.
    #[inline(always)]
    pub(crate) fn balls_of(&self, row: usize) -> Range<usize> {
        self.balls(row..row + 1)
    }

    #[inline(always)]
    pub(crate) fn weight(&self, ball: usize) -> f64 {
        self.sets.as_ref().map_or(1.0, |sets| sets.weights[ball])
    }

    /// The weights of at most [`RUN`] balls.
    pub(crate) fn weights(&self, balls: Range<usize>) -> &[f64] {
        match &self.sets {
            Some(sets) => &sets.weights[balls],
            None => &[1.0; RUN][..balls.len()],
        }
    }

    /// The columns without their first `balls` balls.
    #[inline(always)]
    pub(crate) fn skip(&self, balls: usize) -> Columns<'_> {
        Columns::new(&self.data[balls..], self.ball_count)
    }

    /// Every column, one after another.
    pub(crate) fn values(&self) -> &[f64] {
        &self.data
    }

    #[inline(always)]
    pub(crate) fn column(&self, column: usize) -> &[f64] {
        self.skip(0).column(column, self.ball_count)
    }

    #[inline(always)]
    pub(crate) fn get(&self, ball: usize, column: usize) -> f64 {
        self.skip(0).get(ball, column)
    }

    pub(crate) fn set(&mut self, ball: usize, column: usize, value: f64) {
        self.data[column * self.ball_count + ball] = value;
    }

    /// An error unless the centres of `other` have the columns that these do.
    pub(crate) fn require_like(&self, other: &Self) -> Result<()> {
        let alike = self.space.width() == other.space.width();
        require(alike, "the two sets of balls lie in different spaces")
    }
}

/// Writes `rows` of `width` values each to the start of `columns`, one column after another.
fn transpose(rows: &[f64], width: usize, columns: &mut [f64]) {
    let count = rows.len() / width;
    for (k, column) in columns
        .chunks_exact_mut(count.max(1))
        .take(width)
        .enumerate()
    {
        for (slot, row) in column.iter_mut().zip(rows.chunks_exact(width)) {
            *slot = row[k];
        }
    }
}
