//! Vecchia's approximation against a dense Cholesky factor of each row with its neighbours.

use ball_hausdorff_core::Control;
use ball_hausdorff_core::covariance::{Correlation, Field, Overlap, Term};
use ball_hausdorff_core::sites::Sites;
use ball_hausdorff_core::vecchia::{self, Derivative, Graph};

use crate::covariance::matrices;
use crate::{Random, Rows, assert_close, distance};

const NEIGHBORS: usize = 6;
/// Enough to fill the covariance cache several times.
const ROWS: usize = 300;

/// The logarithms of a scale, of the second source's loading, and of the noise's variance.
type Parameters = [f64; 3];
const PARAMETERS: Parameters = [1.0, 0.3, -2.0];

/// Two sources that share one field. The first also has one of its own.
struct Problem {
    kernel: &'static str,
    sites: Sites,
    sources: Vec<i32>,
    /// Each row's nearest among those before it, padded with −1.
    neighbors: Vec<i32>,
    data: Vec<f64>,
}

impl Problem {
    fn new(kernel: &'static str, counts: &[usize]) -> Self {
        let mut random = Random(4);
        let counts: Vec<_> = counts.iter().copied().cycle().take(ROWS).collect();
        let rows = Rows::new(&mut random, &counts);
        let center = |row: usize| rows.center(rows.offsets[row]);
        let mut neighbors = Vec::new();
        for row in 0..ROWS {
            let mut earlier: Vec<_> = (0..row as i32).collect();
            let apart = |&other: &i32| distance(center(row), center(other as usize));
            earlier.sort_by(|a, b| apart(a).total_cmp(&apart(b)));
            earlier.resize(NEIGHBORS, -1);
            neighbors.extend(earlier);
        }
        Self {
            kernel,
            sites: rows.sites(),
            sources: (0..ROWS)
                .map(|row| if row % 3 == 0 { 1 } else { 0 })
                .collect(),
            neighbors,
            data: random.many(ROWS, -1.0, 1.0),
        }
    }

    fn with_field<T>(&self, at: Parameters, work: impl FnOnce(&Field<'_>) -> T) -> T {
        let [scale, loading, noise] = at.map(f64::exp);
        let shared = Correlation::new(self.kernel, &[("scale", scale)], &["scale"]).unwrap();
        let own = Correlation::new::<&str>(self.kernel, &[], &[]).unwrap();
        let term = |correlation, loadings| Term {
            correlation,
            sites: &self.sites,
            loadings,
        };
        let loadings = [1.0, loading];
        work(&Field {
            terms: vec![term(&shared, &loadings), term(&own, &[0.5, 0.0])],
            sources: &self.sources,
            noise: &[noise; ROWS],
            overlap: Overlap::default(),
        })
    }

    /// Each row's conditional mean and variance.
    fn dense(&self, at: Parameters) -> Vec<[f64; 2]> {
        let mut covariance = vec![0.0; ROWS * ROWS];
        self.with_field(at, |field| {
            for term in &field.terms {
                let loading = |row: usize| term.loadings[self.sources[row] as usize];
                let correlations = matrices(term.correlation, term.sites);
                for (at, entry) in covariance.iter_mut().enumerate() {
                    *entry += loading(at / ROWS) * loading(at % ROWS) * correlations[at];
                }
            }
            for row in 0..ROWS {
                covariance[row * ROWS + row] += field.noise[row];
            }
        });
        (0..ROWS)
            .map(|row| self.conditional(&covariance, row))
            .collect()
    }

    fn conditional(&self, covariance: &[f64], row: usize) -> [f64; 2] {
        let neighbors = self.neighbors[row * NEIGHBORS..][..NEIGHBORS].iter();
        let neighbors = neighbors.filter_map(|&other| usize::try_from(other).ok());
        let members: Vec<_> = neighbors.chain([row]).collect();
        let mut factor = [[0.0; NEIGHBORS + 1]; NEIGHBORS + 1];
        let mut whitened = [0.0; NEIGHBORS + 1];
        let mut moments = [0.0; 2];
        for (i, &own) in members.iter().enumerate() {
            for j in 0..=i {
                let known: f64 = (0..j).map(|k| factor[i][k] * factor[j][k]).sum();
                let rest = covariance[own * ROWS + members[j]] - known;
                factor[i][j] = if i == j {
                    rest.sqrt()
                } else {
                    rest / factor[j][j]
                };
            }
            let mean = (0..i).map(|k| factor[i][k] * whitened[k]).sum();
            whitened[i] = (self.data[own] - mean) / factor[i][i];
            moments = [mean, factor[i][i].powi(2)];
        }
        moments
    }

    /// The statistics of some `rows`, and each one's whitened value with minus its derivatives.
    fn sums(&self, rows: &[i32]) -> (vecchia::SufficientStatistics, Vec<f64>) {
        let own = |&row: &i32| &self.neighbors[row as usize * NEIGHBORS..][..NEIGHBORS];
        let neighbors: Vec<_> = rows.iter().flat_map(own).copied().collect();
        let mut out = vec![0.0; 4 * rows.len()];
        let statistics = self.with_field(PARAMETERS, |field| {
            let derivatives = [
                Derivative::Shape { term: 0, output: 1 },
                Derivative::Loading {
                    term: 0,
                    change: &[0.0, field.terms[0].loadings[1]],
                },
                Derivative::Noise {
                    change: &[1.0; 2],
                    shape: field.noise,
                },
            ];
            let graph = Graph {
                rows,
                neighbors: &neighbors,
            };
            vecchia::sums(
                field,
                graph,
                &self.data,
                &derivatives,
                vecchia::Levels::default(),
                &mut out,
                &Control::default(),
            )
        });
        (statistics.unwrap(), out)
    }
}

/// Computed directly, through the cache, and with rows of few and of many balls.
fn problems() -> [Problem; 3] {
    let mut counts = [1; 60];
    counts[..4].copy_from_slice(&[2, 5, 1, 33]);
    [
        Problem::new("Exponential", &[1]),
        Problem::new("AveragedMatern", &[1]),
        Problem::new("Exponential", &counts),
    ]
}

#[test]
fn the_likelihood_and_its_gradient_are_those_of_the_dense_conditionals() {
    const STEP: f64 = 1e-4;
    let rows: Vec<_> = (0..ROWS as i32).collect();
    for problem in problems() {
        let dense = |at| {
            let moments = problem.dense(at);
            let log_determinant: f64 = moments.iter().map(|[_, variance]| variance.ln()).sum();
            let rows = moments.iter().zip(&problem.data);
            let whitened = rows.map(|([mean, variance], y)| (y - mean) / variance.sqrt());
            (log_determinant, whitened.collect::<Vec<_>>())
        };
        let (statistics, out) = problem.sums(&rows);
        let (log_determinant, whitened) = dense(PARAMETERS);
        assert_close(statistics.log_determinant, log_determinant, 1e-10);
        for k in 0..3 {
            let [below, above] = [-STEP, STEP].map(|step| {
                let mut moved = PARAMETERS;
                moved[k] += step;
                dense(moved)
            });
            let trace = (above.0 - below.0) / (2.0 * STEP);
            assert_close(statistics.traces[k], trace, ROWS as f64 * STEP * STEP);
            for row in 0..ROWS {
                assert_close(out[4 * row], whitened[row], 1e-12);
                let derivative = (above.1[row] - below.1[row]) / (2.0 * STEP);
                assert_close(-out[4 * row + 1 + k], derivative, 10.0 * STEP * STEP);
            }
        }
    }
}

#[test]
fn kriging_weights_give_the_dense_means_and_variances() {
    for problem in problems() {
        let found = problem.with_field(PARAMETERS, |field| {
            let graph = Graph {
                rows: &Vec::from_iter(0..ROWS as i32),
                neighbors: &problem.neighbors,
            };
            vecchia::conditionals(field, graph, &Control::default())
        });
        let (weights, variances) = found.unwrap();
        for (row, [mean, variance]) in problem.dense(PARAMETERS).into_iter().enumerate() {
            let value = |at: usize| problem.data[problem.neighbors[at].max(0) as usize];
            let terms = (row * NEIGHBORS..(row + 1) * NEIGHBORS).map(|at| weights[at] * value(at));
            assert_close(terms.sum(), mean, 1e-12);
            assert_close(variances[row] + PARAMETERS[2].exp(), variance, 1e-12);
        }
    }
}

#[test]
fn the_cache_changes_no_bit() {
    for problem in problems() {
        let scattered: Vec<_> = (ROWS as i32 - 40..ROWS as i32).collect();
        let (_, together) = problem.sums(&scattered);
        for (&row, expected) in scattered.iter().zip(together.chunks(4)) {
            // Copies of one row share every neighbour, so they go through the cache.
            assert_eq!(&problem.sums(&[row; 8]).1[..4], expected);
        }
    }
}
