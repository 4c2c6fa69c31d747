//! Distances between sets, as a matrix or row by row. A missing row gives NaN.

use std::sync::Arc;

use crate::balls::Balls;
use crate::base::error::require;
use crate::base::matrix::{CHEAP_GRAIN, Layout, Target};
use crate::base::pairs::Pairs;
use crate::hausdorff::Figures;
use crate::sites::Sites;
use crate::space::Space;
use crate::{Control, Result};

/// Columns that are too few to fill a vector loop along each row.
const FEW: usize = 24;

/// Which rows of x meet which rows of y.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// Each with each.
    Cross,
    /// Each with each, where y is x.
    Square,
    /// The part of [`Pairing::Square`] above the diagonal, in SciPy's order.
    Condensed,
    /// Row i with row i. A side with one row is repeated.
    Rows,
}

impl Pairing {
    fn layout(self, n: usize, m: usize) -> Result<Layout> {
        let pairs = if n == 1 { m } else { n };
        let fits = match self {
            Self::Cross => true,
            Self::Square | Self::Condensed => n == m,
            Self::Rows => m == 1 || m == pairs,
        };
        require(fits, "the lengths differ")?;
        Ok(match self {
            Self::Cross => Layout::Full {
                rows: n,
                columns: m,
            },
            Self::Square => Layout::Mirrored(n),
            Self::Condensed => Layout::Condensed(n),
            Self::Rows => Layout::Full {
                rows: 1,
                columns: pairs,
            },
        })
    }
}

/// [`bh_of_balls`] for balls that are laid out.
fn bh(x: &Sites, y: &Sites, pairing: Pairing, out: Target<'_>, control: &Control) -> Result<()> {
    x.require_like(y)?;
    let is_tall = pairing == Pairing::Cross && y.len() <= FEW && y.len() < x.len();
    let layout = match pairing.layout(x.len(), y.len())? {
        Layout::Full { rows, columns } if is_tall => Layout::Tall { rows, columns },
        // In the plane, an entry is as cheap to compute again as to copy.
        Layout::Mirrored(n) if x.space().width() <= 2 => Layout::Full {
            rows: n,
            columns: n,
        },
        layout => layout,
    };
    out.fill(layout, CHEAP_GRAIN, control, &|row, at, run| {
        let pairs = match pairing {
            _ if is_tall => Pairs::fan(y.skip(row), x.skip(at)),
            Pairing::Rows if y.len() == 1 => Pairs::fan(y.skip(0), x.skip(at)),
            Pairing::Rows if x.len() > 1 => Pairs::zip(x.skip(at), y.skip(at)),
            _ => Pairs::fan(x.skip(row), y.skip(at)),
        };
        x.space().ball_distances(1.0, &pairs, run);
        Ok(())
    })
}

/// Fills `out` with the ball-Hausdorff distance, d(centres) + |ΔR|.
///
/// A long side that is used only a few times is laid out block by block, in cache.
///
/// # Errors
/// [`crate::Error::Invalid`] if the spaces or the sizes do not match.
pub fn bh_of_balls(
    space: &Arc<dyn Space>,
    x: &Balls<'_>,
    y: &Balls<'_>,
    pairing: Pairing,
    out: Target<'_>,
    control: &Control,
) -> Result<()> {
    const BLOCK: usize = 2048;
    let n = x.radii.len();
    let m = y.radii.len();
    require(
        out.len() == pairing.layout(n, m)?.len(),
        "the output has the wrong size",
    )?;
    let whole = |side: &Balls<'_>| side.sites(space, 0..side.radii.len());
    let rows = out.len();
    if out.len() > CHEAP_GRAIN && pairing == Pairing::Rows {
        return out.in_tasks(BLOCK, control, |at, part| {
            let block = |side: &Balls<'_>| match side.radii.len() {
                1 => whole(side),
                _ => side.sites(space, at..rows.min(at + BLOCK)),
            };
            bh(&block(x)?, &block(y)?, pairing, part, &Control::default())
        });
    }
    let right = whole(y)?;
    if out.len() > CHEAP_GRAIN && pairing == Pairing::Cross && m <= CHEAP_GRAIN / BLOCK {
        return out.in_tasks(BLOCK * m, control, |at, part| {
            let left = x.sites(space, at / m..n.min(at / m + BLOCK))?;
            bh(&left, &right, pairing, part, &Control::default())
        });
    }
    bh(&whole(x)?, &right, pairing, out, control)
}

/// Fills `out` with the Hausdorff distance, or if `one_way` with its half from x to y.
///
/// # Errors
/// [`crate::Error::Invalid`] if the spaces or the sizes do not match.
pub fn hausdorff(
    x: &Figures,
    y: &Figures,
    pairing: Pairing,
    one_way: bool,
    out: Target<'_>,
    control: &Control,
) -> Result<()> {
    let n = x.len();
    let m = y.len();
    let layout = pairing.layout(n, m)?;
    let is_half = matches!(pairing, Pairing::Square | Pairing::Condensed);
    require(
        !(one_way && is_half),
        "a directed distance is not symmetric",
    )?;
    // A pair takes from a microsecond to seconds, so a small job is shared finely.
    let grain = (layout.len() / 1024).clamp(1, 256);
    out.fill(layout, grain, control, &|row, start, run| {
        for (at, slot) in (start..).zip(run) {
            let i = if pairing == Pairing::Rows {
                at % n
            } else {
                row
            };
            *slot = x.hausdorff(i, y, at % m, one_way, control)?;
        }
        Ok(())
    })
}
