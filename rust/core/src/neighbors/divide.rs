//! Puts sites in the order of a k-d tree.

use super::Node;
use crate::base::math::widened;
use crate::sites::Sites;
use crate::{Control, Result};

/// The input row at each position, and each node's box, for columns in these `units`.
pub fn arrange(sites: &Sites, units: &[f64], control: &Control) -> Result<(Vec<u32>, Vec<f64>)> {
    match units.len() {
        3 => by_value::<3>(sites, units, control),
        4 => by_value::<4>(sites, units, control),
        _ => {
            let value = |&row: &u32, k| sites.from(0).get(row as usize, k);
            Divider {
                units,
                control,
                value,
                row: |&row: &u32| row,
            }
            .run((0..sites.len() as u32).collect())
        }
    }
}

/// Moving a few columns along with each row is quicker than looking them up.
fn by_value<const D: usize>(
    sites: &Sites,
    units: &[f64],
    control: &Control,
) -> Result<(Vec<u32>, Vec<f64>)> {
    let item = |row| {
        (
            std::array::from_fn(|k| sites.from(0).get(row, k)),
            row as u32,
        )
    };
    let (value, row) = (
        |item: &([f64; D], u32), k: usize| item.0[k],
        |item: &([f64; D], u32)| item.1,
    );
    Divider {
        units,
        control,
        value,
        row,
    }
    .run((0..sites.len()).map(item).collect())
}

/// The first of the widest sides of a box, given as its lower corner and then its upper.
#[inline(always)]
pub fn widest(corners: &[f64], units: &[f64]) -> usize {
    let width = |k: usize| (corners[units.len() + k] - corners[k]) * units[k];
    (0..units.len()).fold(0, |best, k| if width(k) > width(best) { k } else { best })
}

/// How to read an item's `value` in a column, and its `row`.
struct Divider<'a, V, R> {
    units: &'a [f64],
    control: &'a Control,
    value: V,
    row: R,
}

impl<V: Sync, R: Sync> Divider<'_, V, R> {
    fn run<T: Send>(&self, mut items: Vec<T>) -> Result<(Vec<u32>, Vec<f64>)>
    where
        V: Fn(&T, usize) -> f64,
        R: Fn(&T) -> u32,
    {
        let root = Node::root(items.len());
        let mut boxes = vec![0.0; root.nodes * 2 * self.units.len()];
        self.divide(root, &mut items, &mut boxes)?;
        Ok((items.iter().map(&self.row).collect(), boxes))
    }

    /// Records the box of `items`, and splits them at the median of its widest side.
    fn divide<T: Send>(&self, node: Node, items: &mut [T], boxes: &mut [f64]) -> Result<()>
    where
        V: Fn(&T, usize) -> f64,
        R: Fn(&T) -> u32,
    {
        self.control.check()?;
        let (columns, value) = (self.units.len(), &self.value);
        let (own, rest) = boxes.split_at_mut(2 * columns);
        for k in 0..columns {
            let values = items.iter().map(|item| value(item, k));
            (own[k], own[columns + k]) = values.fold((f64::MAX, f64::MIN), widened);
        }
        let Some([left, right]) = node.children() else {
            return Ok(());
        };
        let (axis, middle) = (widest(own, self.units), left.end - left.start);
        // One number that orders as the value and then the row compares without a branch.
        let key = |item: &T| {
            let bits = value(item, axis).to_bits() as i64;
            let ordered = bits ^ ((bits >> 63) as u64 >> 1) as i64;
            i128::from(ordered) << 64 | i128::from((self.row)(item))
        };
        items.select_nth_unstable_by_key(middle, key);
        let (items, boxes) = (
            items.split_at_mut(middle),
            rest.split_at_mut(rest.len() / 2),
        );
        let (first, second) = rayon::join(
            || self.divide(left, items.0, boxes.0),
            || self.divide(right, items.1, boxes.1),
        );
        first.and(second)
    }
}
