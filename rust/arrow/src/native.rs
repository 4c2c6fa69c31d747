//! GeoArrow's nested lists of coordinates.
//!
//! Each offset is checked as it is used: validating a slice would scan its whole table.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Float64Array, GenericListArray, OffsetSizeTrait};
use arrow_schema::{DataType, FieldRef};

use crate::flat::{Decoded, Flat, Type};

/// Adds the geometry at `row` of an `array` of one `kind`.
pub fn read(array: &ArrayRef, row: usize, kind: Type, flat: &mut Flat) -> Decoded {
    if kind == Type::Point {
        vertices(array, row..row + 1)?.for_each(|point| flat.point(point));
        return Ok(());
    }
    let (items, mut rows) = list(array, row)?;
    match kind {
        Type::Line => flat.line(vertices(items, rows)?),
        Type::Polygon => flat.polygon(rows.map(|ring| {
            let (points, rows) = list(items, ring)?;
            vertices(points, rows)
        })),
        _ => flat.group(kind, |flat| {
            rows.try_for_each(|row| match kind.member() {
                Some(member) => read(items, row, member, flat),
                None => read_mixed(items, row, flat).map(drop),
            })
        }),
    }
}

/// Adds the geometry at `row` of a union, whose type ids count Z and M in tens.
pub fn read_mixed(array: &ArrayRef, row: usize, flat: &mut Flat) -> Decoded<Type> {
    let (DataType::Union(fields, _), Some(union)) = (array.data_type(), array.as_union_opt())
    else {
        return Err(misplaced(array, "a union of geometries"));
    };
    let id = union.type_id(row);
    let kind = Type::numbered(id as u32 % 10)
        .filter(|_| fields.iter().any(|(known, _)| known == id))
        .ok_or_else(|| format!("has the unknown type id {id}; export the column as WKB"))?;
    let items = union.child(id);
    let row = union.value_offset(row);
    if row >= items.len() {
        return Err(BAD_OFFSETS.into());
    }
    if items.is_valid(row) {
        read(items, row, kind, flat)?;
    }
    Ok(kind)
}

const BAD_OFFSETS: &str = "has damaged offsets; export the column again";

/// The items of all lists, and which of them make the one at `row`.
fn list(array: &ArrayRef, row: usize) -> Decoded<(&ArrayRef, Range<usize>)> {
    fn at<O: OffsetSizeTrait>(
        lists: &GenericListArray<O>,
        row: usize,
    ) -> Decoded<(&ArrayRef, Range<usize>)> {
        let [start, end] = [row, row + 1].map(|at| lists.value_offsets()[at].as_usize());
        if lists.is_null(row) {
            return Err("has a null part or ring; make the whole row null, or drop it".into());
        }
        if start > end || end > lists.values().len() {
            return Err(BAD_OFFSETS.into());
        }
        Ok((lists.values(), start..end))
    }
    match array.data_type() {
        DataType::List(_) => at(array.as_list::<i32>(), row),
        DataType::LargeList(_) => at(array.as_list::<i64>(), row),
        _ => Err(misplaced(array, "a list")),
    }
}

/// X and Y of some `rows`, interleaved or separated. A null is NaN.
fn vertices(array: &ArrayRef, rows: Range<usize>) -> Decoded<impl Iterator<Item = [f64; 2]>> {
    // Vertex i is x[step·i] and y[step·i + shift].
    let (x, y, step, shift) = match array.data_type() {
        &DataType::FixedSizeList(_, step @ 2..=4) => {
            let values = array.as_fixed_size_list().values();
            (Some(values), Some(values), step as usize, 1)
        }
        DataType::Struct(fields) => {
            let [x, y] = ["x", "y"].map(|name| {
                let is_axis = |field: &FieldRef| field.name().eq_ignore_ascii_case(name);
                Some(array.as_struct().column(fields.iter().position(is_axis)?))
            });
            (x, y, 1, 0)
        }
        _ => (None, None, 0, 0),
    };
    let [Some(x), Some(y)] = [x, y].map(|axis| axis?.as_primitive_opt::<Float64Type>()) else {
        return Err(misplaced(array, "x and y in float64"));
    };
    let nulls = array.nulls();
    let get = |axis: &Float64Array, at| match axis.is_valid(at) {
        true => axis.value(at),
        false => f64::NAN,
    };
    Ok(rows.map(move |row| match nulls {
        Some(nulls) if nulls.is_null(row) => [f64::NAN; 2],
        _ => [get(x, step * row), get(y, step * row + shift)],
    }))
}

fn misplaced(array: &ArrayRef, expected: &str) -> String {
    let found = array.data_type();
    format!("holds {found} where GeoArrow has {expected}; cast the column, or export it as WKB")
}
