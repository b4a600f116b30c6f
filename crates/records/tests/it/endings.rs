//! What an input shows of being whole.

use deltaic_records::{Buffer, Data, Ending, Options, Source, Target};
use deltaic_storage::Context;
use futures::TryStreamExt;

use crate::columnar::{encoded, sample};
use crate::common::*;
use crate::saved_files::gzip;

const COLUMNS: &str = "id long, name string";

fn names(table: Option<&str>) -> Vec<String> {
    let fields = table.map(|table| ddl(table).fields.to_vec()).unwrap_or_default();
    fields.into_iter().map(|field| field.name).collect()
}

async fn ending(data: Data, table: Option<&str>, change: impl FnOnce(&mut Options)) -> Ending {
    let rejects = tempfile::NamedTempFile::new().unwrap();
    let data = with(data, |options| {
        options.rejects = Some(rejects.path().into());
        change(options);
    });
    let table = table.map(ddl);
    let mut source = Source::new(data, &Context::default()).unwrap();
    let input = source.open(&Target::new(table.as_ref(), false)).await.unwrap();
    assert!(source.ending().check_append(&[]).is_err(), "nothing has been read yet");
    input.batches.try_collect::<Vec<_>>().await.unwrap();
    source.ending()
}

#[tokio::test]
async fn an_input_without_rows_must_prove_itself_to_remove_any() {
    let failed = [
        "",
        "\n",
        "[]",
        "null\n",
        "ERROR: connection refused\n",
        "id,na",
        "id",
        "{\"id\":\"x\"}\n",
    ];
    for text in failed {
        let refusal = ending(piped(text), Some(COLUMNS), |_| {})
            .await
            .check_removal(&names(Some(COLUMNS)))
            .unwrap_err();
        assert_has(&refusal.to_string(), &["allow_empty(true)"]);
        let allowed = ending(piped(text), Some(COLUMNS), |options| options.allow_empty = true);
        allowed.await.check_removal(&names(Some(COLUMNS))).unwrap();
    }
    let headers = ["id,name\n", "NAME;ID", "id\n"].map(piped);
    let programs = [Data::default(), Buffer::default().into(), Data::batches([sample(0..0)])];
    let columnar = encoded(&[sample(0..0)]).into_iter().map(piped);
    for data in headers.into_iter().chain(programs).chain(columnar) {
        ending(data, Some(COLUMNS), |_| {}).await.check_removal(&names(Some(COLUMNS))).unwrap();
    }
    let one_failed = piped("id,name\n").chain(piped(""));
    assert!(
        ending(one_failed, Some(COLUMNS), |_| {})
            .await
            .check_removal(&names(Some(COLUMNS)))
            .is_err()
    );
}

#[tokio::test]
async fn one_empty_file_among_several_removes_no_rows_unless_it_shows_that_it_is_whole() {
    for (text, is_whole) in [("", false), ("[]", true), ("id,name\n", true)] {
        let mut all = ending(piped(text), Some(COLUMNS), |_| {}).await;
        all.add(ending(piped("id\n1\n"), Some(COLUMNS), |_| {}).await);
        assert_eq!(all.check_removal(&names(Some(COLUMNS))).is_ok(), is_whole, "{text}");
    }
}

#[tokio::test]
async fn a_cut_that_shows_removes_no_rows_even_if_its_record_is_rejected() {
    let cuts: [&[u8]; 5] = [
        b"{\"id\":1}\n\n{\"id\":2",
        b"{\n\"id\":1}\n{\n\"id\":2\n",
        b"id,name\n1,a\n2",
        b"id,name\n1,a\n2,\"b\n",
        b"id,name\n1,a\n2,Jos\xc3",
    ];
    for text in cuts {
        let cut = ending(piped(text), Some(COLUMNS), |_| {}).await;
        cut.check_append(&names(Some(COLUMNS))).unwrap();
        assert_has(
            &cut.check_removal(&names(Some(COLUMNS))).unwrap_err().to_string(),
            &["pipe, line 3", "finished(true)"],
        );
        let told = ending(piped(text), Some(COLUMNS), |options| options.finished = true);
        told.await.check_removal(&names(Some(COLUMNS))).unwrap();
        ending(piped(gzip(text)), Some(COLUMNS), |_| {})
            .await
            .check_removal(&names(Some(COLUMNS)))
            .unwrap();
    }
    for text in ["id,name\n1,a\n2,b", "id,name\nx,a\n2,b", "{\"id\":1}\n{\"id\":\"x\"}"] {
        ending(piped(text), Some(COLUMNS), |_| {})
            .await
            .check_removal(&names(Some(COLUMNS)))
            .unwrap();
    }
}

#[tokio::test]
async fn a_lone_line_that_may_be_no_header_is_not_dropped_in_silence() {
    for (text, table) in
        [("Ann,Oslo\n", Some(COLUMNS)), ("ERROR: connection refused\n", None), ("id,na", None)]
    {
        let refusal =
            ending(piped(text), table, |_| {}).await.check_append(&names(table)).unwrap_err();
        assert_has(&refusal.to_string(), &[text.trim(), "header(..)", "allow_empty(true)"]);
    }
    for (text, table) in [("id,other\n", Some(COLUMNS)), ("a,b\n", None), ("", Some(COLUMNS))] {
        ending(piped(text), table, |_| {}).await.check_append(&names(table)).unwrap();
    }
}
