//! WARC 1.1 records, each a gzip member of its own so that it can be read by its offset.
//!
//! Only what a server sent is a `response`. A page is stored in one of three ways:
//!
//! - as its `response`;
//! - as its `response`, followed by a `conversion` that holds what a browser made of it;
//! - where the reply must not be kept, as a `conversion` alone that holds the changed HTTP message.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};

use flate2::Compression;
use flate2::bufread::{GzDecoder, MultiGzDecoder};
use flate2::write::GzEncoder;
use jiff::Timestamp;
use sha1::{Digest, Sha1};
use uuid::Uuid;

use crate::spool::{Spool, spool};

/// Higher levels cost several times the CPU for a tenth less disk.
const LEVEL: Compression = Compression::new(2);
const PACKED_AT_ONCE: usize = 1 << 20;
const HTTP_RESPONSE: &str = "application/http;msgtype=response";
/// Names the `conversion` that follows a `response`, so that a reader knows before it has read the body.
/// Other programs ignore a field that they do not know.
const CONVERTED_TO: &str = "Mosey-Converted-To";

/// One HTTP exchange. Each head ends with its blank line.
pub struct Exchange<'a> {
    pub url: &'a str,
    pub date: Timestamp,
    pub address: Option<std::net::IpAddr>,
    pub response_head: &'a [u8],
}

/// What a browser made of a reply.
pub struct Conversion<'a> {
    pub content_type: &'a str,
    pub body: &'a mut Spool,
}

type HeadField = (&'static str, String);

/// A record's fields, other than its length.
struct Envelope {
    kind: &'static str,
    id: String,
    date: Timestamp,
    fields: Vec<HeadField>,
}

impl Envelope {
    fn new(kind: &'static str, date: Timestamp, fields: Vec<HeadField>) -> Self {
        Self { kind, id: format!("<urn:uuid:{}>", Uuid::new_v4()), date, fields }
    }
}

impl Exchange<'_> {
    /// The `response` record, with `body` as it was sent.
    pub fn response_member(&self, body: &mut Spool) -> io::Result<Spool> {
        append(spool(), self.response(), self.response_head, body)
    }

    /// The `response` record, and then its `conversion`.
    pub fn converted_members(&self, body: &mut Spool, made: Conversion<'_>) -> io::Result<Spool> {
        let mut response = self.response();
        let mut conversion = self.conversion(made.content_type);
        response.fields.push((CONVERTED_TO, conversion.id.clone()));
        conversion.fields.push(("WARC-Refers-To", response.id.clone()));
        let members = append(spool(), response, self.response_head, body)?;
        append(members, conversion, b"", made.body)
    }

    /// A `conversion` record of a reply whose head or body has been changed, and whose original is not stored.
    pub fn altered_member(&self, body: &mut Spool) -> io::Result<Spool> {
        append(spool(), self.conversion(HTTP_RESPONSE), self.response_head, body)
    }

    fn response(&self) -> Envelope {
        let mut fields = vec![("WARC-Target-URI", self.url.into()), ("Content-Type", HTTP_RESPONSE.into())];
        fields.extend(self.address.map(|address| ("WARC-IP-Address", address.to_string())));
        Envelope::new("response", self.date, fields)
    }

    /// The standard forbids it an address.
    fn conversion(&self, content_type: &str) -> Envelope {
        let fields = vec![("WARC-Target-URI", self.url.into()), ("Content-Type", content_type.into())];
        Envelope::new("conversion", self.date, fields)
    }
}

/// Adds a record whose block is `head` and then `body`.
fn append(to: Spool, mut envelope: Envelope, head: &[u8], body: &mut Spool) -> io::Result<Spool> {
    let mut block = Sha1::new_with_prefix(head);
    let mut payload = Sha1::new();
    let mut length = head.len();
    body.rewind()?;
    let mut chunks = BufReader::with_capacity(16 << 10, &mut *body);
    while let chunk @ [_, ..] = chunks.fill_buf()? {
        block.update(chunk);
        payload.update(chunk);
        let read = chunk.len();
        length += read;
        chunks.consume(read);
    }
    envelope.fields.push(("WARC-Block-Digest", labelled(block)));
    // Readers disagree on what a conversion's payload is.
    if envelope.kind == "response" {
        envelope.fields.push(("WARC-Payload-Digest", labelled(payload)));
    }
    body.rewind()?;
    write_member(to, &envelope, length, head.chain(body))
}

/// SHA-1 in base 32 is what the tools that read WARC files expect.
fn labelled(digest: Sha1) -> String {
    format!("sha1:{}", data_encoding::BASE32.encode(&digest.finalize()))
}

/// The `warcinfo` record that a file starts with.
pub fn info_member(file: &str) -> io::Result<Vec<u8>> {
    let block = concat!(
        "software: mosey/",
        env!("CARGO_PKG_VERSION"),
        "\r\nformat: WARC File Format 1.1\r\nrobots: obey\r\n"
    );
    let fields = vec![
        ("WARC-Filename", file.rsplit('/').next().unwrap_or(file).into()),
        ("WARC-Block-Digest", labelled(Sha1::new_with_prefix(block))),
        ("Content-Type", "application/warc-fields".into()),
    ];
    let envelope = Envelope::new("warcinfo", Timestamp::now(), fields);
    write_member(Vec::new(), &envelope, block.len(), block.as_bytes())
}

fn write_member<W: Write>(
    mut to: W,
    Envelope { kind, id, date, fields }: &Envelope,
    length: usize,
    mut block: impl Read,
) -> io::Result<W> {
    let mut head = format!("WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: {id}\r\n").into_bytes();
    write!(head, "WARC-Date: {}\r\n", date.strftime("%Y-%m-%dT%H:%M:%SZ"))?;
    for (name, value) in fields {
        write!(head, "{name}: {value}\r\n")?;
    }
    write!(head, "Content-Length: {length}\r\n\r\n")?;
    if length <= PACKED_AT_ONCE {
        head.reserve(length + 32);
        block.read_to_end(&mut head)?;
        head.extend(b"\r\n\r\n");
        return to.write_all(&mosey_content::coding::gzip(&head)?).map(|()| to);
    }
    let mut member = GzEncoder::new(to, LEVEL);
    member.write_all(&head)?;
    io::copy(&mut block, &mut member)?;
    member.write_all(b"\r\n\r\n")?;
    member.finish()
}

/// A WARC or HTTP head, as this module writes them.
pub struct Head {
    pub first_line: String,
    pub fields: Vec<(String, Vec<u8>)>,
}

/// A stored page's HTTP head, and its body with any Content-Encoding still on it. Of a `response` with
/// a `conversion`, these are the reply's status and headers, and the conversion's type and body.
pub fn page(members: impl Read) -> io::Result<(Head, io::Take<impl BufRead>)> {
    let mut records = BufReader::new(MultiGzDecoder::new(BufReader::new(members)));
    let first = Head::read(&mut records)?;
    let mut block = records.take(first.length()?);
    let mut head = Head::read(&mut block)?;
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
        let mut head =
            Self { first_line: String::from_utf8_lossy(next()?.trim_ascii()).into(), fields: Vec::new() };
        loop {
            let line = next()?;
            let Some(colon) = line.iter().position(|byte| *byte == b':') else { return Ok(head) };
            head.fields.push((
                String::from_utf8_lossy(&line[..colon]).into(),
                line[colon + 1..].trim_ascii().into(),
            ));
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

#[cfg(test)]
mod tests {
    use super::*;

    fn spooled(bytes: &[u8]) -> Spool {
        let mut spooled = spool();
        spooled.write_all(bytes).unwrap();
        spooled
    }

    fn bytes_of(mut members: Spool) -> Vec<u8> {
        let mut bytes = Vec::new();
        members.rewind().and_then(|()| members.read_to_end(&mut bytes)).unwrap();
        bytes
    }

    fn exchange(head: &str) -> Exchange<'_> {
        Exchange {
            url: "http://a.test/",
            date: Timestamp::UNIX_EPOCH,
            address: None,
            response_head: head.as_bytes(),
        }
    }

    fn member(head: &str, body: &[u8]) -> Vec<u8> {
        bytes_of(exchange(head).response_member(&mut spooled(body)).unwrap())
    }

    fn rendered() -> Vec<u8> {
        let head =
            "HTTP/1.1 200 OK\r\ncontent-type: text/html\r\ncontent-encoding: gzip\r\nlink: </a>\r\n\r\n";
        let mut sent = spooled(&mosey_content::coding::gzip(b"sent").unwrap());
        let made = Conversion { content_type: "image/png", body: &mut spooled(b"made") };
        bytes_of(exchange(head).converted_members(&mut sent, made).unwrap())
    }

    #[test]
    fn a_converted_page_has_the_replys_headers_and_the_conversions_body() {
        let members = rendered();
        let (head, _) = page(&members[..]).unwrap();
        assert_eq!(head.first_line, "HTTP/1.1 200 OK");
        assert_eq!(["link", "content-type"].map(|name| head.field(name)), ["</a>", "image/png"]);
        assert_eq!(io::read_to_string(decoded_body(&members[..]).unwrap()).unwrap(), "made");
    }

    #[test]
    fn a_reply_that_has_lost_its_conversion_is_not_given_in_its_place() {
        let members = rendered();
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&members[..members.len() - 1]).and_then(|()| file.rewind()).unwrap();
        let whole = torn_at(&file).unwrap().unwrap() as usize;
        assert!(whole > 0 && page(&members[..whole]).is_err());
    }

    #[test]
    fn a_body_comes_back_byte_for_byte() {
        let body: Vec<u8> =
            b"\r\n\r\nWARC/1.1\r\n".iter().copied().chain(0..=255).cycle().take(600_000).collect();
        let member = member("HTTP/1.1 200 OK\r\n\r\n", &body);
        let mut read = Vec::new();
        decoded_body(&member[..]).unwrap().read_to_end(&mut read).unwrap();
        assert_eq!(read, body);
    }

    #[test]
    fn a_tear_is_found_wherever_a_file_is_cut() {
        let first = info_member("a.warc.gz").unwrap();
        let whole = [first.clone(), member("HTTP/1.1 200 OK\r\n\r\n", b"hello")].concat();
        for cut in 0..=whole.len() {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&whole[..cut]).and_then(|()| file.rewind()).unwrap();
            let expected = match cut {
                _ if cut < first.len() => Some(0),
                _ if cut == first.len() || cut == whole.len() => None,
                _ => Some(first.len() as u64),
            };
            assert_eq!(torn_at(&file).unwrap(), expected, "cut at {cut}");
        }
    }
}
