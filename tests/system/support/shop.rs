//! A shop whose products a test can change: a listing at `/teas`, four to a page.

use std::sync::{Arc, Mutex};

use super::origin::{A, Origin, Reply};

#[derive(Default)]
pub(crate) struct Stock {
    /// Each product's number, and its price in cents.
    pub products: Vec<(u32, u32)>,
    pub is_redesigned: bool,
    /// A page's number, and what it gives in the place of its products.
    pub broken: Option<(usize, Reply)>,
}

pub(crate) struct Shop {
    pub origin: Origin,
    stock: Arc<Mutex<Stock>>,
}

impl Shop {
    pub(crate) fn of(count: u32) -> Self {
        let products = (0..count).map(|number| (number, 100 * number + 50)).collect();
        let stock = Arc::new(Mutex::new(Stock { products, ..Stock::default() }));
        let shown = stock.clone();
        let origin = Origin::start(&[A], move |hit| {
            let page = hit
                .path
                .strip_prefix("/teas")?
                .strip_prefix("?page=")
                .map_or(1, |page| page.parse().unwrap());
            let stock = shown.lock().unwrap();
            if let Some((_, reply)) = stock.broken.as_ref().filter(|(broken, _)| *broken == page) {
                return Some(reply.clone());
            }
            let class = if stock.is_redesigned { "card" } else { "product" };
            let card = |(number, cents): &(u32, u32)| {
                let price = format!("{},{:02} €", cents / 100, cents % 100);
                format!(
                    "<div class={class}><h2>Thé {number}</h2><a href=p/{number}>See</a><p class=price>{price}</div>"
                )
            };
            let cards: String = stock.products.iter().skip(4 * page - 4).take(4).map(card).collect();
            let more = (4 * page < stock.products.len())
                .then(|| format!("<a class=next href=?page={}>More</a>", page + 1));
            Some(Reply::html(format!(
                "<html lang=fr><meta charset=utf-8>{cards}{}",
                more.unwrap_or_default()
            )))
        });
        Self { origin, stock }
    }

    pub(crate) fn url(&self) -> String {
        self.origin.url(A, "/teas")
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut Stock)) {
        change(&mut self.stock.lock().unwrap());
    }
}
