//! A filtered scan equals a full scan filtered afterwards, for random tables and predicates.

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch, sort_to_indices, take_record_batch};
use deltaic_expr::{Comparison, Expr, struct_field};
use deltaic_protocol::columns::ROW_INDEX;
use deltaic_protocol::{Add, ColumnPath, DataType, Scalar, Schema};
use deltaic_scan::ScanOptions;
use deltaic_testkit::generate::{Generator, cases};
use parquet::file::properties::{EnabledStatistics, WriterVersion};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::fixture::{Fixture, all, layout, only};

/// Stores a few files of random layouts, and returns them with their live rows.
async fn random_files(table: &Fixture, random: &mut Generator) -> (Vec<Add>, RecordBatch) {
    let (mut files, mut live) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let rows = random.rng().random_range(1..200);
        let mut batch = random.batch(table.config.schema(), rows);
        let rng = random.rng();
        // Sorted rows give narrow bounds, without which little would be skipped.
        if let Ok(order) =
            sort_to_indices(batch.column(rng.random_range(0..batch.num_columns())), None, None)
        {
            batch = take_record_batch(&batch, &order).unwrap();
        }
        let statistics = [
            EnabledStatistics::Page,
            EnabledStatistics::Page,
            EnabledStatistics::Chunk,
            EnabledStatistics::None,
        ];
        let layout = layout(rng.random_range(20..120), rng.random_range(2..12))
            .set_data_page_size_limit(rng.random_range(16..200))
            .set_dictionary_enabled(rng.random())
            .set_statistics_enabled(*statistics.choose(rng).unwrap())
            .set_writer_version(
                *[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0].choose(rng).unwrap(),
            );
        let mut file = table.store_batch(&batch, layout).await;
        let deleted_share = *[0.0, 0.1, 0.9].choose(rng).unwrap();
        let kept: Vec<bool> = (0..rows).map(|_| !rng.random_bool(deleted_share)).collect();
        if deleted_share > 0.0 {
            file.deletion_vector =
                table.vector((0..rows as u64).filter(|row| !kept[*row as usize])).await;
        }
        live.push(filter_record_batch(&batch, &BooleanArray::from(kept)).unwrap());
        files.push(file);
    }
    (files, concat_batches(table.config.arrow_schema(), &live).unwrap())
}

/// A condition on values that occur in `rows`.
fn random_predicate(
    schema: &Schema,
    rows: &RecordBatch,
    random: &mut Generator,
    depth: u32,
) -> Expr {
    let choice = random.rng().random_range(0..if depth == 0 { 8 } else { 14 });
    let mut part = || random_predicate(schema, rows, random, depth - 1);
    match choice {
        8..=9 => return part().and(part()),
        10..=11 => return part().or(part()),
        12.. => return !part(),
        _ => {}
    }
    let rng = random.rng();
    let place = rng.random_range(0..schema.fields.len());
    let (mut field, mut values) = (&schema.fields[place], rows.column(place).clone());
    let mut path = ColumnPath::new([field.name.to_uppercase()]);
    while let DataType::Struct(children) = &field.data_type {
        let place = rng.random_range(0..children.fields.len());
        field = &children.fields[place];
        (values, path) =
            (struct_field(&values, &field.name).unwrap().unwrap(), path.child(&field.name));
    }
    let column = Expr::column(path);
    if field.data_type.is_nested() || values.is_empty() || choice == 0 {
        return column.is_null();
    }
    use Comparison::*;
    let comparison = *[Eq, NotEq, Lt, LtEq, Gt, GtEq, NullSafeEq].choose(rng).unwrap();
    let mut value =
        || Expr::literal(Scalar::from_array(&values, rng.random_range(0..values.len())).unwrap());
    match choice {
        1 => column.is_in(vec![value(), value(), value()]),
        2 => column.between(value(), value()),
        _ => column.compare(comparison, value()),
    }
}

#[tokio::test]
async fn a_filtered_scan_equals_a_full_scan_filtered_afterwards() {
    let (mut groups_skipped, mut rows_skipped) = (0, 0);
    for seed in 0..cases(20) {
        let mut random = Generator::new(seed);
        let table = Fixture::of(random.schema(4, 2), &[], &[]);
        let schema = table.config.schema();
        let (files, live) = random_files(&table, &mut random).await;
        assert_eq!(table.scan(&files, all()).await.unwrap().0, live, "seed {seed}");
        for _ in 0..10 {
            let predicate = random_predicate(schema, &live, &mut random, 2);
            let rng = random.rng();
            let names = schema.fields.iter().map(|field| field.name.as_str());
            let names: Vec<_> = names.filter(|_| rng.random()).chain([ROW_INDEX]).collect();
            let limit = rng.random_bool(0.2).then(|| rng.random_range(0..50));

            let matches = predicate.bind_predicate(schema).unwrap().matches(&live).unwrap();
            let (unfiltered, _) = table.scan(&files, only(&names)).await.unwrap();
            let expected = filter_record_batch(&unfiltered, &matches).unwrap();
            let expected =
                expected.slice(0, expected.num_rows().min(limit.unwrap_or(u64::MAX) as usize));

            let options = ScanOptions { predicate: Some(predicate.clone()), limit, ..only(&names) };
            let (found, metrics) = table.scan(&files, options).await.unwrap();
            assert_eq!(found, expected, "seed {seed}: {predicate}");
            groups_skipped += metrics.row_groups_skipped;
            rows_skipped += metrics.rows_skipped_by_pages;
        }
    }
    assert!(groups_skipped > 0 && rows_skipped > 0, "the test never saw anything skipped");
}
