//! How each kind of value is read. An error says how to write one.

use jiff::SignedDuration;
use strum::VariantArray;

use super::effective::{Method, Optimization, Preserve, Restore, Threshold};
use super::responses::Ceiling;
use crate::formats::duration;
use crate::model::heap::LEAST_HEAP;
use crate::model::limit_policy::{LimitKind, Ratio};
use crate::model::quantity::Quantity;
use crate::model::resources::{ByResource, Resource};
use crate::model::{is_label_value, is_object_name};

pub type Read<T> = Result<T, String>;

/// Reads a value that may be `none`, which unsets what a weaker level has set.
pub fn optional<T>(text: &str, read: impl Fn(&str) -> Read<T>) -> Read<Option<T>> {
    if text.eq_ignore_ascii_case("none") { Ok(None) } else { read(text).map(Some) }
}

pub fn switch(text: &str) -> Read<bool> {
    let is = |words: [&str; 2]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match (is(["true", "enabled"]), is(["false", "disabled"])) {
        (false, false) => Err("write \"true\" or \"false\"".into()),
        (on, _) => Ok(on),
    }
}

pub fn one_of<T: VariantArray + ToString + Copy>(text: &str) -> Read<T> {
    let found = T::VARIANTS.iter().find(|variant| variant.to_string().eq_ignore_ascii_case(text));
    let names = || T::VARIANTS.iter().map(T::to_string).collect::<Vec<_>>().join(", ");
    found.copied().ok_or_else(|| format!("write one of {}", names()))
}

pub fn policy_name(text: &str) -> Read<Option<String>> {
    optional(text, |name| is_object_name(name).then(|| name.to_owned()).ok_or("write a policy's name".into()))
}

pub fn method(text: &str) -> Read<Method> {
    match text.to_ascii_lowercase().as_str() {
        "oncreate" => Ok(Method::Deferred),
        "patchworkloadresources" => Ok(Method::Patch),
        "dynamicadmissionwebhook" | "inplacepodresizing" => Ok(Method::Hybrid),
        _ => one_of(text),
    }
}

pub fn restore(text: &str) -> Read<Option<Restore>> {
    match switch(text) {
        Ok(on) => Ok(on.then_some(Restore::ByItsMethod)),
        Err(_) if text.eq_ignore_ascii_case("replace") => Ok(Some(Restore::Replace)),
        Err(_) => Err("write \"true\", \"replace\" or \"false\"".into()),
    }
}

pub fn preserve(text: &str) -> Read<Preserve> {
    match switch(text) {
        Ok(on) => Ok(if on { Preserve::Always } else { Preserve::No }),
        Err(_) if text.eq_ignore_ascii_case("UnlessUnderProvisioned") => Ok(Preserve::UnlessUnderProvisioned),
        Err(_) => Err("write \"true\", \"false\" or UnlessUnderProvisioned".into()),
    }
}

pub fn optimization(text: &str) -> Read<Optimization> {
    match one_of::<LimitKind>(text) {
        Ok(kind) => Ok(Optimization::Chosen(kind)),
        Err(_) if text.eq_ignore_ascii_case("DoNotOptimize") => Ok(Optimization::DoNotOptimize),
        Err(fix) => Err(format!("{fix}, DoNotOptimize")),
    }
}

pub fn resources(text: &str) -> Read<ByResource<bool>> {
    let named =
        |name: &str| Resource::ALL.into_iter().find(|resource| resource.name().eq_ignore_ascii_case(name.trim()));
    let listed: Option<Vec<Resource>> = text.split(',').map(named).collect();
    let listed = listed.ok_or("write cpu, memory or cpu,memory")?;
    Ok(ByResource { cpu: listed.contains(&Resource::Cpu), memory: listed.contains(&Resource::Memory) })
}

pub fn ratio(text: &str) -> Read<Ratio> {
    let ratio = text.parse().ok().filter(|ratio: &Ratio| ratio.as_milli().is_multiple_of(10));
    ratio.ok_or("write a number of 1 or more with at most two decimals, such as 1.25".into())
}

pub fn factor(text: &str) -> Read<Ratio> {
    text.parse().ok().filter(|&factor| factor <= Ratio::whole(5)).ok_or("write a number from 1 to 5".into())
}

pub fn count(text: &str, most: u32) -> Read<u32> {
    text.parse()
        .ok()
        .filter(|count| (1..=most).contains(count))
        .ok_or_else(|| format!("write a whole number from 1 to {most}"))
}

pub fn ceiling(resource: Resource, text: &str) -> Read<Ceiling> {
    let read = match text.strip_suffix(['x', 'X']) {
        Some(factor) => factor.parse().ok().map(Ceiling::Times),
        None => bound(resource, text).ok().flatten().map(Ceiling::Amount),
    };
    read.ok_or_else(|| format!("write a multiple such as 4x, or an amount of {resource}"))
}

pub fn percent(text: &str, most: u32) -> Read<u32> {
    let whole = text.trim_end_matches('%').trim_end_matches(".0").parse().ok().filter(|&percent| percent <= most);
    whole.ok_or_else(|| format!("write a whole percentage from 0 to {most}, such as 20"))
}

/// Reads an amount. One that is too small to mean anything, such as `64m` of memory, is refused as a mistaken suffix.
pub fn amount(resource: Resource, text: &str) -> Read<Quantity> {
    let (least, example) = match resource {
        Resource::Cpu => (resource.unit(), "100m"),
        Resource::Memory => (Quantity::units(1000), "64Mi"),
    };
    let has_digits = text.contains(|c: char| c.is_ascii_digit());
    let amount =
        text.parse::<Quantity>().ok().filter(|&amount| has_digits && (amount == Quantity::ZERO || amount >= least));
    amount.map(|amount| amount.round_up(resource.unit())).ok_or_else(|| format!("write an amount such as {example}"))
}

/// Reads a bound. Zero and `none` both mean no bound.
pub fn bound(resource: Resource, text: &str) -> Read<Option<Quantity>> {
    let amount = optional(text, |text| amount(resource, text))?.filter(|&amount| amount > Quantity::ZERO);
    match amount {
        Some(amount) if amount < resource.step() => Err(format!("write at least {}", resource.show(resource.step()))),
        _ => Ok(amount),
    }
}

pub fn heap_bound(text: &str) -> Read<Option<Quantity>> {
    let bound = bound(Resource::Memory, text)?;
    if bound.is_some_and(|bound| bound < LEAST_HEAP) { Err("write at least 16Mi".into()) } else { Ok(bound) }
}

pub fn drift(resource: Resource, text: &str) -> Read<Threshold> {
    let read = match text.strip_suffix('%') {
        Some(percent) if percent.ends_with(|c: char| c.is_ascii_digit()) => {
            percent.parse().map(|percent| Threshold { percent, ..Threshold::default() }).map_err(|_| String::new())
        }
        _ => amount(resource, text).map(|unit| Threshold { unit, ..Threshold::default() }),
    };
    read.map_err(|_| format!("write a percentage such as 10%, or an amount of {resource}"))
}

pub fn learning_period(text: &str) -> Read<SignedDuration> {
    let period = Some(duration::parse(text)?).filter(|period| period.as_hours() >= 24);
    period.ok_or("write at least 1d".into())
}

pub fn positive(duration: SignedDuration) -> Read<SignedDuration> {
    Some(duration).filter(SignedDuration::is_positive).ok_or("write a duration above zero".into())
}

/// Keeps enough of a user's text to recognise it, since an annotation can be far too long for a status.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 200;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

pub fn label_key(text: &str) -> Read<String> {
    let key = text.trim();
    let is_valid = match key.split_once('/') {
        Some((prefix, name)) => prefix.len() <= 253 && is_object_name(prefix) && is_label_value(name),
        None => is_label_value(key),
    };
    if is_valid {
        Ok(key.into())
    } else {
        Err("write a label's key with no value, such as app or example.com/pool".into())
    }
}
