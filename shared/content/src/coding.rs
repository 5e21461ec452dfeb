//! Removes a Content-Encoding, and packs what is stored.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use libdeflater::{CompressionLvl, Compressor};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

pub const ACCEPTED: &str = "gzip, deflate, br, zstd";
/// pywb cannot read zstd.
pub const REPLAYABLE: &str = "gzip, deflate, br";
/// Each layer costs a decoder's memory.
const MOST_LAYERS: usize = 4;

/// For what fits in memory. It takes a third less CPU than a stream, and packs tighter.
pub fn gzip(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = Compressor::new(CompressionLvl::new(1).expect("it is a level"));
    let mut packed = vec![0; compressor.gzip_compress_bound(plain.len())];
    let length = compressor.gzip_compress(plain, &mut packed).map_err(io::Error::other)?;
    packed.truncate(length);
    Ok(packed)
}

/// `codings` is the header's value, which lists them in the order they were applied. As in a
/// browser, one that is unknown (sites send `utf-8` and `none`) is passed over.
///
/// Every layer is cut after `most` bytes, since an inner one may swell without the last giving anything.
pub fn decode<'a>(codings: &str, body: impl BufRead + 'a, most: u64) -> io::Result<Box<dyn BufRead + 'a>> {
    let mut body: Box<dyn BufRead> = Box::new(body);
    for (layer, coding) in codings.rsplit(',').enumerate() {
        let Some(&first) = body.fill_buf()?.first() else { break };
        let decoded: Box<dyn Read> = match coding.trim().to_ascii_lowercase().as_str() {
            _ if layer == MOST_LAYERS => return Err(io::Error::other("too many content encodings")),
            "gzip" | "x-gzip" => Box::new(GzipMembers(Some(GzDecoder::new(body)))),
            // The standard says zlib, whose first byte ends in 8, but some servers send it bare.
            "deflate" if first & 0x0f == 8 => Box::new(ZlibDecoder::new(body)),
            "deflate" => Box::new(DeflateDecoder::new(body)),
            "br" => Box::new(brotli_decompressor::Decompressor::new(body, 8192)),
            "zstd" => Box::new(ZstdFrames { rest: Some(body), frame: None }),
            _ => continue,
        };
        body = Box::new(BufReader::new(decoded.take(most)));
    }
    Ok(body)
}

/// A body may be several members in a row. `MultiGzDecoder` would fail on the stray bytes that some
/// servers send after the last.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let read = member.read(into)?;
            if read > 0 || into.is_empty() {
                return Ok(read);
            }
            // The buffer may end between the two bytes that start a member.
            let has_next = matches!(member.get_mut().fill_buf()?, [0x1f] | [0x1f, 0x8b, ..]);
            self.0 = self.0.take().filter(|_| has_next).map(|member| GzDecoder::new(member.into_inner()));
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
        for (coding, body) in [
            ("gzip", gzip(plain).unwrap()),
            ("deflate", all(ZlibEncoder::new(plain, Compression::default()))),
            ("deflate", all(DeflateEncoder::new(plain, Compression::default()))),
            ("br", b"\x0b\x02\x80hello\x03".to_vec()),
            ("zstd", b"\x28\xb5\x2f\xfd\x20\x05\x29\x00\x00hello".to_vec()),
        ] {
            for cut in 1..body.len() {
                let read = decode(coding, &body[..cut], 100).and_then(io::read_to_string);
                assert!(read.is_err(), "{coding}, cut at {cut}: {read:?}");
            }
        }
    }

    #[test]
    fn a_layer_that_swells_into_empty_blocks_is_cut() {
        let endless = b"\0\0\0\xff\xff".repeat(100_000);
        let body = all(GzEncoder::new(&[&endless[..], b"\x03\0"].concat()[..], Compression::default()));
        let read = |most| decode("deflate, gzip", &body[..], most).unwrap().read_to_end(&mut Vec::new());
        assert!(read(1 << 20).is_ok() && read(1000).is_err());
    }
}
