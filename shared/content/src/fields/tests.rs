use serde_json::json;

use super::*;

fn extraction(each: Option<&str>, fields: &[&str]) -> Extraction {
    let fields = fields.iter().map(|field| field.parse().unwrap()).collect();
    Extraction { each: each.map(|each| each.parse().unwrap()), fields }
}

fn document(body: &str) -> Document {
    let content_type =
        if body.starts_with(['{', '[']) { "application/json" } else { "text/html; charset=utf-8" };
    Document::new(body.into(), "http://a.test/shop/".parse().unwrap(), Some(content_type))
}

fn rows(each: &str, fields: &[&str], body: &str) -> Value {
    json!(extraction(Some(each), fields).read(Some(&document(body)), true).rows)
}

fn value(field: &str, body: &str) -> Value {
    extraction(None, &[field]).read(Some(&document(body)), true).rows[0][0].clone()
}

#[test]
fn a_selector_gives_the_text_or_an_attribute_of_its_first_match() {
    let page = "<meta itemprop=sku content=A1><p class=price> 9<sup>.50</sup>&nbsp;€ <p class=price>1<a href='mailto:a@b'>";
    assert_eq!(value("x=css:.price", page), "9.50 €");
    assert_eq!(value("x[]=css:.price", page), json!(["9.50 €", "1"]));
    assert_eq!(value("x=css:[itemprop=sku]", page), "A1");
    assert_eq!(value("x=css:a[href*='@b']@href", page), "mailto:a@b");
    assert_eq!([value("x=css:h1", page), value("x[]=css:h1", page)], [Value::Null, json!([])]);
}

#[test]
fn json_ld_is_followed_through_graphs_arrays_and_references() {
    let graph = json!({ "@graph": [
        { "@type": "WebPage", "related": { "@type": "Product", "name": "Other" } },
        { "@type": ["Thing", "https://schema.org/Product"], "name": "Tea", "offers": [{ "url": "x" }, { "@id": "#o" }] },
        { "@id": "#o", "price": 9.5 },
    ] });
    let page = format!(
        "<script type=application/ld+json>{{</script><script type=application/ld+json>{graph}</script>"
    );
    assert_eq!(value("x=jsonld:Product.name", &page), "Tea");
    assert_eq!(value("x=jsonld:Product.offers.price", &page), 9.5);
    assert_eq!(value("x=jsonld:Product.offers.0.url", &page), "x");
    assert_eq!(value("x=jsonld:Event.name", &page), Value::Null);
    assert_eq!(rows("jsonld:Product", &["x=json:name"], &page), json!([{ "x": "Tea" }, { "x": "Other" }]));
}

#[test]
fn a_field_is_read_inside_its_match_and_never_in_a_neighbour() {
    let data =
        |sku| format!(r#"<script type=application/ld+json>{{"@type": "Product", "sku": {sku}}}</script>"#);
    let page =
        format!("<title>Teas</title><a href=1><b>One</b>{}</a><a href=/2>Two</a><a>{}</a>", data(1), data(3));
    let fields = ["b=css:b", "own=css:a@href | url", "text=css:", "sku=jsonld:Product.sku", "of=page:title"];
    assert_eq!(
        rows("css:a", &fields, &page),
        json!([
            { "b": "One", "own": "http://a.test/shop/1", "text": "One", "sku": 1, "of": "Teas" },
            { "b": null, "own": "http://a.test/2", "text": "Two", "sku": null, "of": "Teas" },
            { "b": null, "own": null, "text": "", "sku": 3, "of": "Teas" },
        ])
    );
}

#[test]
fn json_keeps_its_types() {
    let body = r#"{"a.b": {"7": true}, "items": [{"id": 18446744073709551615, "tags": ["x", "y"]}, {"id": 0.1}, null]}"#;
    assert_eq!(
        rows("json:$.items[*]", &["id=json:id", "tags=json:tags", "last=json:tags[1]"], body),
        json!([{ "id": u64::MAX, "tags": ["x", "y"], "last": "y" }, { "id": 0.1, "tags": null, "last": null }])
    );
    assert_eq!(value("x[]=json:items.id", body), json!([u64::MAX, 0.1]));
    assert_eq!([value(r#"x=json:"a.b".7"#, body), value("x=json:['a.b'].7", body)], [true, true]);
    assert_eq!(rows("json:", &["x=json:."], "[1, \"a\"]"), json!([{ "x": 1 }, { "x": "a" }]));
}

#[test]
fn a_number_passes_over_what_is_struck_out_and_knows_raised_cents() {
    for (price, expected) in [
        ("<del>40,00</del><ins>25,00</ins> €", 25.0),
        ("<span style='text-decoration: line-through'>$9</span> $7.5", 7.5),
        ("<span class=strike>$9</span> $7.5", 7.5),
        ("<span class=hover:line-through>$9</span> $7.5", 9.0),
        ("$1,019<sup>99</sup>", 1019.99),
        ("19<sup>99 €</sup>", 19.99),
        ("$19<sup>99/mo</sup>", 19.99),
        ("$19<sup>.99</sup>", 19.99),
        ("$19<sup>1</sup>", 19.0),
        ("$19<sup><a href=#note>12</a></sup>", 19.0),
        ("19,99<sup>1</sup> €", 19.99),
        ("0,79<sup>9</sup> €", 0.799),
        ("25<sup>000</sup>₫", 25000.0),
        ("$49<sup>20% off</sup>", 49.0),
        ("$12<br>100 ml", 12.0),
        ("<b>1</b> <b>234</b> €", 1234.0),
    ] {
        assert_eq!(value("x=css:p | number", &format!("<p>{price}</p>")).as_f64(), Some(expected), "{price}");
    }
    assert_eq!(value("x=css:main | number", "<main><div>$12</div>\n<div>345 sold</div></main>"), 12);
    assert_eq!(value("x=css:tr | number", "<table><tr><td>$25<td>100</table>"), 25);
    assert_eq!(value("x=css:b | number", "<del><b>40</b></del><b>25</b>"), 25);
    let read = extraction(None, &["x=css:p | number"]).read(Some(&document("<p>1.234 €")), true);
    assert_eq!((&read.rows[0][0], read.ambiguous), (&Value::Null, Some(("x".into(), "1.234".into()))));
    assert_eq!(value("x=css:p | number", "<html lang=de><p>1.234 €"), 1234);
}

#[test]
fn a_bar_that_lacks_a_space_is_refused() {
    assert!("x=css:.price |number".parse::<Field>().err().unwrap().contains("a space on each side"));
}

#[test]
fn a_bar_starts_a_filter_only_outside_brackets_and_quotes() {
    let page = "<base href=/d/><p title='a | b'>No. 17 | red</p><a href=' x?a=1#top'>";
    assert_eq!(value("x=css:[title='a | b'] | number", page), 17);
    assert_eq!(value(r"x=css:p | re:\d+ \| (red) | url", page), Value::Null);
    assert_eq!(value(r"x=css:p | re:\d+ \| (red)", page), "red");
    assert_eq!(value(r"x=css:a@href | url | re:/d/.*", page), "/d/x?a=1#top");
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    for (field, expected) in [
        ("x=css:.a >> b", "at character 11, `> b`"),
        ("x=css:a:contains('x') b", "at character 9, `contains('x') b`"),
        ("x=xpath://a", "at character 3, `xpath://a`: expected css:"),
        ("x=json:a..b", "at character 10, `.b`: expected a name"),
        ("x=json:a[?(@.b)]", "at character 9, `[?(@.b)]`: expected a number"),
        ("x=json:a.", "at its end"),
        ("x=json:a|number", "needs a space on each side"),
        ("é=css:a | int", "at character 11, `int`: expected the filter"),
        ("x=css:a | re:a(b", "at character 15, `(b`: unclosed group"),
        ("x=header:Set-Cookie", "may be a credential"),
    ] {
        let error = field.parse::<Field>().err().unwrap();
        assert!(error.contains(expected), "{field}: {error}");
    }
    for (each, field) in [(Some("css:a"), "x=json:a"), (Some("json:a"), "x=css:a"), (None, "x=css:@href")] {
        assert!(extraction(each, &[field]).check().is_err(), "{field}");
    }
}

#[test]
fn matches_inside_each_other_cannot_blow_a_page_up() {
    let page = "<div>".repeat(90) + &"x".repeat(1 << 20);
    let read = extraction(Some("css:div"), &["x=css:"]).read(Some(&document(&page)), true);
    assert!(read.is_cut && read.rows.len() <= 64, "{}", read.rows.len());

    let read =
        extraction(None, &["a[]=css:div", "b[]=css:div", "c=css:div"]).read(Some(&document(&page)), true);
    let bytes: usize = read.rows[0].values().map(weight).sum();
    assert!(read.is_cut && bytes < MOST_BYTES + (2 << 20), "{bytes}");
}

fn with_json_ld(data: &Value) -> Document {
    document(&format!("<script type=application/ld+json>{data}</script>"))
}

#[test]
fn every_reference_in_a_large_catalogue_is_followed() {
    let products = (0..1000).map(|n| json!({ "@type": "Product", "offers": { "@id": format!("#{n}") } }));
    let offers = (0..1000).map(|n| json!({ "@id": format!("#{n}"), "price": n }));
    let page = with_json_ld(&products.chain(offers).collect());
    let read = extraction(None, &["x[]=jsonld:Product.offers.price"]).read(Some(&page), true);
    assert_eq!((&read.rows[0][0], read.is_cut), (&Value::from_iter(0..1000), false));
}

#[test]
fn a_long_key_counts_each_time_that_its_object_is_referred_to() {
    let offers = vec![json!({ "@id": "#o" }); 100];
    let offer = json!({ "@id": "#o", "terms": { "k".repeat(1 << 20): 1 } });
    let page = with_json_ld(&json!([{ "@type": "Product", "offers": offers }, offer]));
    assert!(extraction(None, &["x[]=jsonld:Product.offers.terms"]).read(Some(&page), true).is_cut);
}

#[test]
fn a_search_that_is_given_up_says_so() {
    let page = with_json_ld(&json!({ "@type": "Thing", "@id": "a", "to": [{ "@id": "a" }, { "@id": "a" }] }));
    let field = format!("x[]=jsonld:Thing{}.name", ".to".repeat(30));
    assert!(extraction(None, &[&field]).read(Some(&page), true).is_cut);
}
