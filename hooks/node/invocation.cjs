// Repeats a call in this process, while its test is suspended. An invocation is one such repetition, as an actor.
// src/command/scan/README.md describes the messages, and the relay: the proxy between the suite and its server.
'use strict';

const { subscribe } = require('node:diagnostics_channel');
const { connect } = require('node:net');
const { createInterface } = require('node:readline');
const { isDate, isProxy, isSet } = require('node:util').types;
const { CHANNEL_NAME, wrapMethod } = require('./drivers.cjs');
const { buildMessage } = require('./messages.cjs');
const { callContext } = require('./stack.cjs');

const PASSWORD = process.env.PGTANGLE_SCAN_PASSWORD;
const PROXY_PORT = Number(process.env.PGTANGLE_PROXY_PORT);

/** For each client of pg that an invocation uses in place of the application's, the port of the application's. */
const replacedPorts = new WeakMap();
let suspendedCallCount = 0;
let resumedCallCount = 0;

function sendFirstMessage(kind, ...fields) {
  const socket = connect({ port: PROXY_PORT, host: '127.0.0.1', noDelay: true }).on('error', () => {});
  socket.write(buildMessage(kind, [PASSWORD, ...fields]));
  return socket;
}

function isRecord(value) {
  if (isProxy(value) || Object.prototype.toString.call(value) !== '[object Object]') return false;
  // Jest runs the tests in another realm, which has another Object.prototype.
  if (!Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) || Object.hasOwn(value, 'dataValues')) return true;
  // A copy would lack private fields.
  return !/\.#/.test(value.constructor) && Object.values(value).every((member) => Object(member) !== member || isDate(member));
}

/** Copies arrays, plain objects and an ORM's rows, which a call may change. Connections and services are shared. */
function copyData(value, copies = new Map()) {
  if (Object(value) !== value || copies.has(value)) return copies.get(value) ?? value;
  if (isSet(value)) return new Set(value);
  if (!Array.isArray(value) && !isRecord(value)) return value;
  const copy = Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value));
  copies.set(value, copy);
  for (const name of Reflect.ownKeys(value)) {
    const descriptor = Object.getOwnPropertyDescriptor(value, name);
    Object.defineProperty(copy, name, 'value' in descriptor ? { ...descriptor, value: copyData(descriptor.value, copies) } : descriptor);
  }
  return copy;
}

/** Sequelize, TypeORM, Slonik and Drizzle wrap the driver's error. The application's own error may have it as `cause`. */
function isDatabaseError(error) {
  const wrappedErrors = [error?.parent, error?.driverError, error?.originalError, error?.query && error.cause];
  return [error, ...wrappedErrors].some((candidate) => candidate?.severity && /^[0-9A-Z]{5}$/.test(candidate.code));
}

/**
 * Returns [outcome, rejection] for a return value. The rejection is "HTTP 4xx", "HTTP 5xx", "false", "null" or "".
 * An object such as {ok: false} or {error: 'used'} counts as false.
 */
function describeValue(value) {
  const status = value?.headers && (value.statusCode ?? value.status);
  if (status >= 400) return [status >= 500 ? 'failed' : 'returned', `HTTP ${status}`];
  if (isRecord(value) && (value.error || [value.ok, value.success, value.valid].includes(false))) return ['returned', 'false'];
  return ['returned', value === false || value === null ? String(value) : ''];
}

async function runInvocation(id, repeatCall) {
  const invocation = { id, clients: new Map() };
  const result = await callContext.run({ invocation }, async () => repeatCall()).then(
    describeValue,
    (error) => [isDatabaseError(error) ? 'failed' : 'raised', error?.constructor?.name ?? '']);
  // The relay commits an open transaction only if it has the result before the connection ends.
  sendFirstMessage('result', id, ...result).resume().on('close', () => {
    for (const client of invocation.clients.values()) client.connection.stream.destroy();
  });
}

/** Serves invocations until the scan closes the connection. The test's own call stays suspended until "resume". */
function serveCall(key, repeatCall) {
  let isSuspended = true;
  const resumeTimers = () => {
    suspendedCallCount -= isSuspended;
    resumedCallCount += isSuspended;
    isSuspended = false;
  };
  suspendedCallCount++;
  createInterface(sendFirstMessage('register', key, process.pid).unref().on('close', resumeTimers))
    .on('error', () => {})
    .on('line', (line) => (line === 'resume' ? resumeTimers() : runInvocation(line, repeatCall)));
}

function buildInvocationMessage(invocation, connection) {
  return buildMessage('invocation', [invocation.id, replacedPorts.get(connection) ?? 0]);
}

/** Gives each invocation its own clients, since the application's may be shared, or in the test's transaction. */
function patchClient(Client) {
  wrapMethod(Client.prototype, 'query', (query) => function () {
    const invocation = callContext.getStore()?.invocation;
    if (!invocation) return query.apply(this, arguments);
    if (!invocation.clients.has(this)) {
      const client = new Client({
        ...this.connectionParameters, password: PASSWORD, types: this._types, application_name: 'pgtangle_invocation',
      });
      replacedPorts.set(client, this.connection.stream.localPort);
      invocation.clients.set(this, client);
      client.on('error', () => {}).connect(() => {});
    }
    return query.apply(invocation.clients.get(this), arguments);
  });
}

/** A test's timeout must not expire because its call was suspended. Such a timer starts again. */
function deferTimers() {
  const { setTimeout } = globalThis;
  globalThis.setTimeout = Object.defineProperties(function (callback, ...parameters) {
    if (typeof callback !== 'function' || callContext.getStore()?.invocation) return setTimeout(callback, ...parameters);
    let lastResumedCallCount = resumedCallCount;
    const timer = setTimeout((...values) => {
      if (suspendedCallCount === 0 && lastResumedCallCount === resumedCallCount) return callback.apply(timer, values);
      lastResumedCallCount = resumedCallCount;
      return timer.refresh();
    }, ...parameters);
    return timer;
  }, Object.getOwnPropertyDescriptors(setTimeout));
}

function enableInvocations() {
  subscribe(CHANNEL_NAME, ([handler, Client]) => handler === 'patchClient' && patchClient(Client));
  deferTimers();
}

module.exports = { buildInvocationMessage, copyData, enableInvocations, serveCall };
