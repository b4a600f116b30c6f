//! Dates that Spark wrote in the hybrid Julian calendar, as Spark 2 always did.
//!
//! The two calendars differ only before 15 October 1582, but `0001-01-01` is a common sentinel.

use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::FileMetaData;

/// 15 October 1582, in days since the epoch.
const FIRST_GREGORIAN_DAY: i64 = -141_427;

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Whether the footer says that dates or timestamps stored as `physical` use the hybrid calendar.
pub(super) fn is_hybrid(footer: &FileMetaData, physical: PhysicalType) -> bool {
    let entry = |key: &str| footer.key_value_metadata()?.iter().find(|entry| entry.key == key);
    let (marker, first_proleptic) = match physical {
        PhysicalType::INT96 => ("org.apache.spark.legacyINT96", "3.1.0"),
        _ => ("org.apache.spark.legacyDateTime", "3.0.0"),
    };
    let version = entry("org.apache.spark.version").and_then(|entry| entry.value.as_deref());
    version.is_some_and(|version| version < first_proleptic || entry(marker).is_some())
}

/// The proleptic Gregorian day with the same year, month and day as the hybrid day `days`.
pub(super) fn rebase_days(days: i64) -> i64 {
    if days >= FIRST_GREGORIAN_DAY {
        return days;
    }
    // Years are counted from 1 March, so that a leap day ends its year.
    let since_year_zero = days + 719_470;
    let year = (4 * since_year_zero + 3).div_euclid(1461);
    days + 2 - year.div_euclid(100) + year.div_euclid(400)
}

/// [`rebase_days`] for an instant, taking the writer's time zone to be UTC.
pub(super) fn rebase_micros(micros: i64) -> i64 {
    let days = micros.div_euclid(MICROS_PER_DAY);
    micros.saturating_add((rebase_days(days) - days) * MICROS_PER_DAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_days_keep_their_names() {
        assert_eq!(rebase_days(-719_164), -719_162, "0001-01-01");
        assert_eq!(rebase_days(-354_280), -354_285, "1000-01-01");
        assert_eq!(rebase_days(-141_428), -141_438, "1582-10-04");
        assert_eq!(rebase_days(-141_427), -141_427, "1582-10-15");
        assert_eq!(rebase_micros(-719_164 * MICROS_PER_DAY + 5), -719_162 * MICROS_PER_DAY + 5);
    }
}
