//! Cutting an input into chunks, and going on where an earlier run stopped.

use std::io::Write;
use std::time::Duration;

use deltaic_protocol::Result;
use deltaic_records::{Data, Position, Tail, TailOptions};
use deltaic_storage::Context;

use crate::columnar::{encoded, sample};
use crate::common::*;
use crate::saved_files::gzip;

fn by(max_records: usize, resume: Option<Position>) -> TailOptions {
    TailOptions { max_records, resume, ..Default::default() }
}

fn tail(data: Data, options: TailOptions) -> Tail {
    Tail::new(data, &Context::default(), options).unwrap()
}

async fn next_rows(tail: &mut Tail) -> Result<Option<(Vec<String>, Position)>> {
    let Some(chunk) = tail.next().await? else { return Ok(None) };
    Ok(Some((read_async(chunk.data, &new_table()).await?.rows, chunk.position)))
}

async fn drain(data: Data, options: TailOptions) -> Result<(Vec<String>, Vec<Position>)> {
    let (mut tail, mut all, mut positions) = (tail(data, options), Vec::new(), Vec::new());
    while let Some((rows, position)) = next_rows(&mut tail).await? {
        all.extend(rows);
        positions.push(position);
    }
    Ok((all, positions))
}

/// The rows `0|n0`, `1|n1` and so on, in every format.
fn inputs(count: u8) -> Vec<Vec<u8>> {
    let objects: Vec<_> =
        (0..count).map(|id| format!("{{\"id\":{id},\"name\":\"n{id}\"}}")).collect();
    let csv =
        (0..count).fold("id,name".to_owned(), |text, id| format!("{text}\r\n\r\n{id},\"n{id}\""));
    let text = [
        objects.join("\n").into(),
        format!("[{}]", objects.join(",\n")).into(),
        gzip(csv.as_bytes()),
        (csv + "\r").into(),
    ];
    text.into_iter().chain(encoded(&[sample(0..count / 2), sample(count / 2..count)])).collect()
}

#[tokio::test]
async fn a_rerun_resumes_whatever_the_batch_size_and_takes_what_has_grown() {
    let expected: Vec<_> = (0..13).map(|id| format!("{id}|n{id}")).collect();
    for (input, grown) in inputs(10).into_iter().zip(inputs(13)) {
        let (rows, positions) = drain(piped(input.clone()), by(4, None)).await.unwrap();
        assert_eq!(rows, expected[..10]);
        assert_eq!(
            positions.iter().map(|position| position.records).collect::<Vec<_>>(),
            [4, 8, 10]
        );
        let (rest, later) = drain(piped(input.clone()), by(5, Some(positions[0]))).await.unwrap();
        assert_eq!((&rest[..], later[1]), (&expected[4..10], positions[2]));
        assert!(drain(piped(input), by(5, Some(positions[2]))).await.unwrap().0.is_empty());
        assert_eq!(drain(piped(grown), by(5, Some(positions[2]))).await.unwrap().0, expected[10..]);
    }
}

#[tokio::test]
async fn a_different_input_is_never_skipped() {
    let landed = drain(csv("a,b\n1,x\n2,y\n"), by(9, None)).await.unwrap().1[0];
    for other in [
        "a,b\n1,x\n2,z\n3,z\n",
        "a,b\n2,y\n1,x\n",
        "a,c\n1,x\n2,y\n",
        "a,b\n1,x\n",
        "a,b\n1,x\n2,yy",
    ] {
        let refusal = drain(csv(other), by(9, Some(landed))).await.unwrap_err();
        assert_has(&refusal.to_string(), &["another input", "writer id"]);
    }
    let landed = drain(Data::batches([sample(0..3)]), by(9, None)).await.unwrap().1[0];
    assert!(drain(Data::batches([sample(1..5)]), by(9, Some(landed))).await.is_err());
}

#[tokio::test]
async fn fingerprints_never_change_since_tables_store_them() {
    let of = async |data| drain(data, by(9, None)).await.unwrap().1[0].fingerprint;
    let found = [
        of(json("{\"a\":1}\n{\"a\":2}")).await,
        of(csv("a,b\n1,x")).await,
        of(Data::batches([sample(0..2)])).await,
    ];
    assert_eq!(found, [15777444899700085003, 16887136950589591272, 17633349936365012172]);
}

#[tokio::test]
async fn chunks_know_their_lines() {
    let mut tail = tail(piped(many("{\"pad\":\"_\"}") + "\n{\"pad\":1,}\n"), by(MANY / 2, None));
    next_rows(&mut tail).await.unwrap();
    next_rows(&mut tail).await.unwrap();
    assert_has(
        &next_rows(&mut tail).await.unwrap_err().to_string(),
        &[&format!("pipe, line {}", MANY + 2)],
    );
}

#[tokio::test]
async fn following_leaves_a_half_written_line_for_later() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(b"a,b\n1,x\n2,\"half\n").unwrap();
    let options = TailOptions {
        follow: true,
        max_wait: Some(Duration::from_millis(10)),
        ..Default::default()
    };
    let mut tail = tail(Data::file(file.path().into()), options);
    assert_eq!(next_rows(&mut tail).await.unwrap().unwrap().0, ["1|x"]);
    assert!(tokio::time::timeout(Duration::from_millis(80), tail.next()).await.is_err());
    file.write_all(b"whole\"\n3,ha").unwrap();
    assert_eq!(next_rows(&mut tail).await.unwrap().unwrap().0, ["2|half\nwhole"]);
    file.as_file().set_len(0).unwrap();
    assert_has(&next_rows(&mut tail).await.unwrap_err().to_string(), &["truncated"]);
}

#[tokio::test]
async fn stopping_hands_out_what_has_come_from_a_pipe() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"{\"a\":1}\n{\"a\":2}\n{\"a\":3}\n{\"a\":").unwrap();
    let mut tail = tail(Data::pipe("pipe", Box::new(reader)), by(2, None));
    assert_eq!(next_rows(&mut tail).await.unwrap().unwrap().0, ["1", "2"]);
    assert!(tokio::time::timeout(Duration::from_millis(10), tail.next()).await.is_err());
    tail.stop();
    assert_eq!(next_rows(&mut tail).await.unwrap().unwrap().0, ["3"]);
    assert!(tail.next().await.unwrap().is_none());
}

#[tokio::test]
async fn a_column_can_be_the_position() {
    let after = |value| TailOptions {
        position_column: Some("id".into()),
        after_value: value,
        ..by(2, None)
    };
    for input in inputs(10) {
        let mut tail = tail(piped(input), after(Some(6)));
        let chunk = tail.next().await.unwrap().unwrap();
        assert_eq!(chunk.last_value, Some(8));
        assert_eq!(read_async(chunk.data, &new_table()).await.unwrap().rows, ["7|n7", "8|n8"]);
    }
    let mut backwards = tail(csv("id\n5\n4\n"), after(None));
    assert_eq!(backwards.next().await.unwrap().unwrap().last_value, Some(5));
    assert_has(
        &next_rows(&mut backwards).await.unwrap_err().to_string(),
        &["line 3", "must increase"],
    );
    let missing = drain(json("{\"id\":1}\n{\"x\":2}"), after(None)).await.unwrap_err();
    assert_has(&missing.to_string(), &["line 2", "no integer"]);
}

#[tokio::test]
async fn lines_that_come_one_by_one_make_one_batch() {
    let lines = ["{\"a\":1}\n", "{\"a\":2}\r\n", "{\"a\":3}\n\n{\"a\":4}\n", "{\"a\":\"x\"}\n"];
    let data = || {
        let empty: Box<dyn std::io::Read + Send> = Box::new(std::io::empty());
        Data::pipe(
            "pipe",
            lines
                .iter()
                .fold(empty, |all, line| Box::new(std::io::Read::chain(all, line.as_bytes()))),
        )
    };
    let chunk = async || tail(data(), by(9, None)).next().await.unwrap().unwrap().data;
    let mut source = deltaic_records::Source::new(chunk().await, &Context::default()).unwrap();
    let batches = source.open(&new_table()).await.unwrap().batches;
    assert_eq!(futures::StreamExt::count(batches).await, 1);
    let refusal = read_async(chunk().await, &table("a long")).await.unwrap_err();
    assert_has(&refusal.to_string(), &["line 6"]);
}

#[tokio::test]
async fn a_rerun_stops_at_the_position_that_stopped_the_run() {
    for (text, landed) in [("o\n1\n5\n3\n6\n", 5), ("o\n1\n2\n2\n3\n", 2)] {
        let options = TailOptions {
            position_column: Some("o".into()),
            after_value: Some(landed),
            ..by(2, None)
        };
        assert_has(
            &drain(csv(text), options).await.unwrap_err().to_string(),
            &["line 4", "must increase"],
        );
    }
}

#[tokio::test]
async fn a_followed_file_that_is_rewritten_longer_is_not_taken_for_grown() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "a\n1\n2\n").unwrap();
    let mut tail =
        tail(Data::file(file.path().into()), TailOptions { follow: true, ..by(2, None) });
    assert_eq!(next_rows(&mut tail).await.unwrap().unwrap().0, ["1", "2"]);
    std::fs::write(&file, "a\n7\n8\n9\n10\n").unwrap();
    assert_has(&next_rows(&mut tail).await.unwrap_err().to_string(), &["replaced"]);
}

#[tokio::test]
async fn odd_line_ends_give_the_same_rows_in_chunks_as_at_once() {
    for end in ["\r", "\r\r\n"] {
        let text = ["id,name", "1,a", ",", "2,b", "3,c", ""].join(end);
        let file = Data::bytes(text.clone().into(), deltaic_records::Format::Csv);
        let pipe = || Data::pipe("pipe", Box::new(std::io::Cursor::new(text.clone())));
        let whole = read_async(pipe(), &new_table()).await.unwrap().rows;
        assert_eq!(whole, ["1|a", "2|b", "3|c"], "{end:?}");
        for data in [file, pipe()] {
            assert_eq!(drain(data, by(1, None)).await.unwrap().0, whole, "{end:?}");
        }
    }
}

#[tokio::test]
async fn a_line_end_that_comes_in_halves_counts_once() {
    let halves = std::io::Read::chain(&b"a\r\n1\r"[..], &b"\n2\r"[..]);
    let data = Data::pipe("pipe", Box::new(std::io::Read::chain(halves, &b"\nx\r\n"[..])));
    let chunk = tail(data, by(9, None)).next().await.unwrap().unwrap();
    let refusal = read_async(chunk.data, &table("a long")).await.unwrap_err();
    assert_has(&refusal.to_string(), &["line 4"]);
}

#[tokio::test]
async fn a_last_record_that_may_be_incomplete_waits_for_the_rest() {
    for (cut, rest) in [
        ("off,amount\n1,100\n2,12", "345\n"),
        ("off,amount\n1,100\n2,\"12\n", "345\"\n"),
        ("{\"off\":1,\"amount\":100}\n\n{\"off\":2,\"amount\":12", "345}"),
    ] {
        for position_column in [None, Some("off".to_owned())] {
            let options = TailOptions { position_column, ..by(9, None) };
            let mut first = tail(piped(cut), options.clone());
            let (rows, position) = next_rows(&mut first).await.unwrap().unwrap();
            assert_eq!(rows, ["1|100"]);
            let refusal = next_rows(&mut first).await.unwrap_err();
            assert_has(&refusal.to_string(), &["pipe, line", "incomplete", "finished(true)"]);

            let mut second = tail(
                piped(format!("{cut}{rest}")),
                TailOptions { resume: Some(position), ..options },
            );
            assert!(next_rows(&mut second).await.unwrap().unwrap().0[0].ends_with("345"));
            assert_eq!(second.passed_over(), 1);
        }
    }
}

#[tokio::test]
async fn a_last_record_that_has_landed_as_finished_stops_no_rerun() {
    let text = "off\n1\n2";
    let finished = with(piped(text), |options| options.finished = true);
    let (rows, positions) = drain(finished, by(9, None)).await.unwrap();
    assert_eq!(rows, ["1", "2"]);
    assert!(drain(piped(text), by(9, Some(positions[0]))).await.unwrap().0.is_empty());

    let after_two =
        TailOptions { position_column: Some("off".into()), after_value: Some(2), ..by(9, None) };
    let mut rerun = tail(piped(text), after_two.clone());
    assert!(rerun.next().await.unwrap().is_none());
    assert_eq!(rerun.passed_over(), 2);
    let cut_at_twenty = drain(piped("off\n1\n2\n2"), after_two).await.unwrap_err();
    assert_has(&cut_at_twenty.to_string(), &["line 4", "incomplete"]);
}

#[tokio::test]
async fn a_stored_position_in_undecoded_windows_1252_still_resumes() {
    let resume = Position { records: 1, offset: 0, fingerprint: 17186880907483619185 };
    let data = with(csv(*b"name\ncaf\xe9\nZo\xeb\n"), |options| {
        options.encoding = Some("windows-1252".into());
    });
    assert_eq!(drain(data, by(9, Some(resume))).await.unwrap().0, ["Zoë"]);
}

#[tokio::test]
async fn a_message_that_cannot_be_decoded_is_not_dropped() {
    for good_messages in [0, 1] {
        let mut messages = deltaic_records::Messages::new("queue");
        (0..good_messages).for_each(|offset| messages.push_json(offset, b"{\"a\":1}"));
        messages.reject(7, b"?", "it is garbled");
        let refusal = drain(messages.into(), by(9, None)).await.unwrap_err();
        assert_has(&refusal.to_string(), &["queue, offset 7", "garbled"]);
    }
}
