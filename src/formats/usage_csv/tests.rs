use jiff::Timestamp;

use super::{is_csv, read_csv};
use crate::fixtures::NOW;
use crate::model::intervals::{Measurements, Metric};

const HALF_GIB: f64 = 536_870_912.0;

/// The first row of a table's first container, and the table's warnings.
#[derive(Debug, PartialEq)]
struct Read {
    subject: String,
    end: Timestamp,
    usage: [Option<f64>; 2],
    warnings: Vec<String>,
}

fn read(text: &str) -> Result<Read, String> {
    assert!(is_csv(text), "{text}");
    let mut all = Measurements::new();
    let warnings = read_csv(text, "file", &mut all)?;
    let (subject, mut containers) = all.pop_first().unwrap();
    let interval = containers.pop_first().unwrap().1.intervals.remove(0);
    let usage = [Metric::CpuUsage, Metric::MemoryUsage].map(|metric| interval.stats(metric).peak());
    Ok(Read { subject: subject.to_string(), end: interval.end, usage, warnings })
}

fn clean(subject: &str) -> Result<Read, String> {
    Ok(Read { subject: subject.into(), end: NOW, usage: [Some(0.5), Some(HALF_GIB)], warnings: Vec::new() })
}

#[test]
fn each_dialect_names_its_subject() {
    let cases = [
        ("sep=,\ntime,workload,cpu,memory\n1800000000,web,0.5,512Mi", "deployment/web"),
        (
            "# note\n\nTime; Namespace;Workload;CPU;Memory\r\n;;\r\n1800000000;shop;job/web;500m;512Mi\r\n",
            "shop/job/web",
        ),
        ("Date,Time,workload,cpu,memory\n2027-01-15,08:00,web,0.5,512Mi", "deployment/web"),
        ("time|statefulset|cpu|memory\r1800000000|db|0.5|512Mi\r", "statefulset/db"),
        ("time,deployment,cpu,memory\n1800000000,web,0.5,512Mi\n1800000000,zoo,0.1,20Mi", "deployment/web"),
        ("time\tnamespaceCpuUsage_avg\tnamespaceMemoryUsage_max\n1800000000\t0.5\t512", "namespace/file"),
        (
            "time,namespace,cpu_usage_namespace_avg,memory_usage_namespace_max\n1800000000,shop,0.5,536870912",
            "namespace/shop",
        ),
    ];
    for (text, subject) in cases {
        assert_eq!(read(text), clean(subject), "{text}");
    }
}

#[test]
fn each_heading_and_way_to_write_a_number_reads_as_cores_and_bytes() {
    let cases = [
        ("cpuUsage_max;memoryUsage_max", "0.5;512"),
        ("cpu_usage_container_max;memory_usage_container_max", "0.5;536870912"),
        ("cpu_usage_max_container;mem_usage_max_container", "0.5;536870912"),
        ("vCPU;memory", "0.5;512Mi"),
        ("cpu_max;memory_max", "0.5;536870912"),
        ("CPU (millicores);Memory (MiB)", "500;512"),
        ("cpu_m;mem_in_kib", "500;524288"),
        ("Average CPU [cores];Peak RAM used, GiB", "0,5;0,5"),
        ("cpuNanocores;container_memory_working_set_bytes", "500000000;536870912"),
        ("cpu;memoryUsage_max (bytes)", "0.5;536870912"),
        ("cpu;memory", "0.5 cores;512 MiB"),
        ("cpu;memory", "0.5;536.870912MB"),
        ("cpu;memory", "0.500;536,870,912"),
        ("cpu;memory", "0,5;536.870.912,00"),
        ("cpu;memory", "5,00E-01;536\u{a0}870\u{a0}912"),
    ];
    for (headings, cells) in cases {
        assert_eq!(
            read(&format!("time;{headings}\n1800000000;{cells}")),
            clean("deployment/file"),
            "{headings} {cells}"
        );
    }
}

#[test]
fn each_way_to_write_a_time_reads_alike() {
    let cases = [
        "1800000000000",
        "1800000000000000000",
        "46402.333333",
        "46402,333333",
        "20270115080000",
        "2027-01-15T09:00:00.000+01:00",
        "2027-01-15 08:00:00",
        "2027-01-15 08:00:00 UTC",
        "2027-01-15 08:00:00 +0000 UTC",
        "Fri Jan 15 08:00:00 UTC 2027",
        "Fri, 15 Jan 2027 08:00:00 GMT",
        "2027/01/15 8:00",
        "1/15/27 8:00 AM",
        "15/01/2027 08:00:00",
        "15.01.2027 08:00",
        "15 Jan 2027 08:00:00",
        "January 15, 2027, 8:00 AM",
        "15-Jan-27 8:00",
        "15-Jan-2027 8:00",
    ];
    for time in cases {
        assert_eq!(read(&format!("time;cpu;memory\n{time};0.5;512Mi")), clean("deployment/file"), "{time}");
    }
}

#[test]
fn other_rows_settle_what_a_time_leaves_open() {
    let cases = [
        ("1/2/2027", "13/2/2027", "2027-02-01T00:00:00Z"),
        ("1/2/2027", "1/13/2027", "2027-01-02T00:00:00Z"),
        ("43200", "86400", "1970-01-01T12:00:00Z"),
    ];
    for (first, second, expected) in cases {
        assert_eq!(read(&format!("time,cpu\n{first},1\n{second},1")).unwrap().end.to_string(), expected);
    }
}

#[test]
fn an_impossible_number_is_missing() {
    assert_eq!(read("time,cpu,memory\n1800000000,NaN,-5").unwrap().usage, [None, None]);
}

#[test]
fn what_is_doubtful_or_left_out_gets_a_warning() {
    let cases = [
        ("time,memory\n1,524288", "memory has 524288, which as bytes is unusually little; name the unit"),
        ("time,workload,memory\n1,web,524288\n1,db,12582912", "memory has 524288, which as bytes is unusually little"),
        ("time,cpu\n1,80.5", "cpu has 80.5, which as cores is unusually much"),
        ("time,pod,cpu\n1,web-0,1\n1,db-0,1", "Pods as unlike as db and web all count as the workload file"),
        ("time,cpu\n1,40", "cpu has 40, which as cores is unusually much"),
        (
            "time,workload,cpu,memory %,cpu,note\n1,a,1,1,1,\"two\nlines\"",
            "these columns are left out: memory %, cpu, note",
        ),
        ("time,service,cpu\n1,a,1", "these columns are left out: service; all rows count as the workload file"),
        ("Usage report\n,,\ntime,cpu\n1,1", "the lines above the header on line 3 are passed over"),
    ];
    for (text, expected) in cases {
        let warnings = read(text).unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].starts_with(expected), "{warnings:?}");
    }
}

#[test]
fn what_would_be_misread_is_refused_with_the_cause() {
    let crowd: String = (0..=50_000).map(|index| format!("1,{index},1\n")).collect();
    let cases = [
        ("time,cpu\n1,1\n2,lots", "line 3: cpu is \"lots\"; write"),
        ("# note\r\ntime,cpu\r\n\r\nnoon,1", "line 4: the time is \"noon\"; write"),
        ("time,cpu\n1/2/2027 8:00,1", "line 2: the time is \"1/2/2027 8:00\", which could have its day"),
        ("time,cpu\n1,0,5", "line 2: it has 3 cells"),
        ("time;cpu\n1;1,250", "line 2: cpu is \"1,250\"; its comma could mark"),
        ("time;cpu\n1;0,5\n2;0.5", "line 3: cpu is \"0.5\"; write"),
        ("time,cpu\n1,25%", "line 2: cpu is \"25%\"; write an amount"),
        ("when,cpu\n1,1", "line 1: the first row names no time, among when, cpu; start"),
        ("time,CPU %\n1,1", "line 1: the first row names no usage"),
        ("time,memory_usage\n1,512", "memory_usage has 512, which as bytes is under 64Ki"),
        ("time,memory\n1,536870912\n2,512", "memory has 512"),
        ("time,memoryUsage_max\n1,536870912", "memoryUsage_max has 536870912, which as MiB is over 8Ti"),
        ("time,MEMORY(bytes)\n1,512", "MEMORY(bytes) has 512, which in that unit is under 64Ki"),
        ("time,CPU(cores)\n1,250", "CPU(cores) has 250, which in that unit is unusually much"),
        ("time;memory (MiB)\n1;2.048", "line 2: memory (MiB) is \"2.048\"; its point could mark"),
        (&format!("time,cpu\n1,1{}", ",".repeat(70_000)), "line 2: it is longer than 64 KiB"),
        ("time,cpu\n1,250", "cpu has 250, which as cores"),
        ("time,workload,cpu\n1,a,1\n2,\"a,1", "line 3: a quote opens a cell"),
        ("time,cpu,workload\n1,1,\"a\n2,1,a\n", "line 2: a quote opens a cell"),
        (&format!("time,cpu\n{}", "1,1\n".repeat(2_000_000)), "it has more than 2000000 rows"),
        (&format!("time,workload,cpu\n{crowd}"), "line 50002: the table has more than 50000 containers"),
    ];
    for (text, expected) in cases {
        let problem = read(text).unwrap_err();
        assert!(problem.starts_with(expected), "{problem}");
    }
}
