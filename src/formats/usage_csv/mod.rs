//! Usage in CSV: plain `time,workload,cpu,memory`, what spreadsheets make of that, or the columns that Kruize's tools
//! write. Nothing is guessed in silence: what is doubtful is refused, or gets a warning.

mod columns;
mod headings;
mod numbers;
mod scale;
mod table;
#[cfg(test)]
mod tests;
mod times;

use std::collections::{BTreeMap, BTreeSet};

use csv::StringRecord;

use self::columns::{ACCELERATOR, CONTAINER, Columns, IMAGE, POD, START};
use self::headings::{MIB, Statistic};
use self::numbers::Cell;
use self::scale::Scale;
use self::table::Table;
pub use self::table::is_csv;
use self::times::Calendar;
use crate::model::intervals::{Interval, Measurements, Metric, Stats, Unit};

/// Each container's history takes up to some tens of KiB, however few its rows.
const MAX_CONTAINERS: usize = 50_000;

struct RowReader<'a> {
    columns: &'a Columns,
    calendar: Calendar,
    decimal_mark: Option<char>,
    /// The range so far of each column of numbers.
    scales: Vec<Option<Scale>>,
}

/// Adds a file's rows to `all`, and returns warnings. Rows that name no workload belong to `unnamed`.
pub fn read_csv(text: &str, unnamed: &str, all: &mut Measurements) -> Result<Vec<String>, String> {
    let table = Table::find(text)?;
    let columns = &table.columns;
    let mut reader = RowReader::new(&table)?;
    let memory = columns.numbers.iter().find(|(_, heading)| heading.metric == Metric::MemoryUsage);
    let memory_unit = memory.map(|(_, heading)| if heading.unit == MIB { Unit::MIB } else { Unit::BYTES });
    let mut place = all.values().flat_map(BTreeMap::values).map(|measured| measured.intervals.len()).sum();
    let mut containers = 0;
    let mut pod_stems = BTreeSet::new();
    table.each_row(|row| {
        let interval = reader.interval(row, place)?;
        if !columns.has_names() && pod_stems.len() < 2 {
            pod_stems.extend(interval.pod.as_ref().and_then(|pod| pod.split('-').next()).map(String::from));
        }
        let container = if columns.is_namespace { "" } else { columns.cell(row, CONTAINER).unwrap_or("app") };
        let measured = all.entry(columns.subject(row, unnamed)).or_default().entry(container.into()).or_default();
        containers += usize::from(measured.intervals.is_empty());
        if containers > MAX_CONTAINERS {
            return Err(format!("the table has more than {MAX_CONTAINERS} containers; split it by namespace"));
        }
        measured.memory_unit = memory_unit;
        measured.image = columns.cell(row, IMAGE).map(String::from).or(measured.image.take());
        measured.accelerator = columns.cell(row, ACCELERATOR).map(String::from).or(measured.accelerator.take());
        measured.intervals.push(interval);
        place += 1;
        Ok(())
    })?;
    let titles = table.after_titles.map(|line| format!("the lines above the header on line {line} are passed over"));
    let mut warnings: Vec<String> = titles.into_iter().chain(columns.left_out(unnamed)).collect();
    if let Some((one, other)) = pod_stems.first().zip(pod_stems.last()).filter(|(one, other)| one != other) {
        warnings.push(format!(
            "Pods as unlike as {one:.40} and {other:.40} all count as the workload {unnamed}; add a column headed workload"
        ));
    }
    let peaks = all.values().flat_map(BTreeMap::values).filter_map(|measured| {
        measured.intervals.iter().filter_map(|row| row.stats(Metric::MemoryUsage).peak()).reduce(f64::max)
    });
    let least_peak = peaks.filter(|&peak| peak > 0.0).fold(f64::INFINITY, f64::min);
    for ((index, heading), scale) in columns.numbers.iter().zip(reader.scales) {
        warnings.extend(scale.map_or(Ok(None), |scale| scale.check(&columns.header[*index], heading, least_peak))?);
    }
    Ok(warnings)
}

impl<'a> RowReader<'a> {
    /// Goes through the table once, to learn how it writes dates and decimals.
    fn new(table: &'a Table<'_>) -> Result<Self, String> {
        let columns = &table.columns;
        let (mut calendar, mut decimal_mark) = (Calendar::default(), None);
        table.each_row(|row| {
            columns.cell(row, START).into_iter().chain([&*columns.end(row)]).for_each(|cell| calendar.learn(cell));
            let mut cells = columns.numbers.iter().filter_map(|(index, _)| row.get(*index));
            decimal_mark = decimal_mark.or_else(|| cells.find_map(numbers::decimal_mark));
            Ok(())
        })?;
        if table.has_semicolons() && decimal_mark.is_none() {
            table.each_row(|row| {
                let mut cells =
                    columns.numbers.iter().filter_map(|(index, _)| Some((&columns.header[*index], row.get(*index)?)));
                let doubtful = cells.find(|(_, cell)| numbers::may_group_by_points(cell));
                doubtful.map_or(Ok(()), |(name, cell)| {
                    Err(format!(
                        "{name} is {cell:.40?}; its point could mark decimals or thousands, so write it with neither"
                    ))
                })
            })?;
        }
        Ok(Self { columns, calendar, decimal_mark, scales: vec![None; columns.numbers.len()] })
    }

    fn interval(&mut self, row: &StringRecord, place: usize) -> Result<Interval, String> {
        let written = self.columns.end(row);
        let end = self.calendar.read(&written)?;
        let start = self.columns.cell(row, START).map(|cell| self.calendar.read(cell)).transpose()?;
        let mut metrics: Vec<_> =
            self.metrics(row)?.into_iter().map(|(metric, stats)| (metric, stats.checked())).collect();
        metrics.shrink_to_fit();
        Ok(Interval {
            pod: self.columns.cell(row, POD).map(String::from),
            end,
            length: start.map(|start| end.duration_since(start)),
            metrics,
            written: Some((place, written.into())),
        })
    }

    fn metrics(&mut self, row: &StringRecord) -> Result<Vec<(Metric, Stats)>, String> {
        let mut metrics: Vec<(Metric, Stats)> = Vec::new();
        for ((index, heading), scale) in self.columns.numbers.iter().zip(&mut self.scales) {
            let cell = row.get(*index).unwrap_or_default();
            let read = numbers::read(cell, heading, self.decimal_mark);
            let value = match read.map_err(|fix| format!("{} is {cell:.40?}; {fix}", &self.columns.header[*index]))? {
                Cell::Blank => continue,
                Cell::Amount(amount) => Some(amount),
                Cell::Bare(number) => {
                    *scale = Scale::widened(*scale, number);
                    Some(number * heading.unit)
                }
            };
            let earlier = metrics.extract_if(.., |(metric, _)| *metric == heading.metric).next();
            let mut stats = earlier.map(|(_, stats)| stats).unwrap_or_default();
            match heading.statistic {
                Some(Statistic::Min) => stats.min = value,
                Some(Statistic::Max) => stats.max = value,
                Some(Statistic::Avg) => stats.avg = value,
                Some(Statistic::Sum) => stats.sum = value,
                None => stats = Stats { min: None, max: value, avg: value, sum: value },
            }
            metrics.push((heading.metric, stats));
        }
        Ok(metrics)
    }
}
