// Loaded before a skill's Node script. The script lies in the hosted tree, which has no node_modules,
// so what it cannot find there is looked for from the same place in the built copy.
// Any script may also import from the folders in NODE_PATH, which Node itself heeds only for `require`.
const Module = require("module");
const { delimiter } = require("path");
const { pathToFileURL } = require("url");
const { isMainThread } = require("worker_threads");

const { ORKAS_TREE: tree, ORKAS_BUILT_COPY: copy, NODE_PATH: nodePath = "" } = process.env;

const ownPaths = Module._nodeModulePaths;
Module._nodeModulePaths = (folder) =>
  ownPaths(copy && `${folder}/`.startsWith(`${tree}/`) ? copy + folder.slice(tree.length) : folder);

const asUrl = (folder) => folder && pathToFileURL(`${folder}/`).href;
const places = { from: asUrl(tree), to: asUrl(copy), shared: nodePath.split(delimiter).map(asUrl) };

function contextsFor(specifier, context, { from, to, shared }) {
  const inCopy = to && context.parentURL?.startsWith(from) ? [to + context.parentURL.slice(from.length)] : [];
  const others = [...inCopy, ...(/^[./]|:/.test(specifier) ? [] : shared.filter(Boolean))];
  return [{ ...context }, ...others.map((parentURL) => ({ ...context, parentURL }))];
}

if (Module.registerHooks) {
  Module.registerHooks({
    resolve(specifier, context, next) {
      let first;
      for (const each of contextsFor(specifier, context, places)) {
        try {
          return next(specifier, each);
        } catch (error) {
          first ??= error;
        }
      }
      throw first;
    },
  });
} else if (Module.register && isMainThread) {
  const hooks = `${contextsFor}
    export async function resolve(specifier, context, next) {
      let first;
      for (const each of contextsFor(specifier, context, ${JSON.stringify(places)})) {
        try {
          return await next(specifier, each);
        } catch (error) {
          first ??= error;
        }
      }
      throw first;
    }`;
  Module.register(`data:text/javascript,${encodeURIComponent(hooks)}`);
}
