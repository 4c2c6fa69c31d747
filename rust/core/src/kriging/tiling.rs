//! Overlapping tiles, which depend on the sites alone.

use rayon::prelude::*;

use super::tree::{Cell, MOST_AXES, Point, Tree};
use crate::base::error::require;
use crate::base::math::extremes;
use crate::{Control, Result};

/// The sites' longest extent is rounded to this many steps, so that the tiles and their
/// neighbours are the same in any unit.
const STEPS: f64 = (1 << 30) as f64;
/// The tiles reach this many of the sites' extents beyond them, below and above. Farther targets
/// take the outermost. The two differ so that no cut follows a line of a regular grid.
const BEYOND: [f64; 2] = [0.4337, 0.5813];
/// A cell is halved while it is crowded, counting this share of its side beyond each face. Tiles
/// then grow gradually away from a cluster.
const SURROUNDINGS: f64 = 0.25;
/// A tile's weight falls from 1 to 0 between this share of its side within a face and beyond it.
const OVERLAP: f64 = 0.15;

/// A tile that holds this many times fewer sites than its capacity lies in a hole, or outside.
const HOLE: usize = 8;

/// Some of the sites, for which each tile keeps places among its neighbours.
pub struct Quota<'a> {
    /// The sites.
    pub rows: &'a [usize],
    /// Empty, or another site for each of them, which comes along when it is chosen.
    pub companions: &'a [usize],
    /// A factor of at most 1 on distances along each axis.
    pub scales: &'a [f64],
    /// The places for the nearest.
    pub nearest: usize,
    /// The places for others, at every scale.
    pub spread: usize,
    /// Further such places, for a tile that has hardly any of the sites itself.
    pub deep: usize,
    /// The most that may lie in a tile and its surroundings.
    pub capacity: usize,
}

/// A [`Quota`] with its tree, whose rows are positions in `rows`.
struct Index {
    tree: Tree,
    rows: Vec<u32>,
    companions: Vec<u32>,
    scales: Point,
    nearest: usize,
    spread: usize,
    deep: usize,
    capacity: usize,
}

impl Index {
    fn scaled(&self, cell: &Cell) -> Cell {
        let scaled = |corner: Point| std::array::from_fn(|k| corner[k] * self.scales[k]);
        Cell {
            low: scaled(cell.low),
            high: scaled(cell.high),
        }
    }

    /// The axis along which to halve `cell`, if it is crowded with these sites.
    fn cut(&self, cell: &Cell) -> Option<usize> {
        let cell = self.scaled(cell);
        let axis = cell.longest();
        // No cut could part sites that coincide.
        let may_cut = cell.side(axis) >= 16.0 && self.capacity < self.rows.len();
        (may_cut && (self.tree).holds_more(&cell.padded(SURROUNDINGS), self.capacity))
            .then_some(axis)
    }
}

/// A rule that cuts space into tiles. Only those that hold a target are ever worked out.
pub struct Tiling {
    axes: usize,
    origin: Point,
    /// The length of a step.
    step: f64,
    root: Cell,
    indices: Vec<Index>,
}

/// One neighbourhood, and the targets that it serves.
pub struct Tile {
    /// The rows of its sites.
    pub members: Vec<u32>,
    /// The rows of its targets.
    pub targets: Vec<u32>,
    /// Its weight in each target. A target's weights sum to 1 over the tiles.
    pub weights: Vec<f64>,
}

impl Tiling {
    /// Takes the sites' `coordinates` row by row, with as many axes as a quota has scales.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if the sizes disagree, or a quota has no sites.
    pub fn new(coordinates: &[f64], quotas: &[Quota<'_>]) -> Result<Self> {
        let axes = quotas.first().map_or(0, |quota| quota.scales.len());
        require((1..=MOST_AXES).contains(&axes), "tiles take 1 to 6 axes")?;
        let count = coordinates.len() / axes;
        let is_sound = |quota: &Quota<'_>| {
            !quota.rows.is_empty()
                && quota.scales.len() == axes
                && quota.scales.iter().all(|scale| (0.0..=1.0).contains(scale))
                && [0, quota.rows.len()].contains(&quota.companions.len())
                && (quota.rows.iter().chain(quota.companions)).all(|&row| row < count)
        };
        require(
            quotas.iter().all(is_sound) && coordinates.iter().all(|value| value.is_finite()),
            "the quotas do not match the sites",
        )?;
        let mut origin = [0.0; MOST_AXES];
        let mut extents = [0.0; MOST_AXES];
        for axis in 0..axes {
            let (low, high) = extremes(coordinates[axis..].iter().step_by(axes).copied());
            origin[axis] = low;
            extents[axis] = high - low;
        }
        let step = extents.into_iter().fold(1e-290, f64::max) / STEPS;
        let extents = extents.map(|extent| (extent / step).round());
        let index = |quota: &Quota<'_>| {
            let mut scales = [0.0; MOST_AXES];
            scales[..axes].copy_from_slice(quota.scales);
            let site = |(position, &row): (usize, &usize)| {
                let mut place = [0; MOST_AXES];
                for axis in 0..axes {
                    let steps = (coordinates[row * axes + axis] - origin[axis]) / step;
                    place[axis] = (steps * scales[axis]).round() as i32;
                }
                (place, position as u32)
            };
            let mut sites: Vec<_> = quota.rows.iter().enumerate().map(site).collect();
            Index {
                tree: Tree::new(&mut sites, axes),
                rows: quota.rows.iter().map(|&row| row as u32).collect(),
                companions: quota.companions.iter().map(|&row| row as u32).collect(),
                scales,
                nearest: quota.nearest,
                spread: quota.spread,
                deep: quota.deep,
                capacity: quota.capacity,
            }
        };
        Ok(Self {
            axes,
            origin,
            step,
            root: Cell {
                low: extents.map(|extent| -BEYOND[0] * extent - 1.0),
                high: extents.map(|extent| (1.0 + BEYOND[1]) * extent + 1.0),
            },
            indices: quotas.par_iter().map(index).collect(),
        })
    }

    /// The tiles that hold targets with these `coordinates`, always in the same order.
    ///
    /// # Errors
    /// [`crate::Error::Invalid`] if a target lacks a coordinate.
    pub fn tiles(&self, coordinates: &[f64], control: &Control) -> Result<Vec<Tile>> {
        let cells = self.cells(coordinates, control)?;
        let mut totals = vec![0.0; coordinates.len() / self.axes];
        for (_, tile) in &cells {
            for (&target, weight) in tile.targets.iter().zip(&tile.weights) {
                totals[target as usize] += weight;
            }
        }
        let finish = |(cell, mut tile): (Cell, Tile)| {
            for (&target, weight) in tile.targets.iter().zip(&mut tile.weights) {
                *weight /= totals[target as usize];
            }
            tile.members = self.members(&cell);
            control.check().map(|()| tile)
        };
        cells.into_par_iter().map(finish).collect()
    }

    /// For each target, a number for the tile with the most weight, and that tile's longest side.
    ///
    /// # Errors
    /// As [`Tiling::tiles`].
    pub fn homes(&self, coordinates: &[f64], control: &Control) -> Result<(Vec<isize>, Vec<f64>)> {
        let count = coordinates.len() / self.axes;
        let mut numbers = vec![0; count];
        let mut sides = vec![0.0; count];
        let mut heaviest = vec![0.0; count];
        for (number, (cell, tile)) in self.cells(coordinates, control)?.iter().enumerate() {
            for (&target, &weight) in tile.targets.iter().zip(&tile.weights) {
                let target = target as usize;
                if weight > heaviest[target] {
                    heaviest[target] = weight;
                    numbers[target] = number as isize;
                    sides[target] = self.step * cell.side(cell.longest());
                }
            }
        }
        Ok((numbers, sides))
    }

    /// The tiles without their members, and with weights that are yet to be divided by their sum.
    fn cells(&self, coordinates: &[f64], control: &Control) -> Result<Vec<(Cell, Tile)>> {
        let count = coordinates.len() / self.axes;
        require(
            count * self.axes == coordinates.len()
                && u32::try_from(count).is_ok()
                && !coordinates.iter().any(|value| value.is_nan()),
            "each target needs a coordinate along each axis",
        )?;
        let column = |axis: usize| {
            let values = coordinates.iter().skip(axis).step_by(self.axes);
            let steps = values.map(|value| (value - self.origin[axis]) / self.step);
            (steps.map(|steps| steps.clamp(self.root.low[axis], self.root.high[axis]))).collect()
        };
        let columns: Vec<Vec<f64>> = (0..self.axes).into_par_iter().map(column).collect();
        self.divide(self.root, (0..count as u32).collect(), &columns, control)
    }

    /// The tiles within `cell` that hold some of the `targets`, whose coordinates are in `columns`.
    fn divide(
        &self,
        cell: Cell,
        targets: Vec<u32>,
        columns: &[Vec<f64>],
        control: &Control,
    ) -> Result<Vec<(Cell, Tile)>> {
        control.check()?;
        if targets.is_empty() {
            return Ok(Vec::new());
        }
        let Some(axis) = self.indices.iter().find_map(|index| index.cut(&cell)) else {
            return Ok(vec![(cell, weighed(&cell, targets, columns))]);
        };
        let half = |is_upper: bool| {
            let mut half = cell;
            let face = if is_upper {
                &mut half.low
            } else {
                &mut half.high
            };
            face[axis] = cell.low[axis].midpoint(cell.high[axis]);
            let window = half.padded(OVERLAP);
            let mut inside = vec![0; targets.len()];
            let mut count = 0;
            // Without a branch, which scattered targets would mispredict.
            for &target in &targets {
                let value = columns[axis][target as usize];
                inside[count] = target;
                count += usize::from((window.low[axis] < value) & (value < window.high[axis]));
            }
            inside.truncate(count);
            self.divide(half, inside, columns, control)
        };
        let (lower, upper) = rayon::join(|| half(false), || half(true));
        let mut found = lower?;
        found.append(&mut upper?);
        Ok(found)
    }

    /// The sites that the quotas choose for the tile of `cell`.
    fn members(&self, cell: &Cell) -> Vec<u32> {
        let mut members = Vec::new();
        for index in &self.indices {
            let cell = index.scaled(cell);
            let mut chosen = index.tree.nearest(&cell, index.nearest);
            let is_hole = index.deep > 0 && !index.tree.holds_more(&cell, index.capacity / HOLE);
            let spread = index.spread + if is_hole { index.deep } else { 0 };
            index.tree.spread(&cell, spread, &mut chosen);
            for position in chosen {
                let own = index.rows[position as usize];
                let companion = index.companions.get(position as usize).copied();
                for row in [own].into_iter().chain(companion) {
                    if !members.contains(&row) {
                        members.push(row);
                    }
                }
            }
        }
        members
    }
}

/// The tile of `cell`, where each target's weight is a product of ramps along the axes.
fn weighed(cell: &Cell, targets: Vec<u32>, columns: &[Vec<f64>]) -> Tile {
    let window = cell.padded(OVERLAP);
    let mut weights = vec![1.0; targets.len()];
    for (axis, column) in columns.iter().enumerate() {
        let slope = 0.5 / (OVERLAP * cell.side(axis));
        for (weight, &target) in weights.iter_mut().zip(&targets) {
            let value = column[target as usize];
            let depth = (value - window.low[axis]).min(window.high[axis] - value);
            *weight *= (slope * depth).min(1.0);
        }
    }
    Tile {
        members: Vec::new(),
        targets,
        weights,
    }
}
