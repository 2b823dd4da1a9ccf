//! Kubernetes' `ResourceList`: exact CPU and memory, with the rest kept as text.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Text;
use crate::model::quantity::Quantity;
use crate::model::resources::Amounts;

#[derive(Debug, Default)]
pub struct ResourceList {
    pub amounts: Amounts,
    pub other: Vec<(String, String)>,
}

impl ResourceList {
    /// Lists the other resources with an amount above zero, such as `nvidia.com/gpu`.
    pub fn other_amounts(&self) -> impl Iterator<Item = (String, Quantity)> {
        let amounts = self.other.iter().filter_map(|(name, amount)| Some((name.clone(), amount.parse().ok()?)));
        amounts.filter(|&(_, amount)| amount > Quantity::ZERO)
    }
}

impl<'de> Deserialize<'de> for ResourceList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;

        impl<'de> Visitor<'de> for Entries {
            type Value = ResourceList;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map such as {cpu: 250m, memory: 512Mi}")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ResourceList, A::Error> {
                let mut list = ResourceList::default();
                while let Some(Text(name)) = map.next_key()? {
                    match name.as_ref() {
                        "cpu" => list.amounts.cpu = map.next_value()?,
                        "memory" => list.amounts.memory = map.next_value()?,
                        _ => list.other.push((name.into(), map.next_value::<Text<'_>>()?.0.into())),
                    }
                }
                Ok(list)
            }
        }

        deserializer.deserialize_map(Entries)
    }
}
