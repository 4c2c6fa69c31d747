//! Distances between sets, as a matrix or row by row. A missing row gives NaN.

use crate::base::error::require;
use crate::base::matrix::{CHEAP_GRAIN, Layout, Target};
use crate::base::pairs::Pairs;
use crate::hausdorff::Figures;
use crate::sites::{Sites, ball_hausdorff};
use crate::{Control, Result};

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
        let (fits, layout) = match self {
            Self::Cross => (
                true,
                Layout::Full {
                    rows: n,
                    columns: m,
                },
            ),
            Self::Square => (n == m, Layout::Mirrored(n)),
            Self::Condensed => (n == m, Layout::Condensed(n)),
            Self::Rows => {
                let columns = if n == 1 { m } else { n };
                (m == 1 || m == columns, Layout::Full { rows: 1, columns })
            }
        };
        require(fits, "the lengths differ").map(|()| layout)
    }
}

/// Fills `out` with the ball-Hausdorff distance, d(centres) + |ΔR|.
///
/// # Errors
/// [`crate::Error::Invalid`] if the spaces or the sizes do not match.
pub fn bh(
    x: &Sites,
    y: &Sites,
    pairing: Pairing,
    out: Target<'_>,
    control: &Control,
) -> Result<()> {
    x.require_like(y)?;
    let layout = if pairing == Pairing::Square {
        Pairing::Cross
    } else {
        pairing
    }
    .layout(x.len(), y.len())?;
    out.fill(layout, CHEAP_GRAIN, control, &|row, at, run| {
        let pairs = match pairing {
            Pairing::Rows if y.len() == 1 => Pairs::fan(y.from(0), x.from(at)),
            Pairing::Rows if x.len() > 1 => Pairs::zip(x.from(at), y.from(at)),
            _ => Pairs::fan(x.from(row), y.from(at)),
        };
        ball_hausdorff(x.space(), 1.0, &pairs, run);
        Ok(())
    })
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
    let (n, m) = (x.len(), y.len());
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
