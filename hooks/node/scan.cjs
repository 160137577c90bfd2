// The extension of `pgtangle scan`: identifies each call from a test and each HTTP request, and makes the selected
// ones repeatable.
'use strict';

const { AsyncResource } = require('node:async_hooks');
const { readFileSync } = require('node:fs');
const http = require('node:http');
const { duplexPair } = require('node:stream');
const vm = require('node:vm');
const { sourceTransforms, wrapMethod } = require('./drivers.cjs');
const { instrumentCalls } = require('./instrument.cjs');
const { buildInvocationMessage, copyData, enableInvocations, serveCall } = require('./invocation.cjs');
const { buildMessage, listeners } = require('./messages.cjs');
const { callContext, isApplicationFile } = require('./stack.cjs');

const DIRECTORY = `${process.env.PGTANGLE_SCAN_DIRECTORY}/`;
const TEST_FILES = new RegExp(process.env.PGTANGLE_SCAN_TEST_FILES);
const KEYS_PATH = process.env.PGTANGLE_SCAN_CALLS;
// Each test file may have its own process. A test runner's worker is the same for all of them.
const ENTRY_PATH = isApplicationFile(process.argv[1] ?? '') ? process.argv[1] : null;
const INTERCEPTOR_NAME = '__pgtangle';

const selectedKeys = new Set(KEYS_PATH ? readFileSync(KEYS_PATH, 'utf8').split('\n') : []);
const callCounts = new Map();
/** The context of each socket over which an invocation sends its request. */
const socketContexts = new WeakMap();

function isTestFile(path) {
  return isApplicationFile(path) && TEST_FILES.test(path.replace(DIRECTORY, ''));
}

function createKey(...parts) {
  const name = JSON.stringify([ENTRY_PATH, ...parts]);
  callCounts.set(name, (callCounts.get(name) ?? 0) + 1);
  return `${name}#${callCounts.get(name)}`;
}

function callFromTest(site, callee, receiver, parameters) {
  if (callContext.getStore()?.invocation) return Reflect.apply(callee, receiver, parameters);
  const call = { key: createKey(...site) };
  if (selectedKeys.has(call.key)) {
    const initialValues = copyData([receiver, parameters]);
    call.repeat = () => Reflect.apply(callee, ...copyData(initialValues));
  }
  return callContext.run(call, Reflect.apply, callee, receiver, parameters);
}

function interceptCall(file, line, column, target) {
  return new Proxy(() => {}, {
    apply: (_, receiver, parameters) => callFromTest([file, line, column], target, receiver, parameters),
    get(_, name) {
      const method = target[name];
      if (typeof method !== 'function') return method;
      return (...parameters) => callFromTest([file, line, column], method, target, parameters);
    },
  });
}

/** Sends the request to `server` without a network, since the test may have closed its port. */
function repeatRequest(server, request, chunks) {
  const [clientSocket, serverSocket] = duplexPair();
  socketContexts.set(serverSocket, callContext.getStore());
  server.emit('connection', serverSocket);
  return new Promise((resolve, reject) => {
    http.request({ method: request.method, path: request.url, headers: request.headers, createConnection: () => clientSocket },
      (response) => response.resume().on('end', () => resolve(response))).on('error', reject).end(Buffer.concat(chunks));
  }).finally(() => [clientSocket, serverSocket].forEach((socket) => socket.destroy()));
}

function createRequestCall(server, request) {
  const call = { key: createKey(request.method, request.url.replace(/[^/?&=]*\d[^/?&=]*/g, '')) };
  if (selectedKeys.has(call.key)) {
    const initialRequest = { method: request.method, url: request.url, headers: { ...request.headers } };
    const chunks = [];
    wrapMethod(request, 'push', (push) => function (chunk) {
      if (chunk) chunks.push(Buffer.from(chunk));
      return push.apply(this, arguments);
    });
    call.repeat = () => repeatRequest(server, initialRequest, chunks);
  }
  return call;
}

wrapMethod(http.Server.prototype, 'emit', (emit) => function (event, request) {
  if (event !== 'request') return emit.apply(this, arguments);
  return callContext.run(socketContexts.get(request.socket) ?? createRequestCall(this, request), () => {
    wrapMethod(request, 'emit', (emitOnRequest) => AsyncResource.bind(emitOnRequest));
    return emit.apply(this, arguments);
  });
});

sourceTransforms.push((source, path, format) => (isTestFile(path) ? instrumentCalls(source, format, path, INTERCEPTOR_NAME) : source));

listeners.push((frames, connection, call) => {
  if (!call) return undefined;
  if (call.invocation) return buildInvocationMessage(call.invocation, connection);
  if (call.repeat && !call.isServed) serveCall(call.key, call.repeat);
  call.isServed = true;
  const site = frames.find(({ file }) => isTestFile(file));
  return buildMessage('call', [call.key, call.repeat ? 'callable shared_process' : '', ...(site ? [site.file, site.line, ''] : [])]);
});

function defineInterceptor(globalObject) {
  return Object.defineProperty(globalObject, INTERCEPTOR_NAME, { value: interceptCall, configurable: true });
}

defineInterceptor(globalThis);
wrapMethod(vm, 'createContext', (createContext) => (...parameters) => defineInterceptor(createContext(...parameters)));
if (KEYS_PATH) enableInvocations();
