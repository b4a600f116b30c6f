//! Checks that geometries and geographies are well-known binary, which their readers take on trust.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType as Arrow, Field};
use deltaic_protocol::{Extension, Result, bail};

use crate::cast::{hide, used_values};

const MAX_NESTING: usize = 64;

/// Checks the spatial values in an array of the table's `field`.
pub(crate) fn validate(field: &Field, array: &ArrayRef) -> Result<()> {
    match field.data_type() {
        Arrow::Binary if Extension::of(field) == Some(Extension::Wkb) => {
            let is_whole =
                |mut bytes: &[u8]| skip_shape(&mut bytes, 0).is_some() && bytes.is_empty();
            if !array.as_binary::<i32>().iter().flatten().all(is_whole) {
                bail!(
                    InvalidData,
                    "a value is not well-known binary (WKB); convert text or PostGIS's EWKB first, \
                     as ST_AsBinary does"
                );
            }
            Ok(())
        }
        Arrow::Struct(fields) => {
            let mut children = fields.iter().zip(array.as_struct().columns());
            children.try_for_each(|(field, child)| validate(field, &hide(child, array.nulls())?))
        }
        Arrow::List(element) => {
            let list = array.as_list::<i32>();
            validate(element, &used_values(list.offsets(), list.nulls(), list.values())?.1)
        }
        Arrow::Map(entries, _) => {
            let map = array.as_map();
            let pairs: ArrayRef = std::sync::Arc::new(map.entries().clone());
            validate(entries, &used_values(map.offsets(), map.nulls(), &pairs)?.1)
        }
        _ => Ok(()),
    }
}

/// Moves `bytes` past one shape, or gives `None` if they begin with none.
fn skip_shape(bytes: &mut &[u8], depth: usize) -> Option<()> {
    let decode = match bytes.split_off_first()? {
        0 => u32::from_be_bytes,
        1 => u32::from_le_bytes,
        _ => return None,
    };
    let number = |bytes: &mut &[u8]| Some(decode(bytes.split_off(..4)?.try_into().ok()?) as usize);
    let code = number(bytes)?;
    // The thousands say whether points have a Z, an M, or both.
    let point_bytes = 8 * [2, 3, 3, 4].get(code / 1000)?;
    let skip_points = |bytes: &mut &[u8], count: usize| {
        bytes.split_off(..count.checked_mul(point_bytes)?).map(drop)
    };
    let skip_line = |bytes: &mut &[u8]| number(bytes).and_then(|count| skip_points(bytes, count));
    // A point, a line, a polygon of rings, or one of the four collections.
    match code % 1000 {
        1 => skip_points(bytes, 1),
        2 => skip_line(bytes),
        3 => (0..number(bytes)?).try_for_each(|_| skip_line(bytes)),
        4..=7 if depth < MAX_NESTING => {
            (0..number(bytes)?).try_for_each(|_| skip_shape(bytes, depth + 1))
        }
        _ => None,
    }
}
