//! Micro-benchmarks of the hot paths, on one thread: `cargo bench -p deltaic-benches [FILTER]`.

use std::fmt::Write;
use std::sync::LazyLock;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use bytes::Bytes;
use deltaic_expr::Expr;
use deltaic_format::reader::ParquetFile;
use deltaic_format::writer::{EncodeOptions, encode_file};
use deltaic_protocol::{Action, Add, ConfigEditor, LogPath, Schema};
use deltaic_records::{Data, Format, Source, Target};
use deltaic_stats::Pruner;
use deltaic_storage::{Context, StoredFile};
use divan::Bencher;
use divan::counter::ItemsCount;
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How many rows, or log entries, each benchmark handles.
const ITEMS: usize = 100_000;

static ROWS: LazyLock<RecordBatch> = LazyLock::new(|| {
    let batches = parse(text(Format::Csv), Format::Csv);
    concat_batches(&batches[0].schema(), &batches).unwrap()
});

fn main() {
    divan::Divan::from_args().items_count(ItemsCount::new(ITEMS)).main();
}

fn run<T>(work: impl AsyncFnOnce(Context) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(work(Context::builder().threads(1).inline_cpu(true).build()))
}

fn text(format: Format) -> Bytes {
    let mut random = StdRng::seed_from_u64(1);
    let mut text = String::from(if format == Format::Csv { "id,at,page,score\n" } else { "" });
    for id in 0..ITEMS {
        let at = format!("2025-06-01T10:{:02}:{:02}Z", id / 60 % 60, id % 60);
        let (page, score) = (random.random::<u32>(), random.random_range(0..100_000) as f64 / 100.);
        match format {
            Format::Csv => writeln!(text, "{id},{at},/items/{page},{score}"),
            _ => writeln!(
                text,
                r#"{{"id":{id},"at":"{at}","page":"/items/{page}","score":{score}}}"#
            ),
        }
        .unwrap();
    }
    text.into()
}

fn parse(text: Bytes, format: Format) -> Vec<RecordBatch> {
    run(async |context| {
        let mut source = Source::new(Data::bytes(text, format), &context)?;
        source.open(&Target::new(None, false)).await?.batches.try_collect().await
    })
    .unwrap()
}

fn encode() -> Bytes {
    encode_file(ROWS.schema(), std::slice::from_ref(&ROWS), &EncodeOptions::default()).unwrap()
}

fn files() -> Vec<Add> {
    let file = |n| Add {
        path: LogPath::from_relative(&format!("part-{n:032}.parquet")),
        stats: Some(format!(
            r#"{{"numRecords":9,"minValues":{{"id":{n},"page":"/a"}},"maxValues":{{"id":{},"page":"/z"}},"nullCount":{{"id":0,"page":0}}}}"#,
            n + 9
        )),
        ..Add::default()
    };
    (0..ITEMS).map(file).collect()
}

#[divan::bench(args = [Format::Json, Format::Csv])]
fn infer_and_parse_records(bencher: Bencher, format: Format) {
    let text = text(format);
    bencher.bench(|| parse(text.clone(), format));
}

#[divan::bench]
fn encode_parquet(bencher: Bencher) {
    LazyLock::force(&ROWS);
    bencher.bench(encode);
}

/// What [`encode_parquet`] would be without the encoder of flat columns.
#[divan::bench]
fn encode_parquet_by_the_crate(bencher: Bencher) {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    LazyLock::force(&ROWS);
    bencher.bench(|| {
        let properties = Some(properties.clone());
        let mut writer = ArrowWriter::try_new(Vec::new(), ROWS.schema(), properties).unwrap();
        writer.write(&ROWS).unwrap();
        writer.into_inner().unwrap()
    });
}

#[divan::bench]
fn decode_parquet(bencher: Bencher) {
    let stored = StoredFile::from_bytes("rows", encode());
    let decode = async |context| {
        let file = ParquetFile::open(stored.clone(), &context).await?;
        file.read(&file.project_all()).try_collect::<Vec<_>>().await
    };
    bencher.bench(|| run(decode).unwrap());
}

#[divan::bench]
fn filter_rows(bencher: Bencher) {
    let predicate = Expr::parse("score > 500 AND page LIKE '/items/1%'").unwrap();
    let bound = predicate.bind_predicate(&Schema::from_arrow(&ROWS.schema()).unwrap()).unwrap();
    bencher.bench(|| bound.matches(&ROWS).unwrap());
}

#[divan::bench]
fn parse_log_lines(bencher: Bencher) {
    let mut commit = Vec::new();
    files().into_iter().for_each(|file| Action::from(file).write_line(&mut commit));
    bencher.bench(|| deltaic_log::Commit::parse(0, &commit).unwrap());
}

#[divan::bench]
fn skip_files_by_statistics(bencher: Bencher) {
    let schema = Schema::from_arrow(&ROWS.schema()).unwrap();
    let table = ConfigEditor::new_table(Default::default(), 0, schema);
    let config = table.finish(&mut Default::default).unwrap();
    let pruner = Pruner::new(&Expr::parse("id > 99000").unwrap(), &config).unwrap();
    let files = files();
    bencher.bench(|| pruner.keep_files(&files).unwrap());
}
