//! Reads the memory ceilings of Go, Node.js, .NET, buildpack JVMs and memory-backed volumes from a container's spec.

use super::container::ContainerSpec;
use super::launch::{MAX_WORDS, split};
use crate::model::ceiling::CeilingAmount::{Fixed, FromLimit};
use crate::model::ceiling::{Ceiling, CeilingAmount, CeilingSource};
use crate::model::heap::{mebibytes, memory_for};
use crate::model::launch::{Language, Launch};
use crate::model::quantity::Quantity;

const UNREADABLE: CeilingAmount = Fixed(Quantity::MAX);

/// What the Java buildpacks' memory calculator sets aside by default: 240 MiB of code cache and 10 MiB of direct
/// memory. It also takes a stack of 1 MiB for each thread, and refuses to start where these exceed the limit.
const BUILDPACK_FIXED_REGIONS: Quantity = mebibytes(250);
const BUILDPACK_THREADS: u64 = 250;
/// The calculator's metaspace depends on the image's classes. This allows for 30,000 of them.
const BUILDPACK_METASPACE: Quantity = mebibytes(180);
const BUILDPACK_LEAST_HEAP: Quantity = mebibytes(128);

impl ContainerSpec<'_> {
    /// `memory_volumes` has the size limit of each memory-backed volume that the container mounts.
    pub(super) fn ceilings(
        &self,
        launch: &Launch,
        memory_volumes: impl Iterator<Item = Option<Quantity>>,
    ) -> Vec<Ceiling> {
        let buildpack = self.buildpack_regions(launch);
        let of_process = [
            (CeilingSource::Go, self.go_ceiling(launch)),
            (CeilingSource::Nodejs, self.nodejs_ceiling(launch)),
            (CeilingSource::Dotnet, self.dotnet_ceiling(launch)),
            (CeilingSource::Buildpack, buildpack.map(Fixed)),
            // The buildpack gives the heap whatever its fixed regions leave of the limit.
            (CeilingSource::Buildpack, buildpack.map(|_| FromLimit)),
            (CeilingSource::DownwardApi, self.env.iter().flatten().any(|v| v.is_memory_limit()).then_some(FromLimit)),
        ];
        // A volume with no size limit is as large as its Pod's memory limit was when it was mounted.
        let of_volumes = memory_volumes.map(|size| (CeilingSource::Volume, Some(size.map_or(FromLimit, Fixed))));
        let all = of_process.into_iter().chain(of_volumes);
        all.filter_map(|(source, amount)| Some(Ceiling { source, amount: amount? })).collect()
    }

    fn go_ceiling(&self, launch: &Launch) -> Option<CeilingAmount> {
        if self.literal("GOMEMLIMIT").is_some_and(|text| ["", "off"].contains(&text)) {
            return None;
        }
        // GOMEMLIMIT covers all that the Go runtime holds, and its makers advise a margin of up to a tenth.
        let read = |text: &str| Some(text.trim_end_matches('B').parse::<Quantity>().ok()?.scaled(110, 100));
        let imported = if launch.language == Some(Language::Golang) { self.imported("GOMEMLIMIT") } else { None };
        self.ceiling_in("GOMEMLIMIT", read).or(self.variable("AUTOMEMLIMIT").map(|_| FromLimit)).or(imported)
    }

    /// Node.js takes its heap from the limit, unless an option sets it. The command line outranks `NODE_OPTIONS`.
    fn nodejs_ceiling(&self, launch: &Launch) -> Option<CeilingAmount> {
        let options = self.variable("NODE_OPTIONS").map(|(_, variable)| variable);
        let texts = options.map(|variable| variable.value.0.as_ref()).into_iter().chain(self.arguments());
        let mut words =
            texts.flat_map(script_words).take(MAX_WORDS).map(|word| assigned(word, "NODE_OPTIONS").unwrap_or(word));
        let mut size = None;
        while let Some(word) = words.next() {
            let (option, value) = word.split_once('=').map_or((word, None), |(option, value)| (option, Some(value)));
            if ["--max-old-space-size", "--max_old_space_size"].contains(&option) {
                size = value.or_else(|| words.next());
            }
        }
        let read = |text: &str| Some(memory_for(mebibytes(text.parse::<u32>().ok()?.into())));
        match size {
            Some(size) => Some(self.ceiling_of(size, read)),
            None if options.is_some_and(|variable| variable.value_from.is_some()) => Some(UNREADABLE),
            None => {
                (launch.language == Some(Language::Nodejs)).then(|| self.imported("NODE_OPTIONS").unwrap_or(FromLimit))
            }
        }
    }

    /// .NET takes a share of the limit for its heap, unless a variable gives the bytes, in hexadecimal.
    fn dotnet_ceiling(&self, launch: &Launch) -> Option<CeilingAmount> {
        let read = |text: &str| {
            let digits = text.trim_start_matches("0x").trim_start_matches("0X");
            Some(memory_for(Quantity::units(u64::from_str_radix(digits, 16).ok()?)))
        };
        let fixed =
            ["DOTNET_GCHeapHardLimit", "COMPlus_GCHeapHardLimit"].iter().find_map(|name| self.ceiling_in(name, read));
        let is_dotnet =
            launch.language == Some(Language::Dotnet) || self.variable("COMPlus_GCHeapHardLimitPercent").is_some();
        fixed.or(is_dotnet.then(|| self.imported("DOTNET_GCHeapHardLimit").unwrap_or(FromLimit)))
    }

    /// Returns the least memory that a buildpack's JVM starts with, if a variable shows that the container has one.
    fn buildpack_regions(&self, launch: &Launch) -> Option<Quantity> {
        let is_for_a_jvm = |name: &str| {
            ["BPL_JVM_", "BPL_JAVA_", "BPL_SPRING_", "BPL_JMX_", "BPL_JFR_"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
        };
        self.env.iter().flatten().find(|variable| is_for_a_jvm(&variable.name.0))?;
        let number = |name: &str| self.variable(name)?.1.value.0.parse::<u32>().ok().map(u64::from);
        let stacks = mebibytes(number("BPL_JVM_THREAD_COUNT").unwrap_or(BUILDPACK_THREADS));
        let heap = launch.flags.as_ref().and_then(|flags| flags.xmx).unwrap_or(BUILDPACK_LEAST_HEAP);
        let usable_percent = 100 - number("BPL_JVM_HEAD_ROOM").unwrap_or(0).min(99);
        Some((BUILDPACK_FIXED_REGIONS + BUILDPACK_METASPACE + stacks + heap).scaled(100, usable_percent.into()))
    }

    fn ceiling_in(&self, name: &str, read: impl Fn(&str) -> Option<Quantity>) -> Option<CeilingAmount> {
        match self.literal(name) {
            Some(text) => Some(self.ceiling_of(text, read)),
            None => Some(if self.variable(name)?.1.is_memory_limit() { FromLimit } else { UNREADABLE }),
        }
    }

    /// Finds the value that a variable is given by the command, as in `sh -c "NAME=value /app"`, or else by `env`.
    fn literal(&self, name: &str) -> Option<&str> {
        let commands = self.arguments().filter(|text| text.contains(name));
        let by_command = commands.flat_map(script_words).take(MAX_WORDS).filter_map(|word| assigned(word, name)).last();
        let written = self.variable(name).filter(|(_, variable)| variable.value_from.is_none());
        by_command.or(written.map(|(_, variable)| variable.value.0.as_ref()))
    }

    /// The ceiling of a variable that `envFrom` may set.
    fn imported(&self, name: &str) -> Option<CeilingAmount> {
        (self.variable(name).is_none() && self.may_import(name)).then_some(UNREADABLE)
    }

    /// Reads a value that may name another variable.
    fn ceiling_of(&self, text: &str, read: impl Fn(&str) -> Option<Quantity>) -> CeilingAmount {
        let names_the_limit =
            || self.env.iter().flatten().any(|v| v.is_memory_limit() && text.contains(v.name.0.as_ref()));
        match read(self.expanded(text).trim()) {
            Some(amount) => Fixed(amount),
            None if names_the_limit() => FromLimit,
            None => UNREADABLE,
        }
    }
}

fn script_words(script: &str) -> impl Iterator<Item = &str> {
    script.split([';', '&']).flat_map(split)
}

/// Reads the value from `NAME=value`.
fn assigned<'w>(word: &'w str, name: &str) -> Option<&'w str> {
    Some(word.strip_prefix(name)?.strip_prefix('=')?.trim_start_matches(['"', '\'']))
}
