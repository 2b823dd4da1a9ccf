//! The report in words and tables, which the terminal, Markdown and HTML all show.

use super::figures::{Amount, Figures};
use super::nodes::Pool;
use super::summary::{Coverage, Group, PriceList, Report, WorkloadLine};
use crate::model::resources::Resource;
use crate::tools::views::coverage::percent;
use crate::tools::views::fleet::HOURS_IN_A_MONTH;
use crate::tools::views::text::{self, both, counted, money, roughly};

const MAX_GROUPS: usize = 30;
const MAX_WORKLOADS: usize = 10;
const MAX_EXAMPLES: usize = 3;

pub struct Section {
    pub title: String,
    pub paragraphs: Vec<String>,
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Section {
    fn new(
        title: &str,
        paragraphs: impl IntoIterator<Item = String>,
        header: &[&'static str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            title: title.into(),
            paragraphs: paragraphs.into_iter().collect(),
            header: header.into(),
            rows: rows.into_iter().collect(),
        }
    }
}

pub struct Wording<'a>(pub &'a Report);

impl Wording<'_> {
    pub fn title(&self) -> String {
        let namespace = self.0.scope.namespace.as_ref().map(|name| format!(", namespace {name}")).unwrap_or_default();
        format!("Savings in {}{namespace}", self.0.scope.cluster)
    }

    /// Gives the answer in a few sentences.
    pub fn headline(&self) -> Vec<String> {
        let Figures { requested, saved, available, held, shortfall, .. } = &self.0.total;
        let mut sentences = vec![format!(
            "The workloads request {}. snug would save {}.",
            self.amount(requested),
            self.amount(available)
        )];
        let more = [
            (saved, "Against their templates, it has saved ", " already."),
            (held, "Another ", " is not needed, and is held by autoscalers or settings."),
            (shortfall, "It would add ", " to workloads that are too small."),
        ];
        let more = more.into_iter().filter(|(amount, ..)| amount.size.in_cores() >= 0.001);
        sentences.extend(more.map(|(amount, before, after)| format!("{before}{}{after}", self.amount(amount))));
        if !self.0.pools.is_empty() {
            let (nodes, spare, saving) = self.spare_nodes();
            let saving = saving
                .filter(|&saving| saving > 0.0)
                .map(|saving| format!(", which cost {} a month", self.money(saving)))
                .unwrap_or_default();
            let already: usize = self.0.pools.iter().map(|pool| pool.nodes - pool.needed_now.max(pool.needed)).sum();
            let already =
                if already > 0 { format!(" Another {already} could go at today's sizes.") } else { String::new() };
            sentences.push(format!(
                "At snug's sizes, {spare} of {} could go{saving}.{already} Only fewer nodes lower the bill.",
                counted(nodes, "node")
            ));
        }
        sentences
    }

    /// Returns how many nodes there are, how many snug frees, and what those cost.
    pub fn spare_nodes(&self) -> (usize, usize, Option<f64>) {
        let pools = &self.0.pools;
        let saving = pools.iter().filter_map(|pool| pool.saving).reduce(|a, b| a + b);
        (
            pools.iter().map(|pool| pool.nodes).sum(),
            pools.iter().map(|pool| pool.needed_now.saturating_sub(pool.needed)).sum(),
            saving,
        )
    }

    pub fn sections(&self) -> Vec<Section> {
        let all = [self.totals(), self.nodes(), self.groups(), self.largest_savings(), self.too_small(), self.held()];
        all.into_iter().filter(|section| !section.rows.is_empty()).chain([self.method()]).collect()
    }

    pub fn money(&self, cost: f64) -> String {
        money(&self.0.prices.currency, cost)
    }

    fn amount(&self, amount: &Amount) -> String {
        let cost = amount.cost.map(|cost| format!(" ({} a month)", self.money(cost))).unwrap_or_default();
        format!("{}{cost}", both(amount.size, " and "))
    }

    fn cost(&self, cost: Option<f64>) -> Option<String> {
        cost.map(|cost| self.money(cost))
    }

    /// Formats a column of costs so that it adds up to the total that the headline gives.
    fn costs(&self, costs: impl Iterator<Item = Option<f64>>) -> Vec<Option<String>> {
        let costs: Vec<Option<f64>> = costs.collect();
        let rounded = text::apportioned(&Vec::from_iter(costs.iter().map(|cost| cost.unwrap_or(0.0))));
        costs.into_iter().zip(rounded).map(|(cost, rounded)| self.cost(cost.and(Some(rounded)))).collect()
    }

    /// Adds the heading of the column of money, which is there only with prices.
    fn priced(&self, header: &[&'static str], title: &'static str) -> Vec<&'static str> {
        header.iter().copied().chain(self.0.total.requested.cost.map(|_| title)).collect()
    }

    fn totals(&self) -> Section {
        let labels = ["Requested", "Used", "Needed", "Saved so far", "Can be saved", "Held", "To be added"];
        let rows = labels.into_iter().zip(self.0.total.each()).filter(|(_, amount)| amount.size != Default::default());
        let rows = rows.map(|(label, amount)| {
            let sizes = Resource::ALL.map(|resource| roughly(resource, amount.size[resource]));
            [label.into()].into_iter().chain(sizes).chain(self.cost(amount.cost)).collect()
        });
        Section::new("Totals", [], &self.priced(&["Requests", "CPU", "Memory"], "A month"), rows)
    }

    fn nodes(&self) -> Section {
        let row = |(pool @ Pool { name, nodes, needed_now, needed, .. }, cost): (&Pool, Option<String>)| {
            let pins = pool.pins.iter().map(|pin| format!("{}: {}", pin.nodes, pin.cause));
            let short = (pool.unplaced_pods > 0).then(|| format!("no room for {}", counted(pool.unplaced_pods, "Pod")));
            let counts =
                [*nodes, *needed_now, *needed, needed_now.saturating_sub(*needed)].map(|count| count.to_string());
            let kept = listed(&short.into_iter().chain(pins).collect::<Vec<_>>(), "; ");
            [name.clone()].into_iter().chain(counts).chain(cost).chain([kept]).collect()
        };
        let lead = "The Pods of the busiest hour of the last day are packed onto each pool, with no spare node for a failure or \
                    a rollout. snug moves no Pod for this: your node autoscaler removes the nodes.";
        let mut header = self.priced(&["Pool", "Nodes", "Needed now", "Needed with snug", "Could go"], "A month");
        header.push("What keeps the rest");
        let costs = self.costs(self.0.pools.iter().map(|pool| pool.saving));
        Section::new("Nodes", [lead.into()], &header, self.0.pools.iter().zip(costs).map(row))
    }

    fn groups(&self) -> Section {
        let row = |(Group { name, workloads, figures }, cost): (&Group, Option<String>)| {
            let amounts = [figures.requested, figures.used, figures.needed, figures.available, figures.held]
                .map(|amount| pair(&amount));
            [name.clone(), workloads.to_string()].into_iter().chain(amounts).chain(cost).collect()
        };
        let label = self.0.scope.group_by.as_deref();
        let rest = self.0.groups.len().saturating_sub(MAX_GROUPS);
        let mut others = Group { name: format!("{rest} others"), ..Group::default() };
        for group in self.0.groups.iter().skip(MAX_GROUPS) {
            others.workloads += group.workloads;
            others.figures += group.figures;
        }
        let first = if label.is_some() { "Value" } else { "Namespace" };
        let header =
            self.priced(&[first, "Workloads", "Requested", "Used", "Needed", "Can be saved", "Held"], "Saves a month");
        let shown = self.0.groups.iter().take(MAX_GROUPS).chain((rest > 0).then_some(&others));
        let rows = shown.clone().zip(self.costs(shown.map(|group| group.figures.available.cost))).map(row);
        Section::new(&format!("By {}", label.unwrap_or("namespace")), [], &header, rows)
    }

    fn largest_savings(&self) -> Section {
        self.workloads("Largest savings", "Can be saved", |figures| figures.available)
    }

    fn too_small(&self) -> Section {
        self.workloads("Workloads that are too small", "To be added", |figures| figures.shortfall)
    }

    fn workloads(&self, title: &str, column: &'static str, pick: fn(&Figures) -> Amount) -> Section {
        let mut lines: Vec<&WorkloadLine> =
            self.0.workloads.iter().filter(|line| pick(&line.figures).size.in_cores() >= 0.001).collect();
        lines.sort_by(|a, b| pick(&b.figures).weight().total_cmp(&pick(&a.figures).weight()));
        let row = |line: &&WorkloadLine| {
            let name =
                format!("{}/{}{}", line.namespace, line.workload, if line.is_preliminary { " (learning)" } else { "" });
            let pods = text::pods(line.pods);
            let amounts = [line.figures.requested, line.figures.used, pick(&line.figures)].map(|amount| pair(&amount));
            [name, pods].into_iter().chain(amounts).chain(self.cost(pick(&line.figures).cost)).collect()
        };
        let more = (lines.len() > MAX_WORKLOADS)
            .then(|| format!("These are the first {MAX_WORKLOADS} of {}. The CSV has them all.", lines.len()));
        let header = self.priced(&["Workload", "Pods", "Requested", "Used", column], "A month");
        Section::new(title, more, &header, lines.iter().take(MAX_WORKLOADS).map(row))
    }

    fn held(&self) -> Section {
        let costs = self.costs(self.0.held.iter().map(|held| held.amount.cost));
        let rows = self.0.held.iter().zip(costs).map(|(held, cost)| {
            let first = [held.cause.clone(), pair(&held.amount)];
            first.into_iter().chain(cost).chain([listed(&held.workloads, ", "), held.fix.clone()]).collect()
        });
        let mut header = self.priced(&["Held in", "Amount"], "A month");
        header.extend(["Workloads", "To free it"]);
        Section::new("Savings that are held", [], &header, rows)
    }

    fn method(&self) -> Section {
        let period = match &self.0.period {
            Some(period) => {
                let [from, until] = [period.from, period.until].map(|time| time.strftime("%Y-%m-%d %H:%M").to_string());
                format!(
                    "Usage is from {from} to {until} UTC. Used is the last day's mean in each workload's busiest Pod, times its Pods. A Job counts only for the time that it runs. CPU and memory are rounded to three digits."
                )
            }
            None => "There is no usage, so only Recommendations that exist already are counted.".into(),
        };
        let no_pools = self.0.no_pools.as_ref().map(|why| format!("Nodes are not counted: {why}."));
        let warnings = self.0.scope.warnings.iter().map(|warning| format!("Note: {warning}."));
        let paragraphs = [self.prices(), period, self.coverage()].into_iter().chain(no_pools).chain(warnings);
        Section::new("Prices, period and coverage", paragraphs, &[], [])
    }

    fn prices(&self) -> String {
        let PriceList { hourly, currency, from_open_cost } = &self.0.prices;
        let each = [(hourly.0.cpu, "a core"), (hourly.0.memory, "a GiB")].into_iter();
        let each = each.filter_map(|(price, unit)| {
            Some(format!(
                "{currency}{} for {unit}",
                format!("{:.6}", price?).trim_end_matches('0').trim_end_matches('.')
            ))
        });
        let source = if *from_open_cost { "OpenCost's, for each node, and on average" } else { "as given," };
        match each.reduce(|a, b| format!("{a} and {b}")) {
            Some(prices) => format!("Hourly prices are {source} {prices}. A month has {HOURS_IN_A_MONTH} hours."),
            None => "There are no prices. Give --cpu-price and --memory-price, or a Prometheus that scrapes OpenCost."
                .into(),
        }
    }

    fn coverage(&self) -> String {
        let Coverage { workloads, sized, preliminary, installed, share, unschedulable_pods } = &self.0.coverage;
        let share = share.map(|share| {
            format!(
                ", and they make up {:.0}% of the CPU and {:.0}% of the memory that all Pods request",
                percent(share.cpu),
                percent(share.memory)
            )
        });
        let sentences = [
            Some(format!(
                "snug has a size for {} of {}{}.",
                text::grouped(*sized as u64),
                counted(*workloads, "workload"),
                share.unwrap_or_default()
            )),
            (*preliminary > 0).then(|| {
                format!(
                    "For {preliminary} of them, the size rests on less usage than the learning period, and may change."
                )
            }),
            (*installed > 0)
                .then(|| format!("The installed snug gave the figures of {}.", counted(*installed, "workload"))),
            (*unschedulable_pods > 0).then(|| {
                format!(
                    "The figures leave out {} that no node has room for.",
                    counted(*unschedulable_pods as usize, "Pod")
                )
            }),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

fn pair(amount: &Amount) -> String {
    Some(both(amount.size, ", ")).filter(|text| text != "nothing").unwrap_or("-".into())
}

fn listed(all: &[String], separator: &str) -> String {
    let more = (all.len() > MAX_EXAMPLES).then(|| format!("and {} more", all.len() - MAX_EXAMPLES));
    all.iter().take(MAX_EXAMPLES).cloned().chain(more).collect::<Vec<_>>().join(separator)
}
