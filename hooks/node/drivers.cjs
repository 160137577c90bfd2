// Intercepts pg, pg-pool and postgres.js. A call to `handlers` is inserted into their source as it is loaded.
'use strict';

const { subscribe } = require('node:diagnostics_channel');
const { buildStatementMessages, isProxyAddress } = require('./messages.cjs');
const { Snapshot, bindToStack, getPromiseSnapshot, trackPromises } = require('./stack.cjs');

const CHANNEL_NAME = 'pgtangle:drivers';

/** Each receives the source, the path and perhaps the format of an application's module, and returns its new source. */
const sourceTransforms = [];

/** Replaces a method, if it exists, with `createWrapper(original)`. */
function wrapMethod(prototype, name, createWrapper) {
  const original = prototype[name];
  if (typeof original !== 'function') return;
  const wrapper = createWrapper(original);
  Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
  Object.defineProperty(prototype, name, { value: wrapper, writable: true, configurable: true });
}

const handlers = {
  /** query() appends to a queue, from which _pulseQueryQueue() submits. */
  patchClient(Client) {
    const snapshots = new WeakMap();
    let newSnapshot = null;

    function attachSnapshot(client, query) {
      if (!snapshots.has(query)) {
        wrapMethod(query, 'submit', (submit) => function (connection) {
          const { stream } = connection;
          if (stream.writable && isProxyAddress(stream.remoteAddress, stream.remotePort)) {
            stream.write(buildStatementMessages(snapshots.get(query), client));
          }
          return submit.apply(this, arguments);
        });
      }
      snapshots.set(query, newSnapshot);
    }

    wrapMethod(Client.prototype, 'query', (query) => function () {
      newSnapshot = new Snapshot();
      try {
        return query.apply(this, arguments);
      } finally {
        newSnapshot = null;
      }
    });
    wrapMethod(Client.prototype, '_pulseQueryQueue', (pulse) => function () {
      const query = (this._queryQueue ?? this.queryQueue).at(-1);
      if (newSnapshot && query && Object.isExtensible(query)) attachSnapshot(this, query);
      newSnapshot = null;
      return pulse.apply(this, arguments);
    });
  },

  /** Pool.query() continues in the callback of connect(). */
  patchPool(Pool) {
    wrapMethod(Pool.prototype, 'connect', (connect) => function (callback) {
      return connect.call(this, typeof callback === 'function' ? bindToStack(callback) : callback);
    });
  },

  /** A query of postgres.js is a promise. */
  reportQuery(query, connection, host, port, write) {
    if (isProxyAddress(host, port)) write(buildStatementMessages(query && getPromiseSnapshot(query), connection));
  },
};

/** Returns an expression that calls a handler. It needs no import and no global variable. */
function formatCall(handler, parameters) {
  return `process.getBuiltinModule('node:diagnostics_channel').channel('${CHANNEL_NAME}')` +
    `.publish(['${handler}', ${parameters}])`;
}

// Patches preserve line numbers. A patch whose pattern does not match leaves the driver unchanged.
const PATCHES = {
  'pg/lib/client.js': (source) => `${source}\n;${formatCall('patchClient', 'module.exports')}`,
  'pg-pool/index.js': (source) => `${source}\n;${formatCall('patchPool', 'module.exports')}`,
  'postgres/src/connection.js': (source) => source
    .replace(/(?<=\n +)q\.state = backend\n/, (statement) => // version 3
      `${formatCall('reportQuery', 'q, connection, socket?.remoteAddress, socket?.remotePort, write')}, ${statement}`)
    .replace('result = x.write(x)', (statement) => // version 4
      `${formatCall('reportQuery', 'x.query ?? x.for, connection, ready.host, ready.port, b => out.bytes(b)')}, ${statement}`),
};

/** Returns the function that patches the source of the module at `path`, or undefined. */
function findPatch(path) {
  const name = path.split('/node_modules/').at(-1).replace(/^postgres[^/]*\/(cjs\/)?/, 'postgres/');
  if (!Object.hasOwn(PATCHES, name)) return undefined;
  trackPromises();
  return PATCHES[name];
}

subscribe(CHANNEL_NAME, ([handler, ...parameters]) => handlers[handler](...parameters));

module.exports = { CHANNEL_NAME, findPatch, sourceTransforms, wrapMethod };
