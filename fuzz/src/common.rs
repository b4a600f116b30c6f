//! What the targets share: a runtime, and the reading of records and of tables.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use deltaic_log::Snapshot;
use deltaic_protocol::{ErrorKind, Result, Schema};
use deltaic_records::{Data, Format, Options, Position, Source, Tail, TailOptions, Target};
use deltaic_storage::{Context, TableStore};
use futures::TryStreamExt;

/// Runs a future, giving it a context that does all of its work on this thread.
pub fn run<T>(work: impl AsyncFnOnce(Context) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(work(Context::builder().threads(1).seed(1).inline_cpu(true).build()))
}

/// The value, if there is one. Bad input may be refused, but never as a fault of ours.
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}")).ok()
}

/// All of an input: its schema, its rows, and the number of its rejects.
pub async fn read(
    data: Data,
    target: &Target,
    ctx: &Context,
) -> Option<(Schema, RecordBatch, u64)> {
    let mut source = accepted(Source::new(data, ctx))?;
    for _ in 0..2 {
        let input = accepted(source.open(target).await)?;
        let batches: Vec<RecordBatch> = match input.batches.try_collect().await {
            Err(_) if source.must_restart() => continue,
            done => accepted(done)?,
        };
        let batch = concat_batches(&input.schema.to_arrow(), &batches).unwrap();
        batch.columns().iter().for_each(|array| array.to_data().validate_full().unwrap());
        return Some((input.schema, batch, source.rejected()));
    }
    panic!("the second pass must be the last");
}

/// What must hold for text of any format. Returns the rows, if it could be read.
pub async fn check_records(text: &[u8], format: Format, ctx: &Context) -> Option<RecordBatch> {
    let data = || Data::bytes(text.to_vec().into(), format);

    // Against a table of every type, each record lands or is rejected.
    let every_type = deltaic_expr::parse_schema(
        "a LONG, b DOUBLE, c STRING, d DATE, e TIMESTAMP, f DECIMAL(9,2), g BOOLEAN, h BINARY, i FLOAT, \
         l ARRAY<INT>, m MAP<INT, STRING>, s STRUCT<x: BYTE NOT NULL>, v VARIANT",
    );
    let rejects = Options { rejects: Some("/dev/null".into()), ..Options::default() };
    let every_type = every_type.unwrap();
    let typed = |evolve| Target::new(Some(&every_type), evolve).appending();
    let with_rejects = read(data().with_options(rejects.clone()), &typed(true), ctx).await;
    let rescue = Options { rescue: Some("rescued".into()), ..rejects.clone() };
    let with_rescue = read(data().with_options(rescue), &typed(false), ctx).await;
    let whole = Options { record_column: Some("c".into()), ..rejects };
    let as_whole = read(data().with_options(whole), &typed(false), ctx).await;

    // The schema that was inferred takes the same rows once it is established.
    let (schema, batch, _) = read(data(), &Target::new(None, false), ctx).await?;
    let (_, again, _) =
        read(data(), &Target::new(Some(&schema), false), ctx).await.expect("fits its own schema");
    assert_eq!(batch, again);
    if let Some((_, landed, rejected)) = with_rejects {
        assert_eq!(landed.num_rows() as u64 + rejected, batch.num_rows() as u64);
    }

    // Records that are well formed all land, once their misfits are rescued or they are kept whole.
    for (_, landed, rejected) in with_rescue.iter().chain(&as_whole) {
        assert_eq!((landed.num_rows(), *rejected), (batch.num_rows(), 0));
    }
    if let Some((_, landed, _)) = &with_rescue {
        for rescued in landed["rescued"].as_string::<i32>().iter().flatten() {
            serde_json::from_str::<Box<serde_json::value::RawValue>>(rescued).unwrap();
        }
    }

    // Chunks hold every row once, and a run that resumes ends where a whole one does.
    let as_text = Schema::new(schema.fields.iter().map(|field| {
        deltaic_protocol::Field::new(&field.name, deltaic_protocol::DataType::String, true)
    }));
    let (rows, positions) = chunks(data(), 2, None, &as_text, ctx).await?;
    assert_eq!(rows, batch.num_rows());
    if let [first, .., last] = positions[..] {
        let (_, resumed) =
            chunks(data(), 3, Some(first), &as_text, ctx).await.expect("is the same input");
        assert_eq!(resumed.last(), Some(&last));
    }
    Some(batch)
}

async fn chunks(
    data: Data,
    max_records: usize,
    resume: Option<Position>,
    schema: &Schema,
    ctx: &Context,
) -> Option<(usize, Vec<Position>)> {
    let mut tail =
        Tail::new(data, ctx, TailOptions { max_records, resume, ..Default::default() }).unwrap();
    let (mut rows, mut positions) = (0, Vec::new());
    while let Some(chunk) = accepted(tail.next().await)? {
        rows += read(chunk.data, &Target::new(Some(schema), false), ctx).await?.1.num_rows();
        positions.push(chunk.position);
    }
    Some((rows, positions))
}

/// A table's newest version, and its files in order: path, deletion vector and size.
pub async fn files(store: &TableStore) -> Option<(Snapshot, Vec<String>)> {
    let snapshot = Snapshot::load(store.clone(), Default::default()).await.ok()?;
    let adds = snapshot.files(None).try_concat().await.ok()?;
    let mut files: Vec<_> =
        adds.iter().map(|add| format!("{:?} {}", add.key(), add.size)).collect();
    files.sort();
    Some((snapshot, files))
}
