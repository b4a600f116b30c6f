//! Messages that are made flat before they are read.

use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_protocol::Result;
use deltaic_records::{Data, Format, JsonBlock, Misfit, Options, Reshape, Source, Target};
use deltaic_storage::Context;
use futures::TryStreamExt;
use serde_json::Value;

use crate::common::rows;

/// Takes the `row` out of each message.
struct Unwrap;

impl Reshape for Unwrap {
    fn json(&self, block: &mut JsonBlock<'_>) {
        block.rewrite(|message, flat| {
            let row = message.get("row").ok_or_else(|| misfit("no row"))?;
            flat.push_str(if row.is_null() { "" } else { row.raw() });
            Ok(())
        });
    }

    fn rows(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        Ok(batch.clone())
    }
}

fn misfit(reason: &str) -> Misfit {
    Misfit { column: None, reason: reason.to_owned() }
}

/// The rows, and the line and record of each reject, when the second row is refused afterwards.
async fn read(text: &'static str, format: Format) -> (Vec<String>, Vec<String>) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("rejects");
    let options = Options { rejects: Some(path.clone()), ..Options::default() };
    let data = Data::bytes(text.into(), format).with_options(options);
    let target = Target::new(Some(&deltaic_expr::parse_schema("n INT").unwrap()), false);
    let mut source = Source::new(data, &Context::default()).unwrap();
    let mut input = source.open_messages(&target, Arc::new(Unwrap)).await.unwrap();
    let (batch, trace) = input.batches.try_next().await.unwrap().unwrap();
    trace.refuse(vec![(1, misfit("late"))]).await.unwrap();
    let shown = |line: &str| {
        let reject: Value = serde_json::from_str(line).unwrap();
        format!("{} {}", reject["line"], reject["record"].as_str().unwrap())
    };
    (rows(&batch), std::fs::read_to_string(path).unwrap().lines().map(shown).collect())
}

#[tokio::test]
async fn a_reject_shows_the_message_as_it_came() {
    let lines = "{\"row\":{\"n\":1}}\n\nnull\n{\"row\":null}\n{\"row\":{\"n\":\"x\"}}\n{}\n{oops\n{\"row\":{\"n\":2}}\n";
    let (kept, rejects) = read(lines, Format::Json).await;
    assert_eq!(kept, ["1", "2"]);
    assert_eq!(rejects, [r#"5 {"row":{"n":"x"}}"#, "6 {}", "7 {oops", r#"8 {"row":{"n":2}}"#]);

    let document = "[{\"row\":\n{\"n\":\n1}}, {\"row\":{\"n\":\"x\"}},\n{\"row\":{\"n\":2}}]";
    let (kept, rejects) = read(document, Format::Json).await;
    assert_eq!(kept, ["1", "2"]);
    assert_eq!(rejects, [r#"3 {"row":{"n":"x"}}"#, r#"4 {"row":{"n":2}}"#]);

    let (kept, rejects) = read("n\n1\nx\n2\n", Format::Csv).await;
    assert_eq!(kept, ["1", "2"]);
    assert_eq!(rejects, ["3 x", "4 2"]);
}
