//! What lies outside a Deployment's own containers.

mod containers;
mod coverage;
mod groups;
mod node_classes;
