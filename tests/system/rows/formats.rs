//! Gzipped tables, files and archives.

use std::fs;

use flate2::read::GzDecoder;

use crate::support::archive::{self, field};
use crate::support::prelude::*;
use crate::support::process;

#[test]
fn a_table_is_gzipped_if_its_name_says_so() {
    let (origin, lab) = (Origin::plain(&[A]), Lab::quick(json!({})));
    lab.job(&origin.urls(A, 3), &[]);
    for format in ["csv", "jsonl"] {
        let name = format!("x.{format}.gz");
        lab.ok(&["export", "-o", &name]);
        let unpacked =
            std::io::read_to_string(GzDecoder::new(fs::File::open(lab.path(&name)).unwrap())).unwrap();
        assert_eq!(unpacked.trim(), lab.ok(&["export", "--format", format]));
    }
}

#[test]
fn a_folder_of_files_keeps_each_urls_name_and_follows_its_site() {
    let origin = Origin::start(&[A], |hit| match (hit.path.as_str(), hit.nth) {
        ("/", 1) => Some(Reply::links(["a", "a.html", "b"])),
        ("/", _) => Some(Reply::links(["a.html", "b"])),
        (path, nth) => hit.is_page().then(|| Reply::html(format!("{path} {nth}")).gzipped()),
    });
    let lab = Lab::quick(json!({ "budget": { "concurrency": 1 } }));
    let crawl = || {
        lab.run(&[
            "crawl",
            &origin.url(A, "/"),
            "--max-age",
            "0s",
            "--format",
            "files",
            "-o",
            "site",
            "--sync",
        ])
        .exits(0)
    };
    let folder = lab.path(&format!("site/{A}_{}", origin.port));
    let name_of = |content: &str| {
        let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        files.into_iter().find(|file| fs::read_to_string(file).unwrap() == content)
    };
    crawl().says("Wrote 4 files");
    let second_name = name_of("/a.html 1").unwrap();
    fs::write(folder.join("notes.txt"), "mine").unwrap();
    crawl().says("Removed 1 file");
    assert_eq!((name_of("/a 1"), name_of("/a.html 2")), (None, Some(second_name)));
    assert!(name_of("mine").is_some());
}

#[test]
fn an_archive_has_each_request_as_it_was_sent_but_for_its_credentials() {
    let origin = Origin::start(&[A, B], |hit| match hit.path.as_str() {
        "/robots.txt" => Some(Reply::text("User-agent: *\nDisallow: /private")),
        "/?a=1" => Some(Reply::html(format!("<img src=logo.png><img src={}>", hit.url_on(B, "/badge.png")))),
        _ => None,
    });
    let (lab, seed) = (Lab::quick(json!({})), origin.url(A, "/?a=1"));
    // The second job has robots.txt and all of its pages from the cache.
    for kind_of_robots in ["response", "resource"] {
        let job =
            lab.ok(&["crawl", &seed, "--assets", "-H", "X-Own: hunter2", "-H", "DNT: 1", "-o", "all.warc"]);
        archive::assert_files_are_valid(&[lab.path("all.warc")]);
        let text = fs::read_to_string(lab.path("all.warc")).unwrap();
        let records: Vec<_> = text.split("WARC/1.1\r\n").skip(1).collect();
        let find = |kind, url: &str| {
            let is_it = |record: &&&str| {
                field(record, "WARC-Type") == Some(kind) && field(record, "WARC-Target-URI") == Some(url)
            };
            *records.iter().find(is_it).unwrap_or_else(|| panic!("no {kind} of {url} in {text}"))
        };
        assert!(
            records[0].contains(&format!("operator: {CONTACT}\r\n"))
                && records[0].contains(&format!("seed: {seed}\r\n"))
        );
        assert!(
            find(kind_of_robots, &origin.url(A, "/robots.txt")).contains("Disallow: /private")
                && !text.contains("hunter2")
        );
        for hit in origin.pages() {
            let url = origin.url(&hit.host, &hit.path);
            let request = find("request", &url);
            assert_eq!(field(request, "WARC-Concurrent-To"), field(find("response", &url), "WARC-Record-ID"));
            let mut lines = request.split("\r\n\r\n").nth(1).unwrap().lines();
            assert_eq!(lines.next().unwrap(), format!("GET {} HTTP/1.1", hit.path));
            let mut sent = (*hit.headers).clone();
            sent.remove("x-own");
            assert_eq!(
                sent,
                lines
                    .map(|line| line.split_once(": ").unwrap())
                    .map(|(name, value)| (name.into(), value.into()))
                    .collect()
            );
        }
        assert_eq!(origin.at("/logo.png")[0].headers["referer"], seed);
        assert!(!origin.at("/badge.png")[0].headers.contains_key("referer"));
        lab.ok(&["delete", &job]);
        assert!(!lab.store().join("robots").join(job).exists());
    }
}

#[test]
fn an_archives_index_has_the_keys_that_pywb_computes() {
    let (origin, lab) =
        (Origin::plain(&[A]), Lab::quick(json!({ "network": { "hosts": { "www2.shop.test": A } } })));
    let session = format!("/x?sid={}&a=1", "0123456789abcdef".repeat(2));
    let paths = [
        "/",
        "/A/b/",
        "/a//b",
        "/caf%C3%A9%20x",
        "/%7Ea%2Fb%2520",
        "/x?b=2&a=1&a",
        "/x?a-b=1&a=2",
        "/x?",
        "/x?q=a+b%26c",
        &session,
    ];
    let urls: Vec<_> =
        paths.iter().flat_map(|path| [A, "www2.shop.test"].map(|host| origin.url(host, path))).collect();
    lab.job(&urls, &["--depth", "0", "-o", "x.wacz"]);
    let script = "import json, zipfile\n\
                  from pywb.utils.canonicalize import canonicalize\n\
                  lines = zipfile.ZipFile('x.wacz').read('indexes/index.cdx').decode().splitlines()\n\
                  keys = [(line.split()[0], canonicalize(json.loads(line.split(' ', 2)[2])['url'])) for line in lines]\n\
                  print(len(lines), lines == sorted(lines), [pair for pair in keys if pair[0] != pair[1]])";
    let python = process::tool("archives", "python");
    assert_eq!(
        process::run(lab.command(python.to_str().unwrap(), &["-c", script])).exits(0).text(),
        "20 True []"
    );
}
