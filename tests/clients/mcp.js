// Calls every tool through the protocol's TypeScript SDK. Takes snug's path, and a namespace with a policy of its name
// and the Deployments `app-0` to `app-4`, of which the first is sized and has a history.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, namespace] = process.argv.slice(2);
const client = new Client({ name: "test", version: "0" });
await client.connect(new StdioClientTransport({ command, args: ["mcp", "-n", namespace], env: process.env }));

const called = new Set();
async function call(name, args = {}) {
  const { structuredContent: answer, content, isError } = await client.callTool({ name, arguments: args });
  assert(!isError, content[0].text);
  assert(Date.parse(answer.observedAt) && Array.isArray(answer.warnings) && answer.sourceStatus);
  called.add(name);
  return answer.data;
}

const { configuration } = await call("get_workload_autoscaler_configuration");
assert.deepEqual([configuration.workloadAutoscalerInstalled, configuration.limiterBurst], [true, 7]);

const recipes = await call("list_recommendation_policies", { search: "balanced" });
assert.deepEqual(recipes.items.map((item) => item.name), ["balanced", "startup-balanced"]);
assert.equal((await call("get_recommendation_policy", { name: "balanced" })).spec.strategyPercentile.cpu, 95);

assert.equal((await call("list_autoscaling_policies", { search: namespace })).items[0].managedWorkloadCount, 5);
const policy = await call("get_autoscaling_policy", { name: namespace });
assert.deepEqual([policy.enable, policy.spec.updateSchedule[0].mode, policy.status.managedWorkloads.length], [true, "inplace", 5]);

const pages = [];
for (let cursor, hasMore = true; hasMore; ) {
  const { items, pageInfo } = await call("list_workloads", { limit: 2, cursor });
  pages.push(items.map((item) => item.name).join());
  ({ nextCursor: cursor, hasMore } = pageInfo);
}
assert.deepEqual(pages, ["app-0,app-1", "app-2,app-3", "app-4"]);

const workload = { namespace, kind: "Deployment", name: "app-0" };
const detail = await call("get_workload_detail", { ...workload, scope: "workload" });
assert.deepEqual(
  [detail.autoscalingPolicyName, detail.updateMode, detail.workloadState, detail.optimizationState, detail.replicas, detail.optimizedReplicas],
  [namespace, "inplace", "Ready", "Ready", 2, 2],
);
assert.deepEqual([detail.originalResources, detail.recommendedResources, detail.resourcesDelta].map((of) => of.cpuCores), [0.2, 0.5, 0.3]);
assert.equal(detail.conditions.find((condition) => condition.type === "Ready").status, "True");
assert.equal(detail.explanation.containers[0].nextPod.requests.cpu, "250m");
assert.equal((await call("get_workload_detail", workload)).recommendedResources.cpuCores, 0.25);

const series = async (metric) => (await call("get_workload_runtime_metrics", { ...workload, metric })).series;
assert.deepEqual((await series("jvm")).map((one) => [one.name, one.unit, one.points[0].value.toFixed(1)]), [["heapUsedPeak", "GiB", "2.0"]]);
assert.deepEqual((await series("pressure")).map((one) => [one.name, one.unit, one.points[0].value]), [["memoryPressure", "percent", 0], ["ioPressure", "percent", 0]]);

const [latest] = (await call("list_workload_activity", workload)).items;
assert(configuration.enableWorkloadActivity && Date.parse(latest.time) && /250m/.test(latest.message), latest.message);

const mistakes = [
  ["get_workload_detail", { ...workload, name: "absent" }, /has no Sizing/],
  ["get_workload_detail", { ...workload, namespace: "default" }, /alone/],
  ["get_workload_runtime_metrics", { ...workload, metric: "gc" }, /jvm/],
  ["list_workloads", { cursor: "stale" }, /start again/],
];
for (const [name, args, advice] of mistakes) {
  const { isError, content } = await client.callTool({ name, arguments: args });
  assert(isError && advice.test(content[0].text), content[0].text);
}

const { tools } = await client.listTools();
assert.deepEqual(new Set(tools.map((tool) => tool.name)), called);
assert(called.size === 9 && tools.every((tool) => tool.annotations.readOnlyHint));
await client.close();
