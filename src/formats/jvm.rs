//! A JVM's heap options: reading an owner's, and adding snug's.
//!
//! snug's options go last in `_JAVA_OPTIONS`, which outranks the command line and so any script. A marker before them
//! identifies them as snug's own, and carries their format version.

use crate::model::heap::{Heap, HeapFlags, mebibytes};
use crate::model::quantity::Quantity;

pub const STRONGEST: &str = "_JAVA_OPTIONS";
const MARKER: &str = "-Dsnug.dev/heap=1";

/// Reads JVM options, which must be given in rising order of precedence.
#[derive(Default)]
pub struct OptionReader {
    pub flags: HeapFlags,
    /// The number of options that affected the heap.
    pub count: usize,
    /// Whether an option, such as `-Xmn`, would not suit a heap of another size.
    pub has_fixed_part: bool,
}

impl OptionReader {
    /// Records that the options so far may be outranked by options in a place that cannot be read.
    pub fn hide(&mut self, place: &str) {
        (self.flags.hides_xms, self.flags.hides_xmx) = (Some(place.into()), Some(place.into()));
    }

    pub fn take(&mut self, option: &str) {
        let (name, value) = match option.strip_prefix("-XX:") {
            Some(rest) => rest.split_once('=').unwrap_or((rest, "")),
            None => option.split_at_checked(4).unwrap_or_default(),
        };
        let percent = value.parse::<f64>().ok().filter(|percent| (0.0..=100.0).contains(percent));
        let fraction = value.parse::<u32>().ok().filter(|&parts| parts > 0).map(|parts| 100.0 / f64::from(parts));
        let flags = &mut self.flags;
        match (name, size(value)) {
            ("-Xmx" | "MaxHeapSize", size @ Some(_)) => (flags.xmx, flags.hides_xmx) = (size, None),
            ("-Xms" | "InitialHeapSize", size @ Some(_)) => (flags.xms, flags.hides_xms) = (size, None),
            ("MaxRAM", size @ Some(_)) => flags.max_ram = size,
            ("MaxRAMPercentage", _) if percent.is_some() => flags.max_percent = percent,
            ("MinRAMPercentage", _) if percent.is_some() => flags.min_percent = percent,
            ("InitialRAMPercentage", _) if percent.is_some() => flags.initial_percent = percent,
            ("MaxRAMFraction", _) => flags.max_percent = flags.max_percent.or(fraction),
            ("-Xmn" | "NewSize" | "MaxNewSize" | "OldSize" | "SoftMaxHeapSize", _) => self.has_fixed_part = true,
            ("-Xmx" | "-Xms" | "MaxHeapSize" | "InitialHeapSize" | "MaxRAM" | "-UseContainerSupport", _)
            | ("MaxRAMPercentage" | "MinRAMPercentage" | "InitialRAMPercentage" | "Flags" | "VMOptionsFile", _) => {
                self.hide(&format!("{option:.60}"));
            }
            _ if option.starts_with(['@', '$', '`']) => return self.hide(&format!("{option:.60}")),
            _ => return,
        }
        self.count += 1;
    }
}

/// Finds the largest `-Xmx` or `-Xms` in any text, however it is quoted.
pub fn largest_in(text: &str) -> Option<Quantity> {
    let flags = text.split("-Xm").skip(1).filter_map(|rest| rest.strip_prefix(['x', 's']));
    flags.filter_map(|rest| size(rest.split(|c: char| !c.is_ascii_alphanumeric()).next()?)).max()
}

/// Parses whole bytes, with `k`, `m`, `g` or `t` in either case. A JVM refuses `512Mi` and `1.5g`.
fn size(text: &str) -> Option<Quantity> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let shift =
        10 * ["", "k", "m", "g", "t"].iter().position(|unit| text[digits.len()..].eq_ignore_ascii_case(unit))?;
    Some(Quantity::units(digits.parse::<u64>().ok()?.checked_mul(1 << shift)?)).filter(|&size| size > Quantity::ZERO)
}

/// Splits the value of [`STRONGEST`] into the owner's options and snug's heap.
pub fn split(options: &str) -> (String, Option<Heap>) {
    let ours = options.split_once(MARKER).and_then(|(before, rest)| {
        let (xms, rest) = rest.strip_prefix(" -Xms")?.split_once(" -Xmx")?;
        let (xmx, after) = rest.split_at(rest.find(' ').unwrap_or(rest.len()));
        Some((format!("{}{after}", before.trim_end()), Some(Heap { xms: size(xms)?, xmx: size(xmx)? })))
    });
    ours.unwrap_or((options.into(), None))
}

/// Returns the value of [`STRONGEST`] with this heap in place of any that snug set before.
pub fn with_heap(options: &str, heap: Option<Heap>) -> String {
    let whole = |size: Quantity| size.as_milli() / mebibytes(1).as_milli();
    let ours = heap.map(|heap| format!(" {MARKER} -Xms{}m -Xmx{}m", whole(heap.xms), whole(heap.xmx)));
    (split(options).0 + &ours.unwrap_or_default()).trim_start().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snugs_heap_goes_last_once_and_leaves_the_rest() {
        let heap = Heap { xms: mebibytes(64), xmx: mebibytes(128) };
        let version_1 = "-Da=b -Dsnug.dev/heap=1 -Xms64m -Xmx128m";
        assert_eq!(split(version_1), ("-Da=b".into(), Some(heap)));
        for before in ["-Da=b", version_1, "-Dsnug.dev/heap=1 -Xms1m -Xmx2m -Da=b"] {
            assert_eq!((with_heap(before, Some(heap)), with_heap(before, None)), (version_1.into(), "-Da=b".into()));
        }
    }
}
