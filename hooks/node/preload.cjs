// Tells pgtangle's proxy which code sends each statement. See hooks/README.md.
'use strict';

const { registerHooks } = require('node:module');
const { fileURLToPath } = require('node:url');
const vm = require('node:vm');
const { findPatch, sourceTransforms, wrapMethod } = require('./drivers.cjs');
const { isApplicationFile, registerInlineSourceMap } = require('./stack.cjs');

function findTransform(path, format) {
  if (sourceTransforms.length === 0 || !path.startsWith('/') || !isApplicationFile(path) || format === 'json') return undefined;
  return (source) => sourceTransforms.reduce((text, transform) => transform(text, path, format), source);
}

registerHooks?.({
  load(url, context, loadNext) {
    const result = loadNext(url, context);
    const patch = result.source && (findPatch(url) ?? findTransform(url.startsWith('file:') ? fileURLToPath(url) : url, result.format));
    return patch ? { ...result, source: patch(Buffer.from(result.source).toString()) } : result;
  },
});

// Jest and Vitest have their own module loaders. Jest compiles a module as a function or, before version 30, inside a
// wrapper.
const JEST_WRAPPER_END = /(?=\n\}\}\);?$)/;

function prepareSource(source, options) {
  const fileName = options?.filename;
  if (typeof source !== 'string' || typeof fileName !== 'string') return source;
  if (isApplicationFile(fileName)) registerInlineSourceMap(fileName, source);
  const patch = findPatch(fileName);
  if (!patch) return findTransform(fileName)?.(source) ?? source;
  const [body, wrapperEnd = ''] = source.split(JEST_WRAPPER_END);
  return patch(body) + wrapperEnd;
}

wrapMethod(vm, 'compileFunction', (compileFunction) => (source, parameters, options) =>
  compileFunction(prepareSource(source, options), parameters, options));
wrapMethod(vm, 'runInThisContext', (run) => (source, options) => run(prepareSource(source, options), options));
vm.Script = new Proxy(vm.Script, {
  construct: (Script, [source, options], newTarget) =>
    Reflect.construct(Script, [prepareSource(source, options), options], newTarget),
});

if (process.env.PGTANGLE_HOOK_EXTENSION) require(`./${process.env.PGTANGLE_HOOK_EXTENSION}.cjs`);
