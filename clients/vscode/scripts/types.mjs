// Writes the protocol's types, so that a change in the protocol breaks the type check.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { compile } from "json-schema-to-typescript";

const source = await readFile("../../protocol/harness_protocol/openrpc.json", "utf8");
// The compiler would make a named copy of a type for each reference to it that has a default.
const openrpc = JSON.parse(source, (_, value) => (value?.$ref ? { $ref: value.$ref } : value));

const object = (properties, required = Object.keys(properties)) => ({ type: "object", properties, required });

function method({ name, params, result }) {
  const fields = Object.fromEntries(params.map((each) => [each.name, each.schema]));
  const required = params.filter((each) => each.required).map((each) => each.name);
  return [name, object({ params: object(fields, required), result: result.schema })];
}

const schema = {
  ...object({
    methods: object(Object.fromEntries(openrpc.methods.map(method))),
    notifications: object(openrpc["x-notifications"]),
  }),
  components: openrpc.components,
};
const types = await compile(schema, "Protocol", {
  additionalProperties: false,
  ignoreMinAndMaxItems: true,
  bannerComment: "// Made from openrpc.json by scripts/types.mjs.",
});
await mkdir("generated", { recursive: true });
await writeFile("generated/protocol.ts", `${types}\nexport const PROTOCOL = ${openrpc.info.version};\n`);
