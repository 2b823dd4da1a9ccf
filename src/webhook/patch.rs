//! A JSON Patch that touches only the amounts, heaps and ceilings that change, and snug's annotations.
//!
//! A patch that does not apply blocks the Pod even under `failurePolicy: Ignore`, so every missing
//! parent is added first.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::{Value, json};

use super::review::PodView;
use crate::formats::jvm::{STRONGEST, with_heap};
use crate::formats::kubernetes::pod::{ContainerSpec, Requirements};
use crate::formats::kubernetes::tunables::{MARKER, Place, marker};
use crate::model::launch::Launch;
use crate::model::pod::Pod;
use crate::model::resources::{Field, Resource, Resources, Side};
use crate::reconcile::admission::Records;

/// Builds the patch that turns `pod` into `sized`, with these records. `pod` must be what `view` was converted to.
pub fn narrow(view: &PodView<'_>, pod: &Pod, sized: &Pod, records: Records) -> Patch {
    let lists = [("initContainers", &view.spec.init_containers), ("containers", &view.spec.containers)];
    let places = lists
        .into_iter()
        .flat_map(|(list, specs)| specs.iter().enumerate().map(move |(index, spec)| (list, index, spec)));
    let mut operations = Vec::new();
    for ((list, index, spec), (now, wanted)) in places.zip(pod.containers.iter().zip(&sized.containers)) {
        let path = || PointerBuf::from_tokens(["spec", list, &index.to_string()]);
        if wanted.resources != now.resources {
            let path = path().with_trailing_token("resources");
            set_resources(&path, spec.resources.as_ref(), &now.resources, &wanted.resources, &mut operations);
        }
        if wanted.launch != now.launch {
            set_launch(&path(), spec, &now.launch, &wanted.launch, &mut operations);
        }
    }
    if sized.pod_level.requests != pod.pod_level.requests {
        let path = PointerBuf::from_tokens(["spec", "resources"]);
        set_resources(&path, view.spec.resources.as_ref(), &pod.pod_level, &sized.pod_level, &mut operations);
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
    written: Option<&Requirements>,
    current: &Resources,
    wanted: &Resources,
    operations: &mut Vec<PatchOperation>,
) {
    let Some(written) = written else { return operations.push(add(path.clone(), json!(wanted))) };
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

/// Sets a container's heap and ceilings, each with the marker that says that it is snug's.
fn set_launch(
    path: &PointerBuf,
    spec: &ContainerSpec<'_>,
    now: &Launch,
    wanted: &Launch,
    operations: &mut Vec<PatchOperation>,
) {
    let within = |list: &str, index: usize| path.with_trailing_token(list).with_trailing_token(index);
    let value_of = |index: usize| within("env", index).with_trailing_token("value");
    for (place, text) in wanted.tunables.iter().filter_map(|tunable| spec.rewritten(tunable)) {
        let (path, value) = match place {
            Place::Variable(index) => (value_of(index), text.into()),
            Place::Command(index) => (within("command", index), text.into()),
            Place::Argument(index) => (within("args", index), text.into()),
        };
        operations.push(PatchOperation::Replace(ReplaceOperation { path, value }));
    }
    let own_options = spec.variable(STRONGEST).map_or("", |(_, variable)| &variable.value.0);
    let heap = (wanted.given != now.given).then(|| (STRONGEST, with_heap(own_options, wanted.given)));
    let ceilings = (wanted.tunables != now.tunables).then(|| (MARKER, marker(&wanted.tunables)));
    let mut has_env = spec.env.is_some();
    for (name, value) in heap.into_iter().chain(ceilings) {
        let env = path.with_trailing_token("env");
        operations.push(match spec.variable(name) {
            Some((index, _)) => add(value_of(index), value.into()),
            None if has_env => add(env.with_trailing_token("-"), json!({"name": name, "value": value})),
            None => add(env, json!([{"name": name, "value": value}])),
        });
        has_env = true;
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
        let arrived = view.spec.to_pod();
        let mut sized = arrived.with_sizes(&pod(sizes).sizes());
        for container in &mut sized.containers {
            container.launch.given = (container.name == "jvm").then(|| yaml("{xms: 64Mi, xmx: 128Mi}"));
        }
        let records = vec![("snug.dev/original-resources", Some("record".into()))];
        json_patch::patch(&mut object, &narrow(&view, &arrived, &sized, records)).unwrap();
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

    #[test]
    fn ceilings_are_rewritten_where_they_stand_and_read_back_as_snugs() {
        let mut object: Value = yaml(
            "{metadata: {}, spec: {containers: [
              {name: go, env: [{name: GOMEMLIMIT, value: 900MiB}, {name: GOMAXPROCS, value: '4'}]},
              {name: options, env: [{name: NODE_OPTIONS, value: '--max-old-space-size=768 --enable-source-maps'}]},
              {name: script, command: [sh, -c, 'exec node --max_old_space_size=768 app.js']}]}}",
        );
        let read = |object: &Value| serde_json::from_str::<PodView<'_>>(&object.to_string()).unwrap().spec.to_pod();
        let (text, arrived) = (object.to_string(), read(&object));
        let mut sized = arrived.clone();
        let tunables = sized.containers.iter_mut().flat_map(|container| &mut container.launch.tunables);
        tunables.for_each(|tunable| tunable.given = Some(tunable.own.scaled(1, 2)));
        json_patch::patch(&mut object, &narrow(&serde_json::from_str(&text).unwrap(), &arrived, &sized, vec![]))
            .unwrap();

        let containers = &object["spec"]["containers"];
        assert_eq!([&containers[0]["env"][0]["value"], &containers[0]["env"][1]["value"]], ["450MiB", "2"]);
        assert_eq!(containers[1]["env"][0]["value"], "--max-old-space-size=384 --enable-source-maps");
        assert_eq!(containers[2]["command"][2], "exec node --max_old_space_size=384 app.js");
        let launches = |pod: &Pod| Vec::from_iter(pod.containers.iter().map(|container| container.launch.clone()));
        assert_eq!(launches(&read(&object)), launches(&sized));
    }
}
