//! Targets that are too wide for one tile.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Kriged, Tile, each_tile, multipole, repeats};
use crate::base::error::require;
use crate::base::simd;
use crate::covariance::Field;
use crate::{Control, Result};

/// As [`super::krige`], for targets that are each a weighted mean of the `pieces` in the `tiles`.
/// Target i has the pieces `starts[i]..starts[i + 1]`, with their `shares`.
///
/// The pieces' errors are correlated, so the variance comes from its definition.
///
/// # Errors
/// [`crate::Error::Invalid`] if the sizes disagree.
pub fn krige_pieces(
    tiles: &[Tile],
    field: &Field<'_>,
    data: &[f64],
    pieces: &Field<'_>,
    starts: &[usize],
    shares: &[f64],
    control: &Control,
) -> Result<Kriged> {
    field.require_like(pieces)?;
    let columns = field.columns_in(data)?;
    require(
        starts.is_sorted() && starts.last() == Some(&pieces.len()) && shares.len() == pieces.len(),
        "the pieces do not match the targets",
    )?;
    // Each tile's members, and their kriging weights for each of its pieces.
    let solved = each_tile(tiles, field, pieces, control, |sites, tile| {
        let weights =
            sites.each_strip(field, (pieces, &tile.targets), control, |strip, kept| {
                sites.factor.solve_transposed(strip);
                kept.extend(&strip[..sites.members.len()]);
            })?;
        Ok((sites.members.clone(), weights))
    })?;
    let mut by_piece = vec![Vec::new(); pieces.len()];
    for (tile, (members, blocks)) in tiles.iter().zip(&solved) {
        let weights = blocks.iter().flat_map(|block| block.chunks(members.len()));
        for ((&piece, blend), weights) in tile.targets.iter().zip(&tile.weights).zip(weights) {
            by_piece[piece as usize].push((members, blend, weights));
        }
    }
    let has_time = field.terms.iter().any(|term| term.correlation.has_time());
    let predict = |ends: &[usize]| {
        let own = ends[0]..ends[1];
        let mut sites = BTreeMap::new();
        for piece in own.clone() {
            for &(members, blend, weights) in &by_piece[piece] {
                for (&site, weight) in members.iter().zip(weights) {
                    *sites.entry(site as usize).or_insert(0.0) += shares[piece] * (blend * weight);
                }
            }
        }
        let mut predictions = vec![0.0; columns];
        let mut variance = 0.0;
        for (&site, &weight) in &sites {
            simd::zip(
                &mut predictions,
                &data[site * columns..],
                move |sum, value| sum + weight * value,
            );
            variance += weight * weight * field.noise[site];
            if let Some((mean, shared)) = field.overlap.of(site) {
                variance += 2.0 * weight * sites.get(&mean).unwrap_or(&0.0) * shared;
            }
        }
        for (term, other) in field.terms.iter().zip(&pieces.terms) {
            let wanted = own.clone().map(|piece| {
                (
                    other.sites,
                    piece,
                    pieces.loading(other, piece) * shares[piece],
                )
            });
            let predicted = sites
                .iter()
                .map(|(&site, weight)| (term.sites, site, -field.loading(term, site) * weight));
            let error = wanted
                .chain(predicted)
                .filter(|&(_, _, weight)| weight != 0.0);
            let balls = term.sites.gather(error);
            let collapsed = has_time.then(|| repeats::collapsed(term.correlation, &balls));
            variance += match collapsed.transpose()?.flatten() {
                Some((correlation, places)) => multipole::variance(&correlation, &places, control),
                None => multipole::variance(term.correlation, &balls, control),
            }?;
        }
        Ok((predictions, variance))
    };
    let (by_target, variances): (Vec<_>, _) =
        starts.par_windows(2).map(predict).collect::<Result<_>>()?;
    let column = |column: usize| by_target.iter().map(move |own| own[column]);
    Ok(Kriged {
        columns: (0..columns).flat_map(column).collect(),
        variances,
    })
}
