//! A record that says nothing, in a gzip member of any length.

use std::io::{self, Read, Write};

use jiff::Timestamp;
use uuid::Uuid;

/// gzip's header and trailer, and the head of one stored deflate block.
const FRAME: u64 = 10 + 8 + 5;
const EMPTY_BLOCK: [u8; 5] = [0, 0, 0, 0xff, 0xff];
const HAS_COMMENT: u8 = 0x10;

/// It is padded with empty deflate blocks (RFC 1951, 3.2.4), and with a comment for the odd bytes (RFC 1952).
/// Any record of a URL is longer than the shortest filler.
pub fn write_filler(to: &mut impl Write, length: u64) -> io::Result<()> {
    let record = format!(
        "WARC/1.1\r\nWARC-Type: metadata\r\nWARC-Record-ID: <urn:uuid:{}>\r\nWARC-Date: {}\r\n\
         Content-Type: text/plain\r\nContent-Length: 0\r\n\r\n\r\n\r\n",
        Uuid::new_v4(),
        Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ")
    );
    let size = record.len() as u16;
    let padding =
        length.checked_sub(FRAME + u64::from(size)).ok_or(io::Error::other("no room for filler"))?;
    let (blocks, odd) = (padding / EMPTY_BLOCK.len() as u64, padding % EMPTY_BLOCK.len() as u64);
    to.write_all(&[0x1f, 0x8b, 8, if odd > 0 { HAS_COMMENT } else { 0 }, 0, 0, 0, 0, 0, 0xff])?;
    if odd > 0 {
        io::copy(&mut io::repeat(b' ').take(odd - 1).chain(&[0][..]), to)?;
    }
    (0..blocks).try_for_each(|_| to.write_all(&EMPTY_BLOCK))?;
    to.write_all(&[&[1][..], &size.to_le_bytes(), &(!size).to_le_bytes(), record.as_bytes()].concat())?;
    let mut crc = flate2::Crc::new();
    crc.update(record.as_bytes());
    to.write_all(&[crc.sum().to_le_bytes(), crc.amount().to_le_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::warc::{next_member, page, resource_member};

    #[test]
    fn filler_of_any_length_is_one_record_and_no_page() {
        let shortest = resource_member("http://a/", Timestamp::UNIX_EPOCH, "", b"").unwrap().len() as u64;
        for length in (shortest..shortest + 12).chain([70_000, 3_000_001]) {
            let mut bytes = Vec::new();
            write_filler(&mut bytes, length).unwrap();
            assert!(page(&bytes[..]).is_err());
            let mut members = io::Cursor::new(bytes);
            let member = next_member(&mut members).unwrap().unwrap();
            assert_eq!((member.place, member.head.field("WARC-Type")), (0..length, "metadata".into()));
            assert!(next_member(&mut members).unwrap().is_none());
        }
    }
}
