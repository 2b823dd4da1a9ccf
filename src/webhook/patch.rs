//! A JSON Patch that touches only the amounts and heaps that change, and snug's annotations.
//!
//! A patch that does not apply blocks the Pod even under `failurePolicy: Ignore`, so every missing
//! parent is added first.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};
use serde_json::{Value, json};

use super::review::PodView;
use crate::formats::jvm::{STRONGEST, with_heap};
use crate::formats::kubernetes::pod::ContainerSpec;
use crate::model::heap::{Heap, Heaps};
use crate::model::pod::Pod;
use crate::model::resources::{Field, Resource, Resources, Side, Sizes};
use crate::reconcile::admission::Records;

/// Builds the patch that gives a Pod these sizes, heaps and records. `pod` must be what `view` was converted to.
pub fn narrow(view: &PodView<'_>, pod: &Pod, sizes: &Sizes, heaps: &Heaps, records: Records) -> Patch {
    let lists = [("initContainers", &view.spec.init_containers), ("containers", &view.spec.containers)];
    let places = lists
        .into_iter()
        .flat_map(|(list, specs)| specs.iter().enumerate().map(move |(index, spec)| (list, index, spec)));
    let mut operations = Vec::new();
    for ((list, index, spec), container) in places.zip(&pod.containers) {
        if let Some(wanted) = sizes.get(&container.name).filter(|&wanted| *wanted != container.resources) {
            let path = PointerBuf::from_tokens(["spec", list, &index.to_string(), "resources"]);
            set_resources(&path, spec, &container.resources, wanted, &mut operations);
        }
        let heap = heaps.get(&container.name).copied();
        if heap != container.launch.given {
            operations.push(set_heap(PointerBuf::from_tokens(["spec", list, &index.to_string(), "env"]), spec, heap));
        }
    }
    operations.extend(annotate(view, records));
    Patch(operations)
}

/// Sets or removes each annotation.
pub fn annotate(view: &PodView<'_>, records: Records) -> Vec<PatchOperation> {
    if view.metadata.annotations.is_none() {
        let map = records.into_iter().filter_map(|(key, value)| Some((key.to_owned(), Value::from(value?))));
        return vec![add(PointerBuf::from_tokens(["metadata", "annotations"]), Value::Object(map.collect()))];
    }
    let operations = records.into_iter().map(|(key, value)| {
        let path = PointerBuf::from_tokens(["metadata", "annotations", key]);
        match value {
            Some(value) => add(path, value.into()),
            None => PatchOperation::Remove(RemoveOperation { path }),
        }
    });
    operations.collect()
}

fn set_resources(
    path: &PointerBuf,
    spec: &ContainerSpec<'_>,
    current: &Resources,
    wanted: &Resources,
    operations: &mut Vec<PatchOperation>,
) {
    let Some(written) = &spec.resources else { return operations.push(add(path.clone(), json!(wanted))) };
    for side in Side::ALL.into_iter().filter(|&side| current.side(side) != wanted.side(side)) {
        let path = path.with_trailing_token(side.key());
        if written.side(side).is_none() {
            operations.push(add(path, json!(wanted.side(side))));
            continue;
        }
        for field in Resource::ALL
            .map(|resource| Field(side, resource))
            .into_iter()
            .filter(|&field| current[field] != wanted[field])
        {
            let path = path.with_trailing_token(field.1.name());
            operations.push(match wanted[field] {
                // `add` also replaces, and unlike `replace` it cannot fail on a missing key.
                Some(amount) => add(path, field.1.show(amount).into()),
                None => PatchOperation::Remove(RemoveOperation { path }),
            });
        }
    }
}

fn set_heap(env: PointerBuf, spec: &ContainerSpec<'_>, heap: Option<Heap>) -> PatchOperation {
    let new = || json!({"name": STRONGEST, "value": with_heap("", heap)});
    match (spec.variable(STRONGEST), &spec.env) {
        (Some((index, variable)), _) => {
            add(env.with_trailing_token(index).with_trailing_token("value"), with_heap(&variable.value.0, heap).into())
        }
        (None, Some(_)) => add(env.with_trailing_token("-"), new()),
        (None, None) => add(env, json!([new()])),
    }
}

fn add(path: PointerBuf, value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path, value })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{pod, yaml};

    fn patched(mut object: Value, sizes: &str) -> Value {
        let text = object.to_string();
        let view: PodView<'_> = serde_json::from_str(&text).unwrap();
        json_patch::patch(
            &mut object,
            &narrow(
                &view,
                &view.spec.to_pod(),
                &pod(sizes).sizes(),
                &yaml("{jvm: {xms: 64Mi, xmx: 128Mi}}"),
                vec![("snug.dev/original-resources", Some("record".into()))],
            ),
        )
        .unwrap();
        object
    }

    #[test]
    fn the_patch_applies_whichever_parents_are_missing() {
        let containers = [
            "{name: a}",
            "{name: a, resources: null}",
            "{name: a, resources: {}}",
            "{name: a, resources: {requests: null}}",
            "{name: a, resources: {requests: {}}}",
        ];
        for (container, metadata) in
            containers.into_iter().zip(["{}", "{annotations: null}", "{annotations: {}}"].into_iter().cycle())
        {
            let object = patched(
                yaml(&format!("{{metadata: {metadata}, spec: {{containers: [{container}]}}}}")),
                "a 250m/- -/-",
            );
            assert_eq!(
                object["spec"]["containers"][0]["resources"],
                json!({"requests": {"cpu": "250m"}}),
                "{container}"
            );
            assert_eq!(
                object["metadata"]["annotations"],
                json!({"snug.dev/original-resources": "record"}),
                "{metadata}"
            );
        }
    }

    #[test]
    fn a_heap_is_added_to_whatever_environment_there_is() {
        let ours = "-Dsnug.dev/heap=1 -Xms64m -Xmx128m";
        let cases = [
            ("null", json!([{"name": "_JAVA_OPTIONS", "value": ours}])),
            ("[{name: A}]", json!([{"name": "A"}, {"name": "_JAVA_OPTIONS", "value": ours}])),
            ("[{name: _JAVA_OPTIONS}]", json!([{"name": "_JAVA_OPTIONS", "value": ours}])),
            (
                "[{name: _JAVA_OPTIONS, value: '-Da=$(A)'}]",
                json!([{"name": "_JAVA_OPTIONS", "value": format!("-Da=$(A) {ours}")}]),
            ),
        ];
        for (env, expected) in cases {
            let object = yaml(&format!("{{metadata: {{}}, spec: {{containers: [{{name: jvm, env: {env}}}]}}}}"));
            assert_eq!(patched(patched(object, ""), "")["spec"]["containers"][0]["env"], expected, "{env}");
        }
    }

    #[test]
    fn everything_else_is_left_exactly_as_written() {
        let manifest = |annotation: &str, proxy: &str, app: &str| {
            yaml::<Value>(&format!(
                "metadata: {{annotations: {{example.com/x: y{annotation}}}}}
spec:
  fieldFromTheFuture: [1]
  initContainers:
    - {{name: setup}}
    - {{name: proxy, restartPolicy: Always, resources: {{requests: {{cpu: {proxy}}}}}}}
  containers:
    - {{name: app, resources: {{claims: [{{name: c}}], requests: {{cpu: 1000m}}, limits: {{example.com/gpu: 1{app}}}}}}}"
            ))
        };
        let object = patched(manifest("", "100m", ", memory: 1Gi"), "proxy 50m/- -/-; app 1/- -/-");
        assert_eq!(object, manifest(", snug.dev/original-resources: record", "50m", ""));
    }
}
