//! Usage in CSV: plain `time,workload,cpu,memory`, or the columns that Kruize's tools write.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord, Trim};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::model::intervals::{Interval, Measurements, Metric, Stats, Subject, Unit};
use crate::model::quantity::Quantity;
use crate::model::resources::Resource;

const ENDS: [&str; 6] = ["intervalend", "intervalendtime", "time", "timestamp", "timezone", "endtimestamp"];

struct Columns {
    /// The columns' names in lowercase, with letters and digits only.
    names: Vec<String>,
    numbers: Vec<NumberColumn>,
    is_namespace: bool,
}

struct NumberColumn {
    index: usize,
    metric: Metric,
    /// `min`, `max`, `avg` or `sum`, or empty for a column that holds the metric's only value.
    function: &'static str,
    unit: Unit,
}

/// Whether the text starts as such a table does.
pub fn is_csv(text: &str) -> bool {
    let header = header(text);
    !header.starts_with(['{', '[']) && !header.contains(": ") && header.contains([',', ';', '\t'])
}

fn header(text: &str) -> &str {
    text.lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#') && !line.starts_with("sep="))
        .unwrap_or_default()
}

/// Adds a file's rows to `all`. Rows that name no workload belong to `unnamed`.
pub fn read_csv(text: &str, unnamed: &str, all: &mut Measurements) -> Result<(), String> {
    // Excel's hint becomes a comment, so that lines keep their numbers.
    let text = &text.strip_prefix("sep=").map_or_else(|| text.to_owned(), |rest| format!("#{rest}"));
    let delimiter = [b'\t', b';', b','].into_iter().max_by_key(|&mark| header(text).matches(char::from(mark)).count());
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter.unwrap_or(b',')).comment(Some(b'#')).trim(Trim::All).flexible(true);
    let mut reader = builder.from_reader(text.as_bytes());
    let header = reader.headers().map_err(|error| error.to_string())?.clone();
    let columns = Columns::read(&header)?;
    let earlier = all.values().flat_map(BTreeMap::values).map(|measured| measured.intervals.len()).sum();
    for (place, row) in (earlier..).zip(reader.records()) {
        let row = row.map_err(|error| error.to_string())?;
        // Joining files repeats the header.
        if row.iter().all(str::is_empty) || row.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(&header) {
            continue;
        }
        let line = row.position().map_or(0, csv::Position::line);
        let interval = columns.interval(&row, &header, place).map_err(|problem| format!("line {line}: {problem}"))?;
        let container = columns.cell(&row, &["containername", "container"]).unwrap_or("app");
        let container = if columns.is_namespace { "" } else { container };
        let measured = all.entry(columns.subject(&row, unnamed)).or_default().entry(container.into()).or_default();
        measured.memory_unit =
            columns.numbers.iter().find(|number| number.metric == Metric::MemoryUsage).map(|number| number.unit);
        measured.image = columns.cell(&row, &["imagename"]).map(String::from).or(measured.image.take());
        measured.accelerator =
            columns.cell(&row, &["acceleratormodelname"]).map(String::from).or(measured.accelerator.take());
        measured.intervals.push(interval);
    }
    Ok(())
}

impl Columns {
    fn read(header: &StringRecord) -> Result<Self, String> {
        let plain = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let names: Vec<String> = header.iter().map(plain).collect();
        let numbers: Vec<NumberColumn> =
            header.iter().zip(&names).enumerate().filter_map(NumberColumn::from_heading).collect();
        let is_usage = |number: &NumberColumn| matches!(number.metric, Metric::CpuUsage | Metric::MemoryUsage);
        if !numbers.iter().any(is_usage) || !names.iter().any(|name| ENDS.contains(&name.as_str())) {
            return Err(
                "line 1: the first row names no time or no usage; start with a header like time,workload,cpu,memory"
                    .into(),
            );
        }
        let is_namespace = numbers.iter().any(|number| names[number.index].starts_with("namespace"));
        Ok(Self { names, numbers, is_namespace })
    }

    /// Returns the row's value in the first of these columns that has one.
    fn cell<'a>(&self, row: &'a StringRecord, names: &[&str]) -> Option<&'a str> {
        let cell = |name: &&str| row.get(self.names.iter().position(|other| other == name)?);
        names.iter().filter_map(cell).find(|cell| !cell.is_empty())
    }

    fn subject(&self, row: &StringRecord, unnamed: &str) -> Subject {
        let namespace = self.cell(row, &["namespace"]);
        if self.is_namespace {
            return Subject::of_namespace(namespace.unwrap_or(unnamed));
        }
        let name = self.cell(row, &["k8objectname", "workload"]).unwrap_or(unnamed);
        let kind = self.cell(row, &["k8objecttype", "workloadtype", "kind"]).unwrap_or("deployment");
        let (kind, name) = name.split_once('/').unwrap_or((kind, name));
        Subject::new(namespace.unwrap_or_default(), kind, name)
    }

    fn interval(&self, row: &StringRecord, header: &StringRecord, place: usize) -> Result<Interval, String> {
        if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "it has {} cells under {} columns; write decimals with a point",
                row.len(),
                header.len()
            ));
        }
        let written = self.cell(row, &ENDS).unwrap_or_default();
        let end = time(written)?;
        let start = self.cell(row, &["intervalstart", "intervalstarttime", "starttimestamp"]).map(time).transpose()?;
        let mut metrics: Vec<(Metric, Stats)> = Vec::new();
        for number in &self.numbers {
            let cell = row.get(number.index).unwrap_or_default();
            let wrong = || format!("{} is {cell:.40?}; write a number, or leave it empty", &header[number.index]);
            let Some(value) = number.value(cell).ok_or_else(wrong)? else { continue };
            let mut stats = metrics
                .extract_if(.., |(metric, _)| *metric == number.metric)
                .next()
                .map(|(_, stats)| stats)
                .unwrap_or_default();
            match number.function {
                "min" => stats.min = Some(value),
                "max" => stats.max = Some(value),
                "avg" => stats.avg = Some(value),
                "sum" => stats.sum = Some(value),
                _ => stats = Stats { min: None, max: Some(value), avg: Some(value), sum: Some(value) },
            }
            metrics.push((number.metric, stats));
        }
        // No container runs in so few bytes, so these must be mebibytes under a heading that means bytes.
        let is_too_small = |stats: &Stats| stats.peak().is_some_and(|bytes| bytes > 0.0 && bytes < 65_536.0);
        if metrics.iter().any(|(metric, stats)| *metric == Metric::MemoryUsage && is_too_small(stats))
            && self.names.iter().any(|name| name == "memory")
        {
            return Err("the memory is under 64Ki; write bytes, or a quantity such as 512Mi".into());
        }
        let metrics = metrics.into_iter().map(|(metric, stats)| (metric, stats.checked())).collect();
        Ok(Interval {
            pod: self.cell(row, &["pod", "podname"]).map(String::from),
            end,
            length: start.map(|start| end.duration_since(start)),
            metrics,
            written: Some((place, written.into())),
        })
    }
}

impl NumberColumn {
    fn from_heading((index, (written, name)): (usize, (&str, &String))) -> Option<Self> {
        let name = name.trim_start_matches("namespace").replace("container", "");
        let function =
            ["min", "max", "avg", "sum"].into_iter().find(|&function| name.ends_with(function)).unwrap_or("");
        let stem = name.strip_suffix(function)?;
        let metric: Metric = stem.parse().or_else(|_| format!("{stem}usage").parse()).ok()?;
        // Kruize's demos name columns like `memoryUsage_max`, and fill them in MiB.
        let is_in_mib = !function.is_empty() && written.matches('_').count() == 1 && stem.parse::<Metric>().is_ok();
        let unit = if is_in_mib && metric.resource() == Some(Resource::Memory) { Unit::MIB } else { Unit::BYTES };
        Some(Self { index, metric, function, unit })
    }

    /// Parses a cell. The outer `None` is text that is no number, and the inner one is a missing value.
    fn value(&self, cell: &str) -> Option<Option<f64>> {
        if ["", "-", "null", "none", "na", "n/a"].iter().any(|blank| blank.eq_ignore_ascii_case(cell)) {
            return Some(None);
        }
        let number = cell.parse().ok().map(|number: f64| number * self.unit.size);
        match number {
            None if cell.starts_with(|c: char| c.is_ascii_digit()) => cell.parse().ok().map(Quantity::as_f64).map(Some),
            number => number.map(Some),
        }
    }
}

fn time(text: &str) -> Result<Timestamp, String> {
    let read = match text.parse::<f64>() {
        // A number this large is in milliseconds: seconds reach it in the year 5138, and milliseconds did in 1973.
        Ok(number) if number.is_finite() => {
            Timestamp::from_second(if number > 1e11 { number / 1e3 } else { number } as i64).ok()
        }
        _ => text.parse().or_else(|_| Timestamp::strptime("%Y-%m-%d %H:%M:%S %z UTC", text)).ok().or_else(|| {
            let civil = text.parse().or_else(|_| DateTime::strptime("%a %b %d %H:%M:%S UTC %Y", text)).ok()?;
            TimeZone::UTC.to_timestamp(civil).ok()
        }),
    };
    read.ok_or_else(|| format!("the time is {text:.40?}; write Unix seconds, or a time like 2026-01-31T12:00:00Z"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::NOW;

    fn read(text: &str) -> Result<(String, Timestamp, Option<f64>, Option<f64>), String> {
        let mut all = Measurements::new();
        read_csv(text, "file", &mut all)?;
        let (subject, mut containers) = all.pop_first().unwrap();
        let interval = containers.pop_first().unwrap().1.intervals.remove(0);
        let [cpu, memory] = [Metric::CpuUsage, Metric::MemoryUsage].map(|metric| interval.stats(metric).peak());
        Ok((subject.to_string(), interval.end, cpu, memory))
    }

    #[test]
    fn each_dialect_reads_as_cores_and_bytes() {
        let cases = [
            ("sep=,\ntime,workload,cpu,memory\n1800000000,web,0.5,1048576", "deployment/web"),
            (
                "# note\n\nTime; Namespace;Workload;CPU;Memory\r\n;;\r\n2027-01-15 08:00:00;shop;job/web;500m;1Mi\r\n",
                "shop/job/web",
            ),
            ("timezone,cpuUsage_max,memoryUsage_max\n2027-01-15T08:00:00.000Z,0.5,1", "deployment/file"),
            ("time\tnamespaceCpuUsage_avg\tnamespaceMemoryUsage_max\n1800000000000\t0.5\t1", "namespace/file"),
            (
                "interval_end,cpu_usage_container_max,memory_usage_container_max\nFri Jan 15 08:00:00 UTC 2027,0.5,1048576",
                "deployment/file",
            ),
            ("interval_end,cpu_max,memory_max\n2027-01-15 08:00:00 +0000 UTC,0.5,1048576", "deployment/file"),
        ];
        for (text, subject) in cases {
            assert!(is_csv(text));
            assert_eq!(read(text), Ok((subject.into(), NOW, Some(0.5), Some(1_048_576.0))), "{text}");
        }
    }

    #[test]
    fn an_impossible_number_is_missing_and_other_text_is_an_error() {
        assert_eq!(read("time,cpu,memory\n1800000000,NaN,-5"), Ok(("deployment/file".into(), NOW, None, None)));
        let cases = [
            ("time,cpu\n1,1\n2,lots", "line 3: cpu is \"lots\"; write"),
            ("time,cpu\nnoon,1", "line 2: the time is \"noon\"; write"),
            ("time,cpu\n1,0,5", "line 2: it has 3 cells"),
            ("when,cpu\n1,1", "line 1: the first row"),
            ("time,memory\n1,4096", "line 2: the memory is under 64Ki"),
        ];
        for (text, expected) in cases {
            assert!(read(text).unwrap_err().starts_with(expected), "{:?}", read(text));
        }
    }
}
