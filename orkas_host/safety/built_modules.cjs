// Loaded before a skill's Node script. The script lies in the hosted tree, which has no node_modules,
// so what it cannot find there is looked for from the same place in the built copy.
// Any other script may import the modules at the top of that.
const Module = require("module");
const { pathToFileURL } = require("url");
const { isMainThread } = require("worker_threads");

const { ORKAS_TREE: tree, ORKAS_BUILT_COPY: copy } = process.env;

const ownPaths = Module._nodeModulePaths;
Module._nodeModulePaths = (folder) =>
  ownPaths(`${folder}/`.startsWith(`${tree}/`) ? copy + folder.slice(tree.length) : folder);

const [from, to] = [tree, copy].map((folder) => pathToFileURL(`${folder}/`).href);

function inCopy(error, specifier, context, from, to) {
  const isHosted = context.parentURL?.startsWith(from);
  if (!isHosted && /^[./]|:/.test(specifier)) throw error;
  return { ...context, parentURL: to + (isHosted ? context.parentURL.slice(from.length) : "") };
}

if (Module.registerHooks) {
  Module.registerHooks({
    resolve(specifier, context, next) {
      try {
        return next(specifier, context);
      } catch (error) {
        return next(specifier, inCopy(error, specifier, context, from, to));
      }
    },
  });
} else if (Module.register && isMainThread) {
  const hooks = `${inCopy}
    export const resolve = (specifier, context, next) => next(specifier, context).catch(
      (error) => next(specifier, inCopy(error, specifier, context, ...${JSON.stringify([from, to])})));`;
  Module.register(`data:text/javascript,${encodeURIComponent(hooks)}`);
}
