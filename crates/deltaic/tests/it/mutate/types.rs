//! Awkward values of every type, as keys and as the rest of a row.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, sort_to_indices, take_record_batch};
use arrow::datatypes::Int64Type;
use deltaic::{Merge, Table};
use deltaic_protocol::{DataType, Field, Schema};
use deltaic_testkit::generate::{Generator, cases, every_type};

use crate::common::new_table;
use crate::fixture::{FEED, VECTORS, run_tasks, shipped};

/// `rows` behind a column `n` that numbers them.
fn numbered(rows: &RecordBatch, numbers: impl Iterator<Item = i64>) -> RecordBatch {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers));
    let fields = [Arc::new(Field::new("n", DataType::Long, true).to_arrow())].into_iter();
    let schema = arrow::datatypes::Schema::new(Vec::from_iter(
        fields.chain(rows.schema().fields().iter().cloned()),
    ));
    RecordBatch::try_new(Arc::new(schema), [&[numbers], rows.columns()].concat()).unwrap()
}

async fn in_order(table: &Table) -> RecordBatch {
    let batches = table.scan().await.unwrap();
    let all = concat_batches(&batches.schema(), &batches.into_vec().await.unwrap()).unwrap();
    take_record_batch(&all, &sort_to_indices(all.column(0), None, None).unwrap()).unwrap()
}

#[tokio::test]
async fn a_key_of_any_type_finds_its_rows_through_the_statistics() {
    let keys = every_type()
        .fields
        .into_iter()
        .filter(|field| !matches!(field.data_type, DataType::Map { .. }));
    for (seed, key) in (0..cases(1)).flat_map(|seed| keys.clone().map(move |key| (seed, key))) {
        let rows =
            Generator::new(seed).batch(&Schema::new([Field::new("k", key.data_type, true)]), 24);
        let table = new_table().await;
        table.write(numbered(&rows, 0..24)).max_rows_per_file(3).await.unwrap();
        let chosen = UInt32Array::from_iter_values((0..24).step_by(4));
        let merge = Merge::on("t.k <=> s.k").when("MATCHED THEN DELETE");
        let part =
            table.stage_merge(take_record_batch(&rows, &chosen).unwrap(), &merge).await.unwrap();
        let plan = shipped(&table.plan_merge(&[shipped(&part)], &merge, 2).await.unwrap());
        table.commit_merge(plan.clone(), run_tasks(&table, &plan).await.unwrap()).await.unwrap();

        let values = deltaic_expr::normalize(rows.column(0));
        let is_chosen = |row: usize| {
            chosen
                .values()
                .iter()
                .any(|&other| *values.slice(row, 1) == *values.slice(other as usize, 1))
        };
        let expected: Vec<_> = (0..24).filter(|&row| !is_chosen(row as usize)).collect();
        assert_eq!(
            in_order(&table).await["n"].as_primitive::<Int64Type>().values()[..],
            expected,
            "{} {seed}",
            key.name
        );
    }
}

#[tokio::test]
async fn rows_of_any_schema_are_replaced_and_copied_unchanged() {
    for seed in 0..cases(8) {
        let mut generator = Generator::new(seed);
        let schema = if seed < 2 { every_type() } else { generator.schema(4, 3) };
        let (old, new) = (generator.batch(&schema, 30), generator.batch(&schema, 12));
        let (old, new) = (numbered(&old, 0..30), numbered(&new, (0..12).map(|row| 33 - row * 3)));
        let table = new_table().await;
        let write = table.write(old.clone()).property(FEED.0, FEED.1);
        write.property(VECTORS.0, (seed % 2 == 0).to_string()).await.unwrap();
        table.upsert(new.clone(), ["n"]).await.unwrap();

        let place = |n: u32| if n.is_multiple_of(3) { 30 + (33 - n) / 3 } else { n };
        let places = UInt32Array::from_iter_values((0..=30).chain([33]).map(place));
        let expected =
            take_record_batch(&concat_batches(&old.schema(), [&old, &new]).unwrap(), &places)
                .unwrap();
        assert_eq!(in_order(&table).await.columns(), expected.columns(), "seed {seed}");
    }
}
