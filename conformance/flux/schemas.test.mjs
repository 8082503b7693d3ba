// Validates the Flux objects in manifests/flux and docs/flux.md with schemas generated from Flux's API.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { parse, parseAllDocuments } from "yaml";

const repository = new URL("../../", import.meta.url);
const read = (path) => readFileSync(new URL(path, repository), "utf8");

const objects = readdirSync(new URL("manifests/flux", repository), { recursive: true })
  .filter((name) => name.endsWith(".yaml"))
  .flatMap((name) => parseAllDocuments(read(`manifests/flux/${name}`)).map((document) => document.toJS()))
  .filter((object) => object.apiVersion.includes(".fluxcd.io/"));

// The schemas admit unknown fields, which the API server refuses. A field that the validator never
// reads is one that the schema does not know.
function recordingReads(value, path, unread) {
  if (value === null || typeof value !== "object" || path === ".spec.values") return value;
  const copy = Array.isArray(value) ? [] : {};
  for (const [key, inner] of Object.entries(value)) {
    unread.add(`${path}.${key}`);
    copy[key] = recordingReads(inner, `${path}.${key}`, unread);
  }
  return new Proxy(copy, {
    get(target, key) {
      unread.delete(`${path}.${String(key)}`);
      return target[key];
    },
  });
}

async function validate(object) {
  const model = (await import(`@kubernetes-models/flux-cd/${object.apiVersion}/${object.kind}`))[object.kind];
  const unread = new Set();
  // The constructor would read every field, to copy it.
  const spec = recordingReads(object.spec, ".spec", unread);
  Object.assign(new model({ metadata: object.metadata }), { spec }).validate();
  assert.equal(unread.size, 0, `unknown fields: ${[...unread]}`);
}

const gate = objects.find((object) => object.kind === "Kustomization" && object.metadata.name === "karpenter-health");
const gateWith = (fields) => ({ ...gate, spec: { ...gate.spec, ...fields } });

for (const object of objects) {
  test(`${object.kind} ${object.metadata.name} is valid`, () => validate(object));
}

test("the documented healthCheckExprs are valid", () => {
  const [, snippet] = read("docs/flux.md").match(/```yaml\n(spec:\n  healthCheckExprs:.*?)```/s);
  return validate(gateWith(parse(snippet).spec));
});

test("a misspelt field, a wrong type and a missing field are each refused", async () => {
  await assert.rejects(validate(gateWith({ dependsOn: [{ name: "a", nmespace: "b" }] })), /nmespace/);
  await assert.rejects(validate(gateWith({ wait: "yes" })), /wait must be boolean/);
  await assert.rejects(validate(gateWith({ prune: undefined })), /prune/);
});
