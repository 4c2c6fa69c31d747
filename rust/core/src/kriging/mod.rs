//! Simple kriging in tiles: targets that are close share one factorised neighbourhood.
//!
//! A [`Tiling`] gives each target its weights in a few [`Tile`]s, and [`krige`] blends their
//! predictions. A [`Neighborhood`] of all the sites is exact kriging.

mod block;
mod multipole;
mod pieces;
mod repeats;
mod strips;
mod tiling;
mod tree;

pub use pieces::krige_pieces;
pub use tiling::{Quota, Tile, Tiling};

use rayon::prelude::*;

use crate::base::error::require;
use crate::covariance::{self, Field};
use crate::{Control, Result};
use block::{ROWS, add_covariances};
use strips::{Cholesky, LANES, Lanes, Strip};

/// A block ends once it has this many balls, so that threads can share a few large shapes.
const BALLS: usize = 2048;

/// Equally many values for each of some targets, in blocks of whole targets.
type Blocks = Vec<Vec<f64>>;

/// Some sites, with their covariance factorised.
pub struct Neighborhood {
    members: Vec<u32>,
    factor: Cholesky,
}

impl Neighborhood {
    /// Factorises the covariance of all the sites.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if the sizes disagree.
    pub fn whole(field: &Field<'_>, control: &Control) -> Result<Self> {
        field.require_like(field)?;
        Self::new(field, (0..field.len() as u32).collect(), control)
    }

    fn new(field: &Field<'_>, mut members: Vec<u32>, control: &Control) -> Result<Self> {
        // A field that only one source sees then fills one square of the matrix. Means come
        // before readings, so that each meets a run of readings that share a few times.
        let is_reading = |row: usize| row < field.overlap.means.len();
        members.sort_by_key(|&row| (field.sources[row as usize], is_reading(row as usize)));
        let mut strips = Cholesky::triangle(members.len());
        let blocks = (strips.par_chunks_mut(ROWS / LANES)).zip(members.par_chunks(ROWS));
        blocks.try_for_each(|(strips, rows)| {
            add_covariances((field, &members), (field, rows), strips, control)
        })?;
        for (at, &member) in members.iter().enumerate() {
            strips[at / LANES][at].0[at % LANES] += field.noise[member as usize];
            if let Some((mean, shared)) = field.overlap.of(member as usize)
                && let Some(other) = members[..at].iter().position(|&row| row as usize == mean)
            {
                strips[at / LANES][other].0[at % LANES] += shared;
            }
        }
        let factor = Cholesky::new(strips, members.len(), control)?;
        Ok(Self { members, factor })
    }

    /// Hands `keep` each strip of L⁻¹ times the covariances with some `rows` of `targets`, and
    /// gives each row's lane of what it appends.
    fn each_strip(
        &self,
        field: &Field<'_>,
        (targets, rows): (&Field<'_>, &[u32]),
        control: &Control,
        keep: impl Fn(&mut Strip, &mut Vec<Lanes>) + Sync,
    ) -> Result<Blocks> {
        let solve = |(strips, kept): &mut (Vec<Strip>, Vec<Lanes>), rows: &[u32]| {
            strips.resize_with(rows.len().div_ceil(LANES), || self.factor.zeros());
            add_covariances((field, &self.members), (targets, rows), strips, control)?;
            let mut found = Vec::new();
            for (strip, own) in strips.iter_mut().zip(rows.chunks(LANES)) {
                control.check()?;
                self.factor.solve(strip);
                kept.clear();
                keep(strip, kept);
                strip.fill(Lanes::default());
                found.reserve_exact(rows.len() * kept.len() - found.len());
                for lane in 0..own.len() {
                    found.extend(kept.iter().map(|entry| entry.0[lane]));
                }
            }
            Ok(found)
        };
        (blocks(targets, rows)
            .into_par_iter()
            .map_init(Default::default, solve))
        .collect()
    }

    /// For each of some `rows` of `targets`, the variance that the members explain and then the
    /// prediction of each column.
    fn predictions(
        &self,
        field: &Field<'_>,
        data: &[f64],
        targets: (&Field<'_>, &[u32]),
        control: &Control,
    ) -> Result<Blocks> {
        let columns = field.columns_in(data)?;
        let mut whitened = vec![self.factor.zeros(); columns.div_ceil(LANES)];
        for (number, strip) in whitened.iter_mut().enumerate() {
            control.check()?;
            let first = number * LANES;
            let count = LANES.min(columns - first);
            for (entry, &member) in strip.iter_mut().zip(&self.members) {
                let own = &data[member as usize * columns + first..];
                entry.0[..count].copy_from_slice(&own[..count]);
            }
            self.factor.solve(strip);
        }
        self.each_strip(field, targets, control, |strip, kept| {
            strips::products(strip, &whitened, columns, kept);
        })
    }

    /// As [`krige`], from these sites alone. `field` must be the one that was factorised.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if the sizes disagree.
    pub fn krige(
        &self,
        field: &Field<'_>,
        data: &[f64],
        targets: &Field<'_>,
        control: &Control,
    ) -> Result<Kriged> {
        let rows: Vec<u32> = (0..targets.len() as u32).collect();
        require_rows(field, &self.members)?;
        let mut kriged = Kriged::before(field, data, targets, control)?;
        let found = self.predictions(field, data, (targets, &rows), control)?;
        kriged.add(&found, rows.into_iter().map(|row| (row, 1.0)));
        Ok(kriged)
    }
}

/// The best linear prediction at each target.
pub struct Kriged {
    /// The prediction of each column of the data, column by column.
    pub columns: Vec<f64>,
    /// The variance of its error, which rounding can take just below 0.
    pub variances: Vec<f64>,
}

impl Kriged {
    /// What is known without the sites.
    fn before(
        field: &Field<'_>,
        data: &[f64],
        targets: &Field<'_>,
        control: &Control,
    ) -> Result<Self> {
        field.require_like(targets)?;
        let columns = field.columns_in(data)?;
        let mut variances = targets.noise.to_vec();
        for term in &targets.terms {
            let loadings = (0..targets.len()).map(|row| targets.loading(term, row));
            if loadings.clone().any(|loading| loading != 0.0) {
                let own = covariance::variances(term.correlation, term.sites, control)?;
                for ((total, own), loading) in variances.iter_mut().zip(own).zip(loadings) {
                    *total += loading.powi(2) * own;
                }
            }
        }
        Ok(Self {
            columns: vec![0.0; variances.len() * columns],
            variances,
        })
    }

    /// Adds what one neighbourhood `found`, given each of its targets' row and weight.
    fn add(&mut self, found: &Blocks, targets: impl Iterator<Item = (u32, f64)>) {
        let count = self.variances.len();
        let width = 1 + self.columns.len() / count.max(1);
        let found = found.iter().flat_map(|block| block.chunks_exact(width));
        for (own, (row, weight)) in found.zip(targets) {
            self.variances[row as usize] -= weight * own[0];
            for (column, value) in own[1..].iter().enumerate() {
                self.columns[column * count + row as usize] += weight * value;
            }
        }
    }
}

/// Predicts each of the `targets` from the sites of `field`, as the weighted mean over its
/// `tiles`. The variance is the mean of theirs, which is at least that of the blend. `data` has
/// equally many values for each site, row by row.
///
/// # Errors
/// [`crate::Error::Invalid`] if the sizes disagree.
pub fn krige(
    tiles: &[Tile],
    field: &Field<'_>,
    data: &[f64],
    targets: &Field<'_>,
    control: &Control,
) -> Result<Kriged> {
    let mut kriged = Kriged::before(field, data, targets, control)?;
    let found = each_tile(tiles, field, targets, control, |sites, tile| {
        sites.predictions(field, data, (targets, &tile.targets), control)
    })?;
    for (tile, found) in tiles.iter().zip(&found) {
        let weights = tile.weights.iter().copied();
        kriged.add(found, tile.targets.iter().copied().zip(weights));
    }
    Ok(kriged)
}

/// `work` on each tile with its factorised sites, in parallel.
fn each_tile<T: Send>(
    tiles: &[Tile],
    field: &Field<'_>,
    targets: &Field<'_>,
    control: &Control,
    work: impl Fn(&Neighborhood, &Tile) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let one = |tile: &Tile| {
        require_rows(field, &tile.members)?;
        require_rows(targets, &tile.targets)?;
        work(
            &Neighborhood::new(field, tile.members.clone(), control)?,
            tile,
        )
    };
    tiles.par_iter().with_max_len(4).map(one).collect()
}

fn require_rows(field: &Field<'_>, rows: &[u32]) -> Result<()> {
    let fits = rows.iter().all(|&row| (row as usize) < field.len());
    require(fits, "the tiles do not match the sites")
}

/// Cuts some `rows` of `targets` into blocks.
fn blocks<'a>(targets: &Field<'_>, rows: &'a [u32]) -> Vec<&'a [u32]> {
    let Some(term) = targets
        .terms
        .iter()
        .find(|term| !term.sites.has_single_balls())
    else {
        return rows.chunks(ROWS).collect();
    };
    let mut found = Vec::new();
    let mut start = 0;
    let mut balls = 0;
    for (at, &row) in rows.iter().enumerate() {
        balls += term.sites.balls_of(row as usize).len();
        if balls >= BALLS || at + 1 == rows.len().min(start + ROWS) {
            found.push(&rows[start..=at]);
            start = at + 1;
            balls = 0;
        }
    }
    found
}
