//! Exports, as pyarrow and py-wacz read them.

use crate::support::prelude::*;
use crate::support::process::{self, Output};

fn run(lab: &Lab, tool: &str, args: &[&str]) -> Output {
    process::run(lab.command(process::tool("readers", tool).to_str().unwrap(), args)).exits(0)
}

#[test]
fn pyarrow_reads_every_type_back() {
    let items = json!([
        { "whole": i64::MAX, "fraction": 1, "flag": true, "text": "é", "list": [1, null], "mixed": 1, "price": "3" },
        { "fraction": 0.5, "list": [], "mixed": { "a": "b" } },
        { "whole": -1, "mixed": "c" },
    ]);
    let origin = Origin::start(&[A], move |hit| {
        hit.is_page().then(|| Reply::of("application/json", items.to_string()))
    });
    let lab = Lab::quick(json!({}));
    let fields = "whole fraction flag text list mixed none"
        .split(' ')
        .map(|name| format!("--field={name}=json:{name}"));
    let fields: Vec<_> = fields.chain(["--field=price=json:price | number".into()]).collect();
    lab.job(
        &origin.urls(A, 1),
        &[vec!["--each", "json:", "-o", "x.parquet"], fields.iter().map(String::as_str).collect()].concat(),
    );
    let script = "import json, pyarrow.parquet\n\
                  table = pyarrow.parquet.read_table('x.parquet')\n\
                  columns = {name: [str(table[name].type), table[name].to_pylist()] for name in table.column_names}\n\
                  print(json.dumps(columns, default=str))";
    let table: Value = serde_json::from_str(&run(&lab, "python", &["-c", script]).text()).unwrap();
    for (name, expected) in [
        ("whole", json!(["int64", [i64::MAX, null, -1]])),
        ("fraction", json!(["double", [1.0, 0.5, null]])),
        ("flag", json!(["bool", [true, null, null]])),
        ("text", json!(["string", ["é", null, null]])),
        ("list", json!(["list<element: int64>", [[1, null], [], null]])),
        ("mixed", json!(["string", ["1", r#"{"a":"b"}"#, "c"]])),
        ("none", json!(["string", [null, null, null]])),
        ("price", json!(["double", [3.0, null, null]])),
        ("status", json!(["int64", [200, 200, 200]])),
    ] {
        assert_eq!(table[name], expected, "{name}");
    }
    assert_eq!(table["fetched_at"][0], "timestamp[us, tz=UTC]");

    lab.ok(&["export", "--status", "404", "-o", "x.parquet"]);
    assert!(run(&lab, "python", &["-c", script]).text().contains(r#""status": ["int64", []]"#));
}

#[test]
fn py_wacz_validates_an_archive_and_finds_the_pages_in_a_warc_file() {
    let origin = Origin::start(&[A], |hit| match hit.path.as_str() {
        "/logo.png" => Some(Reply::of("image/png", "logo")),
        _ => hit.is_page().then(|| Reply::html("<title>Teas</title><img src=/logo.png><a href=/more>")),
    });
    let lab = Lab::quick(json!({}));
    lab.job(&[origin.url(A, "/")], &["--assets", "-o", "site.wacz"]);
    assert!(run(&lab, "wacz", &["validate", "-f", "site.wacz"]).text().contains("the passed WACZ is valid"));
    lab.ok(&["export", "-o", "site.warc.gz"]);
    let created =
        run(&lab, "wacz", &["create", "site.warc.gz", "--detect-pages", "-o", "theirs.wacz"]).text();
    assert!(created.contains("Num Pages Detected: 1"), "{created}");
}
