//! `--header` and `--cookies`. No message quotes what they are given.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Result;
use encoding_rs_io::DecodeReaderBytes;
use mosey_model::Time;
use mosey_model::cookies::{self, LARGEST_FILE, SavedCookie};
use mosey_model::headers::Header;

use crate::exit::usage;

pub(crate) fn headers(given: &[String]) -> Result<Vec<Header>> {
    let mut headers = Vec::new();
    for text in given {
        let Some(file) = text.strip_prefix('@') else {
            headers.push(Header::parse(text).map_err(|why| usage(format!("--header: {why}")))?);
            continue;
        };
        let text = read(Path::new(file))?;
        let before = headers.len();
        for (at, line) in
            text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#'))
        {
            headers
                .push(Header::parse(line).map_err(|why| usage(format!("{file}, line {}: {why}", at + 1)))?);
        }
        if headers.len() == before {
            return Err(usage(format!("{file} has no header")));
        }
    }
    Ok(with_one_cookie_header(headers))
}

/// Of any other header the last counts, but each cookie is needed.
fn with_one_cookie_header(headers: Vec<Header>) -> Vec<Header> {
    let (cookies, mut others): (Vec<_>, Vec<_>) =
        headers.into_iter().partition(|header| header.name == "cookie");
    let values = Vec::from_iter(cookies.into_iter().filter_map(|header| header.value));
    others.extend(
        (!values.is_empty()).then(|| Header { name: "cookie".into(), value: Some(values.join("; ")) }),
    );
    others
}

pub(crate) fn cookies(file: Option<&Path>) -> Result<Option<Vec<SavedCookie>>> {
    let parse = |file: &Path| {
        if !file.exists() && file.to_string_lossy().contains('=') {
            return Err(usage("--cookies takes a file: give a cookie itself as -H 'Cookie: NAME=VALUE'"));
        }
        let now = Time::of(jiff::Timestamp::now());
        cookies::parse(&read(file)?, now)
            .map_err(|why| usage(format!("cannot use the cookies in {}: {why}", file.display())))
    };
    file.map(parse).transpose()
}

fn read(path: &Path) -> Result<String> {
    let read = File::open(path)
        .and_then(|file| io::read_to_string(DecodeReaderBytes::new(file).take(LARGEST_FILE as u64 + 4)));
    let text = read.map_err(|error| usage(format!("cannot read {}: {error}", path.display())))?;
    if text.len() > LARGEST_FILE {
        return Err(usage(format!(
            "{} is larger than 1 MiB: keep only what is for this site",
            path.display()
        )));
    }
    Ok(text.trim_start_matches('\u{feff}').into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cookie_header_is_sent() {
        let joined = headers(&["Cookie: a=1".into(), "cookie: b=2".into()]).unwrap();
        assert_eq!(joined, [Header::new("cookie", "a=1; b=2").unwrap()]);
    }

    #[test]
    fn a_cookie_in_place_of_a_file_is_not_shown() {
        let message = cookies(Some(Path::new("sid=hunter2"))).unwrap_err().to_string();
        assert!(message.contains("takes a file") && !message.contains("hunter2"), "{message}");
    }
}
