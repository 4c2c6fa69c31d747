//! Neighbours and the maximin order against brute force.

use ball_hausdorff_core::Control;
use ball_hausdorff_core::neighbors::{Quotas, Tree};
use ball_hausdorff_core::sites::Sites;

use crate::{Random, Rows, distance, plane};

const ROWS: usize = 300;
const COUNT: usize = 7;

/// Random balls, and the ball-Hausdorff distance between two of them.
fn scattered() -> (Sites, impl Fn(usize, usize) -> f64) {
    let rows = Rows::new(&mut Random(7), &[1; ROWS]);
    let sites = Sites::new(plane(), &rows.centers, &rows.radii).unwrap();
    let apart = move |a: usize, b: usize| {
        distance(rows.center(a), rows.center(b)) + (rows.radii[a] - rows.radii[b]).abs()
    };
    (sites, apart)
}

/// The nearest rows among the first `among`, padded with −1.
fn nearest(among: usize, apart: impl Fn(usize) -> f64) -> Vec<isize> {
    let mut rows: Vec<_> = (0..among as isize).collect();
    rows.sort_by(|&a, &b| apart(a as usize).total_cmp(&apart(b as usize)));
    rows.resize(COUNT, -1);
    rows
}

#[test]
fn the_nearest_are_those_of_a_sort() {
    let (sites, apart) = scattered();
    let control = Control::default();
    let tree = Tree::new(&sites, 1.0, None, &control).unwrap();
    let mut found = [0; ROWS * COUNT];
    tree.nearest(
        &sites,
        COUNT,
        &mut [0.0; ROWS * COUNT],
        &mut found,
        &control,
    )
    .unwrap();
    for (row, found) in found.chunks(COUNT).enumerate() {
        assert_eq!(found, nearest(ROWS, |other| apart(row, other)));
    }
}

#[test]
fn each_row_is_conditioned_on_the_nearest_before_it() {
    let (sites, apart) = scattered();
    let control = Control::default();
    let sources = [0; ROWS];
    let tree = Tree::new(&sites, 1.0, Some(&sources), &control).unwrap();
    let ranks: Vec<_> = (0..ROWS as u32).collect();
    let mut found = [-1; ROWS * COUNT];
    tree.condition(
        (&sites, &sources),
        Some([&ranks; 2]),
        Quotas::default(),
        &mut found,
        &control,
    )
    .unwrap();
    for (row, found) in found.map(|row| row as isize).chunks(COUNT).enumerate() {
        assert_eq!(found, nearest(row, |other| apart(row, other)));
    }
}

#[test]
fn each_row_of_the_maximin_order_is_the_farthest_from_those_before_it() {
    let (sites, apart) = scattered();
    let control = Control::default();
    let tree = Tree::new(&sites, 1.0, Some(&[0; ROWS]), &control).unwrap();
    let mut gaps = [f64::MAX; ROWS];
    for row in tree.maximin_order(&control).unwrap() {
        // Distances that agree to seven digits tie.
        let own = gaps[row as usize];
        assert!(own > 0.0 && gaps.iter().all(|gap| gap * (1.0 - 1e-6) <= own));
        for (other, gap) in gaps.iter_mut().enumerate() {
            *gap = gap.min(apart(row as usize, other));
        }
    }
    assert_eq!(gaps, [0.0; ROWS]);
}
