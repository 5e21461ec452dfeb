//! The numbers here are documented examples, or made up to fit their checksums.

use super::*;

fn redacted(text: &str, host: &str) -> String {
    let redacted = redact(text, &format!("http://{host}/").parse().unwrap());
    redacted.unwrap_or_else(|| text.into()).replace(MARKER, "█")
}

#[test]
fn each_kind_is_taken_out_and_the_words_around_it_stay() {
    for (text, expected) in [
        ("Write to Ann.Lee+shop@example.co.uk.", "Write to █."),
        (
            "<a href='mailto:a@example.com?subject=x'>a&#64;example&period;com</a>",
            "<a href='mailto:█?subject=x'>█</a>",
        ),
        ("/send?to=a%40example.com&x=1", "/send?to=█&x=1"),
        (r#"{"a":"Hi\nb\u0040example.com"}"#, r#"{"a":"Hi\n█"}"#),
        ("&lt;a@example.com&gt; 请写信给b@example.com谢谢", "&lt;█&gt; 请写信给█谢谢"),
        ("Ring +44&nbsp;20 7946 0958 or +1 (415) 555-2671 24 hours a day", "Ring █ or █ 24 hours a day"),
        ("+49 (0)30 901820, (415) 555-2671 and 415.555.2671", "█, █ and █"),
        ("<b>Phone:</b> 4155552671 <a href=\"tel:5550199\">", "<b>Phone:</b> █ <a href=\"tel:█\">"),
        (
            "<li class=contact-item>415-555-2671<li>Order: +44 20 7946 0958",
            "<li class=contact-item>█<li>Order: █",
        ),
        ("7,4111111111111111,12", "7,█,12"),
        ("Suite 200 415-555-2671", "Suite 200 █"),
        ("<html lang=zh>电话：13812345678", "<html lang=zh>电话：█"),
        ("4111 1111 1111 1111 12/29, 378282246310005; 5555-5555-5555-4444", "█ 12/29, █; █"),
        ("DE89 3704 0044 0532 0130 00 and GB82WEST12345698765432", "█ and █"),
        ("ES91 2100 0418 4502 0005 1332 SWIFT: X", "█ SWIFT: X"),
        ("BE68 5390 0754 7034 BE68 5390 0754 7034 12 EUR", "█ █ 12 EUR"),
        ("Since 2019 4111 1111 1111 1111 123", "Since 2019 █ 123"),
        ("6205 5000 0000 0000 004", "█"),
        ("11010519491231002X, 529.982.247-25, 12345678Z, X1234567L, 811218-9876", "█, █, █, █, █"),
        ("<address>1 Main St<br>Springfield</address><p>Open daily", "<address>█</address><p>Open daily"),
        ("<meta itemprop=streetAddress content='1 Main St'>", "<meta itemprop=streetAddress content=\"█\">"),
        ("<p class='x h-adr'><i>1 Main St</i></p>", "<p class='x h-adr'>█</p>"),
        (r#"{"streetAddress": "1 \"A\" St","price":"9.50"}"#, r#"{"streetAddress": "█","price":"9.50"}"#),
    ] {
        assert_eq!(redacted(text, "example.com"), expected);
    }
    assert_eq!(redacted("London: 020 7946 0958", "example.co.uk"), "London: █");
}

#[test]
fn a_language_stands_for_the_country_that_speaks_it() {
    for (language, text) in [
        ("sv", "070-123 45 67"),
        ("uk", "050 123 4567"),
        ("ko", "010-2000-0000"),
        ("cs", "Tel: 601 123 456"),
        ("pt", "Tel: 912 345 678"),
        ("jp", "090-1234-5678"),
        ("zh-Hant", "0912 345 678"),
        ("de_CH", "078 123 45 67"),
        ("en-UK", "020 7946 0958"),
    ] {
        let page = redacted(&format!("<html lang={language}><p>{text}"), "example.com");
        assert!(page.ends_with('█'), "{page}");
    }
}

#[test]
fn prices_dates_and_product_numbers_survive() {
    for text in [
        "$1,299.00, 1 299 000,50 €, 4155552671.00, +12.3456789, £4111111111111111",
        "2026-12-25, 25.12.2026 14:30, 03/04/2026 12, 2026-12-25T10:30:00+01:00, 1798198406026531, 01-02-2026 10",
        "SKU 415-555-2671, <dt>Part no.</dt><dd>415-555-2671</dd>, AB-415-555-2671, \"sku\":\"4111111111111111\"",
        "EAN 4006381333931, 4006381333931, ISBN 978-3-16-148410-0, 4155552671, 4111111111111112",
        "Tracking 9400 4111 1111 1111 1111 00",
        "logo@2x.png, left-pad@1.3.0, @media print, 192.168.100.200, v10.2.3456789, Hotel: 1234567",
        "<svg><path d='M415.555.2671 020 7946 0958z'/></svg> <a href=/address-book>Addresses</a>",
    ] {
        for host in ["example.com", "example.de"] {
            assert_eq!(redacted(text, host), text);
        }
    }
}

#[test]
fn a_url_is_forbidden_for_what_is_in_its_path_or_query() {
    let forbidden = |policy: Policy, tail| forbids(policy, &format!("http://a.test{tail}").parse().unwrap());
    let verdicts = ["/u/a@example.com", "/?tel=%2B442079460958", "/item/4155552671"]
        .map(|tail| forbidden(Policy::Skip, tail));
    assert_eq!(verdicts, [true, true, false]);
    assert!(!forbidden(Policy::Keep, "/u/a@example.com"));
}

#[test]
fn an_address_is_found_among_any_pieces_and_nothing_panics() {
    let pieces = [
        "é",
        "&#64;",
        "%2B",
        "\\u00e9",
        "\\",
        "+",
        "4",
        "415",
        "-",
        " ",
        "(",
        ")",
        "<",
        ">",
        "tel:",
        "@",
        ".",
        "\u{a0}",
        "&#x110000;",
        "电话",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut noise =
            || (0..random.usize(..25)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        let text = format!("{} someone@example.com {}", noise(), noise());
        assert!(!redacted(&text, "example.de").contains("someone"), "{text}");
    }
}
