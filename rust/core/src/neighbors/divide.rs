//! Puts sites in the order of a k-d tree.

use std::array::from_fn;

use super::{Node, widest};
use crate::base::math::extremes;
use crate::sites::Sites;
use crate::{Control, Result};

/// The input row at each position, and each node's box, for columns in these `units`.
pub fn arrange(sites: &Sites, units: &[f64], control: &Control) -> Result<(Vec<u32>, Vec<f64>)> {
    let n = sites.len();
    let columns = units.len();
    // Moving a few columns along with each row is quicker than pointing to them.
    match columns {
        3 => arrange_by(
            n,
            |row| from_fn::<_, 3, _>(|k| sites.get(row, k)),
            units,
            control,
        ),
        4 => arrange_by(
            n,
            |row| from_fn::<_, 4, _>(|k| sites.get(row, k)),
            units,
            control,
        ),
        _ => {
            let all =
                Vec::from_iter((0..n * columns).map(|at| sites.get(at / columns, at % columns)));
            arrange_by(n, |row| &all[row * columns..], units, control)
        }
    }
}

/// [`arrange`] for `n` rows, given the `values` of each.
fn arrange_by<T: AsRef<[f64]> + Send>(
    n: usize,
    values: impl Fn(usize) -> T,
    units: &[f64],
    control: &Control,
) -> Result<(Vec<u32>, Vec<f64>)> {
    let mut items = Vec::from_iter((0..n).map(|row| (values(row), row as u32)));
    let root = Node::root(n);
    let mut boxes = vec![0.0; root.nodes * 2 * units.len()];
    divide(root, &mut items, &mut boxes, units, control)?;
    Ok((items.iter().map(|&(_, row)| row).collect(), boxes))
}

/// Records the box of `items`, and splits them at the median of its widest side.
fn divide<T: AsRef<[f64]> + Send>(
    node: Node,
    items: &mut [(T, u32)],
    boxes: &mut [f64],
    units: &[f64],
    control: &Control,
) -> Result<()> {
    control.check()?;
    let columns = units.len();
    let (own, rest) = boxes.split_at_mut(2 * columns);
    for k in 0..columns {
        (own[k], own[columns + k]) = extremes(items.iter().map(|(values, _)| values.as_ref()[k]));
    }
    let Some([left, right]) = node.children() else {
        return Ok(());
    };
    let axis = widest(own, units);
    let middle = left.positions().len();
    // One number that orders as the value and then the row compares without a branch.
    items.select_nth_unstable_by_key(middle, |(values, row)| {
        let bits = values.as_ref()[axis].to_bits() as i64;
        let ordered = bits ^ ((bits >> 63) as u64 >> 1) as i64;
        i128::from(ordered) << 64 | i128::from(*row)
    });
    let (left_items, right_items) = items.split_at_mut(middle);
    let (left_boxes, right_boxes) = rest.split_at_mut(rest.len() / 2);
    let (first, second) = rayon::join(
        || divide(left, left_items, left_boxes, units, control),
        || divide(right, right_items, right_boxes, units, control),
    );
    first.and(second)
}
