//! The prices, read as Karpenter reads them, and the account's capacity reservations. Only commands read them.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_sdk_pricing::{
    config::Region,
    types::{Filter, FilterType},
};
use karpenter_health_api::{KarpenterHealthSpec, Source};
use karpenter_health_cluster::{Fact, Gap, Prices, Reservation, Snapshot};
use serde::Deserialize;

use super::{
    Account,
    instances::filter,
    session::{Failure, Session, whole},
};

const READ_TIME: Duration = Duration::from_secs(90);

/// It is told of each page, with how many instance types that has priced and how many there are in all.
pub type Progress = dyn Fn(usize, usize) + Send + Sync;

impl Account {
    pub async fn read_market(
        &self,
        snapshot: &mut Snapshot,
        spec: &KarpenterHealthSpec,
        with_reservations: bool,
        progress: &Progress,
    ) {
        let types = snapshot.catalogue().peek().map_or(0, |all| all.len());
        let Some(session) = self.further_session(&snapshot.kubernetes, spec).await else { return };
        let of_page = |priced| progress(priced, types);
        let reservations = async { if with_reservations { session.reservations().await } else { Fact::NotRead } };
        let read = tokio::join!(session.prices(&of_page), reservations);
        (snapshot.baseline.prices, snapshot.baseline.reservations) = read;
    }
}

impl Session<'_> {
    async fn prices(&self, progress: &(dyn Fn(usize) + Sync)) -> Fact<Arc<Prices>> {
        if self.spec.skips(Source::Ec2) {
            return Fact::Unreadable(Gap::skipped(Source::Ec2, "ec2 is in skipSources"));
        }
        let file = self.cache_file("prices").await;
        if let Some(prices) = file.as_ref().and_then(|file| file.load::<Prices>()).filter(|it| !it.on_demand.is_empty())
        {
            return Fact::Present(Arc::new(prices));
        }
        let on_demand = async { self.on_demand_prices(progress).await.map_err(|it| it.words("pricing:GetProducts")) };
        let spot = async { self.spot_prices().await.map_err(|it| it.words("ec2:DescribeSpotPriceHistory")) };
        let both = tokio::time::timeout(READ_TIME, async { tokio::join!(on_demand, spot) }).await;
        let message = match both {
            Ok((Ok(on_demand), Ok(spot))) => {
                let prices = Prices { on_demand, spot };
                file.inspect(|file| file.store(&prices));
                return Fact::Present(Arc::new(prices));
            }
            Ok((on_demand, spot)) => {
                karpenter_health_cluster::text::distinct(on_demand.err().into_iter().chain(spot.err())).join(". ")
            }
            Err(_) => "Reading the prices timed out".into(),
        };
        Fact::Unreadable(Gap::failed(Source::Ec2, message))
    }

    async fn on_demand_prices(&self, progress: &(dyn Fn(usize) + Sync)) -> Result<BTreeMap<String, f64>, Failure> {
        let config = aws_sdk_pricing::config::Builder::from(&self.clients.config)
            .region(Region::new(home_of_prices(&self.region)));
        let client = aws_sdk_pricing::Client::from_conf(config.build());
        let list =
            async |tenancy: &str, family: &str| products(&client, &self.region, [tenancy, family], progress).await;
        let (mut shared, metal) =
            tokio::try_join!(list("Shared", "Compute Instance"), list("Dedicated", "Compute Instance (bare metal)"))?;
        shared.extend(metal);
        whole(Some(shared).filter(|prices| !prices.is_empty()))
    }

    async fn spot_prices(&self) -> Result<BTreeMap<String, BTreeMap<String, f64>>, Failure> {
        let request = self.clients.ec2.describe_spot_price_history().start_time(SystemTime::now().into());
        let request = request.product_descriptions("Linux/UNIX").product_descriptions("Linux/UNIX (Amazon VPC)");
        let (mut pages, mut prices) = (request.into_paginator().send(), BTreeMap::<_, BTreeMap<_, _>>::new());
        while let Some(page) = pages.try_next().await? {
            for row in whole(page.spot_price_history)? {
                if let (Some(name), Some(zone), Some(price)) =
                    (row.instance_type, row.availability_zone, row.spot_price.as_deref().and_then(amount))
                {
                    // The newest comes first.
                    prices.entry(name.as_str().to_owned()).or_default().entry(zone).or_insert(price);
                }
            }
        }
        Ok(prices)
    }

    async fn reservations(&self) -> Fact<Vec<Reservation>> {
        let call = async {
            let request = self.clients.ec2.describe_capacity_reservations().filters(filter("state", ["active"]));
            let listed: Vec<_> = request.into_paginator().items().send().try_collect().await?;
            let for_linux = listed
                .into_iter()
                .filter(|it| it.instance_platform.as_ref().is_some_and(|it| it.as_str() == "Linux/UNIX"));
            Ok(Vec::from_iter(for_linux.map(|it| Reservation {
                instance_type: it.instance_type.unwrap_or_default(),
                availability_zone: it.availability_zone,
                id: it.capacity_reservation_id,
                available: it.available_instance_count.and_then(|count| count.try_into().ok()),
            })))
        };
        self.ask("ec2:DescribeCapacityReservations", "", call).await
    }
}

/// The Pricing API is served from only a few regions.
fn home_of_prices(region: &str) -> &'static str {
    match region.split('-').next() {
        Some("ap") => "ap-south-1",
        Some("cn") => "cn-northwest-1",
        Some("eu") => "eu-central-1",
        _ => "us-east-1",
    }
}

async fn products(
    pricing: &aws_sdk_pricing::Client,
    region: &str,
    [tenancy, family]: [&str; 2],
    progress: &(dyn Fn(usize) + Sync),
) -> Result<BTreeMap<String, f64>, Failure> {
    let terms = [
        ("regionCode", region),
        ("serviceCode", "AmazonEC2"),
        ("preInstalledSw", "NA"),
        ("operatingSystem", "Linux"),
        ("capacitystatus", "Used"),
        ("marketoption", "OnDemand"),
        ("tenancy", tenancy),
        ("productFamily", family),
    ];
    let filters = terms
        .into_iter()
        .flat_map(|(field, value)| Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build());
    let request = (pricing.get_products()).service_code("AmazonEC2").set_filters(Some(filters.collect()));
    let (mut pages, mut prices) = (request.into_paginator().send(), BTreeMap::new());
    while let Some(page) = pages.try_next().await? {
        let listed = whole(page.price_list)?;
        progress(listed.len());
        for text in listed {
            prices.extend(whole(serde_json::from_str::<Product>(&text).ok())?.priced());
        }
    }
    Ok(prices)
}

fn amount(text: &str) -> Option<f64> {
    text.parse().ok().filter(|price: &f64| price.is_finite() && *price > 0.0)
}

#[derive(Deserialize)]
struct Product {
    product: serde_json::Value,
    terms: Terms,
}

/// Most of a product is its reserved terms, which are not kept.
#[derive(Deserialize)]
struct Terms {
    #[serde(rename = "OnDemand", default)]
    on_demand: BTreeMap<String, serde_json::Value>,
}

impl Product {
    fn priced(self) -> Option<(String, f64)> {
        let dimensions = self.terms.on_demand.values().filter_map(|term| term["priceDimensions"].as_object()).flatten();
        let mut amounts = dimensions
            .flat_map(|(_, dimension)| ["USD", "CNY"].map(|currency| dimension["pricePerUnit"][currency].as_str()));
        Some((self.product["attributes"]["instanceType"].as_str()?.into(), amounts.find_map(|text| amount(text?))?))
    }
}

#[test]
fn a_product_gives_its_price_unless_that_is_zero() {
    let priced = |per_unit: serde_json::Value| {
        let terms = serde_json::json!({"OnDemand": {"a": {"priceDimensions": {"b": {"pricePerUnit": per_unit}}}}, "Reserved": {}});
        let product = serde_json::json!({"product": {"attributes": {"instanceType": "m5.large"}}, "terms": terms});
        serde_json::from_value::<Product>(product).unwrap().priced().map(|(_, price)| price)
    };
    let stated = [("USD", "0.0960000000"), ("CNY", "0.678"), ("USD", "0.0000000000"), ("USD", "NaN")];
    assert_eq!(
        stated.map(|(currency, text)| priced(serde_json::json!({currency: text}))),
        [Some(0.096), Some(0.678), None, None]
    );
}
