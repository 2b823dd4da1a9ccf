//! The guard, with the test playing the kubelet. Every reconcile starts from the stored Sizing, as after a restart.

mod give_way;
mod harm;
mod holds;
mod increases;
mod load;
mod near_limit;
mod neighbours;
mod scene;
mod soak;
mod switch;

use self::scene::{Kubelet, Scene};

const HALF: &str = "app 50m/- -/-";
