//! What a page or a style sheet needs to be shown, as it was written.

use cssparser::{ParseError, Parser, ParserInput, Token as CssToken};

use crate::tags::{Syntax, start_tags};

const NEEDED_LINKS: [&str; 7] =
    ["stylesheet", "icon", "apple-touch-icon", "mask-icon", "manifest", "preload", "modulepreload"];
/// With those in which the usual scripts for lazy loading keep them.
const IMAGE_SOURCES: [&str; 9] = [
    "src",
    "srcset",
    "data-src",
    "data-srcset",
    "data-lazy-src",
    "data-lazy-srcset",
    "data-lazy",
    "data-original",
    "data-original-set",
];
const LAZY_BACKGROUNDS: [&str; 3] = ["data-bg", "data-background", "data-background-image"];
/// Far deeper than rules are nested, and far short of the stack.
const DEEPEST_CSS: u32 = 32;

pub(crate) fn of_html(text: &str, syntax: Syntax) -> Vec<String> {
    let mut hrefs = Vec::new();
    for tag in start_tags(text, syntax) {
        let is_needed = || {
            tag.attribute("rel").is_some_and(|rel| {
                rel.to_ascii_lowercase().split_whitespace().any(|word| NEEDED_LINKS.contains(&word))
            })
        };
        let with_urls: &[&str] = match tag.name() {
            b"img" | b"source" => &IMAGE_SOURCES,
            b"script" | b"audio" | b"track" | b"embed" | b"input" => &["src"],
            b"video" => &["src", "poster", "data-src", "data-poster"],
            b"object" => &["data"],
            b"body" | b"table" | b"td" => &["background"],
            b"image" | b"use" => &["href", "xlink:href"],
            b"link" if is_needed() => &["href", "imagesrcset"],
            _ => &[],
        };
        for (name, value) in with_urls.iter().filter_map(|name| Some((name, tag.attribute(name)?))) {
            hrefs.extend(if name.ends_with("set") {
                of_srcset(&value).map(String::from).collect()
            } else {
                vec![value.into()]
            });
        }
        // Some sites keep a colour there.
        for value in
            tag.attributes(LAZY_BACKGROUNDS).into_iter().flatten().filter(|value| value.contains('/'))
        {
            hrefs.extend(if value.contains("url(") { of_css(&value) } else { vec![value.into()] });
        }
        let sheets =
            tag.attribute("style").into_iter().chain((tag.name() == b"style").then(|| tag.text.into()));
        hrefs.extend(sheets.flat_map(|css| of_css(&css)));
    }
    hrefs
}

/// A URL may have commas in it. One ends at white space, and its descriptors at a comma.
pub(crate) fn of_srcset(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
        let (url, after) = rest.split_once(|c: char| c.is_ascii_whitespace()).unwrap_or((rest, ""));
        rest = if url.ends_with(',') { after } else { after.split_once(',').map_or("", |(_, next)| next) };
        Some(url.trim_end_matches(',')).filter(|url| !url.is_empty())
    })
}

pub(crate) fn of_css(text: &str) -> Vec<String> {
    let mut hrefs = Vec::new();
    read_block(&mut Parser::new(&mut ParserInput::new(text)), false, 0, &mut hrefs);
    hrefs
}

fn read_block(parser: &mut Parser<'_, '_>, strings_are_urls: bool, depth: u32, hrefs: &mut Vec<String>) {
    let mut rule = String::new();
    while let Ok(token) = parser.next().cloned() {
        let takes_urls = match &token {
            CssToken::AtKeyword(name) => {
                rule = name.to_ascii_lowercase();
                continue;
            }
            CssToken::Semicolon => {
                rule.clear();
                continue;
            }
            // A namespace is a name, not a file.
            _ if rule == "namespace" => continue,
            CssToken::UnquotedUrl(href) => {
                hrefs.push(href.to_string());
                continue;
            }
            CssToken::QuotedString(href) if strings_are_urls || rule == "import" => {
                hrefs.push(href.to_string());
                continue;
            }
            CssToken::Function(name) => {
                matches!(name.to_ascii_lowercase().as_str(), "url" | "image-set" | "-webkit-image-set")
            }
            CssToken::CurlyBracketBlock | CssToken::ParenthesisBlock => false,
            _ => continue,
        };
        if depth < DEEPEST_CSS {
            let _ = parser.parse_nested_block(|inner| {
                read_block(inner, takes_urls, depth + 1, hrefs);
                Ok::<_, ParseError<'_, ()>>(())
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_needs_its_images_scripts_and_styles_and_not_its_links() {
        let page = r#"<link rel="Shortcut Icon" href=1><link rel=canonical href=no><style>p { background: url(2) }</style>url(no)
            <a href=no style="background: URL('3')"><img src=4&amp;a><picture><source srcset="5 1x,6,a 2x"></picture>
            <script src=7>"<img src=no>"</script><video poster=8></video><svg><use href="9#icon"/></svg><!-- <img src=no> -->"#;
        assert_eq!(of_html(page, Syntax::Html), ["1", "2", "3", "4&a", "5", "6,a", "7", "8", "9#icon"]);
    }

    #[test]
    fn what_is_loaded_lazily_is_needed_too() {
        let page = r#"<img data-original=1><img data-lazy-src=2 data-lazy-srcset="3 2x"><noscript><img src=4></noscript>
            <div data-bg="/5"><p data-background-image="url('/6')"><p data-bg=red><video data-poster=7></video>
            <svg><style><![CDATA[ a > b { fill: url(8) } ]]></style></svg>"#;
        assert_eq!(of_html(page, Syntax::Html), ["1", "2", "3", "4", "/5", "/6", "7", "8"]);
    }

    #[test]
    fn a_style_sheet_needs_its_imports_fonts_and_pictures() {
        let sheet = r#"@namespace url(no); @import "1"; @import url("2") print; /* url(no) */ a::after { content: "url(no)" }
            @media print { @font-face { src: local("no"), url( 3\ a ) format("woff2") } b { c: image-set("4" 1x, url(5) type("no")) } }"#;
        assert_eq!(of_css(sheet), ["1", "2", "3 a", "4", "5"]);
        assert_eq!(of_css(&format!("a{{b:url(1)}}{}", "{(".repeat(100_000))), ["1"]);
    }

    #[test]
    fn any_srcset_gives_back_the_urls_that_it_was_made_of() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut pick = |among: &[&'static str]| among[random.usize(..among.len())];
            let urls =
                [(); 3].map(|()| pick(&["a.png", "/w_1,h_2/b", "data:image/png;base64,AA==", "é?x=1"]));
            let srcset: String = urls
                .iter()
                .flat_map(|url| [pick(&["", " ", "\n"]), url, pick(&[", ", " 2x,", "\t480w , ", " ,"])])
                .collect();
            assert_eq!(of_srcset(&srcset).collect::<Vec<_>>(), urls, "{srcset:?}");
        }
    }
}
