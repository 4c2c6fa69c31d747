//! Enclosing balls, distances and covariances between spatial sets.
//!
//! Parallel functions run on the current rayon pool. Their results depend
//! neither on its size nor on the SIMD level.
//!
//! From vertices to a matrix of ball-Hausdorff distances:
//!
//! ```
//! use ball_hausdorff_core::base::matrix::Target;
//! use ball_hausdorff_core::distance::{self, Pairing};
//! use ball_hausdorff_core::shapes::{Kind, Shapes, VertexSets};
//! use ball_hausdorff_core::{Control, balls, space};
//!
//! // A segment of length 10 about the origin, and a point 17 away from it.
//! let vertices = VertexSets::new(&[-3.0, -4.0, 3.0, 4.0, 8.0, 15.0], &[0, 2, 3], 2)?;
//! let shapes = Shapes::new(vertices, &[2, 1], &[Kind::Line as u8, Kind::Points as u8])?;
//! let plane = space::named("Euclidean", 2, &[])?;
//! let control = Control::default();
//!
//! let found = balls::of_shapes(&*plane, &shapes, &control)?;
//! let mut matrix = [0.0; 4];
//! let out = Target::Double(&mut matrix);
//! distance::bh_of_balls(&plane, &found, &found, Pairing::Square, out, &control)?;
//! assert_eq!(matrix, [0.0, 22.0, 22.0, 0.0]);
//! # Ok::<(), ball_hausdorff_core::Error>(())
//! ```

pub mod balls;
pub mod base;
pub mod covariance;
pub mod distance;
pub mod enclose;
pub mod globe;
pub mod hausdorff;
pub mod kriging;
pub mod links;
pub mod neighbors;
pub mod shapes;
pub mod sites;
pub mod space;
pub mod vecchia;

pub use base::control::Control;
pub use base::error::{Error, Result};
