// Captures the logical call stack, which continues across promises.
//
// V8's own async frames end at a thenable, which is what the queries of knex, Drizzle and postgres.js are. So each
// promise gets a Snapshot of the stack that created it, and a promise job continues the stack of its promise.
'use strict';

const { AsyncLocalStorage } = require('node:async_hooks');
const { SourceMap, findSourceMap } = require('node:module');
const { fileURLToPath } = require('node:url');
const { promiseHooks } = require('node:v8');

const MAX_SNAPSHOT_FRAME_COUNT = 48;
const MAX_FRAME_COUNT = 256;
// Bounds the memory of a loop that awaits and never sends a statement.
const MAX_UNRESOLVED_DEPTH = 1000;

/** An extension may keep a value here. Listeners receive the one under which a statement was requested. */
const callContext = new AsyncLocalStorage();

/** The Snapshot that the running code continues, or null. */
let parentSnapshot = null;
const outerSnapshots = [];
let isTracking = false;

function toPath(name) {
  return name.startsWith('file://') ? fileURLToPath(name) : name;
}

/** The inline source maps of modules that Jest has compiled, by file name: base64 until the first use. */
const inlineSourceMaps = new Map();

function registerInlineSourceMap(fileName, source) {
  const match = /\n\/\/# sourceMappingURL=data:application\/json;[^,\n]*base64,(.*)/.exec(source);
  if (match) inlineSourceMaps.set(fileName, match[1]);
}

/** Returns the position in the original source, {fileName, lineNumber}, if a source map has it. */
function findOrigin(fileName, line, column) {
  if (!inlineSourceMaps.has(fileName)) {
    return process.sourceMapsEnabled && fileName ? findSourceMap(fileName)?.findOrigin(line, column) : null;
  }
  if (typeof inlineSourceMaps.get(fileName) === 'string') {
    inlineSourceMaps.set(fileName, new SourceMap(JSON.parse(Buffer.from(inlineSourceMaps.get(fileName), 'base64'))));
  }
  return { ...inlineSourceMaps.get(fileName).findOrigin(line, column), fileName };
}

function convertCallSite(site) {
  const name = site.getFileName() ?? '';
  const line = site.getLineNumber() ?? 0;
  const origin = findOrigin(name, line, site.getColumnNumber());
  const path = toPath(origin?.fileName ?? name);
  return {
    file: path,
    line: origin?.lineNumber ?? line,
    function: site.getFunctionName()?.replace(/^(module\.)?exports\./, '') || site.getMethodName() || '<anonymous>',
    // Identifies the function, even an anonymous one.
    definition: `${name}:${site.getEnclosingLineNumber()}:${site.getEnclosingColumnNumber()}`,
    isAsync: site.isAsync(),
  };
}

/** Calls `action` while Error[name] is `value`. */
function runWithErrorProperty(name, value, action) {
  const original = Error[name];
  Reflect.set(Error, name, value);
  try {
    return action();
  } finally {
    Reflect.set(Error, name, original);
  }
}

/** A stack that is cheap to capture. Its frames are computed on first use. */
class Snapshot {
  #frames = null;
  #holder = {};
  #parent = parentSnapshot;
  #depth = 0;
  context = callContext.getStore();

  constructor() {
    runWithErrorProperty('stackTraceLimit', MAX_SNAPSHOT_FRAME_COUNT,
      () => Error.captureStackTrace(this.#holder, Snapshot));
    this.#depth = this.#parent ? this.#parent.#depth + 1 : 0;
    if (this.#depth > MAX_UNRESOLVED_DEPTH) {
      this.#depth = this.#listUnresolved().length;
      if (this.#depth > MAX_UNRESOLVED_DEPTH / 2) [this.#parent, this.#depth] = [null, 0];
    }
  }

  /** Returns this snapshot and its ancestors, up to the first one that has its frames. */
  #listUnresolved() {
    const snapshots = [];
    for (let snapshot = this; snapshot && !snapshot.#frames; snapshot = snapshot.#parent) snapshots.push(snapshot);
    return snapshots;
  }

  #resolve() {
    const sites = runWithErrorProperty('prepareStackTrace', (_, callSites) => callSites, () => this.#holder.stack);
    const frames = (Array.isArray(sites) ? sites : []).map(convertCallSite).filter(
      ({ file }) => file.startsWith('/') && !file.startsWith(__dirname));
    const parentFrames = this.#parent?.#frames ?? [];
    const ownFrames = parentFrames.length > 0 ? frames.filter((frame) => !frame.isAsync) : frames;
    // A function that resumes after an await is also the innermost frame of the stack that it was suspended in.
    const hasResumed = ownFrames.at(-1)?.definition === parentFrames[0]?.definition;

    this.#frames = [...ownFrames, ...parentFrames.slice(hasResumed ? 1 : 0)].slice(0, MAX_FRAME_COUNT);
    this.#holder = this.#parent = null;
  }

  /** Returns the frames of the application and of libraries, innermost first: {file, line, function}. */
  getFrames() {
    for (const snapshot of this.#listUnresolved().reverse()) snapshot.#resolve();
    return this.#frames;
  }
}

/** Keeps a Snapshot in a private field of any object, where the application cannot see it. */
class SnapshotField extends function (object) { return object; } {
  #snapshot = new Snapshot();

  static get(object) {
    return #snapshot in object ? object.#snapshot : null;
  }
}

function enterSnapshot(snapshot) {
  outerSnapshots.push(parentSnapshot);
  parentSnapshot = snapshot;
}

function leaveSnapshot() {
  parentSnapshot = outerSnapshots.pop() ?? null;
}

/** Returns a function that calls `callback` as a continuation of the current stack. */
function bindToStack(callback) {
  const snapshot = new Snapshot();
  return function (...parameters) {
    enterSnapshot(snapshot);
    try {
      return callContext.run(snapshot.context, () => callback.apply(this, parameters));
    } finally {
      leaveSnapshot();
    }
  };
}

/** Starts to record the stack of each new promise. It is called only once a driver is loaded. */
function trackPromises() {
  if (isTracking) return;
  isTracking = true;
  promiseHooks.createHook({
    init: (promise) => void new SnapshotField(promise),
    before: (promise) => enterSnapshot(SnapshotField.get(promise)),
    after: leaveSnapshot,
  });
}

function isApplicationFile(path) {
  return !/\/(node_modules|\.yarn)\//.test(path);
}

module.exports = { Snapshot, bindToStack, callContext, getPromiseSnapshot: SnapshotField.get, isApplicationFile, registerInlineSourceMap, trackPromises };
