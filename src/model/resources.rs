//! CPU and memory, requested and limited. Indexing by [`Field`] lets a rule be written once for all four.

use std::borrow::Cow;
use std::fmt;
use std::ops::{AddAssign, Index, IndexMut, Mul, Sub};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::quantity::Quantity;
use super::small_map::SmallMap;

pub const GIB: f64 = (1_u64 << 30) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    pub fn request(self) -> Field {
        Field(Side::Request, self)
    }

    pub fn limit(self) -> Field {
        Field(Side::Limit, self)
    }

    /// Returns the finest amount that snug writes: a millicore or a byte.
    pub fn unit(self) -> Quantity {
        match self {
            Self::Cpu => Quantity::milli(1),
            Self::Memory => Quantity::units(1),
        }
    }

    /// Returns the step that snug rounds its own results to: a millicore or a mebibyte.
    pub fn step(self) -> Quantity {
        match self {
            Self::Cpu => Quantity::milli(1),
            Self::Memory => Quantity::units(1 << 20),
        }
    }

    /// Returns the largest plausible amount, in cores or bytes. Anything above it has a mistaken unit.
    pub fn most(self) -> f64 {
        match self {
            Self::Cpu => 100_000.0,
            Self::Memory => (1_u64 << 50) as f64,
        }
    }

    /// Rounds cores or bytes up to a step, without letting floating-point noise tip the value into the next step.
    pub fn rounded(self, value: f64) -> Quantity {
        let step = self.step();
        Quantity::milli((value / step.as_f64() - 1e-6).ceil() as u128).scaled(step.as_milli(), 1)
    }

    /// Spells an amount exactly, as a person would.
    pub fn show(self, amount: Quantity) -> String {
        const MEMORY_SUFFIXES: [(&str, u128); 8] = [
            ("Pi", 1 << 50),
            ("Ti", 1 << 40),
            ("Gi", 1 << 30),
            ("G", 1_000_000_000),
            ("Mi", 1 << 20),
            ("M", 1_000_000),
            ("Ki", 1 << 10),
            ("k", 1000),
        ];
        if !amount.as_milli().is_multiple_of(1000) {
            return format!("{}m", amount.as_milli());
        }
        let units = amount.as_milli() / 1000;
        let suffix = MEMORY_SUFFIXES.iter().find(|(_, size)| units.is_multiple_of(*size));
        match suffix {
            Some((suffix, size)) if self == Self::Memory && units > 0 => format!("{}{suffix}", units / size),
            _ => units.to_string(),
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Request,
    Limit,
}

impl Side {
    pub const ALL: [Self; 2] = [Self::Request, Self::Limit];

    /// Returns the key under a container's `resources`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Request => "requests",
            Self::Limit => "limits",
        }
    }
}

/// A container's CPU request, CPU limit, memory request or memory limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field(pub Side, pub Resource);

impl Field {
    pub const ALL: [Self; 4] = [
        Self(Side::Request, Resource::Cpu),
        Self(Side::Request, Resource::Memory),
        Self(Side::Limit, Resource::Cpu),
        Self(Side::Limit, Resource::Memory),
    ];

    pub fn show(self, amount: Option<Quantity>) -> String {
        amount.map_or_else(|| "none".into(), |amount| self.1.show(amount))
    }

    /// Whether `a` asks for more than `b`. No request is the least request; no limit is the greatest limit.
    pub fn exceeds(self, a: Option<Quantity>, b: Option<Quantity>) -> bool {
        let unset = match self.0 {
            Side::Request => Quantity::ZERO,
            Side::Limit => Quantity::MAX,
        };
        a.unwrap_or(unset) > b.unwrap_or(unset)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Side::Request => write!(f, "{} request", self.1),
            Side::Limit => write!(f, "{} limit", self.1),
        }
    }
}

/// A value for each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, bound(deserialize = "T: Deserialize<'de> + Default"))]
#[schemars(bound = "T: JsonSchema", !default, description = "")]
pub struct ByResource<T> {
    pub cpu: T,
    pub memory: T,
}

impl<T> ByResource<T> {
    pub fn from_fn(mut value: impl FnMut(Resource) -> T) -> Self {
        Self { cpu: value(Resource::Cpu), memory: value(Resource::Memory) }
    }
}

impl<T> Index<Resource> for ByResource<T> {
    type Output = T;

    fn index(&self, resource: Resource) -> &T {
        match resource {
            Resource::Cpu => &self.cpu,
            Resource::Memory => &self.memory,
        }
    }
}

impl<T> IndexMut<Resource> for ByResource<T> {
    fn index_mut(&mut self, resource: Resource) -> &mut T {
        match resource {
            Resource::Cpu => &mut self.cpu,
            Resource::Memory => &mut self.memory,
        }
    }
}

/// An optional amount of each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map of cpu and memory")]
pub struct Amounts {
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
}

impl ByResource<f64> {
    pub fn at_least_zero(self) -> Self {
        Self::from_fn(|resource| self[resource].max(0.0))
    }

    /// Turns CPU and memory into one number to sort by. A core counts as 8 GiB, which is about what clouds charge.
    pub fn in_cores(self) -> f64 {
        self.cpu + self.memory / GIB / 8.0
    }
}

impl AddAssign for ByResource<f64> {
    fn add_assign(&mut self, other: Self) {
        *self = Self::from_fn(|resource| self[resource] + other[resource]);
    }
}

impl Sub for ByResource<f64> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::from_fn(|resource| self[resource] - other[resource])
    }
}

impl Mul<f64> for ByResource<f64> {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self::from_fn(|resource| self[resource] * factor)
    }
}

impl Amounts {
    /// Returns the amounts in cores and bytes, for sums. One that is unset counts as nothing.
    pub fn to_figures(self) -> ByResource<f64> {
        ByResource::from_fn(|resource| self[resource].unwrap_or_default().as_f64())
    }

    pub fn from_fn(mut amount: impl FnMut(Resource) -> Option<Quantity>) -> Self {
        Self { cpu: amount(Resource::Cpu), memory: amount(Resource::Memory) }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Fills each missing amount from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self::from_fn(|resource| self[resource].or(fallback[resource]))
    }
}

impl Index<Resource> for Amounts {
    type Output = Option<Quantity>;

    fn index(&self, resource: Resource) -> &Option<Quantity> {
        match resource {
            Resource::Cpu => &self.cpu,
            Resource::Memory => &self.memory,
        }
    }
}

impl IndexMut<Resource> for Amounts {
    fn index_mut(&mut self, resource: Resource) -> &mut Option<Quantity> {
        match resource {
            Resource::Cpu => &mut self.cpu,
            Resource::Memory => &mut self.memory,
        }
    }
}

impl Serialize for Amounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for resource in Resource::ALL {
            if let Some(amount) = self[resource] {
                map.serialize_entry(resource.name(), &resource.show(amount))?;
            }
        }
        map.end()
    }
}

impl JsonSchema for Amounts {
    fn schema_name() -> Cow<'static, str> {
        "Amounts".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "properties": {"cpu": {"type": "string"}, "memory": {"type": "string"}}})
    }
}

/// Requests and limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub requests: Amounts,
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub limits: Amounts,
}

/// Resources by container name.
pub type Sizes = SmallMap<Resources>;

impl Resources {
    pub fn from_fn(mut amount: impl FnMut(Field) -> Option<Quantity>) -> Self {
        Self {
            requests: Amounts::from_fn(|resource| amount(resource.request())),
            limits: Amounts::from_fn(|resource| amount(resource.limit())),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the request or the limit is set.
    pub fn has(&self, resource: Resource) -> bool {
        self.requests.or(self.limits)[resource].is_some()
    }

    /// Copies the request and limit of one resource from `other`.
    pub fn copy(&mut self, resource: Resource, other: &Self) {
        (self.requests[resource], self.limits[resource]) = (other.requests[resource], other.limits[resource]);
    }

    /// Returns the request and limit of one resource, and nothing of the other.
    pub fn only(&self, resource: Resource) -> Self {
        Self::from_fn(|field| if field.1 == resource { self[field] } else { None })
    }

    /// Returns the amount, counting an unset one as zero, as sums do.
    pub fn or_zero(&self, field: Field) -> Quantity {
        self[field].unwrap_or_default()
    }

    pub fn side(&self, side: Side) -> &Amounts {
        match side {
            Side::Request => &self.requests,
            Side::Limit => &self.limits,
        }
    }

    /// Describes each difference from `before`, such as `cpu request 100m to 250m`.
    pub fn changes_from(&self, before: &Self) -> Vec<String> {
        let changed = Field::ALL.into_iter().filter(|&field| self[field] != before[field]);
        changed.map(|field| format!("{field} {} to {}", field.show(before[field]), field.show(self[field]))).collect()
    }
}

/// Writes the amounts that are set, such as `cpu request 250m, memory limit 1Gi`.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = Field::ALL.into_iter().filter(|&field| self[field].is_some());
        f.write_str(&set.map(|field| format!("{field} {}", field.show(self[field]))).collect::<Vec<_>>().join(", "))
    }
}

impl Index<Field> for Resources {
    type Output = Option<Quantity>;

    fn index(&self, Field(side, resource): Field) -> &Option<Quantity> {
        &self.side(side)[resource]
    }
}

impl IndexMut<Field> for Resources {
    fn index_mut(&mut self, Field(side, resource): Field) -> &mut Option<Quantity> {
        match side {
            Side::Request => &mut self.requests[resource],
            Side::Limit => &mut self.limits[resource],
        }
    }
}

pub struct Difference<'a> {
    pub container: &'a String,
    pub field: Field,
    pub from: Option<Quantity>,
    pub to: Option<Quantity>,
}

/// Lists the fields that differ, in the containers that both sides have.
pub fn differences<'a>(from: &'a Sizes, to: &'a Sizes) -> impl Iterator<Item = Difference<'a>> {
    let pairs = from.iter().filter_map(|(container, from)| Some((container, from, to.get(container)?)));
    let fields = pairs.flat_map(|(container, from, to)| {
        Field::ALL.map(|field| Difference { container, field, from: from[field], to: to[field] })
    });
    fields.filter(|difference| difference.from != difference.to)
}

/// Describes sizes in one line, such as `app: cpu request 250m`.
pub fn describe(sizes: &Sizes) -> String {
    sizes.iter().map(|(name, resources)| format!("{name}: {resources}")).collect::<Vec<_>>().join("; ")
}

/// Describes changes in one line, such as `app: cpu request 100m to 250m`.
pub fn describe_changes(before: &Sizes, after: &Sizes) -> String {
    let per_container = after.iter().filter_map(|(name, resources)| {
        let changes = resources.changes_from(&before.get(name).copied().unwrap_or_default());
        (!changes.is_empty()).then(|| format!("{name}: {}", changes.join(", ")))
    });
    per_container.collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    #[test]
    fn amounts_are_spelled_as_people_write_them() {
        let cases = [
            (Resource::Cpu, "2000m", "2"),
            (Resource::Cpu, "0.25", "250m"),
            (Resource::Cpu, "1024", "1024"),
            (Resource::Memory, "1024Mi", "1Gi"),
            (Resource::Memory, "1.5Gi", "1536Mi"),
            (Resource::Memory, "128e6", "128M"),
            (Resource::Memory, "1025", "1025"),
            (Resource::Memory, "0", "0"),
        ];
        for (resource, written, shown) in cases {
            assert_eq!(resource.show(written.parse().unwrap()), shown);
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn what_is_shown_reads_back_as_the_same_amount(digits in 0..1_000_000_u128, shift in 0..40_u32, tens in 0..4_u32) {
            let amount = Quantity::milli((digits << shift) * 10_u128.pow(tens));
            for resource in Resource::ALL {
                prop_assert_eq!(resource.show(amount).parse(), Ok(amount));
            }
        }
    }
}
