//! The tree's queries, its order and its neighbour sets, against brute force.

use ball_hausdorff_core::neighbors::{Lists, Quotas, Tree};
use ball_hausdorff_core::sites::Sites;
use ball_hausdorff_core::{Control, space};

/// A model's tree rounds distances to f32 fractions of its extent, which here is about 1.
const ROUNDING: f64 = 3e-7;

/// Discs in the unit square, of which every tenth repeats the one before it.
struct Discs {
    centers: Vec<f64>,
    radii: Vec<f64>,
}

impl Discs {
    fn new(count: usize, mut seed: u64) -> Self {
        let mut uniform = || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 11) as f64 / (1_u64 << 53) as f64
        };
        let mut discs: Vec<_> = (0..count).map(|_| [(); 3].map(|()| uniform())).collect();
        for row in (9..count).step_by(10) {
            discs[row] = discs[row - 1];
        }
        Self {
            centers: discs.iter().flat_map(|disc| [disc[0], disc[1]]).collect(),
            radii: discs.iter().map(|disc| 0.1 * disc[2]).collect(),
        }
    }

    fn sites(&self) -> Sites {
        let plane = space::named("Euclidean", 2, &[]).unwrap();
        Sites::new(plane, &self.centers, &self.radii, &[]).unwrap()
    }

    fn distance(&self, row: usize, others: &Self, other: usize, weight: f64) -> f64 {
        let gap = |axis: usize| self.centers[2 * row + axis] - others.centers[2 * other + axis];
        gap(0).hypot(gap(1)) + weight * (self.radii[row] - others.radii[other]).abs()
    }
}

fn sorted(distances: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut distances: Vec<_> = distances.collect();
    distances.sort_by(f64::total_cmp);
    distances
}

#[test]
fn queries_find_what_a_scan_does() {
    let (discs, queries, control) = (Discs::new(500, 1), Discs::new(40, 2), Control::default());
    for weight in [0.0, 1.0, 7.0] {
        let tree = Tree::new(&discs.sites(), weight, None, &control).unwrap();
        let found = tree.nearest(
            &queries.sites(),
            vec![9; 40],
            &[f64::INFINITY; 40],
            &control,
        );
        let Lists {
            distances, rows, ..
        } = found.unwrap();
        let counts = tree.count_within(&queries.sites(), &[0.2; 40], &control);
        for (query, count) in counts.unwrap().into_iter().enumerate() {
            let to = |row| queries.distance(query, &discs, row, weight);
            let all = sorted((0..500).map(to));
            assert_eq!(count, all.partition_point(|&distance| distance <= 0.2));
            for (rank, at) in (9 * query..9 * query + 9).enumerate() {
                assert!((distances[at] - all[rank]).abs() < 1e-14);
                assert!((to(rows[at] as usize) - all[rank]).abs() < 1e-14);
            }
        }
    }
}

#[test]
fn each_row_of_the_order_is_the_farthest_from_those_before() {
    let (discs, control) = (Discs::new(300, 3), Control::default());
    let tree = Tree::new(&discs.sites(), 1.0, Some(&[0; 300]), &control).unwrap();
    let order = tree.maximin_order(&control).unwrap();
    assert_eq!(order.len(), 300);
    let mut gaps = vec![f64::INFINITY; 300];
    for row in order.into_iter().map(|row| row as usize) {
        assert!(gaps.iter().all(|&gap| gap <= gaps[row] + ROUNDING));
        assert!(gaps[row] >= 0.0, "no row comes twice");
        for (other, gap) in gaps.iter_mut().enumerate() {
            *gap = gap.min(discs.distance(row, &discs, other, 1.0));
        }
        gaps[row] = -1.0;
    }
}

#[test]
fn neighbours_are_the_nearest_earlier_rows_after_each_quota() {
    const COUNT: usize = 12;
    let (discs, control) = (Discs::new(300, 4), Control::default());
    let sources: [i32; 300] = std::array::from_fn(|row| i32::from(row % 25 == 0));
    let ranks: Vec<u32> = (0..300).map(|row| row * 7 % 300).collect();
    let tree = Tree::new(&discs.sites(), 1.0, Some(&sources), &control).unwrap();
    for places in [0, 3] {
        let quotas = Quotas {
            own: places,
            others: places,
            companions: &[],
        };
        let mut found = vec![-1; 300 * COUNT];
        let sites = discs.sites();
        (tree.condition(
            &sites,
            &sources,
            Some([&ranks; 2]),
            quotas,
            &mut found,
            &control,
        ))
        .unwrap();
        for (row, found) in found.chunks(COUNT).enumerate() {
            let to = |other: usize| discs.distance(row, &discs, other, 1.0);
            let mut earlier: Vec<_> = (0..300).filter(|&at| ranks[at] < ranks[row]).collect();
            earlier.sort_by(|&a, &b| to(a).total_cmp(&to(b)));
            let of = |source| earlier.iter().filter(move |&&at| sources[at] == source);
            let mut wanted: Vec<_> = of(0).take(places).chain(of(1).take(places)).collect();
            let rest: Vec<_> = earlier.iter().filter(|at| !wanted.contains(at)).collect();
            wanted.extend(rest);
            let wanted = sorted(wanted.into_iter().take(COUNT).map(|&at| to(at)));
            let found = found.iter().filter_map(|&at| usize::try_from(at).ok());
            assert!(found.clone().all(|at| ranks[at] < ranks[row]));
            let found = sorted(found.map(to));
            assert_eq!(found.len(), wanted.len());
            assert!((found.iter().zip(wanted)).all(|(a, b)| (a - b).abs() < ROUNDING));
        }
    }
}
