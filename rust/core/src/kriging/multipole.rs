//! The variance of a weighted sum of very many balls, in nearly linear time.
//!
//! Between groups that are far apart for their size, a correlation is nearly a polynomial in each
//! ball's place. A group is then as good as a small grid of Chebyshev nodes, with weights that
//! have the same moments. This is the fast multipole method of Fong and Darve (2009).

use std::collections::BTreeMap;
use std::f64::consts::PI;

use crate::base::math::{extremes, greatest};
use crate::base::matrix::RUN;
use crate::base::pairs::{Columns, Pairs};
use crate::base::simd;
use crate::covariance::Correlation;
use crate::sites::Sites;
use crate::space::{Space, outside};
use crate::{Control, Result};

/// The most balls in a group that is not halved.
const LEAF: usize = 192;
/// Nodes along each axis. A sum of kriging errors cancels to a millionth of its terms, and keeps
/// about four digits with these.
const NODES: usize = 5;

/// Balls with weights of either sign, stored by column.
#[derive(Default)]
struct Balls {
    columns: Vec<f64>,
    weights: Vec<f64>,
}

impl Balls {
    fn skip(&self, start: usize) -> Columns<'_> {
        Columns::new(&self.columns, self.weights.len()).skip(start)
    }
}

/// A node of a tree on the balls.
struct Group {
    /// The least and the greatest value along each axis of the centres, and then of the radii.
    ranges: Vec<(f64, f64)>,
    /// The longest range, in the unit of the centres.
    size: f64,
    /// What stands for it from afar, if that is fewer balls.
    grid: Option<Balls>,
    content: Content,
}

enum Content {
    Leaf(Balls),
    Halves(Box<[Group; 2]>),
}

impl Group {
    fn new(all: &Sites, balls: &mut [usize]) -> Self {
        let width = all.space().width();
        let range = |column| extremes(balls.iter().map(|&ball| all.get(ball, column)));
        let ranges: Vec<_> = (0..=width).map(range).collect();
        let side = |axis: usize| ranges[axis].1 - ranges[axis].0;
        let (axis, longest) = greatest(0..width, side);
        // Where the distance has kinks or wraps round, no group is small enough.
        let size = (all.space().ambient_scale())
            .map_or(f64::INFINITY, |unit| longest.max(2.0 * side(width) / unit));
        let grid = grid(all, balls, &ranges);
        let content = if balls.len() <= LEAF {
            let column = |column| balls.iter().map(move |&ball| all.get(ball, column));
            Content::Leaf(Balls {
                columns: (0..all.columns()).flat_map(column).collect(),
                weights: balls.iter().map(|&ball| all.weight(ball)).collect(),
            })
        } else {
            let middle = balls.len() / 2;
            let place = |ball: &usize| all.get(*ball, axis);
            balls.select_nth_unstable_by(middle, |a, b| place(a).total_cmp(&place(b)));
            let (low, high) = balls.split_at_mut(middle);
            let halves = rayon::join(|| Self::new(all, low), || Self::new(all, high));
            Content::Halves(Box::new(halves.into()))
        };
        Self {
            ranges,
            size,
            grid,
            content,
        }
    }

    /// What can stand for it beside a group that is a `gap` away.
    fn seen_from(&self, gap: f64) -> Option<&Balls> {
        match (&self.grid, &self.content) {
            (Some(grid), _) if self.size <= gap => Some(grid),
            (_, Content::Leaf(balls)) => Some(balls),
            _ => None,
        }
    }

    fn gap(&self, other: &Self) -> f64 {
        let axes = self.ranges.iter().zip(&other.ranges).rev().skip(1);
        let gaps = axes.map(|(a, b)| outside(0.0, a.0 - b.1, a.1 - b.0));
        gaps.map(|gap| gap * gap).sum::<f64>().sqrt()
    }
}

/// The nodes that stand for some `balls`, with a grid for each time and source among them. A radius
/// acts through its square, to which the correlation is nearly linear, so it takes two nodes.
fn grid(all: &Sites, balls: &[usize], ranges: &[(f64, f64)]) -> Option<Balls> {
    let width = all.space().width();
    let nodes = |(axis, &(low, high)): (usize, &(f64, f64))| {
        let node = |k| (PI * (k as f64 + 0.5) / NODES as f64).cos();
        // Nodes that rounding could make equal would divide by 0.
        if high - low <= 1e-12 * low.abs().max(high.abs()) {
            vec![low]
        } else if axis == width {
            vec![low * low, high * high]
        } else {
            Vec::from_iter((0..NODES).map(|k| low.midpoint(high) + 0.5 * (high - low) * node(k)))
        }
    };
    let mut nodes: Vec<Vec<f64>> = ranges.iter().enumerate().map(nodes).collect();
    if let [radius] = &mut nodes[width][..] {
        *radius *= *radius;
    }
    let count = (nodes.iter()).try_fold(1_usize, |count, own| count.checked_mul(own.len()))?;
    let mut grids: BTreeMap<Vec<u64>, Vec<f64>> = BTreeMap::new();
    let mut labels = Vec::new();
    let mut shares = Vec::new();
    for &ball in balls {
        labels.clear();
        labels.extend((width + 1..all.columns()).map(|column| all.get(ball, column).to_bits()));
        if !grids.contains_key(&labels) {
            if (grids.len() + 1).saturating_mul(count) >= balls.len() {
                return None;
            }
            grids.insert(labels.clone(), vec![0.0; count]);
        }
        // The ball's weight times Lagrange's polynomial along each axis in turn.
        shares.resize(count, 0.0);
        shares[0] = all.weight(ball);
        let mut done = 1;
        for (axis, own) in nodes.iter().enumerate() {
            let value = all.get(ball, axis).powi(if axis == width { 2 } else { 1 });
            for (k, node) in own.iter().enumerate().rev() {
                let others = own.iter().filter(|&other| other != node);
                let factor: f64 = others
                    .map(|other| (value - other) / (node - other))
                    .product();
                for at in 0..done {
                    shares[k * done + at] = factor * shares[at];
                }
            }
            done *= own.len();
        }
        simd::zip(grids.get_mut(&labels)?, &shares, |sum, share| sum + share);
    }
    nodes[width].iter_mut().for_each(|node| *node = node.sqrt());
    let mut found = Balls::default();
    let mut stride = 1;
    for own in &nodes {
        let column = (0..count * grids.len()).map(|at| own[at / stride % own.len()]);
        found.columns.extend(column);
        stride *= own.len();
    }
    for label in 0..all.columns() - width - 1 {
        for labels in grids.keys() {
            (found.columns).extend(std::iter::repeat_n(f64::from_bits(labels[label]), count));
        }
    }
    found.weights = grids.into_values().flatten().collect();
    Some(found)
}

struct Sum<'a> {
    correlation: &'a Correlation,
    space: &'a dyn Space,
    control: &'a Control,
}

impl Sum<'_> {
    /// The covariance of the weighted sums of two groups, which may be the same.
    fn covariance(&self, a: &Group, b: &Group) -> Result<f64> {
        let gap = a.gap(b);
        let (halved, other) = match (a.seen_from(gap), b.seen_from(gap)) {
            (Some(x), Some(y)) => return self.directly(x, y),
            (None, None) if a.size < b.size => (b, a),
            (None, _) => (a, b),
            (Some(_), None) => (b, a),
        };
        let Content::Halves(halves) = &halved.content else {
            unreachable!("a leaf stands for itself")
        };
        let [low, high] = &**halves;
        if !std::ptr::eq(a, b) {
            let both = rayon::join(
                || self.covariance(low, other),
                || self.covariance(high, other),
            );
            return Ok(both.0? + both.1?);
        }
        let own = || rayon::join(|| self.covariance(low, low), || self.covariance(high, high));
        let ((lower, upper), across) = rayon::join(own, || self.covariance(low, high));
        Ok(lower? + upper? + 2.0 * across?)
    }

    /// The covariance of two weighted sums, from every pair of balls.
    fn directly(&self, x: &Balls, y: &Balls) -> Result<f64> {
        let mut total = 0.0;
        for (run, weights) in y.weights.chunks(RUN).enumerate() {
            self.control.check()?;
            let sums = &mut [0.0; RUN][..weights.len()];
            let values = &mut [0.0; RUN];
            for (ball, &weight) in x.weights.iter().enumerate() {
                let pairs = Pairs::fan(x.skip(ball), y.skip(run * RUN));
                (self.correlation).evaluate(self.space, &pairs, weights.len(), (values, RUN));
                simd::zip(sums, values, move |sum, value| sum + weight * value);
            }
            total += sums.iter().zip(weights).map(|(a, b)| a * b).sum::<f64>();
        }
        Ok(total)
    }
}

/// The variance of the weighted sum of all the `balls`.
pub fn variance(correlation: &Correlation, balls: &Sites, control: &Control) -> Result<f64> {
    if balls.ball_count() == 0 {
        return Ok(0.0);
    }
    let root = Group::new(balls, &mut Vec::from_iter(0..balls.ball_count()));
    let sum = Sum {
        correlation,
        space: balls.space(),
        control,
    };
    sum.covariance(&root, &root)
}
