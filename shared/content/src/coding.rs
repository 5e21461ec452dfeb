//! Removes a Content-Encoding, and packs what is stored.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;
use flate2::{Decompress, FlushDecompress, Status};
use libdeflater::{CompressionLvl, Compressor};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use crate::media::has_binary_bytes;

pub const ACCEPTED: &str = "gzip, deflate, br, zstd";
/// pywb cannot read zstd.
pub const REPLAYABLE: &str = "gzip, deflate, br";
/// Each layer costs a decoder's memory.
const MOST_LAYERS: usize = 4;
/// Inflating is slower for what it must copy from an earlier piece.
const DECODED_AT_ONCE: usize = 128 << 10;
const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
/// A deflate stream ends in these after a flush, which leaves all of its data readable.
pub const FLUSH: [u8; 4] = [0, 0, 0xff, 0xff];

/// For what fits in memory. It takes a third less CPU than a stream, and packs tighter.
pub fn gzip(plain: &[u8]) -> io::Result<Vec<u8>> {
    thread_local! {
        static COMPRESSOR: RefCell<Compressor> = Compressor::new(CompressionLvl::new(1).expect("it is a level")).into();
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        let mut packed = vec![0; compressor.gzip_compress_bound(plain.len())];
        let length = compressor.gzip_compress(plain, &mut packed).map_err(io::Error::other)?;
        packed.truncate(length);
        Ok(packed)
    })
}

/// `codings` is the header's value, which lists them in the order they were applied. As in a
/// browser, one that is unknown (sites send `utf-8` and `none`) is passed over. So is one that the first bytes
/// show not to have been applied.
///
/// Every layer is cut after `most` bytes, since an inner one may swell without the last giving anything.
pub fn decode<'a>(codings: &str, body: impl BufRead + 'a, most: u64) -> io::Result<Box<dyn BufRead + 'a>> {
    let mut body: Box<dyn BufRead> = Box::new(body);
    for (layer, coding) in codings.rsplit(',').enumerate() {
        let start = body.fill_buf()?;
        if start.is_empty() {
            break;
        }
        let may_be = |magic: &[u8]| start.iter().zip(magic).all(|(byte, expected)| byte == expected);
        let is_zlib = matches!(start, [a, b, ..] if a & 0x8f == 8 && u16::from_be_bytes([*a, *b]) % 31 == 0);
        let decoded: Box<dyn Read> = match coding.trim().to_ascii_lowercase().as_str() {
            _ if layer == MOST_LAYERS => return Err(io::Error::other("too many content encodings")),
            "gzip" | "x-gzip" | "deflate" if may_be(GZIP) => Box::new(Inflated::of_gzip(body)?),
            _ if coding.is_empty() || is_text(start) => continue,
            "gzip" | "x-gzip" | "deflate" if is_zlib => {
                body.consume(2);
                Box::new(Inflated::of(body, false))
            }
            // The standard says zlib, but some servers send it bare.
            "deflate" => Box::new(Inflated::of(body, false)),
            "br" => Box::new(brotli_decompressor::Decompressor::new(body, 8192)),
            "zstd" if may_be(ZSTD) => Box::new(ZstdFrames { rest: Some(body), frame: None }),
            _ => continue,
        };
        body = Box::new(BufReader::with_capacity(DECODED_AT_ONCE, decoded.take(most)));
    }
    Ok(body)
}

fn is_text(start: &[u8]) -> bool {
    !has_binary_bytes(start) && start.utf8_chunks().next().is_some_and(|first| first.valid().len() >= 16)
}

/// Whether the body is a compressed stream that has its end, which proves that nothing of it is missing.
pub fn has_its_end(codings: &str, mut body: impl BufRead, most: u64) -> bool {
    let is_packed = match (codings.trim().to_ascii_lowercase().as_str(), body.fill_buf()) {
        ("gzip" | "x-gzip", Ok(start)) => start.starts_with(GZIP),
        ("deflate" | "br" | "zstd", Ok(start)) => has_binary_bytes(start),
        _ => false,
    };
    is_packed
        && decode(codings, body, most).and_then(|mut plain| io::copy(&mut plain, &mut io::sink())).is_ok()
}

/// A deflate stream, or several gzip members in a row. As in a browser, no checksum is compared, and stray bytes
/// after the last are passed over.
struct Inflated<R> {
    from: R,
    /// `None` at the end.
    stream: Option<Decompress>,
    is_gzip: bool,
    last_bytes: [u8; 4],
}

impl<R: BufRead> Inflated<R> {
    fn of(from: R, is_gzip: bool) -> Self {
        Self { from, stream: Some(Decompress::new(false)), is_gzip, last_bytes: [1; 4] }
    }

    fn of_gzip(mut from: R) -> io::Result<Self> {
        pass_gzip_header(&mut from)?;
        Ok(Self::of(from, true))
    }

    fn end_stream(&mut self) -> io::Result<()> {
        self.stream = None;
        io::copy(&mut (&mut self.from).take(8), &mut io::sink())?;
        // The buffer may end between the two bytes that start a member.
        if self.is_gzip && matches!(self.from.fill_buf()?, [0x1f] | [0x1f, 0x8b, ..]) {
            pass_gzip_header(&mut self.from)?;
            self.stream = Some(Decompress::new(false));
        }
        Ok(())
    }
}

fn pass_gzip_header(from: &mut impl BufRead) -> io::Result<()> {
    GzDecoder::new(from).header().map(drop).ok_or_else(|| io::Error::other("its gzip header is broken"))
}

impl<R: BufRead> Read for Inflated<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = self.stream.as_mut().filter(|_| !into.is_empty()) {
            let (input, before) = (self.from.fill_buf()?, (stream.total_in(), stream.total_out()));
            let status = stream.decompress(input, into, FlushDecompress::None)?;
            let (taken, given) =
                ((stream.total_in() - before.0) as usize, (stream.total_out() - before.1) as usize);
            for byte in &input[taken.saturating_sub(4)..taken] {
                self.last_bytes.rotate_left(1);
                self.last_bytes[3] = *byte;
            }
            self.from.consume(taken);
            match (status, taken + given) {
                (Status::StreamEnd, _) => self.end_stream()?,
                (_, 0) if self.last_bytes == FLUSH => self.stream = None,
                (_, 0) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it is cut short")),
                _ => {}
            }
            if given > 0 {
                return Ok(given);
            }
        }
        Ok(0)
    }
}

/// A server that compresses as it goes may send several frames, and the decoder reads one.
struct ZstdFrames<R: Read> {
    rest: Option<R>,
    frame: Option<StreamingDecoder<R, FrameDecoder>>,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            if let read @ 1.. = self.frame.as_mut().map_or(Ok(0), |frame| frame.read(into))? {
                return Ok(read);
            }
            let Some(mut rest) = self.rest.take().or(self.frame.take().map(StreamingDecoder::into_inner))
            else {
                return Ok(0);
            };
            if !rest.fill_buf()?.is_empty() {
                self.frame = Some(StreamingDecoder::new(rest).map_err(io::Error::other)?);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

    use super::*;

    fn all(mut from: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        from.read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn each_coding_is_removed_and_so_is_a_stack_of_them() {
        let plain = &b"hello"[..];
        let level = Compression::default();
        for (codings, body) in [
            ("", plain.to_vec()),
            ("identity", plain.to_vec()),
            ("GZIP", all(GzEncoder::new(plain, level))),
            ("deflate", all(ZlibEncoder::new(plain, level))),
            ("deflate", all(DeflateEncoder::new(plain, level))),
            ("br", b"\x0b\x02\x80hello\x03".to_vec()),
            ("zstd", b"\x28\xb5\x2f\xfd\x20\x05\x29\x00\x00hello".to_vec()),
            (
                "zstd",
                b"\x28\xb5\x2f\xfd\x20\x02\x11\x00\x00he\x28\xb5\x2f\xfd\x20\x03\x19\x00\x00llo".to_vec(),
            ),
            ("gzip, deflate", all(ZlibEncoder::new(GzEncoder::new(plain, level), level))),
        ] {
            assert_eq!(all(decode(codings, &body[..], 100).unwrap()), plain, "{codings}");
        }
        assert_eq!(all(decode("gzip", &b""[..], 100).unwrap()), b"");
    }

    #[test]
    fn every_gzip_member_is_read_and_stray_bytes_after_the_last_are_not() {
        let body = [gzip(b"he").unwrap(), gzip(b"").unwrap(), gzip(b"llo").unwrap(), b"\n".into()].concat();
        for buffer in [1, 1000] {
            let body = BufReader::with_capacity(buffer, &body[..]);
            assert_eq!(all(decode("gzip", body, 100).unwrap()), b"hello");
        }
    }

    #[test]
    fn a_body_that_is_cut_short_is_an_error_in_every_coding() {
        let plain = &b"hello"[..];
        for (coding, body, trailer) in [
            ("gzip", gzip(plain).unwrap(), 8),
            ("deflate", all(ZlibEncoder::new(plain, Compression::default())), 4),
            ("deflate", all(DeflateEncoder::new(plain, Compression::default())), 0),
            ("br", b"\x0b\x02\x80hello\x03".to_vec(), 0),
            ("zstd", b"\x28\xb5\x2f\xfd\x20\x05\x29\x00\x00hello".to_vec(), 0),
        ] {
            for cut in 1..body.len() - trailer {
                let read = decode(coding, &body[..cut], 100).and_then(io::read_to_string);
                assert!(read.is_err(), "{coding}, cut at {cut}: {read:?}");
            }
        }
    }

    #[test]
    fn a_wrong_label_or_a_bad_ending_costs_no_byte() {
        let plain = &b"<!doctype html><title>Kettles</title>"[..];
        let (packed, zlib) = (gzip(plain).unwrap(), all(ZlibEncoder::new(plain, Compression::default())));
        let mut flushed = flate2::write::GzEncoder::new(Vec::new(), Compression::default());
        io::Write::write_all(&mut flushed, plain).and_then(|()| io::Write::flush(&mut flushed)).unwrap();
        let mut cases = vec![
            ("gzip", packed[..packed.len() - 8].to_vec()),
            ("gzip", packed[..packed.len() - 3].to_vec()),
            ("gzip", [&packed[..packed.len() - 8], &[0; 8]].concat()),
            ("gzip", flushed.get_ref().clone()),
            ("deflate", zlib[..zlib.len() - 4].to_vec()),
            ("deflate", packed.clone()),
            ("gzip, gzip", packed),
            ("gzip", zlib),
        ];
        cases.extend(["gzip", "deflate", "br", "zstd"].map(|coding| (coding, plain.to_vec())));
        for (codings, body) in cases {
            assert_eq!(all(decode(codings, &body[..], 100).unwrap()), plain, "{codings} {body:?}");
        }
    }

    #[test]
    fn a_layer_that_swells_into_empty_blocks_is_cut() {
        let endless = b"\0\0\0\xff\xff".repeat(100_000);
        let body = all(GzEncoder::new(&[&endless[..], b"\x03\0"].concat()[..], Compression::default()));
        let read = |most| decode("deflate, gzip", &body[..], most).unwrap().read_to_end(&mut Vec::new());
        assert!(read(1 << 20).is_ok() && read(1001).is_err());
    }
}
