//! Dates that Spark wrote in the hybrid Julian calendar, as Spark 2 always did.
//!
//! The two calendars differ only before 15 October 1582, but `0001-01-01` is a common sentinel.

use deltaic_protocol::calendar::{DAY, Zone};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::FileMetaData;

/// 15 October 1582, in days since the epoch.
const FIRST_GREGORIAN_DAY: i64 = -141_427;

/// 1 January 1900. The hybrid calendar knows nothing of a zone's offsets before it.
const FIRST_ZONED_INSTANT: i64 = -25_567 * DAY;

/// The first of January and of July 2024, of which one has a zone's standard offset.
const SEASONS: [i64; 2] = [19_723 * DAY, 19_905 * DAY];

/// The writer's zone, if the footer says that dates or timestamps stored as `physical` use the
/// hybrid calendar. Spark records it since 3.2; for older files it is UTC, as in a Spark in UTC.
pub(super) fn hybrid_zone(footer: &FileMetaData, physical: PhysicalType) -> Option<Zone> {
    let entry = |key: &str| footer.key_value_metadata()?.iter().find(|entry| entry.key == key);
    let (marker, first_proleptic) = match physical {
        PhysicalType::INT96 => ("org.apache.spark.legacyINT96", "3.1.0"),
        _ => ("org.apache.spark.legacyDateTime", "3.0.0"),
    };
    let value = |key: &str| entry(key)?.value.as_deref();
    if value("org.apache.spark.version")? >= first_proleptic && entry(marker).is_none() {
        return None;
    }
    let zone = value("org.apache.spark.timeZone").and_then(|name| Zone::parse(name.as_bytes()));
    Some(zone.unwrap_or(Zone::UTC))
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

/// [`rebase_days`] for an instant: the one at which the clocks of `zone` showed the same.
pub(super) fn rebase_micros(micros: i64, zone: Zone) -> i64 {
    if micros >= FIRST_ZONED_INSTANT {
        return micros;
    }
    let standard = SEASONS.iter().filter_map(|instant| zone.offset_at(*instant)).min().unwrap_or(0);
    let local = micros.saturating_add(standard);
    let days = local.div_euclid(DAY);
    let local = local.saturating_add((rebase_days(days) - days) * DAY);
    zone.to_utc(local).unwrap_or(local)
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
        assert_eq!(rebase_micros(-719_164 * DAY + 5, Zone::UTC), -719_162 * DAY + 5);
    }

    #[test]
    fn old_instants_keep_the_time_on_the_writers_clock() {
        let zone = Zone::parse(b"America/Los_Angeles").unwrap();
        let second = 1_000_000;
        let midnight = -719_164 * DAY + 8 * 3600 * second;
        assert_eq!(rebase_micros(midnight, zone), -719_162 * DAY + 28_378 * second, "-07:52:58");
        assert_eq!(rebase_micros(FIRST_ZONED_INSTANT, zone), FIRST_ZONED_INSTANT);
    }
}
