//! Tiles and kriging, against Gaussian elimination on the exponential's closed form.

use ball_hausdorff_core::base::simd::Level;
use ball_hausdorff_core::covariance::{Correlation, Field, Overlap, Term};
use ball_hausdorff_core::kriging::{self, Kriged, Neighborhood, Quota, Tile, Tiling};
use ball_hausdorff_core::sites::Sites;
use ball_hausdorff_core::{Control, space};

const SCALE: f64 = 0.4;
const LOADINGS: [f64; 2] = [1.0, -0.6];

/// Rows that are each the mean of `size` points, from two sources in turn.
struct Rows {
    points: Vec<[f64; 2]>,
    size: usize,
    sites: Sites,
    correlation: Correlation,
    sources: Vec<i32>,
    noise: Vec<f64>,
    /// Two variables.
    values: Vec<f64>,
}

impl Rows {
    fn new(count: usize, size: usize, noise: f64, mut seed: u64) -> Self {
        let mut uniform = || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 11) as f64 / (1_u64 << 53) as f64
        };
        let points: Vec<_> = (0..count * size).map(|_| [uniform(), uniform()]).collect();
        let weights = vec![1.0 / size as f64; count * size];
        let offsets: Vec<_> = (0..=count).map(|row| row * size).collect();
        let plane = space::named("Euclidean", 2, &[]).unwrap();
        let radii = vec![0.0; count * size];
        let mut sites = Sites::new(plane, points.as_flattened(), &radii, &[]).unwrap();
        if size > 1 {
            sites = sites.in_sets(weights, offsets).unwrap();
        }
        Self {
            sites,
            correlation: Correlation::new("Exponential", &[("scale", SCALE)], &[]).unwrap(),
            points,
            size,
            sources: (0..count as i32).map(|row| row % 2).collect(),
            noise: vec![noise; count],
            values: (0..2 * count).map(|_| uniform()).collect(),
        }
    }

    fn field(&self) -> Field<'_> {
        let term = Term {
            correlation: &self.correlation,
            sites: &self.sites,
            loadings: &LOADINGS,
        };
        Field {
            terms: vec![term],
            sources: &self.sources,
            noise: &self.noise,
            overlap: Overlap::default(),
        }
    }

    fn covariance(&self, row: usize, others: &Self, other: usize) -> f64 {
        let mut total = 0.0;
        for a in &self.points[row * self.size..][..self.size] {
            for b in &others.points[other * others.size..][..others.size] {
                total += (-(a[0] - b[0]).hypot(a[1] - b[1]) / SCALE).exp();
            }
        }
        LOADINGS[row % 2] * LOADINGS[other % 2] * total / (self.size * others.size) as f64
    }

    /// The kriging weights of the `members` for each of some `rows` of `targets`.
    fn weights(&self, members: &[u32], targets: &Self, rows: &[u32]) -> Vec<Vec<f64>> {
        let equation = |&i: &u32| {
            let i = i as usize;
            let noise = |j: u32| if j as usize == i { self.noise[i] } else { 0.0 };
            let left = (members.iter()).map(|&j| self.covariance(i, self, j as usize) + noise(j));
            let right = (rows.iter()).map(|&row| self.covariance(i, targets, row as usize));
            left.chain(right).collect()
        };
        let mut system: Vec<Vec<f64>> = members.iter().map(equation).collect();
        for k in 0..members.len() {
            let pivot: Vec<_> = system[k].iter().map(|entry| entry / system[k][k]).collect();
            for equation in &mut system {
                let factor = equation[k];
                (equation.iter_mut().zip(&pivot)).for_each(|(entry, by)| *entry -= factor * by);
            }
            system[k] = pivot;
        }
        let solution = |at| system.iter().map(|own| own[members.len() + at]).collect();
        (0..rows.len()).map(solution).collect()
    }

    fn tiling(&self) -> Tiling {
        let quota = Quota {
            rows: &Vec::from_iter(0..self.sources.len()),
            companions: &[],
            scales: &[1.0; 2],
            nearest: 15,
            spread: 6,
            deep: 0,
            capacity: 8,
        };
        Tiling::new(self.points.as_flattened(), &[quota]).unwrap()
    }

    fn tiles(&self, targets: &[[f64; 2]]) -> Vec<Tile> {
        let found = (self.tiling()).tiles(targets.as_flattened(), &Control::default());
        found.unwrap()
    }

    /// The blend of each tile's dense solution.
    fn oracle(&self, tiles: &[Tile], targets: &Self) -> Kriged {
        let count = targets.sources.len();
        let mut columns = vec![0.0; 2 * count];
        let own = (0..count).map(|row| targets.covariance(row, targets, row));
        let mut variances: Vec<_> = own.collect();
        for tile in tiles {
            let solutions = self.weights(&tile.members, targets, &tile.targets);
            for ((&row, share), weights) in tile.targets.iter().zip(&tile.weights).zip(solutions) {
                for (&site, weight) in tile.members.iter().zip(weights) {
                    let (row, site) = (row as usize, site as usize);
                    variances[row] -= share * weight * self.covariance(site, targets, row);
                    columns[row] += share * weight * self.values[2 * site];
                    columns[count + row] += share * weight * self.values[2 * site + 1];
                }
            }
        }
        Kriged { columns, variances }
    }
}

/// With noise of 0.05, the condition numbers here are under 10⁵.
fn assert_close(found: &Kriged, wanted: &Kriged) {
    assert_eq!(found.columns.len(), wanted.columns.len());
    let all = |own: &Kriged| [&own.columns[..], &own.variances].concat();
    for (found, wanted) in all(found).into_iter().zip(all(wanted)) {
        assert!((found - wanted).abs() < 1e-10, "{found} is not {wanted}");
    }
}

#[test]
fn one_neighbourhood_is_exact_kriging() {
    // The sizes cross the ends of a strip, of a block, of a run and of a group of strips.
    for (count, size, target_size) in [(1, 1, 1), (17, 3, 1), (35, 2, 19), (275, 1, 1)] {
        let sites = Rows::new(count, size, 0.05, 1);
        let targets = Rows::new(133, target_size, 0.0, 2);
        let (field, control) = (sites.field(), Control::default());
        let whole = Neighborhood::whole(&field, &control).unwrap();
        let found = whole.krige(&field, &sites.values, &targets.field(), &control);
        let tile = Tile {
            members: (0..count as u32).collect(),
            targets: (0..133).collect(),
            weights: vec![1.0; 133],
        };
        assert_close(&found.unwrap(), &sites.oracle(&[tile], &targets));
    }
}

#[test]
fn tiles_blend_dense_solutions_with_the_same_bits_at_each_simd_level() {
    let (sites, targets) = (Rows::new(200, 1, 0.05, 3), Rows::new(300, 1, 0.0, 4));
    let tiles = sites.tiles(&targets.points);
    let krige = |level: Level| {
        level.set_as_ceiling();
        let (field, control) = (sites.field(), Control::default());
        kriging::krige(&tiles, &field, &sites.values, &targets.field(), &control).unwrap()
    };
    let found: Vec<_> = Level::available().map(krige).collect();
    assert_close(&found[0], &sites.oracle(&tiles, &targets));
    assert!(found.iter().all(|own| own.columns == found[0].columns));
}

#[test]
fn a_site_that_repeats_another_without_noise_gets_no_weight() {
    let sites = Rows::new(20, 1, 0.0, 5);
    let tile = |members: Vec<u32>| Tile {
        members,
        targets: (0..20).collect(),
        weights: vec![1.0; 20],
    };
    let (field, control) = (sites.field(), Control::default());
    let twice = [tile((0..10).chain(0..10).collect())];
    let found = kriging::krige(&twice, &field, &sites.values, &field, &control).unwrap();
    assert_close(&found, &sites.oracle(&[tile((0..10).collect())], &sites));
}

#[test]
fn weights_sum_to_one_and_change_gradually() {
    let sites = Rows::new(400, 1, 0.05, 6);
    let line: Vec<_> = (-10_000..20_000)
        .map(|k| [f64::from(k) * 1e-4, 0.37])
        .collect();
    let mut totals = vec![0.0; line.len()];
    for tile in sites.tiles(&line) {
        let mut weights = vec![0.0; line.len()];
        for (&target, &weight) in tile.targets.iter().zip(&tile.weights) {
            weights[target as usize] = weight;
            totals[target as usize] += weight;
        }
        // A tile is at least 0.02 wide, so its ramp takes 40 steps.
        assert!(weights.windows(2).all(|w| (w[0] - w[1]).abs() < 0.05));
    }
    assert!(totals.iter().all(|total| (total - 1.0).abs() < 1e-14));
}

#[test]
fn a_target_has_the_same_tiles_in_any_company() {
    let (sites, targets) = (Rows::new(400, 1, 0.05, 7), Rows::new(50, 1, 0.0, 8));
    let together = sites.tiles(&targets.points);
    for (row, point) in targets.points.iter().enumerate() {
        let own = together.iter().filter_map(|tile| {
            let at = tile.targets.iter().position(|&at| at as usize == row)?;
            Some((tile.members.clone(), tile.weights[at]))
        });
        let alone = sites.tiles(&[*point]).into_iter();
        let alone: Vec<_> = alone.map(|tile| (tile.members, tile.weights[0])).collect();
        assert_eq!(own.collect::<Vec<_>>(), alone);
    }
}

#[test]
fn the_variance_of_a_wide_target_is_that_of_its_definition() {
    // So many that most pairs meet through the multipole method's grids.
    const COUNT: usize = 2000;
    let (sites, pieces) = (Rows::new(COUNT, 1, 0.05, 9), Rows::new(COUNT, 1, 0.0, 10));
    let tiles = sites.tiles(&pieces.points);
    let share = 1.0 / COUNT as f64;
    let (field, control) = (sites.field(), Control::default());
    let found = kriging::krige_pieces(
        &tiles,
        &field,
        &sites.values,
        &pieces.field(),
        &[0, COUNT],
        &[share; COUNT],
        &control,
    )
    .unwrap();
    let mut weights = vec![0.0; COUNT];
    for tile in &tiles {
        let solutions = sites.weights(&tile.members, &pieces, &tile.targets);
        for (own, solution) in tile.weights.iter().zip(solutions) {
            for (&site, weight) in tile.members.iter().zip(solution) {
                weights[site as usize] += share * own * weight;
            }
        }
    }
    let (mut value, mut variance) = (0.0, 0.0);
    for i in 0..COUNT {
        value += weights[i] * sites.values[2 * i];
        variance += weights[i] * weights[i] * sites.noise[i];
        for j in 0..COUNT {
            variance += share * share * pieces.covariance(i, &pieces, j)
                - 2.0 * share * weights[j] * pieces.covariance(i, &sites, j)
                + weights[i] * weights[j] * sites.covariance(i, &sites, j);
        }
    }
    assert!((found.columns[0] - value).abs() < 1e-10);
    // An sd is then right to 0.1%, which is far inside the tiles' own error.
    assert!((found.variances[0] / variance - 1.0).abs() < 2e-3);
}
