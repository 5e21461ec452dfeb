//! Makes records.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use sha1::{Digest, Sha1};
use uuid::Uuid;

use super::fields::{CONVERTED_TO, REQUEST, REQUEST_BODY, Request};
use super::read::Head;
use crate::spool::{Spool, spool};

/// Higher levels cost several times the CPU for a tenth less disk.
const LEVEL: Compression = Compression::new(2);
const PACKED_AT_ONCE: usize = 1 << 20;
const HTTP_RESPONSE: &str = "application/http;msgtype=response";

/// One HTTP exchange. Each head ends with its blank line.
pub struct Exchange<'a> {
    pub url: &'a str,
    pub date: Timestamp,
    pub address: Option<std::net::IpAddr>,
    pub request: &'a Request,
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
        let Request { head, body } = self.request;
        fields.extend(
            (!head.is_empty()).then(|| (REQUEST, serde_json::Value::from(head.as_str()).to_string())),
        );
        fields.extend((!body.is_empty()).then(|| (REQUEST_BODY, data_encoding::BASE64.encode(body))));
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

/// The `warcinfo` record that a file starts with. `about` are more of its fields, each on one line.
pub fn info_member(file: &str, about: &[(&str, String)]) -> io::Result<Vec<u8>> {
    let mut block = String::from(concat!(
        "software: mosey/",
        env!("CARGO_PKG_VERSION"),
        "\r\nformat: WARC File Format 1.1\r\nrobots: obey\r\n"
    ));
    block.extend(
        about.iter().map(|(name, value)| format!("{name}: {}\r\n", value.replace(char::is_control, " "))),
    );
    let fields = vec![
        ("WARC-Filename", file.rsplit('/').next().unwrap_or(file).into()),
        ("Content-Type", "application/warc-fields".into()),
    ];
    small_member(Envelope::new("warcinfo", Timestamp::now(), fields), block.as_bytes())
}

/// A `resource` record: what a URL had, where the exchange itself is not known.
pub fn resource_member(
    url: &str,
    date: Timestamp,
    content_type: &str,
    content: &[u8],
) -> io::Result<Vec<u8>> {
    let fields = vec![("WARC-Target-URI", url.into()), ("Content-Type", content_type.into())];
    small_member(Envelope::new("resource", date, fields), content)
}

/// The `request` record for the `response` that has this head, if that knows its request.
pub fn request_member(response: &Head) -> io::Result<Option<Vec<u8>>> {
    let Request { head, body } = response.stored_request();
    if head.is_empty() {
        return Ok(None);
    }
    let fields = vec![
        ("WARC-Target-URI", response.field("WARC-Target-URI")),
        ("WARC-Concurrent-To", response.field("WARC-Record-ID")),
        ("Content-Type", "application/http;msgtype=request".into()),
    ];
    let date = response.field("WARC-Date").parse().map_err(io::Error::other)?;
    small_member(Envelope::new("request", date, fields), &[head.as_bytes(), &body].concat()).map(Some)
}

fn small_member(mut envelope: Envelope, block: &[u8]) -> io::Result<Vec<u8>> {
    envelope.fields.push(("WARC-Block-Digest", labelled(Sha1::new_with_prefix(block))));
    write_member(Vec::new(), &envelope, block.len(), block)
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
