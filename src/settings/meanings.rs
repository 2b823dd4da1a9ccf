//! What each setting means, for `docs/reference/settings.md`.

/// Pairs a pattern of keys with their meaning. `R` is either resource, and `*` is any ending. The first match counts.
#[rustfmt::skip]
const MEANINGS: &[(&str, &str)] = &[
    ("auto-deploy", "Approves Recommendations as they pass the [gates](../concepts/recommendations.md#from-recommendation-to-target)"),
    ("disable-proactive-update", "Pauses snug. It also works as a label, which the annotation outranks"),
    ("restore", "`true` or `replace`: pauses, and [returns to the baseline](../concepts/delivery.md#the-way-back)"),
    ("update-resources", "Which resources are sized"),
    ("hpa.ignore", "Sizes as if there were no HPA"),
    ("hpa.ignore-horizontally-scaled-resources", "Leaves a resource that an HPA scales on alone, even where its scale point would be preserved"),
    ("hpa.preserve-horizontal-scale-point", "`true` or `UnlessUnderProvisioned`: sizes that resource, and [moves the HPA's target](../guides/autoscalers.md)"),
    ("hpa.shrink-at-min-replicas", "[Takes back the CPU](../guides/autoscalers.md#shrinking-at-the-fewest-replicas) that an HPA's fewest replicas leave idle"),
    ("hpa.R.target-utilization.*", "How far an HPA's target may move, in percent"),
    ("disable-runtime-optimization", "Leaves [JVMs' heaps](../guides/jvm.md) as their owners set them"),
    ("runtime-ceilings", "New Pods' [Go and Node.js ceilings](../guides/runtimes.md) follow their size"),
    ("injected-containers", "Measures and sizes the [sidecars that a webhook injects](../guides/containers.md#injected-sidecars)"),
    ("pod-level-requests", "Lowers a new Pod's [pod-level requests](../guides/containers.md#pod-level-requests) with its containers'"),
    ("group-by", "On a namespace or the cluster: the label keys by which Pods with no lasting owner are [grouped](../guides/groups.md)"),
    ("node-class-label", "A DaemonSet is sized for [each value of this node label](../guides/node-classes.md)"),
    ("R.whole-cores", "Rounds CPU up to [whole cores](../concepts/sizing.md#whole-cores). `auto` does so where a node pins them; or `true` or `false`"),
    ("containers.java.max-heap.*", "A bound on Xmx"),
    ("recommendation-policy", "A [RecommendationPolicy or preset](../concepts/recommender.md#which-policy)"),
    ("learning-period", "How much usage snug's own Recommendation needs before it applies unasked. At least `1d`"),
    ("validity-period", "How old a Recommendation may be"),
    ("schedule", "[When](../concepts/settings.md#schedules) the target may change. It defaults to `@hourly` where the [adaptive strategy](../concepts/adaptive.md#how-long-a-size-lasts) can follow the load"),
    ("schedule.timezone", "An IANA zone, for cron"),
    ("apply.max-percent-*", "The most that a request moves in one step. `0` forbids that direction"),
    ("apply.method", "One of the [methods](../guides/methods.md)"),
    ("apply.resize-timeout", "How long a kubelet has for a resize"),
    ("apply.allow-downtime", "Allows a disruption that leaves no Pod ready"),
    ("apply.fallback", "`recreate` or `hold`, under `inplace`, [when a resize is impossible](../concepts/delivery.md#when-a-resize-is-impossible). It overrides weaker levels' reasons"),
    ("apply.fallback.*", "The same, for this reason alone"),
    ("apply.drift-threshold.R", "A running Pod within this of its target is left alone. `10%`, or a quantity"),
    ("guard.soak", "How long the [canary](../concepts/guard.md) has a decrease alone. `0s` turns it off"),
    ("guard.watch", "How long harm still reverts a decrease"),
    ("guard.release-hold", "How much of a release's usage snug sees before it goes below what the owner raised"),
    ("R.optimization-goal", "Or `Savings` or `Reliability`: the [adaptive strategy's](../concepts/adaptive.md#goals) risk"),
    ("auto-deploy.thresholds.R.percent", "A Recommendation that changes less than this whole percentage waits. `0` is off"),
    ("auto-deploy.thresholds.R.unit", "The same, as a quantity"),
    ("containers.R.optimization-policy", "A [limit policy](../concepts/sizing.md#limit-policies), or `DoNotOptimize`"),
    ("containers.R.limits.limit-request-ratio", "1 or more, with at most two decimals"),
    ("containers.R.requests.*", "A bound on a recommended request"),
    ("containers.R.limits.*", "A bound on a limit that snug sets"),
    ("startup-boost.enabled", "Gives a Pod [more while it starts](../guides/boost.md)"),
    ("startup-boost.update-resources", "Which resources are boosted"),
    ("startup-boost.min-boost-duration", "The least time from the Pod's creation"),
    ("startup-boost.min-ready-duration", "The least time that it has been ready without a break"),
    ("startup-boost.max-boost-duration", "The most time for a Pod that is not ready"),
    ("startup-boost.recommendation-policy", "The policy that computes `startup` values"),
    ("startup-boost.R.multiplier", "From 1 to 5"),
    ("startup-boost.limits-only", "Raises the CPU limit and no request"),
    ("startup-boost.on-restart", "Boosts again when a container restarts"),
    ("startup-boost.max-restart-boosts", "How often, in a crash loop"),
    ("bump-up.enabled", "Turns the [bump-up](../guides/bump-ups.md) on, with defaults of its own for the keys below"),
    ("bump-up.period", "How long it lasts from the latest event"),
    ("bump-up.percent", "How much is added"),
    ("bump-up.min", "The least that is added"),
    ("bump-up.max", "The most that is added"),
    ("bump-up.apply-immediately", "Or `IfAutoDeployEnabled` or `Always`"),
    ("bump-up.ceiling", "A multiple of the size before the first event, or a quantity"),
];

pub fn meaning(key: &str) -> Option<&'static str> {
    let key = key.find("bump-up.").map_or(key, |start| &key[start..]).replace("cpu", "R").replace("memory", "R");
    let matches_key = |pattern: &str| pattern.strip_suffix('*').map_or(pattern == key, |start| key.starts_with(start));
    MEANINGS.iter().find(|(pattern, _)| matches_key(pattern)).map(|(_, meaning)| *meaning)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::settings::keys::KEYS;

    #[test]
    fn every_key_has_a_meaning_and_every_meaning_a_key() {
        let used: BTreeSet<_> = KEYS.iter().map(|key| meaning(&key.name).expect(&key.name)).collect();
        assert_eq!(used.len(), MEANINGS.len());
    }
}
