//! Delimited text. Whatever is accepted has the fields that the `csv` crate finds.

use arrow::array::AsArray;
use deltaic_records::{Data, Format, Options, Target};

use crate::common::{check_records, read, run};

/// Panics if the property does not hold for this input.
pub fn check(text: &[u8]) {
    run(async |ctx| check_records(text, Format::Csv, &ctx).await);

    // The crate reads lines of spaces and other encodings in its own way.
    if !text.iter().all(|byte| byte.is_ascii_graphic() || b"\r\n".contains(byte))
        || text.starts_with(b"sep=")
    {
        return;
    }
    let options = Options {
        delimiter: Some(','),
        header: Some(vec!["a".into(), "b".into()]),
        // No text has this, and it keeps a bare NULL from meaning null.
        nulls: vec![" ".into()],
        ..Options::default()
    };
    let data = Data::bytes(text.to_vec().into(), Format::Csv).with_options(options);
    let target =
        Target::new(Some(&deltaic_expr::parse_schema("a STRING, b STRING").unwrap()), false);
    let Some((_, batch, _)) = run(async |ctx| read(data, &target, &ctx).await) else { return };
    let field = |column: usize, row| batch.column(column).as_string::<i32>().value(row).to_owned();
    let ours = (0..batch.num_rows()).map(|row| [field(0, row), field(1, row)]);
    let mut reader =
        ::csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text);
    let theirs = reader
        .records()
        .map(Result::unwrap)
        .map(|record| [0, 1].map(|at| record.get(at).unwrap_or("").to_owned()));
    let filled = |fields: &[String; 2]| fields.iter().any(|field| !field.is_empty());
    assert_eq!(ours.filter(filled).collect::<Vec<_>>(), theirs.filter(filled).collect::<Vec<_>>());
}
