use std::io::Write;

use super::*;

/// Each row as `LINE URL META`, or `LINE! FAULT`.
fn rows_with(bytes: &[u8], hints: Hints<'_>) -> Result<Vec<String>, String> {
    let mut rows = Vec::new();
    let take = |number, row: Result<ListRow, String>| {
        rows.push(match row {
            Ok(ListRow { url, meta: Some(meta) }) => {
                format!("{number} {url} {}", serde_json::to_string(&meta).unwrap())
            }
            Ok(ListRow { url, .. }) => format!("{number} {url}"),
            Err(why) => format!("{number}! {why}"),
        });
        true
    };
    read(bytes, hints, take).map_err(|error| error.to_string())?;
    Ok(rows)
}

fn rows(text: impl AsRef<[u8]>) -> Vec<String> {
    rows_with(text.as_ref(), Hints::default()).unwrap()
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let text = "# shops\n\n  http://a.test/é#top \nHTTP://B.test";
    let expected = ["3 http://a.test/%C3%A9", "4 http://b.test/"];
    let utf16: Vec<u8> = format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&utf16).unwrap();
    assert_eq!(rows(packed.finish().unwrap()), expected);
    for saved in
        [text.into(), format!("\u{feff}{text}\n"), text.replace('\n', "\r\n"), text.replace('\n', "\r")]
    {
        assert_eq!(rows(&saved), expected, "{saved:?}");
    }
}

#[test]
fn a_bare_host_is_completed_and_other_words_are_not() {
    let read = rows("example.com/page\nlocalhost:8000\n127.0.0.1:81/x\n12.50\nme@example.com\nnotes.txt");
    assert_eq!(
        read[..3],
        ["1 https://example.com/page", "2 http://localhost:8000/", "3 http://127.0.0.1:81/x"]
    );
    assert!(read.len() == 6 && read[3..].iter().all(|row| row.contains("! ")), "{read:?}");
}

#[test]
fn a_field_that_is_nested_too_deep_makes_a_bad_line() {
    let row = |depth| format!(r#"{{"url":"http://a.test/","m":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let read = rows([32, 33, 126].map(row).join("\n"));
    assert!(read[0].starts_with("1 http://a.test/ "), "{read:?}");
    assert_eq!(read[1..], [2, 3].map(|line| format!("{line}! a field is nested more than 32 deep")));
}

#[test]
fn a_bad_line_is_named_without_its_password_and_the_rest_goes_on() {
    let long = format!("http://a.test/{}", "x".repeat(100_000));
    let bad: [&[u8]; 5] = [
        b"no such thing",
        b"http://me:hunter2@a.test/",
        b"http://a.test/caf\xe9",
        b"http://a.test/ http://b.test/",
        long.as_bytes(),
    ];
    for line in bad {
        let read = rows([line, b"\nhttp://a.test/\n"].concat());
        assert!(
            read[0].starts_with("1! ") && !read[0].contains("hunter2") && read[0].len() < 250,
            "{read:?}"
        );
        assert_eq!(read[1..], ["2 http://a.test/"]);
    }
}

#[test]
fn a_table_is_found_under_its_title_and_its_other_columns_are_kept() {
    let read = rows(
        "Product URLs 2025;;\n;;\n#;Link;Price\n#1;htp:/typo;1\n#2;http://a.test/?x=1,2;1,50\n# gone\n#3;;2",
    );
    assert!(read[0].starts_with("4! "), "{read:?}");
    assert_eq!(
        read[1..],
        [r##"5 http://a.test/?x=1,2 {"#":"#2","Price":"1,50"}"##, "7! it has no URL in column 2"]
    );
    assert_eq!(rows("product.link,item.id\nhttp://a.test/,1"), [r#"2 http://a.test/ {"item.id":"1"}"#]);
    assert_eq!(rows("http://a.test/\t12"), [r#"1 http://a.test/ {"column 2":"12"}"#]);
    assert_eq!(
        rows("url\nhttp://a.test/1,2\n\"http://a.test/3,4\""),
        ["2 http://a.test/1,2", "3 http://a.test/3,4"]
    );
}

#[test]
fn an_unclosed_quote_or_a_cell_too_many_costs_only_its_own_row() {
    let read = rows(
        "url,size\nhttp://a.test/,\"5\nhttp://b.test/,\"6\"\nhttp://c.test/1,2,7\nhttp://d.test/,\"8\nhttp://e.test/,9",
    );
    let starts: Vec<_> = read.iter().map(|row| &row[..2]).collect();
    assert_eq!(starts, ["2!", "3 ", "4!", "5!", "6 "]);
}

#[test]
fn an_ambiguous_file_is_refused_with_the_way_out() {
    let with = |text: &str, file_name, column| rows_with(text.as_bytes(), Hints { file_name, column });
    let two = "page,image\nhttp://a.test/,http://b.test/";
    assert_eq!(
        with(two, "", None).unwrap_err(),
        r#"the columns "page", "image" all have URLs: choose one with --column"#
    );
    assert_eq!(with(two, "", Some("Image")).unwrap(), [r#"2 http://b.test/ {"page":"http://a.test/"}"#]);
    assert!(with(two, "", Some("3")).unwrap_err().contains("no column"));
    let comma = "http://a.test/1,2";
    assert!(with(comma, "stdin", None).unwrap_err().contains("line 1"));
    assert_eq!(with(comma, "a.txt", None).unwrap(), ["1 http://a.test/1,2"]);
    assert_eq!(with(comma, "a.CSV", None).unwrap(), [r#"1 http://a.test/1 {"column 2":"2"}"#]);
    assert!(with("PK\x03\x04", "", None).unwrap_err().contains("CSV"));
    assert!(with("[\n{}\n]", "", None).unwrap_err().contains("JSON Lines"));
}

#[test]
fn json_lines_keep_their_types() {
    let read = rows(
        "{\"n\":1,\"URL\":\"http://a.test/\",\"a\":[2]}\n{\"link\":\"http://b.test/\"}\n{\"url\":3}\n{\"url\"",
    );
    assert_eq!(read[..2], [r#"1 http://a.test/ {"n":1,"a":[2]}"#, "2 http://b.test/"]);
    assert!(read[2].starts_with("3! ") && read[3].starts_with("4! "), "{read:?}");
}

#[test]
fn any_table_that_a_csv_writer_makes_is_read_back() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let width = random.usize(2..5);
        let delimiter = random.choice(*b",;\t").unwrap();
        let column = random.usize(..width);
        let mut expected = Vec::new();
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer
            .write_record((0..width).map(|at| if at == column { "Link".into() } else { format!("c{at}") }))
            .unwrap();
        for number in 0..random.usize(1..150) {
            let mut noise = || {
                (0..random.usize(..6))
                    .map(|_| random.choice(["é", " ", ",", ";", "\"", "\n", "1"]).unwrap())
                    .collect::<String>()
            };
            let mut cells: Vec<_> = (0..width).map(|_| format!("x{}x", noise())).collect();
            cells[column] = format!("http://a.test/{number}{}", random.choice(["", ",1", ";s=1"]).unwrap());
            writer.write_record(&cells).unwrap();
            let others = cells.iter().enumerate().filter(|(at, _)| *at != column);
            let meta: Meta = others.map(|(at, cell)| (format!("c{at}"), cell.as_str().into())).collect();
            expected.push(format!("{} {}", cells[column], serde_json::to_string(&meta).unwrap()));
        }
        let read = rows(writer.into_inner().unwrap());
        assert_eq!(
            read.iter().map(|row| row.split_once(' ').unwrap().1).collect::<Vec<_>>(),
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn any_bytes_give_rows_in_order_or_a_message() {
    let pieces: [&[u8]; 12] =
        [b"http://a.test/", b"url", b",", b";", b"\t", b"\"", b"\n", b"\r", b"#", b"\xff", b"{", b" "];
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let bytes: Vec<u8> =
            (0..random.usize(..40)).flat_map(|_| random.choice(pieces).unwrap()).copied().collect();
        let read = rows_with(&bytes, Hints::default()).unwrap_or_default();
        let numbers = read.iter().map(|row| row.split([' ', '!']).next().unwrap().parse::<u64>().unwrap());
        assert!(numbers.is_sorted_by(|a, b| a < b), "seed {seed}: {read:?}");
    }
}

#[test]
fn a_sheet_may_name_its_delimiter_and_have_pasted_spaces() {
    let read = rows("sep=~\nurl~note\n\u{a0}\u{200b}http://a.test/a,b\u{200e}\u{a0}~x;y");
    assert_eq!(read, [r#"3 http://a.test/a,b {"note":"x;y"}"#]);
    assert_eq!(rows("\"sep=,\"\nhttp://a.test/a,12"), [r#"2 http://a.test/a {"column 2":"12"}"#]);
    assert_eq!(rows("\u{202a}http://a.test/\u{202c}\u{3000}"), ["1 http://a.test/"]);
}

#[test]
fn a_sheet_in_a_windows_code_page_is_refused_and_nothing_is_garbled() {
    for sheet in [&b"url;name\nhttp://a.test/;Caf\xe9"[..], b"url;Gr\xf6\xdfe\nhttp://a.test/;1"] {
        assert!(rows_with(sheet, Hints::default()).unwrap_err().contains("not UTF-8"));
    }
    let late = [format!("url;name\n{}", "http://a.test/;x\n".repeat(200)).as_bytes(), b"http://a.test/;\xe9"]
        .concat();
    assert!(rows(late)[200].starts_with("202! it is not UTF-8"));
    assert!(rows(b"{\"url\":\"http://a.test/\",\"name\":\"\xe9\"}")[0].starts_with("1! it is not UTF-8"));
}

#[test]
fn a_row_that_starts_like_a_comment_is_read_or_reported() {
    let read = rows(
        "rank,url\n#N/A,http://a.test/1\n#DIV/0!,http://a.test/2\n#sale,http://a.test/3\n# 4,http://a.test/4\n5,http://a.test/5",
    );
    assert_eq!(
        read[..2],
        [r##"2 http://a.test/1 {"rank":"#N/A"}"##, r##"3 http://a.test/2 {"rank":"#DIV/0!"}"##]
    );
    assert!(read.len() == 4 && read[2].starts_with("4! its `#`") && read[3].starts_with("6 "), "{read:?}");
}

#[test]
fn a_comment_may_follow_a_url() {
    let hosts = rows("a.com # shop\nb.com # company website, new\nc.com # blog");
    assert_eq!(hosts, ["1 https://a.com/", "2 https://b.com/", "3 https://c.com/"]);
    assert_eq!(
        rows("http://a.test/1 # home, about\nhttp://a.test/2"),
        ["1 http://a.test/1", "2 http://a.test/2"]
    );
}
