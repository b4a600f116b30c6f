//! The one evaluator of bounds: whether a condition may be true, and whether it may be false, for
//! some row of each container. Rows where it is null count for neither, which makes `NOT` a swap.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Datum, Int64Array, make_comparator,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::compute::{SortOptions, nullif};
use arrow::datatypes::{DataType as ArrowType, Float32Type, Float64Type};
use deltaic_expr::{Comparison, Node, ValueSet, compare, normalize, rows_equal_to};
use deltaic_protocol::{ColumnPath, DataType, Result, err};

use crate::Bounds;
use crate::json::has_nan;
use crate::plan::{Skipping, Term, Test};

pub(crate) struct Verdict {
    pub may_be_true: BooleanBuffer,
    may_be_false: BooleanBuffer,
}

impl std::ops::Not for Verdict {
    type Output = Self;

    fn not(self) -> Self {
        Self { may_be_true: self.may_be_false, may_be_false: self.may_be_true }
    }
}

/// The values that a term may have in each container. An array of length 1 stands for all.
#[derive(Clone)]
struct ValueRange {
    min: Option<ArrayRef>,
    /// A bound on the values that are not NaN; [`ValueRange::max`] is the one on all of them.
    stated_max: Option<ArrayRef>,
    may_hide_nan: bool,
    /// If it may: `stated_max` for the containers that are known to have no NaN.
    proven_max: Option<ArrayRef>,
    may_be_null: BooleanBuffer,
    may_have_value: BooleanBuffer,
}

impl ValueRange {
    fn max(&self) -> Option<&ArrayRef> {
        if self.may_hide_nan { self.proven_max.as_ref() } else { self.stated_max.as_ref() }
    }

    /// The bound on its values that could equal one of `others`, which end in `their_max`.
    fn max_for_equality(&self, their_max: Option<&ArrayRef>) -> Option<&ArrayRef> {
        let is_number = |max: &ArrayRef| max.null_count() == 0 && nans(max).is_none();
        if self.may_hide_nan && their_max.is_some_and(is_number) {
            self.stated_max.as_ref()
        } else {
            self.max()
        }
    }
}

pub(crate) struct Evaluator<'a> {
    plan: &'a Skipping,
    bounds: &'a dyn Bounds,
    count: usize,
    ranges: Vec<OnceCell<ValueRange>>,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(plan: &'a Skipping, bounds: &'a dyn Bounds) -> Self {
        let ranges = vec![OnceCell::new(); plan.columns.len()];
        Self { plan, bounds, count: bounds.count(), ranges }
    }

    fn all(&self, value: bool) -> BooleanBuffer {
        if value {
            BooleanBuffer::new_set(self.count)
        } else {
            BooleanBuffer::new_unset(self.count)
        }
    }

    pub(crate) fn verdict(&self, test: &Test) -> Verdict {
        // What cannot be computed here is left to the rows, which will raise the error if it is real.
        self.try_verdict(test).unwrap_or_else(|| Verdict {
            may_be_true: self.all(true),
            may_be_false: self.all(true),
        })
    }

    fn try_verdict(&self, test: &Test) -> Option<Verdict> {
        Some(match test {
            Test::Unknown => return None,
            Test::Exact(node) => {
                let values = self.exact(node).ok()?;
                let values = values.as_boolean();
                Verdict {
                    may_be_true: rows_equal_to(values, true),
                    may_be_false: rows_equal_to(values, false),
                }
            }
            Test::And(tests) => self.and(&mut tests.iter().map(|test| self.verdict(test))),
            Test::Or(tests) => !self.and(&mut tests.iter().map(|test| !self.verdict(test))),
            Test::Not(test) => !self.verdict(test),
            Test::IsNull(term) => {
                let range = self.range(term)?;
                Verdict { may_be_true: range.may_be_null, may_be_false: range.may_have_value }
            }
            Test::Compare(op, left, right) => {
                self.compare(*op, &self.range(left)?, &self.range(right)?)
            }
            Test::In(term, set) => self.is_in(&self.range(term)?, set)?,
        })
    }

    fn and(&self, verdicts: &mut dyn Iterator<Item = Verdict>) -> Verdict {
        let mut all = Verdict { may_be_true: self.all(true), may_be_false: self.all(false) };
        for next in verdicts {
            all.may_be_true = &all.may_be_true & &next.may_be_true;
            all.may_be_false = &all.may_be_false | &next.may_be_false;
        }
        all
    }

    /// Computes an expression of partition columns for each container.
    pub(crate) fn exact(&self, node: &Node) -> Result<ArrayRef> {
        let values = |column: &ColumnPath| {
            let known = self.plan.index_of(column).map(|index| &self.plan.columns[index]);
            let values = known.and_then(|column| self.bounds.partition_values(column));
            values.ok_or_else(|| err!(NotFound, "the values of {column} are not known"))
        };
        node.evaluate_with(&values, self.count)
    }

    /// Where it is certain that `left op right`.
    fn certain(
        &self,
        left: Option<&ArrayRef>,
        op: Comparison,
        right: Option<&ArrayRef>,
    ) -> BooleanBuffer {
        match left.zip(right).and_then(|(left, right)| compare(op, left, right).ok()) {
            Some(holds) => self.broadcast(rows_equal_to(&holds, true)),
            None => self.all(false),
        }
    }

    /// One bit for each container, where a single one may stand for all.
    fn broadcast(&self, bits: BooleanBuffer) -> BooleanBuffer {
        if bits.len() == self.count { bits } else { self.all(bits.value(0)) }
    }

    fn compare(&self, op: Comparison, left: &ValueRange, right: &ValueRange) -> Verdict {
        let both = &left.may_have_value & &right.may_have_value;
        let unless = |never_true: BooleanBuffer, never_false: BooleanBuffer| Verdict {
            may_be_true: &both & &!&never_true,
            may_be_false: &both & &!&never_false,
        };
        let less = |a: &ValueRange, b: &ValueRange| {
            unless(
                self.certain(a.min.as_ref(), Comparison::GtEq, b.max()),
                self.certain(a.max(), Comparison::Lt, b.min.as_ref()),
            )
        };
        let equal = || {
            let below = |a: &ValueRange, b: &ValueRange| {
                self.certain(a.max_for_equality(b.max()), Comparison::Lt, b.min.as_ref())
            };
            let at_most = |a: &ValueRange, b: &ValueRange| {
                self.certain(a.max(), Comparison::LtEq, b.min.as_ref())
            };
            unless(
                &below(left, right) | &below(right, left),
                &at_most(left, right) & &at_most(right, left),
            )
        };
        match op {
            Comparison::Lt => less(left, right),
            Comparison::Gt => less(right, left),
            Comparison::GtEq => !less(left, right),
            Comparison::LtEq => !less(right, left),
            Comparison::Eq => equal(),
            Comparison::NotEq => !equal(),
            Comparison::NullSafeEq => {
                let equal = equal();
                let one_null = |null: &ValueRange, other: &ValueRange| {
                    &null.may_be_null & &other.may_have_value
                };
                Verdict {
                    may_be_true: &equal.may_be_true | &(&left.may_be_null & &right.may_be_null),
                    may_be_false: &equal.may_be_false
                        | &(&one_null(left, right) | &one_null(right, left)),
                }
            }
        }
    }

    /// Looks each container's range up in the sorted list, so a long list costs its logarithm.
    fn is_in(&self, range: &ValueRange, set: &ValueSet) -> Option<Verdict> {
        let sorted = comparable(set.sorted().clone());
        let largest = sorted.len().checked_sub(1).map(|last| sorted.slice(last, 1));
        // Orders a listed value against a container's bound, if that is known.
        let against = |bound: Option<&ArrayRef>| {
            let bound = bound.map(normalize).filter(|bound| bound.len() == self.count);
            let comparator = |bound| make_comparator(&sorted, bound, SortOptions::default()).ok();
            let order = bound.as_deref().and_then(comparator);
            let nulls = bound.and_then(|bound| bound.logical_nulls());
            move |listed: usize, container: usize| {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(container)) {
                    return None;
                }
                order.as_ref().map(|order| order(listed, container))
            }
        };
        let to_min = against(range.min.as_ref());
        let to_max = against(range.max_for_equality(largest.as_ref()));
        let overlaps = BooleanBuffer::collect_bool(self.count, |container| {
            // Finds the first listed value that is not below the minimum.
            let (mut low, mut high) = (0, sorted.len());
            while low < high {
                let middle = low.midpoint(high);
                if to_min(middle, container) == Some(Ordering::Less) {
                    low = middle + 1
                } else {
                    high = middle
                }
            }
            low < sorted.len() && to_max(low, container) != Some(Ordering::Greater)
        });
        let all_listed = &overlaps & &self.certain(range.min.as_ref(), Comparison::Eq, range.max());
        // With a null in the list, `IN` is null wherever it would be false.
        let never_false = if set.has_null() { self.all(true) } else { all_listed };
        Some(Verdict {
            may_be_true: &range.may_have_value & &overlaps,
            may_be_false: &range.may_have_value & &!&never_false,
        })
    }

    fn range(&self, term: &Term) -> Option<ValueRange> {
        Some(match term {
            Term::Constant(value) => self.point(value.clone()),
            Term::Exact(node) => self.point(self.exact(node).ok()?),
            Term::Column(index) => self.ranges[*index].get_or_init(|| self.column(*index)).clone(),
            Term::Monotonic(function, term) => {
                let range = self.range(term)?;
                let map = |bound: Option<ArrayRef>| function.apply(&[bound?]).ok();
                ValueRange {
                    min: map(range.min),
                    stated_max: map(range.stated_max),
                    proven_max: map(range.proven_max),
                    ..range
                }
            }
        })
    }

    fn point(&self, values: ArrayRef) -> ValueRange {
        let nulls = values.logical_nulls();
        let valid = nulls.map_or(self.all(true), |nulls| self.broadcast(nulls.into_inner()));
        let values = Some(comparable(values));
        ValueRange {
            min: values.clone(),
            stated_max: values,
            may_hide_nan: false,
            proven_max: None,
            may_be_null: !&valid,
            may_have_value: valid,
        }
    }

    fn column(&self, index: usize) -> ValueRange {
        let column = &self.plan.columns[index];
        let bounds = self.bounds.column(column);
        let compared_as = match &column.data_type {
            DataType::String => &DataType::Binary,
            other => other,
        };
        let typed = |bound: Option<ArrayRef>| deltaic_expr::cast(&bound?, compared_as).ok();
        // Old Parquet writers put NaN in the minimum of a column that has other values too.
        let min = typed(bounds.min).and_then(|min| match nans(&min) {
            Some(nans) => nullif(&min, &nans).ok(),
            None => Some(min),
        });
        let unless_nulls_are = |count: Option<&dyn Datum>| {
            let both = bounds.null_counts.as_ref().zip(count);
            let equal = both.and_then(|(nulls, count)| cmp::eq(nulls, count).ok());
            equal.map_or(self.all(true), |equal| !&rows_equal_to(&equal, true))
        };
        let stated_max = typed(bounds.max);
        let proven_max = stated_max.as_ref().zip(bounds.nan_counts).and_then(|(max, counts)| {
            let doubtful: BooleanArray =
                counts.iter().map(|count| Some(count != Some(0))).collect();
            nullif(max, &doubtful).ok()
        });
        ValueRange {
            min,
            stated_max,
            proven_max,
            may_hide_nan: bounds.may_hide_nan && has_nan(&column.data_type),
            may_be_null: unless_nulls_are(Some(&Int64Array::new_scalar(0))),
            may_have_value: unless_nulls_are(bounds.row_counts.as_ref().map(|rows| rows as _)),
        }
    }
}

/// Strings are compared as bytes, since a bound on them need not be valid text.
fn comparable(values: ArrayRef) -> ArrayRef {
    match values.as_string_opt::<i32>() {
        Some(strings) => Arc::new(BinaryArray::from(strings.clone())),
        None => values,
    }
}

/// Where the array is NaN, if anywhere.
fn nans(array: &ArrayRef) -> Option<BooleanArray> {
    let nans = match array.data_type() {
        ArrowType::Float32 => {
            BooleanArray::from_unary(array.as_primitive::<Float32Type>(), f32::is_nan)
        }
        ArrowType::Float64 => {
            BooleanArray::from_unary(array.as_primitive::<Float64Type>(), f64::is_nan)
        }
        _ => return None,
    };
    (nans.true_count() > 0).then_some(nans)
}
