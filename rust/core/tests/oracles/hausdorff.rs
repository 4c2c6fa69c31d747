//! Hausdorff distances against brute force over points spread through the sets.

use ball_hausdorff_core::Control;
use ball_hausdorff_core::hausdorff::{Figure, PointSet, Set};
use ball_hausdorff_core::shapes::{Kind, Path};

use crate::{Random, assert_close, distance, plane};

type Point = [f64; 2];

/// A closed ring about a random centre, which is seldom convex.
fn star(random: &mut Random, corners: usize) -> Vec<Point> {
    let center = random.many(2, -1.0, 1.0);
    let mut ring: Vec<_> = (0..corners)
        .map(|i| {
            let (sin, cos) = (std::f64::consts::TAU * i as f64 / corners as f64).sin_cos();
            let radius = random.between(0.5, 3.0);
            [center[0] + radius * cos, center[1] + radius * sin]
        })
        .collect();
    ring.push(ring[0]);
    ring
}

fn along([a, b]: [Point; 2], share: f64) -> Point {
    [0, 1].map(|k| a[k] + share * (b[k] - a[k]))
}

fn edges(ring: &[Point]) -> impl Iterator<Item = [Point; 2]> {
    ring.windows(2).map(|ends| [ends[0], ends[1]])
}

/// Whether a ray from the point crosses the ring an odd number of times.
fn is_inside(ring: &[Point], [x, y]: Point) -> bool {
    let crossed = edges(ring).filter(|&[a, b]| {
        (a[1] > y) != (b[1] > y) && along([a, b], (y - a[1]) / (b[1] - a[1]))[0] > x
    });
    crossed.count() % 2 == 1
}

fn distance_to(ring: &[Point], kind: Kind, point: Point) -> f64 {
    if kind == Kind::Shell && is_inside(ring, point) {
        return 0.0;
    }
    let to_edge = |[a, b]: [Point; 2]| {
        let ahead = (point[0] - a[0]) * (b[0] - a[0]) + (point[1] - a[1]) * (b[1] - a[1]);
        let share = ahead / distance(&a, &b).powi(2);
        distance(&point, &along([a, b], share.clamp(0.0, 1.0)))
    };
    edges(ring).map(to_edge).fold(f64::MAX, f64::min)
}

#[test]
fn the_distance_between_figures_is_the_greatest_over_their_points() {
    // Each point of a figure is within twice this of a sample.
    const SPACING: f64 = 0.04;
    let control = Control::default();
    let mut random = Random(5);
    let kinds = [Kind::Shell, Kind::Line];
    for round in 0..16 {
        let rings = [star(&mut random, 7), star(&mut random, 12)];
        let kinds = [kinds[round % 2], kinds[round / 2 % 2]];
        let [from, to] = [0, 1].map(|i| {
            let path = Path {
                kind: kinds[i],
                vertices: &rings[i],
            };
            Figure::planar(&[path], true, 4.0, &control).unwrap()
        });
        let mut samples: Vec<_> = edges(&rings[0])
            .flat_map(|edge| (0..150).map(move |i| along(edge, f64::from(i) / 150.0)))
            .collect();
        if kinds[0] == Kind::Shell {
            let lattice =
                (0..200 * 200).map(|i| [i / 200, i % 200].map(|k| SPACING * f64::from(k - 100)));
            samples.extend(lattice.filter(|&point| is_inside(&rings[0], point)));
        }
        let distances = samples
            .iter()
            .map(|&point| distance_to(&rings[1], kinds[1], point));
        let sampled = distances.fold(0.0, f64::max);
        let directed = from.hausdorff(&to, true, &control).unwrap();
        assert_close(directed, sampled + SPACING, SPACING + 1e-8);
        let both = directed.max(to.hausdorff(&from, true, &control).unwrap());
        assert_close(from.hausdorff(&to, false, &control).unwrap(), both, 1e-8);
    }
}

#[test]
fn a_polygon_is_farthest_from_its_outline_at_its_incentre() {
    let control = Control::default();
    let vertices = &[[0.0, 0.0], [4.0, 0.0], [0.0, 3.0], [0.0, 0.0]];
    let [filled, outline] = [Kind::Shell, Kind::Line]
        .map(|kind| Figure::planar(&[Path { kind, vertices }], true, 4.0, &control).unwrap());
    assert_close(
        filled.hausdorff(&outline, false, &control).unwrap(),
        1.0,
        1e-9,
    );
}

#[test]
fn on_the_sphere_an_octant_is_farthest_from_its_outline_at_its_middle() {
    let control = Control::default();
    let vertices = &[[0.0, 0.0], [90.0, 0.0], [0.0, 90.0], [0.0, 0.0]];
    let [filled, outline] = [Kind::Shell, Kind::Line]
        .map(|kind| Figure::spherical(&[Path { kind, vertices }], 0, true, 1.0, &control).unwrap());
    let expected = 3_f64.sqrt().recip().asin();
    assert_close(
        filled.hausdorff(&outline, false, &control).unwrap(),
        expected,
        1e-9,
    );
}

#[test]
fn the_distance_between_finite_sets_is_that_of_all_pairs() {
    let control = Control::default();
    let mut random = Random(6);
    for counts in [[1, 1], [3, 200], [400, 150]] {
        let [x, y] = counts.map(|count| random.many(2 * count, 0.0, 1.0));
        let nearest = |a| y.chunks(2).map(|b| distance(a, b)).fold(f64::MAX, f64::min);
        let expected = x.chunks(2).map(nearest).fold(0.0, f64::max);
        let [from, to] = [&x, &y].map(|set| PointSet::new(plane(), set, &control).unwrap());
        assert_close(
            from.hausdorff(&to, true, &control).unwrap(),
            expected,
            1e-15,
        );
    }
}
