//! Reads seeds: from the command line, and from a text file with one on each line.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use mosey_shared::crawlable;
use url::Url;

/// Of a longer line only this much is read, which is too long for a URL anyway.
const LONGEST_LINE: usize = 20_000;

pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    // The URL parser would drop a tab, and fetch the columns run together.
    if text.contains('\t') {
        return Err("it has a tab: give one URL and nothing else".into());
    } else if text
        .split_whitespace()
        .skip(1)
        .any(|word| word.starts_with("http://") || word.starts_with("https://"))
    {
        return Err("it has more than one URL, or words before one: give one URL and nothing else".into());
    }
    match Url::parse(text) {
        Ok(url) if url.has_host() => crawlable(url).map_err(String::from),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("it does not start with http:// or https://".into())
        }
        Err(error) => Err(error.to_string()),
    }
}

pub(crate) fn url_to_look_for(text: &str) -> anyhow::Result<Url> {
    parse_url(text).map_err(|why| crate::exit::usage(format!("cannot look for {}: {why}", shown(text))))
}

/// The text of a bad URL, safe to show: no login, no control characters, and short.
pub(crate) fn shown(text: &str) -> String {
    let text = text.rsplit_once('@').map_or(text.into(), |(_, after)| format!("…@{after}"));
    let short: String = text.chars().take(100).collect();
    format!("{short:?}")
}

/// Calls `take` with each line's number and URL, until it returns false. Blank lines and `#`
/// comments are passed over. The text is UTF-8 unless a BOM says otherwise.
pub(crate) fn read(
    from: impl Read,
    mut take: impl FnMut(u64, Result<Url, String>) -> bool,
) -> io::Result<()> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(from);
    let mut lines =
        Lines { from: BufReader::with_capacity(64 << 10, decoded), line: Vec::new(), after_return: false };
    for number in 1.. {
        let Some(line) = lines.next()? else { break };
        let url = match std::str::from_utf8(line)
            .map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'))
        {
            Ok("") => continue,
            _ if line.trim_ascii_start().starts_with(b"#") => continue,
            Ok(text) if !text.contains('\0') => {
                parse_url(text).map_err(|why| format!("{}: {why}", shown(text)))
            }
            _ => Err("it is not UTF-8: save the file as UTF-8".into()),
        };
        if !take(number, url) {
            break;
        }
    }
    Ok(())
}

/// Lines that end in LF, CRLF or CR, in bounded memory.
struct Lines<R> {
    from: R,
    line: Vec<u8>,
    after_return: bool,
}

impl<R: BufRead> Lines<R> {
    fn next(&mut self) -> io::Result<Option<&[u8]>> {
        self.line.clear();
        loop {
            let buffer = self.from.fill_buf()?;
            let Some(&first) = buffer.first() else {
                return Ok(Some(&self.line[..]).filter(|line| !line.is_empty()));
            };
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                self.from.consume(1);
                continue;
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let length = end.unwrap_or(buffer.len());
            self.line.extend(&buffer[..length.min(LONGEST_LINE - self.line.len())]);
            self.after_return = buffer.get(length) == Some(&b'\r');
            self.from.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(&self.line));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(bytes: &[u8]) -> Vec<(u64, Result<String, String>)> {
        let mut lines = Vec::new();
        read(bytes, |number, url| {
            lines.push((number, url.map(String::from)));
            true
        })
        .unwrap();
        lines
    }

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        let text = "# shops\n\n  http://a.test/é#top \nHTTP://B.test";
        let expected = [(3, Ok("http://a.test/%C3%A9".to_owned())), (4, Ok("http://b.test/".to_owned()))];
        let utf16: Vec<u8> =
            format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(lines(&utf16), expected);
        for saved in
            [text.into(), format!("\u{feff}{text}\n"), text.replace('\n', "\r\n"), text.replace('\n', "\r")]
        {
            assert_eq!(lines(saved.as_bytes()), expected, "{saved:?}");
        }
    }

    #[test]
    fn a_bad_line_is_named_without_its_password_and_the_rest_goes_on() {
        let long = format!("http://a.test/{}", "x".repeat(100_000));
        let bad: [&[u8]; 7] = [
            b"a.test/page",
            b"localhost:8000",
            b"http://me:hunter2@a.test/",
            b"http://a.test/caf\xe9",
            b"http://a.test/\t12",
            b"http://a.test/ http://b.test/",
            long.as_bytes(),
        ];
        for line in bad {
            let read = lines(&[line, b"\nhttp://a.test/\n"].concat());
            assert!(
                matches!(&read[0], (1, Err(why)) if !why.contains("hunter2") && why.len() < 250),
                "{read:?}"
            );
            assert_eq!(read[1..], [(2, Ok("http://a.test/".into()))]);
        }
    }
}
