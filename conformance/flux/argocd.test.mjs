// Runs the Argo CD health script as Argo CD does: on a global `obj`, with Lua's base library alone.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import fengari from "fengari";
import { parse } from "yaml";

const { lauxlib, lua, lualib, to_luastring: bytes } = fengari;
const folder = new URL("../../manifests/argocd/karpenterhealth.io/KarpenterHealth/", import.meta.url);
const read = (path) => readFileSync(new URL(path, folder), "utf8");

function literal(value) {
  if (Array.isArray(value)) return `{${value.map(literal)}}`;
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, inner]) => `[${literal(key)}]=${literal(inner)}`)}}`;
}

function health(object) {
  const state = lauxlib.luaL_newstate();
  lualib.luaL_openlibs(state);
  const script = `string, table, math, os, io = nil; obj = ${literal(object)}\n${read("health.lua")}`;
  if (lauxlib.luaL_dostring(state, bytes(script))) throw new Error(lua.lua_tojsstring(state, -1));
  const field = (name) => {
    lua.lua_getfield(state, 1, bytes(name));
    return lua.lua_tojsstring(state, -1);
  };
  return { status: field("status"), message: field("message") };
}

for (const { inputPath, healthStatus } of parse(read("health_test.yaml")).tests) {
  test(`Argo CD reads ${inputPath} as ${healthStatus.status}`, () => {
    assert.deepEqual(health(parse(read(inputPath))), healthStatus);
  });
}
