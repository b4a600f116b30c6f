//! The Rust examples of the manual, word for word: `it/manual.rs` holds the pages to this file.
//!
//! They name tables and samples by relative paths, so they run in a process of their own.
#![allow(unused_variables, reason = "an example ends with the value that it is about")]

use std::fs;
use std::path::Path;

use deltaic::{Context, Credentials, Data, DataOptions, Result, StorageOptions, Table, WriteMode};
use serde_json::json;

#[test]
fn the_examples_run() {
    let folder = tempfile::tempdir().unwrap();
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../samples");
    fs::create_dir(folder.path().join("samples")).unwrap();
    for name in ["orders.ndjson", "corrections.csv"] {
        fs::copy(samples.join(name), folder.path().join("samples").join(name)).unwrap();
    }
    std::env::set_current_dir(&folder).unwrap();
    readme::run().unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(pages()).unwrap();
}

async fn pages() -> Result<()> {
    let table = &Table::connect("sales").await?;
    table.write(Data::file("samples/orders.ndjson")).partition_by(["country"]).await?;
    getting_started().await?;
    writing(table).await?;
    records(table).await?;
    reading(table).await?;
    optimize(table).await?;
    maintenance().await?;
    assert_eq!(table.verify().data(true).await?.findings.len(), 0);
    Ok(())
}

mod readme {
    use deltaic::{Data, Table};

    #[tokio::main]
    async fn main() -> deltaic::Result<()> {
        let table = Table::connect("stock").await?;
        table.write(Data::csv("item,count\nkettle,3\n")).epoch("loader", 1).await?;
        table.upsert(Data::csv("item,count\nkettle,2\ntray,9\n"), ["item"]).await?;

        let mut batches = table.scan().filter("count < 5").await?;
        while let Some(batch) = batches.next_batch().await? {
            println!("{} rows", batch.num_rows());
        }
        Ok(())
    }

    pub fn run() -> deltaic::Result<()> {
        main()
    }
}

async fn getting_started() -> Result<()> {
    let table = Table::connect("clicks").await?;
    let sink = table.sink("consumer").open().await?;
    for offset in sink.last_epoch().map_or(0, |done| done + 1)..3 {
        sink.push(&json!({"offset": offset, "page": "/"})).await?;
        sink.commit(offset).await?;
    }

    let batches = table.scan().filter("page = '/'").await?.into_vec().await?;
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 3);
    Ok(())
}

async fn writing(table: &Table) -> Result<()> {
    let mode = WriteMode::ReplaceWhere("order_id IN (1002, 1007)".into());
    let report = table.write(Data::file("samples/corrections.csv")).mode(mode).await?;
    println!("version {}: {} rows", report.version, report.rows_written);
    Ok(())
}

async fn records(table: &Table) -> Result<()> {
    let batch = table.scan().await?.into_vec().await?.remove(0);
    table.write(Data::values([json!({"order_id": 1008})])).await?; // anything Serialize
    table.write(batch).await?; // Arrow
    let options = DataOptions::new().null("NA");
    table.write(Data::file("samples/corrections.csv").options(options)).await?;
    Ok(())
}

async fn reading(table: &Table) -> Result<()> {
    let mut batches = table.scan().columns(["item", "price"]).filter("quantity > 1").await?;
    while let Some(batch) = batches.next_batch().await? {
        println!("{} rows", batch.num_rows());
    }

    let plan = table.scan().filter("quantity > 1").plan().await?;
    for task in plan.tasks(256 << 20) {
        // A task is serialisable. Its worker needs storage credentials, but reads no log.
        let batches = Table::connect("sales").await?.read_task(&task)?;
        assert!(!batches.into_vec().await?.is_empty());
    }
    Ok(())
}

async fn optimize(table: &Table) -> Result<()> {
    let report = table.optimize().partitions("country = 'NO'").await?;

    let plan = table.optimize().plan().await?; // on the coordinator
    let mut results = Vec::new();
    for task in plan.tasks() {
        results.push(table.run_optimize_task(&task).await?); // on any worker
    }
    table.commit_optimize(&plan, &results).await?; // on the coordinator
    Ok(())
}

async fn maintenance() -> Result<()> {
    let table = Table::connect("calls").await?;
    table.create("id BIGINT NOT NULL, at TIMESTAMP").cluster_by(["id"]).if_not_exists(true).await?;

    table.set_domain("com.example.loader", r#"{"cursor": 17}"#).await?;
    assert!(table.snapshot().await?.domain("com.example.loader").is_some());
    table.remove_domain("com.example.loader").await?;
    Ok(())
}

#[expect(dead_code, reason = "these need a server, so they are only compiled")]
async fn remote(options: StorageOptions) -> Result<()> {
    async fn ask_the_vault() -> Result<(String, String, i64)> {
        Ok(Default::default())
    }
    let orders =
        deltaic::resolve_table("glue://shop.orders", &options, &Context::default()).await?;
    println!("{}", orders.location());

    let client = deltaic::sharing::Client::from_profile("acme.share")?.build();
    let orders = client.table("sales", "eu", "orders");
    let batches = orders.scan().filter("day = '2025-06-30'").await?;

    let table = Table::at("s3://bucket/sales").option("aws_region", "eu-west-1").open().await?;

    let options = StorageOptions::new().with_credentials(|| async {
        let (key, secret, expiry_ms) = ask_the_vault().await?;
        Ok(Credentials::aws(key, secret, None).expiring_at_ms(expiry_ms))
    });
    let table = Table::at("s3://bucket/sales").options(options).open().await?;
    Ok(())
}
