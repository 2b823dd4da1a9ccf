//! Finds a table in a file's text: its header, its delimiter and its rows.

use csv::{Reader, ReaderBuilder, StringRecord, Trim};

use super::columns::{Columns, list};

const DELIMITERS: [char; 4] = ['|', '\t', ';', ','];
/// How many lines of titles can come before the header.
const MAX_TITLES: usize = 10;
const MAX_LINE_BYTES: usize = 64 << 10;
/// About as many short rows as fit in the largest file. Each takes some hundreds of bytes once it is read.
const MAX_ROWS: usize = 2_000_000;

pub struct Table<'a> {
    pub columns: Columns,
    /// The number of the header's line, if titles come before it.
    pub after_titles: Option<usize>,
    header_line: usize,
    delimiter: char,
    /// The text from the header on.
    text: &'a str,
}

/// Whether the text starts as a table does.
pub fn is_csv(text: &str) -> bool {
    let Some((.., first)) = opening_lines(text).next() else { return false };
    let is_row = !first.contains(": ") && first.contains([',', ';', '\t']);
    !first.starts_with(['{', '[']) && (is_row || opening_lines(text).any(|(.., line)| header(line).is_ok()))
}

impl<'a> Table<'a> {
    pub fn find(text: &'a str) -> Result<Self, String> {
        if text.split(['\n', '\r']).filter(|line| !line.is_empty()).count() > MAX_ROWS {
            return Err(format!("it has more than {MAX_ROWS} rows; split it by workload"));
        }
        if let Some(long) = text.lines().position(|line| line.split('\r').any(|line| line.len() > MAX_LINE_BYTES)) {
            return Err(format!(
                "line {}: it is longer than {} KiB, which no row of usage is",
                long + 1,
                MAX_LINE_BYTES >> 10
            ));
        }
        let mut first_problem = None;
        for (titles, (header_line, offset, line)) in opening_lines(text).enumerate() {
            match header(line) {
                Ok((columns, delimiter)) => {
                    let after_titles = (titles > 0).then_some(header_line);
                    return Ok(Self { columns, after_titles, header_line, delimiter, text: &text[offset..] });
                }
                Err(problem) => _ = first_problem.get_or_insert(format!("line {header_line}: {problem}")),
            }
        }
        let problem = first_problem.unwrap_or("it is empty".into());
        Err(format!("{problem}; start with a header like time,workload,cpu,memory"))
    }

    /// Spreadsheets split cells by semicolons where decimals have a comma, and there a point marks thousands.
    pub fn has_semicolons(&self) -> bool {
        self.delimiter == ';'
    }

    /// Calls `take` with each row that has values, and adds the row's line to any error.
    pub fn each_row(&self, mut take: impl FnMut(&StringRecord) -> Result<(), String>) -> Result<(), String> {
        let (mut reader, mut row) = (reader(self.text, self.delimiter), StringRecord::new());
        while reader.read_record(&mut row).map_err(|error| error.to_string())? {
            // Joining files repeats the header.
            let is_header = row.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(&self.columns.header);
            if !is_header && !row.iter().all(str::is_empty) {
                let line = || self.header_line + self.lines_before(&row);
                self.check(&row).and_then(|()| take(&row)).map_err(|problem| format!("line {}: {problem}", line()))?;
            }
        }
        Ok(())
    }

    /// The reader places a row where the row before it ended, which may be ahead of blank lines or inside a CRLF.
    fn lines_before(&self, row: &StringRecord) -> usize {
        let after = self.text.get(row.position().map_or(0, |place| place.byte() as usize)..).unwrap_or_default();
        self.text[..self.text.len() - after.trim_start_matches(['\r', '\n']).len()].matches('\n').count()
    }

    fn check(&self, row: &StringRecord) -> Result<(), String> {
        let width = self.columns.header.len();
        // A quote that is never closed makes one cell of the rest of its row, and of the rows below.
        let holds_rows = |cell: &str| cell.lines().skip(1).any(|line| line.split(self.delimiter).count() >= width);
        if row.iter().any(|cell| holds_rows(cell) || (row.len() < width && cell.contains(self.delimiter))) {
            return Err("a quote opens a cell and is not closed; close it or remove it".into());
        }
        if row.iter().skip(width).any(|cell| !cell.is_empty()) {
            return Err(format!("it has {} cells under {width} columns; write decimals with a point", row.len()));
        }
        Ok(())
    }
}

/// Lists the lines that could be the header, each with its number and its offset. `sep=` is Excel's hint.
fn opening_lines(text: &str) -> impl Iterator<Item = (usize, usize, &str)> {
    let lines = text.split_inclusive('\n').zip(1..).scan(0, |end, (line, number)| {
        let offset = std::mem::replace(end, *end + line.len());
        Some((number, offset, line.split('\r').next().unwrap_or_default().trim_end_matches('\n')))
    });
    let has_words = |line: &str| line.contains(|c: char| !c.is_whitespace() && !DELIMITERS.contains(&c));
    let is_remark = |line: &str| line.trim_start().starts_with('#') || line.starts_with("sep=");
    lines.filter(move |(.., line)| has_words(line) && !is_remark(line)).take(MAX_TITLES + 1)
}

fn header(line: &str) -> Result<(Columns, char), String> {
    if line.len() > MAX_LINE_BYTES {
        return Err("it is too long for a header".into());
    }
    let delimiter = DELIMITERS.into_iter().max_by_key(|&mark| line.matches(mark).count()).unwrap_or(',');
    let names = reader(line, delimiter).records().next().and_then(Result::ok).unwrap_or_default();
    let found = list(&names.iter().collect::<Vec<_>>());
    let columns = Columns::read(names).map_err(|lack| format!("the first row names {lack}, among {found}"))?;
    Ok((columns, delimiter))
}

fn reader(text: &str, delimiter: char) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter as u8).comment(Some(b'#')).trim(Trim::All).flexible(true).has_headers(false);
    builder.from_reader(text.as_bytes())
}
