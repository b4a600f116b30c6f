//! Which line is the header: the clean file's table, or an error with the option that works.

use deltaic_records::{Data, Format};

use crate::common::*;

fn skipping(text: &str, lines: usize) -> Read {
    infer(with(piped(text), |options| options.skip_lines = Some(lines)))
}

#[test]
fn a_first_line_that_names_the_columns_is_the_header() {
    for (text, schema, rows) in [
        ("name,age\nAnn,NA,\nBob,42,\nCy,7,\n", "name string, age long", 3),
        ("name,age\nAnn,old,,\nBob,42,,\n", "name string, age string", 2),
        (",a,b\n0,x,1\n1,y,2", "_c0 long, a string, b long", 2),
        (",city\nAnn,Oslo\nBob,Rome\n", "_c0 string, city string", 2),
        ("a,,b\nx,y,z\nx,1,z", "a string, _c1 string, b string", 2),
        ("id,,,\nAnn,NA,x,y\nBob,42,v,w\n", "id string, _c1 long, _c2 string, _c3 string", 2),
        ("id,,,\nAnn,x,x,x\nBob,42,v,w\n", "id string, _c1 string, _c2 string, _c3 string", 2),
        ("country,2020,2021\nNO,5,6\nSE,7,8\n", "country string, `2020` long, `2021` long", 2),
        ("region,1/22/20\nNO,5\n", "region string, `1/22/20` long", 1),
        ("hour,0,1\n5,6,7\n", "hour long, `0` long, `1` long", 1),
        ("Order Date\n2024-01-31\n", "`Order Date` date", 1),
        ("note\na;b\nc;d\ne", "note string", 3),
        ("a,,\r\r\nx,NA,y\r\r\nv,w,z\r\r\n", "a string, _c1 string, _c2 string", 2),
        ("[name],[age]\nAnn,4\n", "`[name]` string, `[age]` long", 1),
    ] {
        let read = infer(piped(text));
        assert_eq!((&*read.schema, read.rows.len()), (schema, rows), "{text}");
    }
    assert_has(&error(csv("name\nSmith, J\nDoe, J"), &new_table()), &["line 2", "2 fields"]);
}

#[test]
fn a_title_is_passed_over() {
    let tables = ["name,age,city\nAnn,4,Oslo\nBob,NA,Rome\n", "id,,day\n1,x,2024-01-31\n"];
    let titles = [
        "Staff\n",
        "Staff,,\n",
        "Staff, by age\n",
        "Exported by:,Ann\nRows:,2\n",
        "A,B\n\n",
        "# a\n# b\n",
    ];
    for table in tables {
        for title in titles {
            assert_eq!(
                infer(piped(format!("{title}{table}"))),
                infer(piped(table)),
                "{title}{table}"
            );
        }
    }
    for table in ["name;city\nAnn;Oslo\n", "country,2020,2021\nNO,5,6\n"] {
        assert_eq!(infer(piped(format!("Staff\n\n{table}"))), infer(piped(table)), "{table}");
    }
}

#[test]
fn where_two_lines_may_be_the_header_the_error_offers_both() {
    for (text, first, second) in [
        ("Staff,,\nname,city,role\nAnn,Oslo,dev\n", "Staff string, _c1", "name string, city"),
        ("id,,,note\nAnn,none yet,a,b\nBob,42,c,d\n", "id string, _c1", "Ann string"),
        ("Buyer,,Order\nid,name,count\n1,Ann,2\n", "Buyer string", "id long, name"),
        ("Sales, May\nname,qty\na,1\nb,2\n", "Sales string, May", "name string, qty long"),
        ("Exported,2024-01-31\nname,qty\na,1\n", "Exported string", "name string, qty long"),
        ("tags\na;b\nc;d\n", "tags string", "a string, b"),
    ] {
        let parts = ["pipe", "line 1", "line 2", "skip_lines(0)", "skip_lines(1)"];
        assert_has(&error(piped(text), &new_table()), &parts);
        assert!(skipping(text, 0).schema.starts_with(first), "{text}");
        assert!(skipping(text, 1).schema.starts_with(second), "{text}");
    }
}

#[test]
fn a_record_is_not_taken_for_the_header() {
    for text in [
        "6/12/15,Rent,\"1,000.00\"\n6/13/15,Food,12.50\n",
        "6/12/15,Rent,\"1,000.00\"\n",
        "1,2,3\n4,5,6\n",
        "1,1,x\n2,2,y\n",
        "Ann,2020\nBob,17\n",
        "Ann\ttrue\nBob\tfalse\n",
        "Ann,Oslo\nBob,Oslo\nCy,Oslo\n",
        "2024-01-31 10:00:00 INFO started\n2024-01-31 10:00:01 WARN slow\n",
        "2024-01-31 10:00:00,123 INFO started\n2024-01-31 10:00:01,456 WARN slow\n",
        "[2024-01-31 10:00:00] started\n[2024-01-31 10:00:01] slow\n",
        "::1 - - [10/Oct/2000:13:55:36 -0700] \"GET / HTTP/1.0\" 200\n::1 - - [10/Oct/2000:13:55:37 -0700] \"GET /a HTTP/1.0\" 404\n",
        "server started\nlistening on port 80\n",
    ] {
        let parts = ["line 1", "header(..)", "format(Format::Lines)", "skip_lines(0)"];
        assert_has(&error(piped(text), &new_table()), &parts);
        let as_lines = infer(Data::bytes(text.into(), Format::Lines));
        assert_eq!(as_lines.schema, "line string");
        assert_eq!(as_lines.rows, text.lines().collect::<Vec<_>>());
    }
    assert_eq!(skipping("1,2\n4,5\n", 0).rows, ["4|5"]);
    let headerless = with(csv("junk\n1,x\n2,y"), |options| {
        (options.skip_lines, options.header) = (Some(1), Some(vec!["a".into(), "b".into()]));
    });
    assert_eq!(infer(headerless).rows, ["1|x", "2|y"]);
}

#[test]
fn the_columns_of_the_table_settle_a_doubt_in_any_file() {
    let target = table("`1` long, `2` long");
    assert_eq!(read(csv("1,2\n4,5\n"), &target).unwrap().rows, ["4|5"]);
    let late = csv(format!("pad,n\n{}", many("_,1"))).chain(csv("x,2\ny,3\n"));
    assert_has(&error(late, &new_table()), &["looks like a record"]);
}
