//! Reads records back.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek};
use std::ops::Range;

use flate2::bufread::{GzDecoder, MultiGzDecoder};

use super::fields::{CONVERTED_TO, REQUEST, REQUEST_BODY, Request};

/// A WARC or HTTP head, as this module writes them.
pub struct Head {
    pub first_line: String,
    pub fields: Vec<(String, Vec<u8>)>,
    /// Of a stored page's HTTP head, what it answers.
    pub request: Request,
}

/// One of the records that lie in a row.
pub struct Member {
    /// Of its gzip member.
    pub place: Range<u64>,
    pub head: Head,
    /// If its block is an HTTP reply.
    pub http: Option<Head>,
}

/// The next, if there is one.
pub fn next_member(members: &mut (impl BufRead + Seek)) -> io::Result<Option<Member>> {
    if members.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let start = members.stream_position()?;
    let mut record = BufReader::new(GzDecoder::new(&mut *members));
    let head = Head::read(&mut record)?;
    let http = (head.field("WARC-Type") == "response").then(|| Head::read(&mut record)).transpose()?;
    io::copy(&mut record, &mut io::sink())?;
    Ok(Some(Member { place: start..members.stream_position()?, head, http }))
}

/// A stored page's HTTP head, and its body with any Content-Encoding still on it. Of a `response` with
/// a `conversion`, these are the reply's status and headers, and the conversion's type and body.
pub fn page(members: impl Read) -> io::Result<(Head, io::Take<impl BufRead>)> {
    let mut records = BufReader::new(MultiGzDecoder::new(BufReader::new(members)));
    let first = Head::read(&mut records)?;
    let mut block = records.take(first.length()?);
    let mut head = Head { request: first.stored_request(), ..Head::read(&mut block)? };
    if first.field(CONVERTED_TO).is_empty() {
        return Ok((head, block));
    }
    io::copy(&mut block, &mut io::sink())?;
    let mut records = block.into_inner();
    // The two line ends that close a record.
    records.read_exact(&mut [0; 4])?;
    let conversion = Head::read(&mut records)?;
    let describes_body = |name: &str| {
        ["content-encoding", "content-length", "content-type"].iter().any(|of| name.eq_ignore_ascii_case(of))
    };
    head.fields.retain(|(name, _)| !describes_body(name));
    head.fields.push(("content-type".into(), conversion.field("Content-Type").into()));
    Ok((head, records.take(conversion.length()?)))
}

/// A stored page's body, with its Content-Encoding removed.
pub fn decoded_body<'a>(members: impl Read + 'a) -> io::Result<impl Read + 'a> {
    decoded_page(members).map(|(_, body)| body)
}

pub(crate) fn decoded_page<'a>(members: impl Read + 'a) -> io::Result<(Head, impl Read + 'a)> {
    let (head, body) = page(members)?;
    let body = mosey_content::coding::decode(&head.field("Content-Encoding"), body, u64::MAX)?;
    Ok((head, body))
}

impl Head {
    /// Of a WARC record's block.
    fn length(&self) -> io::Result<u64> {
        self.field("Content-Length").parse().map_err(io::Error::other)
    }

    /// Up to its blank line.
    fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = from.split(b'\n');
        let mut next = || lines.next().unwrap_or_else(|| Err(ErrorKind::UnexpectedEof.into()));
        let mut head = Self {
            first_line: String::from_utf8_lossy(next()?.trim_ascii()).into(),
            fields: Vec::new(),
            request: Request::default(),
        };
        loop {
            let line = next()?;
            let Some(colon) = line.iter().position(|byte| *byte == b':') else { return Ok(head) };
            head.fields.push((
                String::from_utf8_lossy(&line[..colon]).into(),
                line[colon + 1..].trim_ascii().into(),
            ));
        }
    }

    /// Of a `response`'s WARC head.
    pub fn stored_request(&self) -> Request {
        Request {
            head: serde_json::from_str(&self.field(REQUEST)).unwrap_or_default(),
            body: data_encoding::BASE64.decode(self.field(REQUEST_BODY).as_bytes()).unwrap_or_default(),
        }
    }

    /// Its values, joined.
    pub fn field(&self, wanted: &str) -> String {
        let named = self.fields.iter().filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
        named.map(|(_, value)| String::from_utf8_lossy(value)).collect::<Vec<_>>().join(",")
    }
}

/// Where the last member starts if it was cut short, or 0 for an empty file. Damage of any other
/// kind is left alone: whole records may follow it.
pub(crate) fn torn_at(file: &File) -> io::Result<Option<u64>> {
    let mut reader = BufReader::new(file);
    let length = file.metadata()?.len();
    loop {
        let start = reader.stream_position()?;
        if start == length && length > 0 {
            return Ok(None);
        }
        match io::copy(&mut GzDecoder::new(&mut reader), &mut io::sink()) {
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(Some(start)),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::InvalidData) => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        }
    }
}
