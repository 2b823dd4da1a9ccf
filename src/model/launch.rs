//! What a container's command, environment and image say of the program in it.

use super::ceiling::CeilingSource;
use super::heap::{Heap, HeapFlags};
use super::quantity::Quantity;
use super::tunable::Tunable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Language {
    Java,
    Golang,
    Python,
    Nodejs,
    Dotnet,
    Ruby,
    Php,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub language: Option<Language>,
    /// The heap flags that the workload's owner set. Present wherever there is any sign of a JVM.
    pub flags: Option<Box<HeapFlags>>,
    /// The heap that snug has set, which outranks the owner's flags.
    pub given: Option<Heap>,
    pub barrier: Option<Barrier>,
    /// The highest memory limit that a running JVM may have started under, if its limit is lower now.
    pub former_limit: Option<Quantity>,
    pub tunables: Vec<Tunable>,
}

/// Why snug cannot set a heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Barrier {
    #[strum(to_string = "_JAVA_OPTIONS comes from valueFrom, so snug cannot add to it; write its value out")]
    ValueFrom,
    #[strum(
        to_string = "envFrom may hold a _JAVA_OPTIONS that snug's would hide; add that variable to env, even empty"
    )]
    EnvFrom,
    #[strum(to_string = "a flag such as -Xmn or SoftMaxHeapSize is sized for the original heap; remove it")]
    FixedPart,
}

impl Launch {
    /// Returns the heap that the owner's flags give a JVM that starts under this limit.
    pub fn own_heap(&self, limit: Option<Quantity>) -> Option<Heap> {
        self.flags.as_ref()?.heap(limit)
    }

    pub fn heap(&self, limit: Option<Quantity>) -> Option<Heap> {
        self.given.or_else(|| self.own_heap(limit))
    }

    /// Whether a JVM that starts now sizes its heap as a share of its limit, or of the node's memory if it has no
    /// limit.
    pub fn is_proportional(&self) -> bool {
        self.given.is_none() && self.flags.as_ref().is_some_and(|flags| flags.is_proportional())
    }

    /// Whether snug can rewrite the value behind this ceiling.
    pub fn is_tunable(&self, source: CeilingSource) -> bool {
        self.tunables.iter().any(|tunable| tunable.kind.source() == Some(source))
    }

    /// Returns the largest heap that the running JVM may have.
    pub fn running_xmx(&self, limit: Option<Quantity>) -> Option<Quantity> {
        match limit {
            None if self.is_proportional() => Some(Quantity::MAX),
            _ => {
                let highest_limit = limit.into_iter().chain(self.former_limit).max();
                self.heap(highest_limit).map(|heap| heap.xmx)
            }
        }
    }
}
