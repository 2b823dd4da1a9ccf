//! Invariants of sizing, over generated Pods and the constraints that they only just meet.

use crate::model::limit_range::{Bounds, LimitRange, with_defaults};
use crate::model::placement::Node;
use crate::model::quota::Quota;
use crate::model::resources::{Amounts, Field, Resources};
use std::collections::BTreeMap;
use std::fmt;

use proptest::prelude::*;
use proptest::{collection, option, sample};
use serde_json::json;
use strum::VariantArray;

use super::*;
use crate::api::pod_records::Originals;
use crate::fixtures::seeded;
use crate::index::originals::of_arriving;
use crate::model::constraints::Constraints;
use crate::model::limit_policy::{LimitKind, LimitPolicy, LimitRules};
use crate::model::pod::Container;

struct Case {
    pod: Pod,
    target: Target,
    range: LimitRange,
    quota: Quota,
    nodes: BTreeMap<String, Node>,
}

/// Prints a case on a few lines, where the derived form takes hundreds.
impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pod, target, range, quota, nodes } = self;
        self.pod.containers.iter().try_for_each(|c| writeln!(f, "{:?} {}: {}", c.role, c.name, c.resources))?;
        let limits = [range.container, range.pod].map(|bounds| [bounds.min, bounds.max, bounds.ratio]);
        let node = nodes[""].allocatable;
        write!(
            f,
            "{}",
            json!({"podLevel": pod.pod_level, "target": target.containers, "rules": target.limits, "limitRange": limits, "quota": quota.hard, "node": node})
        )
    }
}

impl Case {
    fn constraints(&self) -> Constraints<'_> {
        let largest_node = Amounts::default();
        Constraints {
            limit_ranges: vec![&self.range],
            quotas: vec![&self.quota],
            counts_headroom: true,
            nodes: &self.nodes,
            largest_node,
            daemon_share: None,
        }
    }

    fn sized(&self) -> Pod {
        size(&self.pod, &self.target, &self.constraints(), None).pod.expect("a valid Pod always has a size")
    }
}

/// Generates up to a few cores and gibibytes. Some memory is no whole mebibyte, or even no whole byte.
fn amounts(fractions: bool) -> impl Strategy<Value = Amounts> {
    let odd = sample::select(if fractions { vec![0, 0, 12_345_000, 400] } else { vec![0, 0, 12_345_000] });
    (option::weighted(0.7, 1..3000_u128), option::weighted(0.7, 1..3000_u64), odd).prop_map(|(cpu, memory, odd)| {
        Amounts {
            cpu: cpu.map(Quantity::milli),
            memory: memory.map(|mebibytes| Quantity::units(mebibytes << 20) + Quantity::milli(odd)),
        }
    })
}

fn resources(fractions: bool) -> impl Strategy<Value = Resources> {
    (amounts(fractions), amounts(fractions)).prop_map(|(requests, headroom)| Resources {
        requests,
        limits: Amounts::from_fn(|resource| Some(headroom[resource]? + requests[resource].unwrap_or_default())),
    })
}

fn pods() -> impl Strategy<Value = Pod> {
    let roles = sample::select(vec![Role::Init, Role::Sidecar, Role::Regular]);
    (collection::vec((roles, resources(true)), 1..4), 0..5, amounts(false)).prop_map(|(mut specs, shape, spare)| {
        specs[0].0 = Role::Regular;
        specs.sort_by_key(|(role, _)| *role == Role::Regular);
        let containers = specs.into_iter().enumerate().map(|(index, (role, resources))| {
            let fixed = resources.requests.or(Amounts::from_fn(|resource| Some(resource.step())));
            let resources = if shape == 0 { Resources { requests: fixed, limits: fixed } } else { resources };
            Container::new(&format!("c{index}"), role, resources)
        });
        let mut pod = with_defaults(&Pod { containers: containers.collect(), ..Pod::default() }, &[]);
        if shape == 1 {
            let sum = pod.total();
            pod.pod_level.requests =
                Amounts::from_fn(|resource| Some(spare[resource]? + sum.or_zero(resource.request())));
        }
        pod
    })
}

/// Returns bounds that all of `judged` meet, with the given percentages to spare.
fn bounds_around(judged: &[Resources], [min, max, ratio]: [Option<u128>; 3]) -> Bounds {
    let every = |field: Field| judged.iter().map(|resources| resources[field]).collect::<Option<Vec<Quantity>>>();
    let ratios = |resource: Resource| {
        Some(
            every(resource.limit())?
                .into_iter()
                .zip(every(resource.request())?)
                .map(|(limit, request)| limit.scaled(1000, request.as_milli())),
        )
    };
    Bounds {
        min: Amounts::from_fn(|resource| Some(every(resource.request())?.into_iter().min()?.scaled(100, 100 + min?))),
        max: Amounts::from_fn(|resource| Some(every(resource.limit())?.into_iter().max()?.scaled(100 + max?, 100))),
        ratio: Amounts::from_fn(|resource| {
            Some(ratios(resource)?.max()?.scaled(100 + ratio?, 100) + Quantity::milli(1))
        }),
    }
}

fn limit_rules() -> impl Strategy<Value = LimitRules> {
    let policy = || {
        let parts = (sample::select(LimitKind::VARIANTS), sample::select(vec!["1", "1.33", "5"]), any::<bool>());
        option::of(parts.prop_map(|(policy, ratio, implied)| LimitPolicy {
            policy,
            ratio: ratio.parse().ok(),
            implied: implied && policy == LimitKind::RequestsOnly,
        }))
    };
    (policy(), policy(), option::weighted(0.3, resources(false))).prop_map(|(cpu, memory, bounds)| {
        let Resources { requests: min, limits: max } = bounds.unwrap_or_default();
        LimitRules { cpu, memory, min, max, whole_cores: false }
    })
}

/// Generates cases, half of which have limit policies.
fn cases() -> impl Strategy<Value = Case> {
    (plain_cases(), option::of(collection::vec(limit_rules(), 3))).prop_map(|(mut case, rules)| {
        case.target.limits =
            rules.into_iter().flatten().enumerate().map(|(index, rules)| (format!("c{index}"), rules)).collect();
        case
    })
}

fn plain_cases() -> impl Strategy<Value = Case> {
    let spare = || option::weighted(0.4, prop_oneof![Just(0), 0..150_u128]);
    let spares = move || [spare(), spare(), spare()];
    let wanted = collection::vec(option::weighted(0.8, (resources(false), any::<bool>())), 3);
    (pods(), wanted, spares(), spares(), spares())
        .prop_map(|(pod, wanted, container, whole, [requests, limits, node])| {
            let wanted = wanted.into_iter().enumerate().filter_map(|(index, wanted)| {
                let (resources, with_limits) = wanted?;
                Some((
                    format!("c{index}"),
                    if with_limits { resources } else { Resources { limits: Amounts::default(), ..resources } },
                ))
            });
            let each: Vec<Resources> = pod.containers.iter().map(|container| container.resources).collect();
            let range = LimitRange {
                container: bounds_around(&each, container),
                pod: bounds_around(&[pod.total()], whole),
                ..LimitRange::default()
            };
            let above = |field: Field, spare: Option<u128>| Some(pod.footprint()[field]?.scaled(100 + spare?, 100));
            let hard =
                Resources::from_fn(|field| above(field, if field.0 == Side::Request { requests } else { limits }));
            let node =
                Node { allocatable: Amounts::from_fn(|resource| above(resource.request(), node)), ..Node::default() };
            Case {
                target: Target { containers: wanted.collect(), approved_against: pod.sizes(), ..Target::default() },
                range,
                quota: Quota { hard, ..Quota::default() },
                nodes: [(String::new(), node)].into(),
                pod,
            }
        })
        .prop_filter("the Pod is valid without snug", |case| is_admissible(&case.pod, &case.constraints()))
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_valid_pod_stays_valid_and_within_quota_and_node(case in cases()) {
        let sized = case.sized();
        prop_assert!(is_admissible(&sized, &case.constraints()));
        let node = Resources { requests: case.nodes[""].allocatable, ..Resources::default() };
        for (field, most) in Field::ALL.into_iter().flat_map(|field| [(field, case.quota.hard[field]), (field, node[field])]) {
            prop_assert!(most.is_none_or(|most| sized.footprint().or_zero(field) <= most), "{field}");
        }
    }

    #[test]
    fn a_resource_with_no_recommendation_is_never_changed(case in cases()) {
        for (before, after) in case.pod.containers.iter().zip(case.sized().containers) {
            let wanted = case.target.containers.get(&before.name).copied().unwrap_or_default();
            for field in Field::ALL.into_iter().filter(|field| wanted.requests.or(wanted.limits)[field.1].is_none()) {
                prop_assert_eq!(after.resources[field], before.resources[field]);
            }
        }
    }

    #[test]
    fn sizing_twice_equals_sizing_once(case in cases()) {
        let once = case.sized();
        let record = Originals { containers: case.pod.all_sizes(), applied: once.all_sizes(), ..Originals::default() };
        let again = size(&of_arriving(&once, &record), &case.target, &case.constraints(), None);
        prop_assert_eq!(again.pod, Some(once));
    }

    #[test]
    fn a_pod_just_admitted_needs_nothing(case in cases()) {
        let admitted = case.sized();
        let case = Case { quota: Quota { used: admitted.footprint(), ..case.quota }, ..case };
        let running = size(&case.pod, &case.target, &case.constraints(), Some(&admitted)).pod;
 prop_assert_eq!(json!(running.map(|pod| pod.sizes())), json!(admitted.sizes()));
    }

    #[test]
    fn guaranteed_and_burstable_pods_keep_their_class(case in plain_cases()) {
        prop_assert!(case.pod.qos() == Qos::BestEffort || case.sized().qos() == case.pod.qos());
    }

    #[test]
    fn every_new_amount_is_whole_and_above_zero(case in cases()) {
        for (before, after) in case.pod.containers.iter().zip(case.sized().containers) {
            for field in Field::ALL.into_iter().filter(|&field| after.resources[field] != before.resources[field]) {
                let Some(amount) = after.resources[field] else { continue };
                prop_assert!(amount > Quantity::ZERO && amount == amount.round_down(field.1.unit()), "{field} {amount:?}");
            }
        }
    }

    #[test]
    fn a_request_that_misses_its_target_has_a_reason(case in cases()) {
        let SizedPod { pod, reasons, .. } = size(&case.pod, &case.target, &case.constraints(), None);
        for (name, resources) in pod.unwrap().sizes() {
            let wanted = case.target.containers.get(&name).map(|wanted| wanted.requests).unwrap_or_default();
            let explained = reasons.iter().any(|reason| ![Code::ContainerNotFound, Code::InitContainer].contains(&reason.code));
            prop_assert!(wanted.or(resources.requests) == resources.requests || explained);
        }
    }
}
