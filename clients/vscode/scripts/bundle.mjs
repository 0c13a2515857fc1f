// Makes one script for the extension host, and one script and style sheet for the panel.
import { readdir, readFile, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { build } from "esbuild";

await build({
  entryPoints: ["src/extension.ts"],
  outfile: "dist/extension.js",
  bundle: true,
  platform: "node",
  target: "node20",
  external: ["vscode"],
});
await build({
  entryPoints: ["panel/main.ts"],
  outfile: "dist/panel.js",
  bundle: true,
  loader: { ".svg": "empty" },
});

// The bundles hold other people's code, whose licences must go with it.
const VENDOR = "../web/harness_web/static/vendor";
const { dependencies } = JSON.parse(await readFile("package.json", "utf8"));
const vendored = (await readdir(VENDOR)).filter((name) => name.endsWith(".LICENSE.txt"));
const licenceOf = async (folder) =>
  `${folder}/${(await readdir(folder)).find((name) => /^LICENSE/.test(name))}`;
const bundled = Object.keys(dependencies).map(async (name) => [
  name,
  await licenceOf(`node_modules/${name}`),
]);
const licences = [
  ...vendored.map((name) => [basename(name, ".LICENSE.txt"), `${VENDOR}/${name}`]),
  ...(await Promise.all(bundled)),
];
const notices = licences.map(async ([name, path]) => `== ${name} ==\n\n${await readFile(path, "utf8")}`);
await writeFile("dist/NOTICES.txt", (await Promise.all(notices)).join("\n\n"));
