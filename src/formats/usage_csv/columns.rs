//! Which column holds what.

use std::borrow::Cow;

use csv::StringRecord;

use super::headings::{Heading, plain};
use crate::model::intervals::Subject;

/// The headings that each part of a row can have. The first column that has a value counts.
pub const END: &[&str] = &[
    "intervalend",
    "intervalendtime",
    "time",
    "timestamp",
    "timezone",
    "endtimestamp",
    "endtime",
    "datetime",
    "timeutc",
    "timestamputc",
    "date",
];
pub const START: &[&str] = &["intervalstart", "intervalstarttime", "starttimestamp", "starttime"];
pub const CONTAINER: &[&str] = &["containername", "container"];
pub const POD: &[&str] = &["pod", "podname"];
pub const IMAGE: &[&str] = &["imagename"];
pub const ACCELERATOR: &[&str] = &["acceleratormodelname"];
const NAMESPACE: &[&str] = &["namespace", "namespacename"];
const WORKLOAD: &[&str] = &["k8objectname", "workload", "workloadname"];
const KIND: &[&str] = &["k8objecttype", "workloadtype", "kind", "workloadkind"];
/// These name a workload and give its kind. `job` is missing, because in Prometheus's series it names a scrape.
const WORKLOAD_OF_KIND: &[&str] = &["deployment", "statefulset", "daemonset", "cronjob"];
const MAX_NAMES_SHOWN: usize = 8;

pub struct Columns {
    pub header: StringRecord,
    plain_names: Vec<String>,
    /// The columns of numbers, each with its index.
    pub numbers: Vec<(usize, Heading)>,
    pub is_namespace: bool,
}

impl Columns {
    /// Reads a header, or says what it lacks.
    pub fn read(header: StringRecord) -> Result<Self, &'static str> {
        let plain_names: Vec<String> = header.iter().map(plain).collect();
        let all: Vec<(usize, Heading)> =
            header.iter().enumerate().filter_map(|(index, name)| Some((index, Heading::read(name)?))).collect();
        let is_namespace = !all.iter().any(|(_, heading)| heading.is_usage() && !heading.is_namespace);
        let mut numbers: Vec<(usize, Heading)> = Vec::new();
        for (index, heading) in all.into_iter().filter(|(_, heading)| heading.is_namespace == is_namespace) {
            if !numbers.iter().any(|(_, other)| (other.metric, other.statistic) == (heading.metric, heading.statistic))
            {
                numbers.push((index, heading));
            }
        }
        let has_time = plain_names.iter().any(|name| END.contains(&name.as_str()));
        match (has_time, numbers.iter().any(|(_, heading)| heading.is_usage())) {
            (true, true) => Ok(Self { header, plain_names, numbers, is_namespace }),
            (true, false) => Err("no usage of CPU or memory, in cores, bytes or a multiple of those"),
            (false, true) => Err("no time"),
            (false, false) => Err("no time and no usage"),
        }
    }

    /// Returns the row's value in the first of these columns that has one.
    pub fn cell<'a>(&self, row: &'a StringRecord, names: &[&str]) -> Option<&'a str> {
        let cell = |name: &&str| row.get(self.plain_names.iter().position(|other| other == name)?);
        names.iter().filter_map(cell).find(|cell| !cell.is_empty())
    }

    /// Returns the row's time, with its date if that has a column of its own.
    pub fn end<'a>(&self, row: &'a StringRecord) -> Cow<'a, str> {
        let time = self.cell(row, END).unwrap_or_default();
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let is_time_of_day = time.split_once(':').is_some_and(|(hour, _)| hour.len() <= 2 && is_digits(hour));
        match (self.cell(row, &["date"]), time.split_once(',')) {
            (Some(date), _) if is_time_of_day => format!("{date} {time}").into(),
            // A spreadsheet's count of days can have a decimal comma.
            (_, Some((days, fraction))) if is_digits(days) && is_digits(fraction) => {
                format!("{days}.{fraction}").into()
            }
            _ => time.into(),
        }
    }

    pub fn subject(&self, row: &StringRecord, unnamed: &str) -> Subject {
        let namespace = self.cell(row, NAMESPACE);
        if self.is_namespace {
            return Subject::of_namespace(namespace.unwrap_or(unnamed));
        }
        let of_kind = || WORKLOAD_OF_KIND.iter().find_map(|&kind| Some((kind, self.cell(row, &[kind])?)));
        let kind = self.cell(row, KIND).unwrap_or("deployment");
        let named = self.cell(row, WORKLOAD).map(|name| (kind, name));
        let (kind, name) = named.or_else(of_kind).unwrap_or((kind, unnamed));
        let (kind, name) = name.split_once('/').unwrap_or((kind, name));
        Subject::new(namespace.unwrap_or_default(), kind, name)
    }

    /// Whether any column says which workload a row is of.
    pub fn has_names(&self) -> bool {
        let is_name = |name: &String| WORKLOAD.iter().chain(WORKLOAD_OF_KIND).any(|known| known == name);
        self.is_namespace || self.plain_names.iter().any(is_name)
    }

    /// Names the columns that are not read, if there are any.
    pub fn left_out(&self, unnamed: &str) -> Option<String> {
        let known =
            [END, START, CONTAINER, POD, IMAGE, ACCELERATOR, NAMESPACE, WORKLOAD, KIND, WORKLOAD_OF_KIND].concat();
        let first_of = |name: &&str| self.plain_names.iter().position(|other| other == name);
        let read: Vec<usize> =
            known.iter().filter_map(first_of).chain(self.numbers.iter().map(|(index, _)| *index)).collect();
        let unread = self.header.iter().enumerate().filter(|(index, name)| !name.is_empty() && !read.contains(index));
        let names: Vec<&str> = unread.map(|(_, name)| name).collect();
        let hint = format!("; all rows count as the workload {unnamed}, so head any column of names with workload");
        (!names.is_empty()).then(|| {
            format!("these columns are left out: {}{}", list(&names), if self.has_names() { "" } else { &hint })
        })
    }
}

pub fn list(names: &[&str]) -> String {
    let shown = names.iter().take(MAX_NAMES_SHOWN).map(|name| format!("{name:.40}"));
    let more = names.len().checked_sub(MAX_NAMES_SHOWN).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    shown.chain(more).collect::<Vec<_>>().join(", ")
}
