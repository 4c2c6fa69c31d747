//! Targets that are too wide for one tile.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::strips::LANES;
use super::{Data, Kriged, Tile, each_tile, multipole};
use crate::base::error::require;
use crate::base::simd;
use crate::vecchia::Field;
use crate::{Control, Result};

/// Each tile's members, and for each of its targets in turn the weight that [`super::krige`] puts
/// on each of them.
fn weights(
    tiles: &[Tile],
    field: &Field<'_>,
    targets: &Field<'_>,
    control: &Control,
) -> Result<Vec<(Vec<u32>, Vec<f64>)>> {
    field.require_like(targets)?;
    each_tile(tiles, field, targets, control, |sites, tile| {
        let count = tile.members.len();
        let solved =
            sites.each_strip(field, (targets, &tile.targets), control, |strip, kept| {
                sites.factor.solve_transposed(strip);
                kept.extend(&strip[..count]);
            })?;
        let lanes =
            (solved.iter()).flat_map(|(rows, strips)| (0..*rows).map(move |at| (strips, at)));
        let mut weights = Vec::with_capacity(count * tile.targets.len());
        for ((strips, at), share) in lanes.zip(&tile.weights) {
            let own = &strips[at / LANES * count..][..count];
            weights.extend(own.iter().map(|entry| share * entry.0[at % LANES]));
        }
        Ok((sites.members.clone(), weights))
    })
}

/// Targets that are cut into pieces.
#[derive(Clone, Copy)]
pub struct Pieces<'a> {
    /// Where the pieces lie.
    pub field: &'a Field<'a>,
    /// Target i has the pieces `starts[i]..starts[i + 1]`.
    pub starts: &'a [usize],
    /// Each piece's weight in its target.
    pub shares: &'a [f64],
}

/// As [`super::krige`], for targets that are each the weighted mean of several `pieces` in the `tiles`.
/// The pieces' errors are correlated, so the variance comes from its definition.
///
/// # Errors
/// [`crate::Error::Invalid`] if the sizes disagree.
pub fn krige_pieces(
    tiles: &[Tile],
    field: &Field<'_>,
    data: Data<'_>,
    pieces: Pieces<'_>,
    control: &Control,
) -> Result<Kriged> {
    let count = pieces.field.sources.len();
    require(
        pieces.starts.is_sorted()
            && pieces.starts.last() == Some(&count)
            && pieces.shares.len() == count
            && data.values.len() == data.columns * field.sources.len(),
        "the pieces or the data do not match the places",
    )?;
    let weights = weights(tiles, field, pieces.field, control)?;
    let mut by_piece = vec![Vec::new(); count];
    for (tile, (members, weights)) in tiles.iter().zip(&weights) {
        for (&piece, own) in tile.targets.iter().zip(weights.chunks(members.len())) {
            by_piece[piece as usize].push((members, own));
        }
    }
    let one = |ends: &[usize]| {
        let mut sites = BTreeMap::new();
        for piece in ends[0]..ends[1] {
            for (&site, weight) in by_piece[piece]
                .iter()
                .flat_map(|own| own.0.iter().zip(own.1))
            {
                *sites.entry(site as usize).or_insert(0.0) += pieces.shares[piece] * weight;
            }
        }
        let mut columns = vec![0.0; data.columns];
        let mut variance = 0.0;
        for (&site, &weight) in &sites {
            let values = &data.values[site * data.columns..];
            simd::zip(&mut columns, values, move |sum, value| sum + weight * value);
            variance += weight * weight * field.noise[site];
        }
        for (term, other) in field.terms.iter().zip(&pieces.field.terms) {
            let wanted = (ends[0]..ends[1]).map(|piece| {
                let loading = other.loadings[pieces.field.sources[piece] as usize];
                (other.places, piece, loading * pieces.shares[piece])
            });
            let predicted = sites.iter().map(|(&site, weight)| {
                let loading = term.loadings[field.sources[site] as usize];
                (term.places, site, -loading * weight)
            });
            let mut balls = term.places.blank();
            balls.gather(wanted.chain(predicted).filter(|row| row.2 != 0.0));
            variance += multipole::variance(term.correlation, &balls, control)?;
        }
        Ok((columns, variance))
    };
    let found: Vec<_> = pieces
        .starts
        .par_windows(2)
        .map(one)
        .collect::<Result<_>>()?;
    let column = |column: usize| found.iter().map(move |own| own.0[column]);
    Ok(Kriged {
        columns: (0..data.columns).flat_map(column).collect(),
        variances: found.iter().map(|own| own.1).collect(),
    })
}
