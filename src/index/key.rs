//! Names an object in the index.

/// Where an object lives. The namespace is empty for one that has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn of_cluster(name: &str) -> Self {
        Self { namespace: String::new(), name: name.into() }
    }
}
