//! Simple kriging in tiles: targets that are close share one factorised neighbourhood.
//!
//! A [`Tiling`] gives each target its weights in a few [`Tile`]s, and [`krige`] blends their
//! predictions. A [`Neighborhood`] of all the sites is exact kriging.

mod block;
mod multipole;
mod pieces;
mod strips;
mod tiling;
mod tree;

pub use pieces::{Pieces, krige_pieces};
pub use tiling::{Quota, Tile, Tiling};

use rayon::prelude::*;

use crate::base::error::require;
use crate::vecchia::Field;
use crate::{Control, Result, covariance};
use block::{Block, ROWS};
use strips::{Cholesky, LANES, Lanes, Strip};

/// A block ends once it has this many balls, so that threads can share a few large shapes.
const BALLS: usize = 2048;

/// Values at the sites, row by row.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    /// `columns` for each site.
    pub values: &'a [f64],
    /// How many variables there are.
    pub columns: usize,
}

/// Some sites, with their covariance factorised.
pub struct Neighborhood {
    members: Vec<u32>,
    factor: Cholesky,
}

impl Neighborhood {
    /// That of all the sites.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if the sizes disagree.
    pub fn whole(field: &Field<'_>, control: &Control) -> Result<Self> {
        field.require_like(field)?;
        Self::new(field, (0..field.sources.len() as u32).collect(), control)
    }

    fn new(field: &Field<'_>, mut members: Vec<u32>, control: &Control) -> Result<Self> {
        // A field that only one source sees then fills one square of the matrix.
        members.sort_by_key(|&member| field.sources[member as usize]);
        let mut strips = Cholesky::triangle(members.len());
        let blocks = (strips.par_chunks_mut(ROWS / LANES)).zip(members.par_chunks(ROWS));
        blocks.try_for_each(|(strips, rows)| {
            Block::new(field).add((field, &members), (field, rows), strips, control)
        })?;
        for (at, &member) in members.iter().enumerate() {
            strips[at / LANES][at].0[at % LANES] += field.noise[member as usize];
        }
        let factor = Cholesky::new(strips, members.len(), control)?;
        Ok(Self { members, factor })
    }

    /// Gives `keep` each strip of L⁻¹ times the covariances with some `rows` of `targets`. What
    /// it appends comes back in the order of the strips, in blocks with their counts of rows.
    fn each_strip(
        &self,
        field: &Field<'_>,
        (targets, rows): (&Field<'_>, &[u32]),
        control: &Control,
        keep: impl Fn(&mut Strip, &mut Vec<Lanes>) + Sync,
    ) -> Result<Vec<(usize, Vec<Lanes>)>> {
        let room = || (Block::new(targets), Vec::new());
        let solve = |(block, strips): &mut (Block, Vec<Strip>), rows: &[u32]| {
            strips.resize_with(rows.len().div_ceil(LANES), || self.factor.zeros());
            block.add((field, &self.members), (targets, rows), strips, control)?;
            let mut kept = Vec::new();
            for strip in strips {
                control.check()?;
                self.factor.solve(strip);
                keep(strip, &mut kept);
                strip.fill(Lanes::default());
            }
            Ok((rows.len(), kept))
        };
        (blocks(targets, rows).into_par_iter().map_init(room, solve)).collect()
    }

    /// For each of some `rows` of `targets`, the variance that the members explain and then the
    /// prediction of each column.
    fn predictions(
        &self,
        field: &Field<'_>,
        data: Data<'_>,
        targets: (&Field<'_>, &[u32]),
        control: &Control,
    ) -> Result<Vec<(usize, Vec<Lanes>)>> {
        let mut whitened = vec![self.factor.zeros(); data.columns.div_ceil(LANES)];
        for (number, strip) in whitened.iter_mut().enumerate() {
            control.check()?;
            let first = number * LANES;
            let count = LANES.min(data.columns - first);
            for (entry, &member) in strip.iter_mut().zip(&self.members) {
                let own = &data.values[member as usize * data.columns + first..];
                entry.0[..count].copy_from_slice(&own[..count]);
            }
            self.factor.solve(strip);
        }
        self.each_strip(field, targets, control, |strip, kept| {
            strips::products(strip, &whitened, data.columns, kept);
        })
    }

    /// As [`krige`], from these sites alone. `field` must be the one that was factorised.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if the sizes disagree.
    pub fn krige(
        &self,
        field: &Field<'_>,
        data: Data<'_>,
        targets: &Field<'_>,
        control: &Control,
    ) -> Result<Kriged> {
        let rows: Vec<u32> = (0..targets.sources.len() as u32).collect();
        require_rows(field, &self.members)?;
        let mut kriged = Kriged::before(field, data, targets, control)?;
        let found = self.predictions(field, data, (targets, &rows), control)?;
        kriged.add(&found, rows.into_iter().map(|row| (row, 1.0)));
        Ok(kriged)
    }
}

/// The best linear prediction at each target.
pub struct Kriged {
    /// That of each column of the data, column by column.
    pub columns: Vec<f64>,
    /// The variance of its error, which rounding can take just below 0.
    pub variances: Vec<f64>,
}

impl Kriged {
    /// What is known without the sites.
    fn before(
        field: &Field<'_>,
        data: Data<'_>,
        targets: &Field<'_>,
        control: &Control,
    ) -> Result<Self> {
        field.require_like(targets)?;
        require(
            data.values.len() == data.columns * field.sources.len(),
            "each site needs a row of data",
        )?;
        let mut variances = targets.noise.to_vec();
        let mut own = vec![0.0; variances.len()];
        for term in &targets.terms {
            let loading = |&source: &i32| term.loadings[source as usize];
            if targets.sources.iter().any(|source| loading(source) != 0.0) {
                covariance::variances(term.correlation, term.places, None, &mut own, control)?;
                for ((total, own), source) in variances.iter_mut().zip(&own).zip(targets.sources) {
                    *total += loading(source).powi(2) * own;
                }
            }
        }
        Ok(Self {
            columns: vec![0.0; variances.len() * data.columns],
            variances,
        })
    }

    /// Adds what one neighbourhood `found`, given each of its targets' row and weight.
    fn add(
        &mut self,
        found: &[(usize, Vec<Lanes>)],
        mut targets: impl Iterator<Item = (u32, f64)>,
    ) {
        let count = self.variances.len();
        for (rows, strips) in found {
            let width = strips.len() / rows.div_ceil(LANES);
            for (at, (row, weight)) in targets.by_ref().take(*rows).enumerate() {
                let own = &strips[at / LANES * width..][..width];
                self.variances[row as usize] -= weight * own[0].0[at % LANES];
                for (column, values) in own[1..].iter().enumerate() {
                    self.columns[column * count + row as usize] += weight * values.0[at % LANES];
                }
            }
        }
    }
}

/// Predicts each of the `targets` from the sites of `field`, as the weighted mean over its
/// `tiles`. The variance is the mean of theirs, which is at least that of the blend.
///
/// # Errors
/// [`crate::Error::Invalid`] if the sizes disagree.
pub fn krige(
    tiles: &[Tile],
    field: &Field<'_>,
    data: Data<'_>,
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
    let fits = rows.iter().all(|&row| (row as usize) < field.sources.len());
    require(fits, "the tiles do not match the places")
}

/// Cuts some `rows` of `targets` into blocks.
fn blocks<'a>(targets: &Field<'_>, rows: &'a [u32]) -> Vec<&'a [u32]> {
    let Some(term) = targets.terms.iter().find(|term| !term.places.is_plain()) else {
        return rows.chunks(ROWS).collect();
    };
    let mut found = Vec::new();
    let mut start = 0;
    let mut balls = 0;
    for (at, &row) in rows.iter().enumerate() {
        balls += term.places.balls(row as usize..row as usize + 1).len();
        if balls >= BALLS || at + 1 == rows.len().min(start + ROWS) {
            found.push(&rows[start..=at]);
            start = at + 1;
            balls = 0;
        }
    }
    found
}
