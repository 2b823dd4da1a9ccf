//! Requests and limits as other recommenders give them: unrounded cores and bytes.

use std::ops::{Index, IndexMut};

use super::quantity::Quantity;
use super::resources::{ByResource, Field, Resource, Resources};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures(ByResource<[Option<f64>; 2]>);

impl Figures {
    pub fn from_fn(mut figure: impl FnMut(Field) -> Option<f64>) -> Self {
        Self(ByResource::from_fn(|resource| [resource.request(), resource.limit()].map(&mut figure)))
    }

    /// Rounds each figure up. A figure that no container could use is left out, and `skip` is called with the reason.
    pub fn to_resources(self, mut skip: impl FnMut(String)) -> Resources {
        let mut resources = Resources::default();
        for field @ Field(_, resource) in Field::ALL {
            let Some(figure) = self[field] else { continue };
            let (least, unit) = match resource {
                Resource::Cpu => (1e-6, "cores"),
                Resource::Memory => (resource.step().as_f64(), "bytes"),
            };
            let amount = resource.rounded(figure);
            if !(least..=resource.most()).contains(&figure) {
                skip(format!("the {field} is left out, because {figure} {unit} is no usable amount"));
            } else if resources.requests[resource].is_some_and(|request| amount < request) {
                skip(format!("the {field} is left out, because it is below the request"));
            } else {
                resources[field] = Some(amount.max(resource.step()));
            }
        }
        resources
    }
}

impl From<Resources> for Figures {
    fn from(resources: Resources) -> Self {
        Self::from_fn(|field| resources[field].map(Quantity::as_f64))
    }
}

impl Index<Field> for Figures {
    type Output = Option<f64>;

    fn index(&self, Field(side, resource): Field) -> &Option<f64> {
        &self.0[resource][side as usize]
    }
}

impl IndexMut<Field> for Figures {
    fn index_mut(&mut self, Field(side, resource): Field) -> &mut Option<f64> {
        &mut self.0[resource][side as usize]
    }
}
