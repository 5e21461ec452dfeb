//! Tells a list's form from its first lines, and says so where they allow two readings.

use std::cmp::Reverse;
use std::io;

use super::address::{has_scheme, is_whole_url, parse_url, unquoted, without_comment};
use super::lines::{Line, Lines};
use super::row::{Hints, check_encoding, refusal};
use super::table::{Splitter, Table, is_comment};

const SAMPLE: usize = 100;
/// Of two that fit as well the earlier counts, since a comma may be a decimal one.
const DELIMITERS: [u8; 4] = *b"\t;,|";
const URL_WORDS: [&str; 10] =
    ["url", "urls", "uri", "link", "links", "href", "loc", "address", "website", "domain"];

pub(super) enum Layout {
    Text,
    JsonLines,
    Table(Table),
}

/// Leaves `lines` after any title and header.
pub(super) fn find(lines: &mut Lines<'_>, hints: Hints<'_>) -> io::Result<Layout> {
    let mut sample = Vec::new();
    let mut named = None;
    while sample.len() < SAMPLE {
        let Some(line) = lines.next()? else { break };
        if sample.is_empty() && (line.text.trim().is_empty() || is_comment(&line.text)) {
            continue;
        }
        // Excel's way to name the delimiter.
        if sample.is_empty()
            && let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, ..] =
                line.text.trim_start_matches('"').as_bytes()
        {
            named = Some(*delimiter).filter(u8::is_ascii);
            continue;
        }
        // No more is read, so that a slow pipe's first URL is fetched at once.
        if let Some(layout) =
            sample.is_empty().then(|| by_first_line(bare(&line.text))).transpose()?.flatten()
        {
            lines.put_back(std::iter::once(line));
            return Ok(layout);
        }
        sample.push(line);
    }
    let delimiters = if named.is_some() { named.as_slice() } else { &DELIMITERS };
    let readings: Vec<_> =
        delimiters.iter().map(|delimiter| Reading::of(&sample, *delimiter)).collect::<Result<_, _>>()?;
    let best =
        readings.into_iter().min_by_key(|reading| Reverse(reading.fit())).expect("there are delimiters");
    let (layout, header_line) =
        best.layout(if named.is_some() { Hints { file_name: ".csv", ..hints } } else { hints })?;
    // A sheet in a Windows code page would lose every row that has an accent.
    if matches!(layout, Layout::Table(_)) {
        for line in sample.iter().filter(|line| line.number >= header_line && !is_comment(&line.text)) {
            check_encoding(&line.text).map_err(|why| refusal(format!("line {}: {why}", line.number)))?;
        }
    }
    lines.put_back(sample.into_iter().filter(|line| line.number > header_line));
    Ok(layout)
}

fn by_first_line(text: &str) -> io::Result<Option<Layout>> {
    match text.as_bytes() {
        [b'['] | [b'{'] | [b'[', b'"' | b'{' | b' ', ..] => {
            Err(refusal("it is JSON, and not JSON Lines: `jq -c '.[]'` makes those of an array"))
        }
        [b'<', b'?' | b'!', ..] => {
            Err(refusal("it is XML or HTML: give a sitemap's or a page's own URL as the seed"))
        }
        [b'{', ..] => Ok(Some(Layout::JsonLines)),
        bytes => Ok((is_whole_url(text) && !bytes.iter().any(|byte| DELIMITERS.contains(byte)))
            .then_some(Layout::Text)),
    }
}

/// Without its comment, if it is plainly a URL and a comment, and so no table's row.
fn bare(line: &str) -> &str {
    let url = without_comment(line.trim());
    let is_plain = !url.bytes().any(|byte| byte == b' ' || DELIMITERS.contains(&byte)) && is_url(url);
    let comment = &line.trim()[url.len()..];
    if is_plain && comment.trim_start().starts_with("# ") && !comment.contains("://") {
        url
    } else {
        line.trim()
    }
}

fn is_url(cell: &str) -> bool {
    parse_url(unquoted(cell)).is_ok()
}

fn names_urls(cell: &str) -> bool {
    let cell = cell.to_lowercase();
    cell.ends_with("url") || cell.split(|c: char| !c.is_alphanumeric()).any(|word| URL_WORDS.contains(&word))
}

struct SampleRow {
    /// That of its last line.
    number: u64,
    cells: Vec<String>,
    has_url: bool,
    /// The whole line could be one URL.
    is_one_word: bool,
}

impl SampleRow {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The sample, as one delimiter splits it.
struct Reading {
    delimiter: u8,
    rows: Vec<SampleRow>,
}

impl Reading {
    fn of(sample: &[Line], delimiter: u8) -> io::Result<Self> {
        let splitter = Splitter::at(delimiter);
        let mut lines = Lines::of(sample);
        let mut rows = Vec::new();
        while let Some(mut line) = lines.next()? {
            if bare(&line.text) != line.text.trim() {
                line.text = bare(&line.text).into();
            }
            let number = line.number;
            let text = line.text.trim();
            let is_one_word = is_url(text) && !text.contains(|c: char| c.is_whitespace() || c == '"');
            if !text.is_empty()
                && !is_comment(text)
                && let Some(cells) = splitter.cells(line, &mut lines)?
            {
                let breaks: usize = cells.iter().map(|cell| cell.matches('\n').count()).sum();
                rows.push(SampleRow {
                    number: number + breaks as u64,
                    has_url: cells.iter().any(|cell| is_url(cell)),
                    cells,
                    is_one_word,
                });
            }
        }
        // A heading such as `product.link` looks like a bare host.
        let has_no_scheme = |row: &SampleRow| !row.cells.iter().any(|cell| has_scheme(cell));
        if let Some(first) = rows.iter().position(|row| !has_no_scheme(row)) {
            for row in rows[..first].iter_mut().filter(|row| row.cells.len() > 1) {
                row.has_url &= !row.cells.iter().any(|cell| names_urls(cell) && !cell.contains('/'));
            }
        }
        Ok(Self { delimiter, rows })
    }

    fn split_rows(&self) -> impl Iterator<Item = &SampleRow> {
        self.rows.iter().filter(|row| row.has_url && row.cells.len() > 1)
    }

    fn fit(&self) -> (usize, usize) {
        let as_wide_as =
            |row: &SampleRow| self.rows.iter().filter(|other| other.cells.len() == row.cells.len()).count();
        (self.split_rows().count(), self.split_rows().map(as_wide_as).max().unwrap_or(0))
    }

    /// The fullest row above the first URL. The others there are titles, or rows with a bad URL.
    fn header(&self) -> Option<&SampleRow> {
        let above = self.rows.iter().take_while(|row| !row.has_url);
        let names = above.filter(|row| !row.cells.iter().any(|cell| cell.contains("://")));
        let has_url_name = |row: &SampleRow| row.cells.iter().any(|cell| names_urls(cell));
        let is_just_url = |row: &SampleRow| row.cells.iter().any(|cell| cell.eq_ignore_ascii_case("url"));
        names
            .min_by_key(|row| Reverse((is_just_url(row), row.filled(), has_url_name(row))))
            .filter(|row| row.filled() > 1 || has_url_name(row))
    }

    /// Also the number of the header's line, or 0.
    fn layout(&self, hints: Hints<'_>) -> io::Result<(Layout, u64)> {
        let header = self.header();
        let is_table = match header {
            Some(header) if header.cells.len() > 1 => self.split_rows().next().is_some(),
            Some(header) if self.split_rows().all(|row| row.is_one_word) => {
                return Ok((Layout::Text, header.number));
            }
            _ => self.is_table_without_header(hints)?,
        };
        if !is_table {
            return Ok((Layout::Text, header.filter(|row| row.cells.len() == 1).map_or(0, |row| row.number)));
        }
        let names = header.filter(|row| row.cells.len() > 1).map(|row| row.cells.clone()).unwrap_or_default();
        let table = Table {
            splitter: Splitter::at(self.delimiter),
            column: self.column(&names, hints.column)?,
            header: names,
        };
        Ok((Layout::Table(table), header.map_or(0, |row| row.number)))
    }

    fn is_table_without_header(&self, Hints { file_name, column }: Hints<'_>) -> io::Result<bool> {
        let split: Vec<_> = self.split_rows().collect();
        let name = file_name.to_lowercase();
        let ends_in = |ending| name.trim_end_matches(".gz").ends_with(ending);
        if 2 * split.len() <= self.rows.iter().filter(|row| row.has_url).count() {
            Ok(false)
        } else if column.is_some()
            || ends_in(".csv")
            || split.iter().any(|row| !row.is_one_word)
            || split.iter().all(|row| row.filled() == 1)
        {
            Ok(true)
        } else if ends_in(".txt")
            || self.rows.iter().any(|row| row.has_url && row.cells.len() != split[0].cells.len())
        {
            Ok(false)
        } else {
            Err(refusal(format!(
                "the {:?} in line {} may be part of the URL, or start another column. \
                 For columns add --column 1; for whole URLs add a first line `url`",
                char::from(self.delimiter),
                split[0].number
            )))
        }
    }

    fn column(&self, names: &[String], wanted: Option<&str>) -> io::Result<usize> {
        let label = |at: usize| {
            names
                .get(at)
                .filter(|name| !name.is_empty())
                .map_or((at + 1).to_string(), |name| format!("{name:?}"))
        };
        let labels = |columns: &[usize]| columns.iter().map(|at| label(*at)).collect::<Vec<_>>().join(", ");
        let all: Vec<_> = (0..self.rows.iter().map(|row| row.cells.len()).max().unwrap_or(0)).collect();
        if let Some(wanted) = wanted {
            let by_number = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|at| all.contains(at));
            let by_name = names.iter().position(|name| name.to_lowercase() == wanted.trim().to_lowercase());
            return by_name
                .or_else(by_number)
                .ok_or_else(|| refusal(format!("it has no column {wanted:?}, only {}", labels(&all))));
        }
        let count = |at: usize, fits: fn(&str) -> bool| {
            self.rows.iter().filter(|row| row.has_url && fits(row.cell(at))).count()
        };
        let counts: Vec<_> = all.iter().map(|at| count(*at, is_url)).collect();
        let most = counts.iter().copied().max().unwrap_or(0);
        let name = |at: usize| names.get(at).map_or("", String::as_str);
        let with_urls: Vec<_> = all
            .into_iter()
            .filter(|at| 2 * counts[*at] > most || (counts[*at] > 0 && names_urls(name(*at))))
            .collect();
        let signs: [&dyn Fn(usize) -> bool; 4] =
            [&|_| true, &|at| name(at).eq_ignore_ascii_case("url"), &|at| names_urls(name(at)), &|at| {
                count(at, has_scheme) > 0
            }];
        let only_one =
            |sign: &dyn Fn(usize) -> bool| match with_urls.iter().filter(|at| sign(**at)).collect::<Vec<_>>()
                [..]
            {
                [at] => Some(*at),
                _ => None,
            };
        signs.into_iter().find_map(only_one).ok_or_else(|| {
            refusal(format!("the columns {} all have URLs: choose one with --column", labels(&with_urls)))
        })
    }
}
