//! What instances cost, as Karpenter reads it.

use std::collections::BTreeMap;

use crate::{Requirement, data};

data! {
    /// List prices for Linux, in dollars an hour.
    pub struct Prices {
        /// By instance type.
        pub on_demand: BTreeMap<String, f64>,
        /// By instance type and zone.
        pub spot: BTreeMap<String, BTreeMap<String, f64>>,
    }

    /// A NodeOverlay that changes prices.
    pub struct Overlay {
        pub name: String,
        pub weight: u32,
        pub requirements: Vec<Requirement>,
        pub price: Option<String>,
        /// It has a sign, and may be a percentage.
        pub price_adjustment: Option<String>,
    }
}

impl Overlay {
    pub fn applied_to(&self, listed: f64) -> f64 {
        let adjusted = |change: &str| match change.strip_suffix('%') {
            Some(percent) => Some(listed * (1.0 + percent.parse::<f64>().ok()? / 100.0)),
            None => Some(listed + change.parse::<f64>().ok()?),
        };
        let stated = self.price.as_ref().and_then(|price| price.parse().ok());
        stated.or_else(|| adjusted(self.price_adjustment.as_ref()?)).unwrap_or(listed).max(0.0)
    }
}

/// Small amounts keep their tenths of a cent.
pub fn dollars(amount: f64) -> String {
    if amount.abs() < 10.0 { format!("${amount:.3}") } else { format!("${amount:.2}") }
}

#[test]
fn an_overlay_sets_or_adjusts_a_price_and_never_below_nothing() {
    let adjusting = |change: &str| Overlay { price_adjustment: Some(change.into()), ..Overlay::default() };
    assert_eq!(["+50%", "-25%", "+0.5", "-3"].map(|change| adjusting(change).applied_to(2.0)), [3.0, 1.5, 2.5, 0.0]);
    assert_eq!(Overlay { price: Some("0.7".into()), ..Overlay::default() }.applied_to(2.0), 0.7);
}
