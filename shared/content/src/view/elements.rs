//! The kinds of tags, and their attributes.

use scraper::ElementRef;

/// Whether it starts and ends a line.
pub(crate) fn is_block(tag: &str) -> bool {
    matches!(
        tag,
        "address"
            | "article"
            | "aside"
            | "blockquote"
            | "body"
            | "caption"
            | "center"
            | "dd"
            | "details"
            | "div"
            | "dl"
            | "dt"
            | "fieldset"
            | "figcaption"
            | "figure"
            | "footer"
            | "form"
            | "header"
            | "hgroup"
            | "hr"
            | "html"
            | "legend"
            | "li"
            | "main"
            | "menu"
            | "nav"
            | "noscript"
            | "ol"
            | "p"
            | "pre"
            | "section"
            | "summary"
            | "table"
            | "tr"
            | "ul"
    ) || is_heading(tag)
}

pub(crate) fn is_heading(tag: &str) -> bool {
    matches!(tag, "h1" | "h2" | "h3" | "h4" | "h5" | "h6")
}

pub(crate) fn strikes_out(element: ElementRef<'_>) -> bool {
    // A class such as `hover:line-through` holds only while the reader does something.
    let is_passing = |class: &str| ["hover:", "focus:", "checked:"].iter().any(|state| class.contains(state));
    let says_so = |class: &str| {
        matches!(class, "strike" | "strikethrough") || (class.contains("line-through") && !is_passing(class))
    };
    matches!(element.value().name(), "del" | "s" | "strike")
        || attribute(element, "style").is_some_and(|style| style.contains("line-through"))
        || attribute(element, "class").is_some_and(|classes| classes.split_ascii_whitespace().any(says_so))
}

/// The parser's own lookup interns the name first, which costs more than the search.
pub(super) fn attribute<'a>(element: ElementRef<'a>, name: &str) -> Option<&'a str> {
    element.value().attrs().find(|(other, _)| *other == name).map(|(_, value)| value)
}
