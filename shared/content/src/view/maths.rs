//! A formula as text. Its signs alone would run together, and make 12 of a half.

use scraper::ElementRef;

use super::elements::attribute;

/// The TeX that a `<math>` was made from, if it has that.
pub(super) fn source<'a>(math: ElementRef<'a>) -> Option<&'a str> {
    let is_tex = |inner: &ElementRef<'_>| attribute(*inner, "encoding") == Some("application/x-tex");
    let annotation =
        || math.child_elements().flat_map(|child| child.child_elements()).find(is_tex)?.text().next();
    attribute(math, "alttext").or_else(annotation)
}

/// What stands before, between and after the parts of a MathML element.
pub(super) fn signs(tag: &str) -> Option<[&'static str; 3]> {
    match tag {
        "mfrac" => Some(["(", ")/(", ")"]),
        "msup" => Some(["", "^(", ")"]),
        "msub" => Some(["", "_(", ")"]),
        "msqrt" => Some(["√(", "", ")"]),
        "msubsup" | "munder" | "mover" | "munderover" | "mroot" | "mtr" | "mtable" => Some(["(", ", ", ")"]),
        _ => None,
    }
}
