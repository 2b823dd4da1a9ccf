// Uses the console in Chromium as an operator would. Takes its URL and a namespace whose `web` has been OOM-killed.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const [url, namespace] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-first-run"],
});
const page = await browser.newPage({ colorScheme: "light" });
page.setDefaultTimeout(90_000);
const mishaps = [];
page.on("request", (request) => request.url().startsWith(url) || mishaps.push(request.url()));
page.on("console", (message) => message.type() === "error" && mishaps.push(message.text()));
page.on("pageerror", (error) => mishaps.push(error.message));
const heading = (name) => page.getByRole("heading", { name }).waitFor();

await page.goto(url);
await heading("Overview");
assert.match(await page.locator("main").innerText(), /\$\d+ a month[^]*OOM kills\s+[1-9]\d* in 14 days/);
const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
const light = await background();
await page.getByRole("button", { name: "Switch between light and dark" }).click();
// On a busy machine, the page can handle a click after the browser has reported it.
await page.locator('html[data-theme="dark"]').waitFor();
assert.notEqual(await background(), light);

// By keyboard alone.
await page.keyboard.press("/");
await page.waitForURL(/workloads/);
await page.locator("#search:focus").pressSequentially(`${namespace} web`);
await page.keyboard.press("Enter");
await page.waitForURL(/search=/);
assert.equal(await page.locator("tbody tr").count(), 1);
await page.getByRole("link", { name: "web", exact: true }).press("Enter");
await heading("Why this size");
assert.match(await page.locator("#answer").innerText(), /^Each Pod asks for 10m of CPU/);
await page.getByText("What the template asks for").first().waitFor();

const chart = page.getByRole("group", { name: "Memory of app" });
assert.match(await chart.locator("path.usage").getAttribute("d"), /^M[\d. ]+/);
await chart.getByRole("img", { name: /^OOM kill/ }).first().waitFor();
assert.match(await page.locator("main").innerText(), /"<img src=x onerror=alert\(1\)>"/);
assert.equal(await page.locator("main img").count(), 0);

// The markup is an invalid setting, under which nothing can be applied.
await page.getByRole("link", { name: "Apply" }).click();
await page.getByText("snug would refuse").waitFor();
const kubectl = (...args) => execFileSync("kubectl", ["--namespace", namespace, ...args]);
kubectl("annotate", "deployment/web", "snug.dev/schedule-");
kubectl("wait", "sizing/deployment-web", "--for=condition=SettingsValid");
await page.reload();
await page.getByRole("cell", { name: "10m → 20m" }).waitFor();

// What is applied is what was shown.
kubectl("patch", "recommendation/web", "--type=merge", "-p", '{"spec": {"containers": [{"name": "app", "requests": {"cpu": "30m"}}]}}');
kubectl("wait", "sizing/deployment-web", "--for=jsonpath={.status.recommended.app.requests.cpu}=30m");
await page.getByRole("button", { name: "Apply" }).click();
await page.getByText("nothing was done").waitFor();
await page.getByRole("cell", { name: "10m → 30m" }).waitFor();
await page.getByRole("button", { name: "Apply" }).click();
await page.locator("#pods").getByRole("row", { name: /AtTarget.*30m/ }).waitFor();

for (const action of ["Pause", "Resume"]) {
  await page.getByRole("link", { name: action }).click();
  await page.getByRole("button", { name: action }).click();
  await heading("Why this size");
}
await page.getByRole("link", { name: "Restore" }).click();
await page.getByRole("cell", { name: "30m → 10m" }).waitFor();

// OOM kills are filtered by period and namespace, and Back leaves the controls as the rows are.
await page.getByRole("link", { name: "OOM kills" }).press("Enter");
await page.getByLabel("Namespace").selectOption(namespace);
await page.getByLabel("Period").selectOption("1h");
await page.getByRole("button", { name: "Filter" }).press("Enter");
await page.waitForURL(/period=1h/);
assert.equal(await page.locator("tbody tr").count(), 1);
await page.goBack();
await page.locator('select[name=period]:has(option[value="14d"]:checked)').waitFor();
await page.goto(`${url}/oom-kills?namespace=elsewhere`);
await page.getByText("No container was killed").waitFor();

// A second click reverses a sort.
await page.goto(`${url}/workloads`);
await page.locator("th[aria-sort] a").press("Enter");
await page.locator('th[aria-sort="descending"]').waitFor();

// On a phone, no page is wider than the screen, and the list's numbers are in view.
await page.setViewportSize({ width: 360, height: 740 });
for (const path of ["/", "/oom-kills", `/workloads/${namespace}/deployment/web`, "/workloads"]) {
  await page.goto(url + path);
  assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 360, path);
}
const last = await page.locator("tbody tr:first-child td:last-child").boundingBox();
assert.ok(last.x + last.width <= 360);

await page.getByRole("link", { name: "Policies" }).click();
await heading(/policies/i);
assert.deepEqual(mishaps, []);
await browser.close();
