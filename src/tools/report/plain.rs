//! The report for a terminal, in Markdown and as CSV.

use std::fmt;

use super::figures::Figures;
use super::sections::Wording;
use super::summary::Report;
use crate::model::resources::GIB;
use crate::tools::views::markdown::{self, escaped};
use crate::tools::views::text::{self, inert, printable};

pub fn headline(report: &Report) -> String {
    Wording(report).headline().iter().map(|sentence| printable(sentence) + "\n").collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}", printable(&Wording(self).title()), headline(self))?;
        for section in Wording(self).sections() {
            writeln!(f, "\n{}:", printable(&section.title))?;
            section.paragraphs.iter().try_for_each(|paragraph| writeln!(f, "{}", printable(paragraph)))?;
            if !section.rows.is_empty() {
                let header: Vec<String> = section.header.iter().map(|title| title.to_uppercase()).collect();
                text::table(f, &header.iter().map(String::as_str).collect::<Vec<_>>(), section.rows)?;
            }
        }
        Ok(())
    }
}

pub fn markdown(report: &Report) -> impl fmt::Display {
    fmt::from_fn(|f| {
        let wording = Wording(report);
        writeln!(f, "# {}\n\n{}", escaped(&wording.title()), escaped(&wording.headline().join(" ")))?;
        for section in wording.sections() {
            writeln!(f, "\n## {}", escaped(&section.title))?;
            section.paragraphs.iter().try_for_each(|paragraph| writeln!(f, "\n{}", escaped(paragraph)))?;
            if !section.rows.is_empty() {
                writeln!(f)?;
                markdown::table(f, &section.header, section.rows)?;
            }
        }
        Ok(())
    })
}

/// Writes a row for each workload, in cores, GiB and money for a month.
pub fn csv(report: &Report) -> Result<String, csv::Error> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let columns = Figures::NAMES.iter().flat_map(|name| ["cores", "gib", "cost"].map(|unit| format!("{name}_{unit}")));
    writer.write_record(
        ["namespace", "workload", "group", "pods", "size"].map(String::from).into_iter().chain(columns),
    )?;
    for line in &report.workloads {
        let size = match (line.is_sized, line.is_preliminary) {
            (false, _) => "none",
            (true, true) => "preliminary",
            (true, false) => "recommended",
        };
        let names = [&line.namespace, &line.workload, &line.group].map(|name| inert(name));
        let amounts = line.figures.each().into_iter().flat_map(|amount| {
            let cost = amount.cost.map(|cost| format!("{:.2}", cost)).unwrap_or_default();
            [format!("{:.3}", amount.size.cpu), format!("{:.3}", amount.size.memory / GIB), cost]
        });
        writer.write_record(names.into_iter().chain([format!("{:.2}", line.pods), size.into()]).chain(amounts))?;
    }
    Ok(String::from_utf8_lossy(&writer.into_inner().map_err(csv::IntoInnerError::into_error)?).into())
}
