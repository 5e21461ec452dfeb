//! WARC 1.1 records, each a gzip member of its own so that it can be read by its offset.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use sha1::{Digest, Sha1};
use uuid::Uuid;

use crate::store::{Spool, spool};

/// Higher levels cost several times the CPU for a tenth less disk.
const LEVEL: Compression = Compression::new(2);
const PACKED_AT_ONCE: usize = 1 << 20;

/// One HTTP exchange. Each head ends with its blank line.
pub struct Exchange<'a> {
    pub url: &'a str,
    pub date: Timestamp,
    pub address: Option<std::net::IpAddr>,
    pub response_head: &'a [u8],
}

impl Exchange<'_> {
    /// The `response` record, with `body` as it was sent.
    pub fn response_member(&self, body: &mut Spool) -> io::Result<Spool> {
        let (mut block, mut payload) = (Sha1::new_with_prefix(self.response_head), Sha1::new());
        let mut length = self.response_head.len();
        body.rewind()?;
        let mut chunks = BufReader::with_capacity(16 << 10, &mut *body);
        while let chunk @ [_, ..] = chunks.fill_buf()? {
            block.update(chunk);
            payload.update(chunk);
            let read = chunk.len();
            length += read;
            chunks.consume(read);
        }
        let mut fields = vec![
            ("WARC-Target-URI", self.url.into()),
            ("WARC-Block-Digest", labelled(block)),
            ("WARC-Payload-Digest", labelled(payload)),
            ("Content-Type", "application/http;msgtype=response".into()),
        ];
        fields.extend(self.address.map(|address| ("WARC-IP-Address", address.to_string())));
        body.rewind()?;
        write_member(spool(), "response", self.date, &fields, length, self.response_head.chain(body))
    }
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
    let fields = [
        ("WARC-Filename", file.rsplit('/').next().unwrap_or(file).into()),
        ("WARC-Block-Digest", labelled(Sha1::new_with_prefix(block))),
        ("Content-Type", "application/warc-fields".into()),
    ];
    write_member(Vec::new(), "warcinfo", Timestamp::now(), &fields, block.len(), block.as_bytes())
}

fn write_member<W: Write>(
    mut to: W,
    kind: &str,
    date: Timestamp,
    fields: &[(&str, String)],
    length: usize,
    mut block: impl Read,
) -> io::Result<W> {
    let id = Uuid::new_v4();
    let mut head =
        format!("WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: <urn:uuid:{id}>\r\n").into_bytes();
    write!(head, "WARC-Date: {}\r\n", date.strftime("%Y-%m-%dT%H:%M:%SZ"))?;
    for (name, value) in fields {
        write!(head, "{name}: {value}\r\n")?;
    }
    write!(head, "Content-Length: {length}\r\n\r\n")?;
    if length <= PACKED_AT_ONCE {
        head.reserve(length + 32);
        block.read_to_end(&mut head)?;
        head.extend(b"\r\n\r\n");
        return to.write_all(&crate::coding::gzip(&head)?).map(|()| to);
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

/// A `response` record's HTTP head, and its body as it was sent.
pub fn response(member: impl Read) -> io::Result<(Head, io::Take<impl BufRead>)> {
    let mut record = BufReader::new(GzDecoder::new(BufReader::new(member)));
    let length = Head::read(&mut record)?.field("Content-Length").parse().map_err(io::Error::other)?;
    let mut block = record.take(length);
    Ok((Head::read(&mut block)?, block))
}

/// The body of a `response` record, with its Content-Encoding removed.
pub fn decoded_body<'a>(member: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let (head, body) = response(member)?;
    crate::coding::decode(&head.field("Content-Encoding"), body, u64::MAX)
}

impl Head {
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
    let (mut reader, length) = (BufReader::new(file), file.metadata()?.len());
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

    fn member(head: &str, body: &[u8]) -> Vec<u8> {
        let mut spooled = spool();
        spooled.write_all(body).unwrap();
        let exchange = Exchange {
            url: "http://a.test/",
            date: Timestamp::UNIX_EPOCH,
            address: None,
            response_head: head.as_bytes(),
        };
        let (mut member, mut bytes) = (exchange.response_member(&mut spooled).unwrap(), Vec::new());
        member.rewind().and_then(|()| member.read_to_end(&mut bytes)).unwrap();
        bytes
    }

    #[test]
    fn a_body_comes_back_byte_for_byte() {
        let body: Vec<u8> =
            b"\r\n\r\nWARC/1.1\r\n".iter().copied().chain(0..=255).cycle().take(600_000).collect();
        let (member, mut read) = (member("HTTP/1.1 200 OK\r\n\r\n", &body), Vec::new());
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
