//! The rows of one input, each indexed for the Hausdorff distance.

use std::sync::Arc;

use super::{Figure, PointSet, Set};
use crate::base::error::require;
use crate::shapes::{Shapes, VertexSets};
use crate::space::{Space, Surface, admit};
use crate::{Control, Error, Result};

/// Indexed sets in one space. A missing row is `None`.
pub enum Figures {
    /// In the plane.
    Planar(Vec<Option<Figure<2>>>),
    /// On the sphere.
    Spherical(Vec<Option<Figure<3>>>),
    /// Finite sets, in any space.
    Finite(Vec<Option<PointSet>>),
}

impl Figures {
    /// Indexes `shapes` on a [`Surface`]. See [`Figure`] for `filled` and `largest`.
    ///
    /// # Errors
    /// [`Error::Row`] for the first row that is refused.
    pub fn of_shapes(
        space: &dyn Space,
        shapes: &Shapes<'_>,
        filled: bool,
        largest: f64,
        control: &Control,
    ) -> Result<Self> {
        let sets = shapes.vertices();
        match space.surface() {
            Some(Surface::Plane) => each(space, sets, control, |row| {
                Figure::planar(shapes.get(row), filled, largest, control)
            })
            .map(Self::Planar),
            Some(Surface::Sphere(radius)) => each(space, sets, control, |row| {
                Figure::spherical(shapes.get(row), row, filled, radius, control)
            })
            .map(Self::Spherical),
            None => Err(Error::Invalid("edges need the plane or the sphere".into())),
        }
    }

    /// Indexes finite `sets`.
    ///
    /// # Errors
    /// [`Error::Row`] for the first row that is refused.
    pub fn of_points(
        space: &Arc<dyn Space>,
        sets: VertexSets<'_>,
        control: &Control,
    ) -> Result<Self> {
        let index = |row| PointSet::new(space.clone(), sets.get(row), control);
        each(&**space, sets, control, index).map(Self::Finite)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Planar(sets) => sets.len(),
            Self::Spherical(sets) => sets.len(),
            Self::Finite(sets) => sets.len(),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The [`Set::marks`] of each row in turn, and how many one row has.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a row is missing, or there is none.
    pub fn marks(&self, control: &Control) -> Result<(Vec<f64>, usize)> {
        fn of<S: Set>(sets: &[Option<S>], control: &Control) -> Result<(Vec<f64>, usize)> {
            require(
                !sets.is_empty() && sets.iter().all(Option::is_some),
                "a row is missing",
            )?;
            let mut marks = Vec::new();
            for set in sets.iter().flatten() {
                control.check()?;
                set.marks(&mut marks);
            }
            let each = marks.len() / sets.len();
            Ok((marks, each))
        }
        match self {
            Self::Planar(sets) => of(sets, control),
            Self::Spherical(sets) => of(sets, control),
            Self::Finite(sets) => of(sets, control),
        }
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
        fn between<S: Set>(
            x: &Option<S>,
            y: &Option<S>,
            one_way: bool,
            control: &Control,
        ) -> Result<f64> {
            let both = x.as_ref().zip(y.as_ref());
            both.map_or(Ok(f64::NAN), |(x, y)| x.hausdorff(y, one_way, control))
        }
        match (self, other) {
            (Self::Planar(x), Self::Planar(y)) => between(&x[i], &y[j], one_way, control),
            (Self::Spherical(x), Self::Spherical(y)) => between(&x[i], &y[j], one_way, control),
            (Self::Finite(x), Self::Finite(y)) => between(&x[i], &y[j], one_way, control),
            _ => Err(Error::Invalid(
                "the two inputs lie in different spaces".into(),
            )),
        }
    }
}

/// `index(row)` for each row that is not empty, once `space` has accepted its vertices.
fn each<S: Send>(
    space: &dyn Space,
    sets: VertexSets<'_>,
    control: &Control,
    index: impl Fn(usize) -> Result<S> + Sync,
) -> Result<Vec<Option<S>>> {
    control.each_row(sets.len(), |row| {
        admit(space, sets.get(row), row)?;
        (!sets.get(row).is_empty()).then(|| index(row)).transpose()
    })
}
