//! Well-known binary.
//!
//! The `wkb` crate reads the points, lines and polygons. It takes a curve for another type and
//! never looks at a member's header, so headers are checked and members visited here.

use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use geo_traits::{Dimensions, GeometryTrait, GeometryType, PolygonTrait};
use wkb::Endianness;
use wkb::error::WkbError;
use wkb::reader::Dimension;

use crate::flat::{Decoded, Flat, Type};

/// The deepest nesting of collections, as for shapely's geometries. It bounds the stack.
const MAX_DEPTH: usize = 32;
/// Extended WKB's flags for Z, M and an SRID.
const FLAGS: u32 = 0xE000_0000;
const HAS_SRID: u32 = 0x2000_0000;
const SHORT: &str = "it ends too soon";

/// Adds the geometry at `row`.
pub fn read(array: &ArrayRef, row: usize, flat: &mut Flat) -> Decoded<Type> {
    let mut bytes = match array.data_type() {
        DataType::Binary => array.as_binary::<i32>().value(row),
        DataType::LargeBinary => array.as_binary::<i64>().value(row),
        DataType::BinaryView => array.as_binary_view().value(row),
        other => return Err(format!("is stored as {other}; cast the WKB to binary")),
    };
    let kind = geometry(&mut bytes, None, 0, flat)?;
    match bytes.len() {
        0 => Ok(kind),
        left => Err(damaged(format_args!("{left} bytes follow its end"))),
    }
}

/// Takes one geometry off the front of `bytes`, which may have to be of one type `only`.
fn geometry(bytes: &mut &[u8], only: Option<Type>, depth: usize, flat: &mut Flat) -> Decoded<Type> {
    let whole = *bytes;
    let decode = match bytes.split_off_first() {
        Some(0) => u32::from_be_bytes,
        Some(1) => u32::from_le_bytes,
        Some(_) => return Err(damaged("its byte order is neither 0 nor 1")),
        None => return Err(damaged(SHORT)),
    };
    let mut word = || {
        let (word, rest) = bytes.split_first_chunk().ok_or_else(|| damaged(SHORT))?;
        *bytes = rest;
        Decoded::Ok(decode(*word))
    };
    let code = word()?;
    let kind = coded(code)?;
    if only.is_some_and(|only| only != kind) {
        return Err(damaged("a member has the wrong type"));
    }
    if matches!(kind, Type::Point | Type::Line | Type::Polygon) {
        *bytes = &whole[simple(whole, flat)?..];
        return Ok(kind);
    }
    if kind == Type::Collection && depth == MAX_DEPTH {
        return Err(format!(
            "has collections nested over {MAX_DEPTH} deep; flatten it"
        ));
    }
    if code & HAS_SRID != 0 {
        word()?;
    }
    let members = word()?;
    flat.group(kind, |flat| {
        (0..members).try_for_each(|_| geometry(bytes, kind.member(), depth + 1, flat).map(drop))
    })?;
    Ok(kind)
}

/// The type that an ISO or extended header's `code` stands for.
fn coded(code: u32) -> Decoded<Type> {
    let number = match code {
        // ISO counts Z and M in thousands.
        ..4000 => code % 1000,
        _ => code & !FLAGS,
    };
    Type::numbered(number).ok_or_else(|| match number {
        8..=17 => format!("is a curve or surface (WKB type {number}); make it lines or polygons"),
        _ => damaged(format_args!("no type has the code {code}")),
    })
}

/// Adds the point, line or polygon that starts `bytes`, and gives its length.
fn simple(bytes: &[u8], flat: &mut Flat) -> Decoded<usize> {
    let found = wkb::reader::read_wkb(bytes).map_err(|error| match error {
        WkbError::IOError(_) | WkbError::General(_) => damaged(SHORT),
        other => damaged(other),
    })?;
    match found.as_type() {
        GeometryType::Point(point) => {
            xy(point.coord_slice(), point.dimension(), point.byte_order())
                .for_each(|at| flat.point(at));
        }
        GeometryType::LineString(line) => {
            flat.line(xy(line.coords_slice(), line.dimension(), line.byte_order()))?
        }
        GeometryType::Polygon(polygon) => {
            let rings = polygon.exterior().into_iter().chain(polygon.interiors());
            flat.polygon(
                rings.map(|ring| Ok(xy(ring.coords_slice(), ring.dimension(), ring.byte_order()))),
            )?;
        }
        _ => unreachable!("the caller has read the type"),
    }
    Ok(found.buf().len())
}

/// X and Y of a run of coordinates. The crate's accessors take a cursor for each number.
fn xy(bytes: &[u8], dimension: Dimension, order: Endianness) -> impl Iterator<Item = [f64; 2]> {
    let vertices = (bytes.as_chunks().0).chunks_exact(Dimensions::from(dimension).size());
    vertices.map(move |vertex| match order {
        Endianness::BigEndian => [vertex[0], vertex[1]].map(f64::from_be_bytes),
        Endianness::LittleEndian => [vertex[0], vertex[1]].map(f64::from_le_bytes),
    })
}

fn damaged(cause: impl Display) -> String {
    format!("is damaged WKB: {cause}; export it again or drop that row")
}
