//! The flags that put a price on requests.

use crate::model::resources::ByResource;
use crate::tools::views::fleet::Prices;

#[derive(clap::Args)]
pub struct PriceFlags {
    /// The price of a core for an hour
    #[arg(long, value_name = "PRICE", value_parser = price)]
    cpu_price: Option<f64>,
    /// The price of a GiB for an hour
    #[arg(long, value_name = "PRICE", value_parser = price)]
    memory_price: Option<f64>,
}

#[derive(clap::Args)]
pub struct MoneyFlags {
    #[command(flatten)]
    pub prices: PriceFlags,
    /// What goes before an amount of money
    #[arg(long, value_name = "SYMBOL", default_value = "$")]
    pub currency: String,
}

impl PriceFlags {
    pub fn hourly(&self) -> Prices {
        Prices(ByResource { cpu: self.cpu_price, memory: self.memory_price })
    }
}

fn price(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|price| (0.0..1e12).contains(price)).ok_or("write a number, such as 0.03")
}
