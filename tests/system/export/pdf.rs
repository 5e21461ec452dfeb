//! The text of PDFs, and those that have none to give.

use std::io::Write;

use flate2::write::ZlibEncoder;

use crate::support::prelude::*;

/// A file of one page, which draws `content`. `/Itself` is a form that draws itself.
fn pdf(content: &[u8], filter: &str) -> Vec<u8> {
    let stream = |entries: &str, data: &[u8]| {
        [format!("<< {entries} /Length {} >>\nstream\n", data.len()).as_bytes(), data, b"\nendstream"]
            .concat()
    };
    let objects = [
        b"<< /Type /Catalog /Pages 2 0 R /Lang (en) >>".to_vec(),
        b"<< /Type /Pages /Kids [3 0 R] /Count 1 >>".to_vec(),
        b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R \
           /Resources << /Font << /F 5 0 R >> /XObject << /Itself 7 0 R >> >> >>"
            .to_vec(),
        stream(filter, content),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>".to_vec(),
        b"<< /Title <FEFF00540068 00E9> /CreationDate (D:20260301120000Z) >>".to_vec(),
        stream("/Type /XObject /Subtype /Form", b"/Itself Do"),
    ];
    let mut file = b"%PDF-1.4\n".to_vec();
    let mut index = format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1);
    for (at, object) in objects.iter().enumerate() {
        index += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{} 0 obj\n", at + 1).as_bytes(), object, b"\nendobj\n"].concat());
    }
    let trailer =
        format!("trailer\n<< /Size 8 /Root 1 0 R /Info 6 0 R >>\nstartxref\n{}\n%%EOF\n", file.len());
    [file, index.into(), trailer.into()].concat()
}

fn packed(bytes: &[u8], times: usize) -> Vec<u8> {
    let mut packer = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..times).for_each(|_| packer.write_all(bytes).unwrap());
    packer.finish().unwrap()
}

fn exported(content_type: &'static str, file: Vec<u8>) -> Lab {
    let origin =
        Origin::start(&[A], move |hit| (hit.path == "/a.pdf").then(|| Reply::of(content_type, file.clone())));
    let lab = Lab::quick(json!({}));
    lab.job(&[origin.url(A, "/a.pdf")], &[]);
    lab
}

#[test]
fn a_pdf_gives_its_text_and_title_whatever_its_type() {
    for content_type in ["application/pdf", "application/octet-stream"] {
        let lab = exported(
            content_type,
            pdf(b"BT /F 12 Tf 50 700 Td (Caf\xe9 *au* lait) Tj 0 -60 Td (Second) Tj ET", ""),
        );
        let row = lab.rows(&["--body", "text", "--field", "day=page:published"]).remove(0);
        assert_eq!((&row["body"], &row["title"]), (&json!("Café *au* lait\n\nSecond"), &json!("Thé")));
        assert_eq!(row["fields"]["day"], "2026-03-01");
        assert_eq!(lab.rows(&["--body", "markdown"])[0]["body"], "Café \\*au\\* lait\n\nSecond");
        lab.run(&["export", "--format", "markdown", "-o", "pages"]).exits(0).says("Wrote 1 page");
    }
}

#[test]
fn memory_that_was_freed_does_not_count_against_a_pdf() {
    let drawing = [&b"BT /F 12 Tf (Tea) Tj ET"[..], &vec![b' '; 90 << 20]].concat();
    let lab = exported("application/pdf", pdf(&packed(&drawing, 1), "/Filter /FlateDecode"));
    assert_eq!(lab.rows(&["--body", "text"])[0]["body"], "Tea");
}

#[test]
fn a_pdf_that_gives_no_text_says_why_and_harms_nothing() {
    // Each of its operands takes some hundred bytes to hold.
    let bomb = pdf(&packed(&b"0 ".repeat(1 << 19), 12), "/Filter /FlateDecode");
    for (file, why) in [
        (pdf(b"", ""), "is a PDF with no text"),
        (b"%PDF-1.4 and no more".to_vec(), "it is damaged"),
        (pdf(b"BT /Missing 12 Tf (a) Tj ET", ""), "1 of 1 pages cannot be read"),
        (pdf(b"/Itself Do", ""), "cannot be read"),
        (bomb, "takes more than 20 s or 512 MiB"),
    ] {
        exported("application/pdf", file).run(&["export", "--body", "text"]).exits(0).says(why);
    }
}
