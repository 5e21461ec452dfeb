//! Markdown, made from a cleaned copy of a page's main content that has only the tags that Markdown has,
//! and only http(s) links.

use std::fmt::Write;

use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, HrStyle, Options};
use scraper::{ElementRef, Html};
use url::Url;

use crate::main_content::{BLOCKS, Nesting, Part, TOP, among, is_power, name, parts, root, write_text};

/// A table is padded to its widest cells. One that would be larger than this becomes paragraphs.
const LARGEST_TABLE: usize = 4 << 20;
const KEPT: &str = "p h1 h2 h3 h4 h5 h6 ul li blockquote em i strong b br hr";

pub(crate) fn markdown(html: &Html, url: &Url) -> Option<String> {
    let base = html
        .root_element()
        .descendent_elements()
        .filter(|element| name(*element) == "base")
        .find_map(|base| base.attr("href"));
    let mut cleaner = Cleaner {
        base: base.and_then(|base| url.join(base).ok()).unwrap_or(url.clone()),
        html: String::new(),
        in_cell: false,
    };
    cleaner.children(root(html), TOP);
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        hr_style: HrStyle::Dashes,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    HtmlToMarkdown::builder().options(options).build().convert(&cleaner.html).ok()
}

/// Text that is not HTML stays as it is.
pub(crate) fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

struct Cleaner {
    base: Url,
    html: String,
    in_cell: bool,
}

impl Cleaner {
    fn children(&mut self, element: ElementRef<'_>, place: Nesting) {
        for part in parts(element, place) {
            match part {
                Part::Text(text) => self.html.push_str(&escaped(&text.replace('\u{a0}', " "))),
                Part::Element(child, place) => self.element(child, place),
            }
        }
    }

    fn wrap(&mut self, tag: &str, attributes: &str, element: ElementRef<'_>, place: Nesting) {
        let _ = write!(self.html, "<{tag}{attributes}>");
        self.children(element, place);
        let _ = write!(self.html, "</{tag}>");
    }

    fn target(&self, href: Option<&str>) -> Option<String> {
        self.base
            .join(href?)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .map(|url| escaped(url.as_str()))
    }

    fn element(&mut self, element: ElementRef<'_>, place: Nesting) {
        self.html.push_str(if is_power(&self.html, element) { "^" } else { "" });
        match name(element) {
            "pre" if !self.in_cell => self.code_block(element, place),
            "pre" | "code" | "kbd" | "samp" | "tt" => {
                let mut text = String::new();
                write_text(element, place, false, &mut text);
                let _ = write!(self.html, "<code>{}</code>", escaped(&text.replace('\n', " ")));
            }
            "a" => match self.target(element.attr("href")).filter(|_| element.has_children()) {
                Some(href) => self.wrap("a", &format!(" href=\"{href}\""), element, place),
                None => self.children(element, place),
            },
            "img" => {
                if let Some(source) =
                    self.target(element.attr("src")).or(self.target(element.attr("data-src")))
                {
                    let alt = element
                        .attr("alt")
                        .unwrap_or_default()
                        .replace(|c: char| "[]<>\\`".contains(c) || c.is_control(), " ");
                    let _ = write!(self.html, "<img src=\"{source}\" alt=\"{}\">", escaped(&alt));
                }
            }
            "table" if !self.in_cell => self.table(element, place),
            // A cell is one line.
            tag if self.in_cell && (among(BLOCKS, tag) || among("td th", tag)) => {
                self.html.push(' ');
                self.children(element, place);
                self.html.push(' ');
            }
            tag @ ("br" | "hr") => drop(write!(self.html, "<{tag}>")),
            "ol" => {
                let start = element.attr("start").and_then(|start| start.parse::<u16>().ok()).unwrap_or(1);
                self.wrap("ol", &format!(" start={start}"), element, place);
            }
            // Emphasis around code adds nothing but asterisks.
            "em" | "i" | "strong" | "b"
                if element.children().count() == 1
                    && element.child_elements().any(|child| name(child) == "code") =>
            {
                self.children(element, place);
            }
            tag if among(KEPT, tag) => self.wrap(tag, "", element, place),
            tag if among(BLOCKS, tag) || among("td th", tag) => self.wrap("div", "", element, place),
            _ => self.children(element, place),
        }
    }

    fn code_block(&mut self, element: ElementRef<'_>, place: Nesting) {
        let classes = [element]
            .into_iter()
            .chain(element.child_elements())
            .flat_map(|element| element.value().classes());
        let mut languages = classes.filter_map(|class| class.strip_prefix("language-"));
        let language = languages.find(|name| mosey_model::text::is_word(name, "+-#")).unwrap_or_default();
        let mut text = String::new();
        write_text(element, place, true, &mut text);
        let _ = write!(
            self.html,
            "<pre><code class=\"language-{language}\">{}</code></pre>",
            escaped(text.trim_matches('\n').trim_end())
        );
    }

    /// One with no header, or with one column, is only a layout.
    fn table(&mut self, table: ElementRef<'_>, place: Nesting) {
        let sections = table.child_elements().filter(|child| among("thead tbody tfoot", name(*child)));
        let rows: Vec<Vec<_>> = sections
            .flat_map(|section| section.child_elements())
            .map(|row| row.child_elements().collect())
            .collect();
        let span = |cell: ElementRef<'_>, attribute| {
            cell.attr(attribute).and_then(|span| span.parse().ok()).unwrap_or(1_usize).clamp(1, 100)
        };
        let width = rows
            .iter()
            .map(|row| row.iter().map(|cell| span(*cell, "colspan")).sum())
            .max()
            .unwrap_or(0_usize);
        let longest =
            rows.iter().flatten().map(|cell| cell.text().map(str::len).sum()).max().unwrap_or(0_usize);
        let has_header = rows.first().is_some_and(|row| row.iter().any(|cell| name(*cell) == "th"));
        if !has_header || width < 2 || rows.len().saturating_mul(longest + 20 * width) > LARGEST_TABLE {
            return self.wrap("div", "", table, place);
        }
        table
            .child_elements()
            .filter(|child| name(*child) == "caption")
            .for_each(|caption| self.wrap("p", "", caption, place));
        self.html.push_str("<table>");
        self.in_cell = true;
        // For each column, the rows that a cell above still covers.
        let mut covered = vec![0; width];
        for (number, row) in rows.into_iter().enumerate() {
            let tag = if number == 0 { "th" } else { "td" };
            let mut cells = row.into_iter();
            self.html.push_str("<tr>");
            for column in 0.. {
                match (covered.get(column).is_none_or(|rows| *rows == 0)).then(|| cells.next()) {
                    Some(Some(cell)) => {
                        covered
                            .iter_mut()
                            .skip(column)
                            .take(span(cell, "colspan"))
                            .for_each(|rows| *rows = span(cell, "rowspan"));
                        self.wrap(tag, "", cell, place);
                    }
                    Some(None) => break,
                    None => drop(write!(self.html, "<{tag}></{tag}>")),
                }
            }
            covered.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
        }
        self.in_cell = false;
        self.html.push_str("</table>");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::main_content::text;

    fn markdown_of(html: &str) -> String {
        markdown(&Html::parse_document(html), &"http://a.test/d/".parse().unwrap()).unwrap()
    }

    #[test]
    fn what_surrounds_the_content_is_left_out() {
        let page = "<header>Shop</header><div class=navbar>Home</div><article><header><h1>Tea</h1></header>\
                    <p>Green,\n  <b>9</b>.50<script>x()</script><p hidden>no</article><footer>2025</footer>";
        assert_eq!(text(&Html::parse_document(page)), "Tea\nGreen, 9.50");
        assert_eq!(markdown_of(page), "# Tea\n\nGreen, **9**.50");
        assert_eq!(markdown_of("2<sup>31</sup> on the 2<sup>nd</sup>"), "2^31 on the 2nd");
        assert_eq!(markdown_of("<p>Ad<main>Only this</main>"), "Only this");
    }

    #[test]
    fn links_are_absolute_and_crawled_text_does_not_become_markup() {
        let page = "<a href=x>in</a> <a href='javascript:go()'>out</a> &lt;img src=x&gt;<pre>\n a &lt; <b>b</b>\n```</pre>";
        assert_eq!(markdown_of(page), "[in](http://a.test/d/x) out \\<img src=x>\n\n````\n a < b\n```\n````");
    }

    #[test]
    fn spanned_cells_keep_their_columns() {
        let table = "<table><tr><th>a<th>b<th>c<tr><td rowspan=2>1<td colspan=2><p>2<tr><td>3<td>4</table>";
        assert_eq!(markdown_of(table), "| a | b | c |\n| - | - | - |\n| 1 | 2 |   |\n|   | 3 | 4 |");
    }

    #[test]
    fn no_word_is_lost_from_any_tag_soup() {
        let tags = [
            "div",
            "p",
            "table",
            "tr",
            "th",
            "td",
            "ul",
            "ol",
            "li",
            "pre",
            "code",
            "a href=x",
            "b",
            "h2",
            "dl",
            "dd",
            "blockquote",
            "br",
        ];
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let count = random.usize(..if seed % 50 == 0 { 1000 } else { 40 });
            let piece = |n| {
                format!(
                    "<{}{}> w{n}w ",
                    if random.u8(..4) == 0 { "/" } else { "" },
                    random.choice(tags).unwrap()
                )
            };
            let page: String = (0..count).map(piece).collect();
            for made in [markdown_of(&page), text(&Html::parse_document(&page))] {
                assert_eq!(
                    (0..count).find(|n| !made.contains(&format!("w{n}w"))),
                    None,
                    "seed {seed}: {page}\n{made}"
                );
            }
        }
    }
}
