//! The rows of one input, each indexed for the Hausdorff distance.

use std::sync::Arc;

use super::{Figure, PointSet, Set};
use crate::base::error::require;
use crate::shapes::{Shapes, VertexSets};
use crate::space::{Space, Surface, admit};
use crate::{Control, Error, Result};

/// Indexed sets in one space. A missing row is `None`.
pub struct Figures(Vec<Option<Indexed>>);

enum Indexed {
    Planar(Figure<2>),
    Spherical(Figure<3>),
    Finite(PointSet),
}

impl Figures {
    /// Indexes `sets`. On a [`Surface`] they are divided into paths with those `lengths` and
    /// `kinds`, and elsewhere only their vertices count. See [`Figure`] for `filled` and `largest`.
    ///
    /// # Errors
    /// [`Error::Row`] for the first row that is refused.
    pub fn new(
        space: &Arc<dyn Space>,
        sets: VertexSets<'_>,
        (lengths, kinds): (&[usize], &[u8]),
        filled: bool,
        largest: f64,
        control: &Control,
    ) -> Result<Self> {
        let on_surface = match space.surface() {
            Some(surface) => Some((surface, Shapes::new(sets, lengths, kinds)?)),
            None => None,
        };
        let index = |row| match &on_surface {
            Some((Surface::Plane, shapes)) => {
                Figure::planar(shapes.get(row), filled, largest, control).map(Indexed::Planar)
            }
            Some((Surface::Sphere(radius), shapes)) => {
                Figure::spherical(shapes.get(row), row, filled, *radius, control)
                    .map(Indexed::Spherical)
            }
            None => PointSet::new(space.clone(), sets.get(row), control).map(Indexed::Finite),
        };
        let rows = control.each_row(sets.len(), |row| {
            admit(&**space, sets.get(row), row)?;
            (!sets.get(row).is_empty()).then(|| index(row)).transpose()
        });
        rows.map(Self)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The [`Set::marks`] of each row in turn.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a row is missing, or there is none.
    pub(super) fn marks(&self, control: &Control) -> Result<Vec<f64>> {
        require(
            !self.0.is_empty() && self.0.iter().all(Option::is_some),
            "a row is missing",
        )?;
        let mut marks = Vec::new();
        for set in self.0.iter().flatten() {
            control.check()?;
            match set {
                Indexed::Planar(set) => set.marks(&mut marks),
                Indexed::Spherical(set) => set.marks(&mut marks),
                Indexed::Finite(set) => set.marks(&mut marks),
            }
        }
        Ok(marks)
    }

    /// [`Set::hausdorff`] from row `i` to row `j` of `other`, or NaN if one is missing.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the two lie in different spaces.
    pub fn hausdorff(
        &self,
        i: usize,
        other: &Self,
        j: usize,
        one_way: bool,
        control: &Control,
    ) -> Result<f64> {
        use Indexed::*;
        match (&self.0[i], &other.0[j]) {
            (None, _) | (_, None) => Ok(f64::NAN),
            (Some(Planar(x)), Some(Planar(y))) => x.hausdorff(y, one_way, control),
            (Some(Spherical(x)), Some(Spherical(y))) => x.hausdorff(y, one_way, control),
            (Some(Finite(x)), Some(Finite(y))) => x.hausdorff(y, one_way, control),
            _ => Err(Error::Invalid(
                "the two inputs lie in different spaces".into(),
            )),
        }
    }
}
