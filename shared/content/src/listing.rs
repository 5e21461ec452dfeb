//! Sitemaps (XML, text, index, gzipped), RSS and Atom. They are told by their content, since servers
//! give them every media type.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use mosey_model::crawlable;
use quick_xml::Reader;
use quick_xml::events::Event;
use url::Url;

use crate::dates::{self, Changed};
use crate::found::{FoundUrls, UrlQuota};
use crate::xml::append_text;

/// Once unpacked. The sitemap protocol allows 50 MiB.
const LONGEST: u64 = 64 << 20;
/// Its root element, or its first URL, must start within this.
const OPENING: u64 = 16 << 10;

/// `None` if the body is no listing.
pub fn read(mut body: impl BufRead, url: &Url) -> Option<FoundUrls> {
    let is_packed = body.fill_buf().ok()?.starts_with(&[0x1f, 0x8b]);
    let body: Box<dyn Read> = if is_packed { Box::new(MultiGzDecoder::new(body)) } else { Box::new(body) };
    let mut body =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(body).take(LONGEST);
    let mut opening = Vec::new();
    // A gzip file that breaks off this early is still a listing, with the entries so far.
    let opened = (&mut body).take(OPENING).read_to_end(&mut opening);
    let opening = opening.trim_ascii_start();
    let mut listing = Listing { url, found: FoundUrls::default(), room: UrlQuota::default() };
    let whole = BufReader::new(opening.chain(&mut body));
    let read = match root_element(opening).as_deref() {
        Some(b"urlset") => listing.read_xml(whole, false),
        Some(b"sitemapindex") => listing.read_xml(whole, true),
        Some(b"rss" | b"feed" | b"RDF") => listing.read_feed(whole),
        None if String::from_utf8_lossy(opening).lines().next().and_then(whole_url).is_some() => {
            listing.read_text(whole)
        }
        _ => return None,
    };
    let note = match opened.and(read) {
        _ if body.limit() == 0 => Some(format!("only its first {} MiB were read", LONGEST >> 20)),
        Ok(()) => listing.room.note(),
        Err(error) => Some(format!(
            "it could not be read to its end: {:.200}",
            error.to_string().escape_debug().to_string()
        )),
    };
    Some(FoundUrls { note, is_listing: true, ..listing.found })
}

fn root_element(opening: &[u8]) -> Option<Vec<u8>> {
    let mut reader = Reader::from_reader(opening.starts_with(b"<").then_some(opening)?);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) => return Some(tag.local_name().as_ref().into()),
            Event::Eof => return None,
            _ => {}
        }
    }
}

fn whole_url(line: &str) -> Option<Url> {
    crawlable(Some(line.trim()).filter(|line| !line.contains(char::is_whitespace))?.parse().ok()?).ok()
}

struct Listing<'a> {
    url: &'a Url,
    found: FoundUrls,
    room: UrlQuota,
}

impl Listing<'_> {
    fn add(&mut self, href: &str, changed: Option<Changed>, is_sitemap: bool) {
        let url = self.url.join(href).ok().and_then(|url| crawlable(url).ok());
        match url.filter(|url| !href.trim().is_empty() && self.room.take(url)) {
            Some(url) if is_sitemap => self.found.sitemaps.push(url),
            Some(url) => self.found.listed.push((url, changed)),
            None => {}
        }
    }

    fn read_text(&mut self, body: impl BufRead) -> io::Result<()> {
        for line in body.split(b'\n') {
            for url in String::from_utf8_lossy(&line?).split('\r').filter_map(whole_url) {
                self.add(url.as_str(), None, false);
            }
        }
        Ok(())
    }

    /// Namespaces are passed over: sites get them wrong. An image's `loc` lies deeper than a page's.
    fn read_xml(&mut self, body: impl BufRead, is_index: bool) -> io::Result<()> {
        let mut reader = Reader::from_reader(body);
        reader.config_mut().allow_dangling_amp = true;
        let mut buffer = Vec::new();
        let mut depth = 0;
        let mut text = String::new();
        let mut href = None;
        let mut changed = None;
        while !self.room.is_exceeded() {
            buffer.clear();
            match reader.read_event_into(&mut buffer).map_err(io::Error::other)? {
                Event::Start(_) => {
                    depth += 1;
                    text.clear();
                }
                Event::End(tag) => {
                    let text = std::mem::take(&mut text);
                    match (depth, tag.local_name().as_ref()) {
                        (3, b"loc") if href.is_none() => href = Some(text),
                        (3, b"lastmod") => changed = Changed::parse(&text),
                        (2, _) => self.add(&href.take().unwrap_or(text), changed.take(), is_index),
                        _ => {}
                    }
                    depth -= 1;
                }
                Event::Eof if depth > 0 => return Err(io::Error::other("it is cut off")),
                Event::Eof => break,
                other => append_text(&other, &mut text),
            }
        }
        Ok(())
    }

    fn read_feed(&mut self, mut body: impl Read) -> io::Result<()> {
        let mut feed = Vec::new();
        body.read_to_end(&mut feed)?;
        let parser = feed_rs::parser::Builder::new()
            .base_uri(Some(self.url.as_str()))
            .id_generator(|_, _, _| String::new())
            .build();
        let entries = parser.parse(&feed[..]).map_err(io::Error::other)?.entries;
        let dates = dates::of_entries(&feed).filter(|dates| dates.len() == entries.len());
        let dates = dates.unwrap_or_else(|| vec![Some(Changed::UNKNOWN); entries.len()]);
        for (entry, changed) in entries.into_iter().zip(dates) {
            let link =
                entry.links.iter().find(|link| link.rel.as_deref().is_none_or(|rel| rel == "alternate"));
            let permalink = whole_url(&entry.id).map(String::from);
            if let Some(href) = link.map(|link| &link.href).or(permalink.as_ref()) {
                self.add(href, changed, false);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::GzEncoder;

    use super::*;

    fn found(body: &[u8]) -> Option<FoundUrls> {
        read(body, &"http://a.test/maps/one".parse().unwrap())
    }

    /// Each URL's tail, with the end of its date.
    fn entries(body: impl AsRef<[u8]>) -> Vec<String> {
        let entry = |(url, changed): (Url, Option<Changed>)| {
            let date = changed.map(|changed| format!(" {}", changed.to.timestamp()));
            url.as_str().replace("http://a.test", "") + &date.unwrap_or_default()
        };
        found(body.as_ref()).unwrap().listed.into_iter().map(entry).collect()
    }

    const SITEMAP: &str = "\n<?xml version='1.0'?><!-- made daily --><s:urlset xmlns:s='wrong'>\
        <s:url><image:image><image:loc>/a.png</image:loc></image:image><s:loc>\n http://a.test/a?x=1&amp;y=&#50; </s:loc>\
        <s:lastmod> 2027-01-02T03:04+01:00 </s:lastmod></s:url>\
        <s:url><s:lastmod></s:lastmod><s:loc><![CDATA[/b?x&y]]></s:loc></s:url><s:url><s:loc>c?x&y=1</s:loc></s:url>\
        <s:url><s:loc>ftp://a.test/</s:loc></s:url><s:url></s:url></s:urlset>";

    #[test]
    fn a_sitemap_reads_the_same_however_it_was_saved() {
        let mut packed = Vec::new();
        GzEncoder::new(SITEMAP.as_bytes(), Compression::fast()).read_to_end(&mut packed).unwrap();
        let utf16 = format!("\u{feff}{SITEMAP}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for body in [SITEMAP.into(), format!("\u{feff}{SITEMAP}").into_bytes(), packed, utf16] {
            assert_eq!(entries(body), ["/a?x=1&y=2 2027-01-02T02:05:00Z", "/b?x&y", "/maps/c?x&y=1"]);
        }
        assert_eq!(entries("\u{feff}http://a.test/a\r\n\r\nno URL\r\nhttp://a.test/b"), ["/a", "/b"]);
    }

    #[test]
    fn an_index_names_sitemaps() {
        let index = found(
            b"<sitemapindex><sitemap><loc>/1.xml</loc></sitemap><sitemap> /2.xml </sitemap></sitemapindex>",
        )
        .unwrap();
        assert_eq!(index.sitemaps.iter().map(Url::path).collect::<Vec<_>>(), ["/1.xml", "/2.xml"]);
    }

    #[test]
    fn a_feed_gives_each_entrys_page_and_its_own_date() {
        let rss = "<rss version='2.0'><channel><link>http://a.test/</link><lastBuildDate>Sat, 09 Jan 2027 00:00:00 GMT</lastBuildDate>\
            <item><link>http://a.test/1</link><pubDate>Sat, 02 Jan 2027 03:04:05 +0100</pubDate></item>\
            <item><guid>http://a.test/2</guid></item><item><title>No link</title></item></channel></rss>";
        assert_eq!(entries(rss), ["/1 2027-01-02T02:04:06Z", "/2"]);
        let atom = "<feed xmlns='http://www.w3.org/2005/Atom'><entry><link rel='edit' href='/edit'/><link href='/1'/>\
            <published>2020-01-01T00:00:00Z</published><updated>2027-01-02T00:00:00Z</updated></entry></feed>";
        assert_eq!(entries(atom), ["/1 2027-01-02T00:00:01Z"]);
        let edited = "<rss version='2.0' xmlns:atom='http://www.w3.org/2005/Atom'><channel><item/>\
            <item><link>/1</link><atom:updated>2027-01-02T00:00:00Z</atom:updated>\
            <pubDate><![CDATA[1 Jan 2020 00:00 CET]]></pubDate></item>\
            <item><link>/2</link><pubDate>2 Jan 2027 01:00:00 &#43;0100</pubDate></item></channel></rss>";
        assert_eq!(entries(edited), ["/1 2027-01-02T00:00:01Z", "/2 2027-01-02T00:00:01Z"]);
    }

    #[test]
    fn other_bodies_are_no_listing() {
        for body in
            ["", "<!doctype html><html>", "<svg/>", "See http://a.test/", "http://a.test/ is ours", "{}"]
        {
            assert!(found(body.as_bytes()).is_none(), "{body}");
        }
    }

    #[test]
    fn a_sitemap_that_is_cut_anywhere_gives_whole_entries_and_says_so() {
        let all = found(SITEMAP.as_bytes()).unwrap().listed;
        for cut in SITEMAP.find("<s:url>").unwrap()..SITEMAP.len() {
            let FoundUrls { listed, note, .. } = found(&SITEMAP.as_bytes()[..cut]).unwrap();
            assert!(all.starts_with(&listed) && note.is_some(), "cut at {cut}");
        }
    }

    #[test]
    fn a_gzipped_sitemap_that_is_cut_says_so() {
        let mut packed = Vec::new();
        GzEncoder::new(SITEMAP.as_bytes(), Compression::fast()).read_to_end(&mut packed).unwrap();
        let FoundUrls { listed, note, .. } = found(&packed[..packed.len() - 30]).unwrap();
        assert!(!listed.is_empty() && note.is_some());
    }
}
