//! Rows that are each one ball or a weighted set of balls, laid out for vector loops.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::base::error::require;
use crate::base::pairs::Columns;
use crate::space::Space;

/// The values that may follow a ball's radius: the middle of its period, half that
/// period's length, and its source.
pub(super) const LABELS: usize = 3;

/// Balls stored by column: the lifted centre, the radius and any labels.
#[derive(Clone)]
pub struct Places {
    space: Arc<dyn Space>,
    columns: usize,
    /// The number of balls.
    count: usize,
    data: Vec<f64>,
    /// Each ball's weight in its row, and where each row starts. None if each row is one ball.
    sets: Option<(Vec<f64>, Vec<usize>)>,
}

impl Places {
    /// Row i is ball i, or with `sets` the balls `offsets[i]..offsets[i + 1]` with their
    /// weights, which sum to 1. `labels` are empty, or hold a time, half a period and a source for each ball.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if the lengths disagree.
    pub fn new(
        space: Arc<dyn Space>,
        centers: &[f64],
        radii: &[f64],
        sets: Option<(&[f64], &[usize])>,
        labels: &[f64],
    ) -> Result<Self> {
        let balls = radii.len();
        let width = space.width();
        let fits = sets.is_none_or(|(weights, offsets)| {
            weights.len() == balls
                && offsets.is_sorted_by(|a, b| a < b)
                && (offsets.first(), offsets.last()) == (Some(&0), Some(&balls))
        });
        require(
            fits && centers.len() == balls * space.dimension()
                && (labels.is_empty() || labels.len() == LABELS * balls),
            "the centres, radii, weights and labels do not match",
        )?;
        let columns = width + 1 + if labels.is_empty() { 0 } else { LABELS };
        let mut data = vec![0.0; balls * columns];
        data[balls * width..][..balls].copy_from_slice(radii);
        let mut lifted = vec![0.0; width];
        for (ball, center) in centers.chunks_exact(space.dimension()).enumerate() {
            space.lift(center, &mut lifted);
            for (column, &value) in lifted.iter().enumerate() {
                data[column * balls + ball] = value;
            }
        }
        for (ball, own) in labels.chunks_exact(LABELS).enumerate() {
            for (k, &value) in own.iter().enumerate() {
                data[(width + 1 + k) * balls + ball] = value;
            }
        }
        let sets = sets.map(|(weights, offsets)| (weights.to_vec(), offsets.to_vec()));
        Ok(Self {
            space,
            columns,
            count: balls,
            data,
            sets,
        })
    }

    /// No rows, with room for rows like these.
    pub(crate) fn blank(&self) -> Self {
        Self {
            space: self.space.clone(),
            columns: self.columns,
            count: 0,
            data: Vec::new(),
            sets: None,
        }
    }

    /// Becomes the given rows of others like it, each with its weights times a factor.
    pub(crate) fn gather<'a>(
        &mut self,
        rows: impl Iterator<Item = (&'a Self, usize, f64)> + Clone,
    ) {
        let (weights, offsets) = self.sets.get_or_insert_default();
        weights.clear();
        offsets.clear();
        offsets.push(0);
        for (from, row, factor) in rows.clone() {
            weights.extend(
                from.balls(row..row + 1)
                    .map(|ball| factor * from.weight(ball)),
            );
            offsets.push(weights.len());
        }
        self.count = weights.len();
        self.data.clear();
        for column in 0..self.columns {
            for (from, row, _) in rows.clone() {
                let values = from.from(0);
                self.data.extend(
                    from.balls(row..row + 1)
                        .map(|ball| values.get(ball, column)),
                );
            }
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.sets
            .as_ref()
            .map_or(self.ball_count(), |sets| sets.1.len() - 1)
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// The space that they lie in.
    pub fn space(&self) -> &dyn Space {
        &*self.space
    }

    pub(crate) fn columns(&self) -> usize {
        self.columns
    }

    pub(crate) fn ball_count(&self) -> usize {
        self.count
    }

    /// Whether each row is one ball.
    pub(crate) fn is_plain(&self) -> bool {
        self.sets.is_none()
    }

    #[inline(always)]
    pub(crate) fn first_ball(&self, row: usize) -> usize {
        self.sets.as_ref().map_or(row, |sets| sets.1[row])
    }

    /// The balls of some rows.
    #[inline(always)]
    pub(crate) fn balls(&self, rows: Range<usize>) -> Range<usize> {
        self.first_ball(rows.start)..self.first_ball(rows.end)
    }

    #[inline(always)]
    pub(crate) fn weight(&self, ball: usize) -> f64 {
        self.sets.as_ref().map_or(1.0, |sets| sets.0[ball])
    }

    /// Those of at most [`crate::base::matrix::RUN`] balls.
    pub(crate) fn weights(&self, balls: Range<usize>) -> &[f64] {
        const ONES: [f64; crate::base::matrix::RUN] = [1.0; _];
        self.sets
            .as_ref()
            .map_or_else(|| &ONES[..balls.len()], |sets| &sets.0[balls.clone()])
    }

    /// The balls from `start` on.
    #[inline(always)]
    pub(crate) fn from(&self, start: usize) -> Columns<'_> {
        Columns::new(&self.data, self.ball_count()).skip(start)
    }
}
